//! Bytes to Kafka messages and back: frames, the guard in front of the codec, record batches and compression.

pub mod batch;
mod compression;
mod crc;

pub use crc::crc32c;
pub use kafka_protocol::{ResponseError, messages, protocol};
