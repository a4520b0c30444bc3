//! A cluster's nodes and partitions at one moment, and what an operator may do with them.

use std::collections::{BTreeMap, BTreeSet};

use quoll_core::balance::{self, Broker, Brokers, Layout, Role, Unplaceable};
use uuid::Uuid;

use super::{Address, TopicPartition};

#[derive(Clone, Debug, Default)]
pub struct Overview {
    pub cluster_id: String,
    /// The controller's leader. Without one, nothing is known of votes and moves.
    pub controller: Option<i32>,
    pub nodes: BTreeMap<i32, NodeState>,
    /// In order of topic and index.
    pub partitions: Vec<PartitionState>,
}

#[derive(Clone, Debug, Default)]
pub struct NodeState {
    /// `None` for one that is only a controller.
    pub address: Option<Address>,
    pub rack: Option<String>,
    pub is_up: bool,
    /// Known only while it is up.
    pub is_cordoned: bool,
    pub is_voter: bool,
    pub(super) keeps_up_with_controller: bool,
    pub(super) folder: Uuid,
}

#[derive(Clone, Debug, Default)]
pub struct PartitionState {
    pub name: TopicPartition,
    pub leader: Option<i32>,
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
    /// While it is being moved: where to.
    pub goal: Option<Vec<i32>>,
    pub(super) min_in_sync: usize,
}

impl PartitionState {
    pub fn wanted(&self) -> &[i32] {
        self.goal.as_ref().unwrap_or(&self.replicas)
    }

    pub fn is_under_replicated(&self) -> bool {
        self.in_sync.len() < self.wanted().len()
    }

    fn needed_in_sync(&self) -> usize {
        (self.replicas.len() / 2 + 1).max(self.min_in_sync.min(self.wanted().len()))
    }
}

impl Overview {
    /// What would stop working without this node, if anything would.
    pub fn harm_of_stopping(&self, id: i32) -> Option<String> {
        // The others may well reach a node that this client does not.
        let is_in_sync = || self.partitions.iter().any(|partition| partition.in_sync.contains(&id));
        let may_run = |node: &&NodeState| node.is_up || node.keeps_up_with_controller || is_in_sync();
        let node = self.nodes.get(&id).filter(|node| may_run(node) || self.controller.is_none())?;
        let voters = Vec::from_iter(self.nodes.iter().filter(|(_, node)| node.is_voter));
        let other_voters = voters.iter().filter(|(other, node)| **other != id && node.keeps_up_with_controller).count();
        let needs_it = |partition: &&PartitionState| {
            let others = partition.in_sync.iter().filter(|other| **other != id).count();
            partition.replicas.contains(&id) && others < partition.needed_in_sync()
        };
        let mut needy = self.partitions.iter().filter(needs_it);
        if self.controller.is_none() {
            Some("the controller has no leader".to_owned())
        } else if node.is_voter && other_voters <= voters.len() / 2 {
            Some("the controller would lose its majority".to_owned())
        } else {
            let ((topic, index), count) = (&needy.next()?.name, 1 + needy.count());
            Some(format!("{count} partition(s) would take no writes, such as {topic}-{index}"))
        }
    }

    /// The partitions whose replicas must change to empty the `leaving` brokers and, if `evens_out`, to balance the rest.
    pub fn plan(&self, leaving: &BTreeSet<i32>, evens_out: bool) -> Result<Vec<(&PartitionState, Vec<i32>)>, String> {
        let broker = |(id, node): (&i32, &NodeState)| {
            let role = match node.is_up && !node.is_cordoned {
                _ if leaving.contains(id) => Role::Leaving,
                true => Role::Open,
                false => Role::Closed,
            };
            (*id, Broker { rack: node.rack.clone(), role })
        };
        let brokers: Brokers = self.nodes.iter().filter(|(_, node)| node.address.is_some()).map(broker).collect();
        let topics = Vec::from_iter(self.partitions.chunk_by(|left, right| left.name.0 == right.name.0));
        let mut layout: Layout =
            topics.iter().map(|topic| topic.iter().map(|partition| partition.wanted().to_vec()).collect()).collect();
        balance::evacuate(&brokers, &mut layout).map_err(|Unplaceable { topic }| {
            format!(
                "topic {:?} has more replicas than there are other brokers up to take them; \
                 add a broker, or lower its replication factor",
                topics[topic][0].name.0
            )
        })?;
        if evens_out {
            balance::even_out(&brokers, &mut layout);
        }
        let planned = self.partitions.iter().zip(layout.into_iter().flatten());
        Ok(planned.filter(|(partition, replicas)| partition.wanted() != replicas).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nodes 1 to 3 vote, and 4 does not.
    fn cluster(replicas: &[i32], in_sync: &[i32], min_in_sync: usize) -> Overview {
        let node =
            |id| NodeState { is_up: true, is_voter: id <= 3, keeps_up_with_controller: true, ..Default::default() };
        let (name, replicas, in_sync) = (("t".to_owned(), 0), replicas.to_vec(), in_sync.to_vec());
        let partitions = vec![PartitionState { name, replicas, in_sync, min_in_sync, ..Default::default() }];
        let nodes = (1..=4).map(|id| (id, node(id))).collect();
        Overview { controller: Some(1), nodes, partitions, ..Default::default() }
    }

    fn safe(overview: &Overview) -> Vec<i32> {
        (1..=4).filter(|id| overview.harm_of_stopping(*id).is_none()).collect()
    }

    #[test]
    fn a_node_may_stop_if_all_that_it_holds_takes_writes_without_it() {
        assert_eq!(safe(&cluster(&[1, 2, 3], &[1, 2, 3], 2)), [1, 2, 3, 4]);
        assert_eq!(safe(&cluster(&[1, 2, 3], &[1, 2], 1)), [3, 4]);
        assert_eq!(safe(&cluster(&[1, 2, 3], &[1, 2, 3], 3)), [4]);
        assert_eq!(safe(&cluster(&[1, 4], &[1, 4], 1)), [2, 3]);
        assert_eq!(safe(&cluster(&[1, 2, 3], &[], 1)), [4]);
    }

    #[test]
    fn a_node_that_only_this_client_cannot_reach_is_still_needed() {
        let mut overview = cluster(&[4], &[4], 1);
        overview.nodes.insert(4, NodeState::default());
        assert_eq!(safe(&overview), [1, 2, 3]);
        overview.partitions[0].in_sync.clear();
        assert_eq!(safe(&overview), [1, 2, 3, 4]);
    }

    #[test]
    fn a_voter_may_not_stop_while_another_is_behind() {
        let mut overview = cluster(&[], &[], 1);
        overview.nodes.get_mut(&2).unwrap().keeps_up_with_controller = false;
        assert_eq!(safe(&overview), [2, 4]);
        overview.controller = None;
        assert_eq!(safe(&overview), [0; 0]);
    }
}
