//! Which limits hold when a leader copies its log to a follower that is out of sync.

use super::{GroupName, Metadata};
use crate::ids::NodeId;
use crate::settings::{FOLLOWER_RATE, LEADER_RATE, MOVE_RATE, items};

/// All copies under one setting on one node share its rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Throttle {
    pub setting: &'static str,
    /// The sender or the receiver.
    pub node: NodeId,
    pub bytes_per_second: u64,
}

impl Metadata {
    pub fn throttles(&self, group: GroupName, from: NodeId, to: NodeId) -> Vec<Throttle> {
        let (GroupName::Partition(topic, partition), Some(placement)) = (group, self.placement(group)) else {
            return Vec::new();
        };
        let is_listed = |list: &str, node: NodeId| {
            let names_replica = |(index, id): (&str, &str)| (index.parse(), id.parse()) == (Ok(partition), Ok(node.0));
            let mut listed = self.topics[&topic].overrides.get(list).into_iter().flat_map(|list| items(list));
            listed.any(|item| item == "*" || item.split_once(':').is_some_and(names_replica))
        };
        let is_added = placement.added_nodes().any(|node| node == to);
        let candidates = [
            (LEADER_RATE, from, is_listed("leader.replication.throttled.replicas", from)),
            (FOLLOWER_RATE, to, is_listed("follower.replication.throttled.replicas", to)),
            (MOVE_RATE, from, is_added),
            (MOVE_RATE, to, is_added),
        ];
        let throttles = candidates.into_iter().filter(|(.., holds)| *holds).filter_map(|(setting, node, _)| {
            let rate: i64 = self.live_value(node, setting)?.parse().ok().filter(|rate| *rate < i64::MAX)?;
            Some(Throttle { setting, node, bytes_per_second: rate.max(1).unsigned_abs() })
        });
        throttles.collect()
    }
}
