//! Settings of a node that only clients make, since other nodes act on them too.

use super::Setting;
use super::Support::Works;
use super::node::node;
use crate::settings::kind::Kind::{ListOf, Long};

pub const CORDON: &str = "cordoned.log.dirs";
pub const MOVE_RATE: &str = "quoll.move.bytes.per.second";
pub(crate) const LEADER_RATE: &str = "leader.replication.throttled.rate";
pub(crate) const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";

#[rustfmt::skip]
pub(in crate::settings) static LIVE: &[Setting] = &[
    node(CORDON, ListOf(&["*"]), "", Works,
        "With `*`, the broker gets new partitions only if the others are too few. Single folders cannot be named."),
    node(MOVE_RATE, Long(1), "", Works,
        "How fast a node sends, and how fast it receives, the replicas that moves add."),
    node(LEADER_RATE, Long(0), "", Works,
        "Bytes a second that a node sends from `leader.replication.throttled.replicas` to followers that are out of sync."),
    node(FOLLOWER_RATE, Long(0), "", Works,
        "Bytes a second that a node receives for `follower.replication.throttled.replicas` that are out of sync."),
];
