//! What one core owns, and how cores talk.
