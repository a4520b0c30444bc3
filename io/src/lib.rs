//! The runtime seam and the log store.

pub mod host;
pub mod runtime;
mod signal;

pub use signal::Signal;
