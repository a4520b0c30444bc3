//! One real replica, and peers that the tests play.

mod frames;
mod progress;
mod scripts;
