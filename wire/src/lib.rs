//! Bytes to Kafka messages and back: frames, the guard in front of the codec, record batches and compression.
//!
//! The message types are those of the `kafka-protocol` crate, "the codec". Its decoders abort the process on a false
//! array count, so bytes from the network reach them only through [`request`] and [`client`].

pub mod api;
pub mod batch;
pub mod client;
mod compression;
mod crc;
pub mod describe_configs;
pub mod fetch;
mod frame;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod guard;
mod old_versions;
pub mod request;
pub mod response;
#[cfg(test)]
mod tests;

pub use crc::crc32c;
pub use kafka_protocol::{ResponseError, messages, protocol};
