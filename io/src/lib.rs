//! The runtime seam and the log store.

pub mod runtime;
