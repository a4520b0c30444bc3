//! Listeners, the Kafka APIs and a small Kafka client.

pub mod frames;
