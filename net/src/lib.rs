//! Listeners, the Kafka APIs and a small Kafka client.

pub mod client;
pub mod frames;
