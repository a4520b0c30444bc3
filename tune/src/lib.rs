//! Tunes a Linux machine for a node.
