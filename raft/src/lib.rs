//! Many Raft groups on one shard.
//!
//! A [`Group`] joins one raft-rs node to its log in the store and to the [`Machine`] that it drives. The shard's
//! [`Host`] runs the groups that have work, so that all their writes meet in one journal commit.

mod group;
mod host;
mod membership;
mod ready;
mod storage;

pub use group::{Group, Machine, NotLeader, Unreadable};
pub use host::Host;
