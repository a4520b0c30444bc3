//! The load generator and its reports.
//!
//! [`run`] makes a topic, starts worker shards that produce and consume, gathers what they count once a second, and
//! at the end compares what was read with what was written.

mod board;
mod cache;
mod client;
mod conductor;
mod consumer;
mod cpu;
mod hdr_log;
mod producer;
mod record;
mod report;
mod run;
mod sample;
mod worker;
mod workload;

pub use client::Client;
pub use hdr_log::HdrLog;
pub use report::{Cpu, Latency, Report};
pub use run::run;
pub use sample::{Interval, Phase};
pub use workload::Workload;
