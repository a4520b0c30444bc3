//! Many Raft groups on one shard.
//!
//! A [`Group`] joins one raft-rs node to its log in the store and to the [`Machine`] that it drives. The shard's
//! [`Host`] runs the groups that have work, so that all their writes meet in one journal commit, and all their
//! messages to another shard in one write.
//!
//! raft-rs is never ticked. Links tell which nodes are alive, so a group with nothing to do has no timer at all.

mod alarms;
mod backlog;
mod election;
mod founding;
mod group;
mod host;
mod inbox;
mod lead;
mod link;
mod membership;
mod offline;
mod parcel;
mod peers;
mod ready;
mod repair;
mod snapshot;
mod storage;
mod succession;

pub use founding::{create_log, refound, saved_machine};
pub use group::{Group, Machine, NotLeader, Unreadable};
pub use host::{Cargo, Courier, Host, Leadership, News, Options};
pub use lead::Standing;
#[cfg(feature = "fuzzing")]
pub use link::fuzzing::{play_script, sample_scripts};
pub use link::{Channel, Remote};
pub use succession::Holding;
