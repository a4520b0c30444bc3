//! Listeners, the Kafka APIs and a small Kafka client.

mod addresses;
mod api;
pub mod client;
mod connection;
pub mod frames;
mod http;
mod inflow;
mod listener;
mod node;
mod pace;
mod peer;
mod security;
mod stream;

pub use node::{Endpoint, Node, StartError};
pub use quoll_shards::{Loss, Resources, Salvage, SalvageError};
pub use security::{AUDIT_TARGET, check_security};
