//! What one core owns, and how cores talk.
//!
//! Each [`Shard`] owns some of the node's partitions, with their Raft groups and their stores, and has its own copy of
//! the metadata. Shard 0 also runs the controller. Shards share nothing that changes but their mailboxes.

mod budget;
mod calls;
mod census;
mod cleaner;
mod cluster;
mod controller;
mod coordinator;
mod drives;
mod elections;
mod fetch;
mod intake;
mod leaders;
mod leftovers;
mod mailbox;
mod metrics;
mod partition;
mod replicas;
mod salvage;
mod shard;
mod shares;
mod start;
mod throttles;
mod turns;
mod unclean;
mod view;
mod watch;

pub use budget::{Budget, Grant};
pub use calls::Answer;
pub use cluster::{Entrance, Transport};
pub use controller::Quorum;
pub use coordinator::{Enlistment, Internal, Joining};
pub use drives::DriveState;
pub use fetch::{Reader, Watched};
pub use metrics::Scraper;
pub use partition::{Append, Appended, Fetched, Found, Lookup, Partition, Wanted};
pub use quoll_core::producers::Permit;
pub use quoll_raft::{Channel, Leadership, Standing};
pub use salvage::{Loss, Salvage, SalvageError};
pub use shard::Shard;
pub use shares::Shares;
pub use start::{Resources, StartError};
pub use view::{Target, TopicView, View};
pub use watch::{Mark, Watch};
