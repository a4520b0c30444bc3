//! A small Kafka client for any [`Runtime`](quoll_io::runtime::Runtime), and so as deterministic as its runtime.
//!
//! A [`Connection`] talks to one broker and never retries. A [`Cluster`] finds brokers and leaders, and does retry.

mod access;
mod address;
mod admin;
mod cluster;
mod connection;
mod consumer;
mod error;
mod groups;
mod offsets;
mod operations;
mod overview;
mod producer;
mod security;
mod survey;
mod topic;

pub use access::{AclScope, Iterations, SaltedPassword};
pub use address::Address;
pub use admin::{NewTopic, Setting, parse_setting};
pub use cluster::{Cluster, RETRY_PAUSE, Target};
pub use connection::Connection;
pub use consumer::Consumer;
pub use error::Error;
pub use groups::{Group, Member, TopicPartition};
pub use offsets::{Offsets, Position};
pub use overview::{NodeState, Overview, PartitionState};
pub use producer::Producer;
pub use security::Security;
pub use survey::Moves;
pub use topic::{Partition, Topic};
