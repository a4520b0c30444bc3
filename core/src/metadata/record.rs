//! The controller's log records. They are stored, so variants are only ever added, at the end.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::{AccessRecord, GroupName, Metadata, Node, Placement, Topic, folded};
use crate::ids::{GroupId, NodeId, ReplicaId, TopicId};
use crate::settings::Overrides;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Record {
    Node(Node),
    TopicCreated(Arc<Topic>),
    TopicDeleted(TopicId),
    /// Producer ids below this are taken.
    ProducerIds(i64),
    Placed(GroupName, Arc<Placement>),
    /// Every node may now use the formats, records and frames of this level.
    FeatureLevel(u16),
    /// With all the settings that the topic now has.
    TopicConfigured(TopicId, Overrides),
    /// With all that clients have now set on this node, or on all nodes.
    NodesConfigured(Option<NodeId>, Overrides),
    /// They follow those that the topic has.
    PartitionsAdded(TopicId, Vec<Arc<Placement>>),
    Access(AccessRecord),
    /// With what clients have set on it.
    NodeRemoved(NodeId),
}

impl Metadata {
    pub fn apply(&mut self, record: &Record) {
        match record {
            Record::Node(node) => {
                self.nodes.insert(node.id, node.clone());
            }
            Record::NodeRemoved(id) => {
                self.nodes.remove(id);
                self.loads.remove(id);
                self.node_overrides.remove(&Some(*id));
            }
            Record::TopicCreated(topic) => {
                topic.partitions.iter().for_each(|placement| self.count_in(placement));
                self.topic_ids.insert(folded(&topic.name), topic.id);
                self.topics.insert(topic.id, topic.clone());
            }
            Record::TopicDeleted(id) => {
                if let Some(topic) = self.topics.remove(id) {
                    topic.partitions.iter().for_each(|placement| self.count_out(placement));
                    self.topic_ids.remove(&folded(&topic.name));
                }
            }
            Record::ProducerIds(next) => self.next_producer_id = *next,
            Record::Placed(GroupName::Controller, placement) => {
                self.take_ids(placement);
                self.controller = placement.clone();
            }
            Record::Placed(GroupName::Partition(topic, partition), placement) => {
                let partitions = self.topics.get_mut(topic).map(|topic| &mut Arc::make_mut(topic).partitions);
                if let Some(place) = partitions.and_then(|partitions| partitions.get_mut(*partition as usize)) {
                    let old = std::mem::replace(place, placement.clone());
                    self.count_out(&old);
                    self.count_in(placement);
                }
            }
            Record::Access(record) => self.access.apply(record),
            Record::FeatureLevel(level) => self.feature_level = *level,
            Record::TopicConfigured(id, overrides) => {
                if let Some(topic) = self.topics.get_mut(id) {
                    Arc::make_mut(topic).overrides = overrides.clone();
                }
            }
            Record::NodesConfigured(node, overrides) => {
                self.node_overrides.insert(*node, overrides.clone());
            }
            Record::PartitionsAdded(id, placements) => {
                if let Some(topic) = self.topics.get_mut(id) {
                    Arc::make_mut(topic).partitions.extend_from_slice(placements);
                    placements.iter().for_each(|placement| self.count_in(placement));
                }
            }
        }
    }

    fn take_ids(&mut self, placement: &Placement) {
        self.next_group = self.next_group.max(GroupId(placement.group.0.saturating_add(1)));
        for member in placement.members() {
            self.next_replica = self.next_replica.max(ReplicaId(member.replica.0.saturating_add(1)));
        }
    }

    fn count_in(&mut self, placement: &Placement) {
        self.take_ids(placement);
        for (rank, member) in placement.voters.iter().enumerate() {
            self.loads.entry(member.node).or_default().role(rank).add(member.slot);
        }
    }

    fn count_out(&mut self, placement: &Placement) {
        for (rank, member) in placement.voters.iter().enumerate() {
            self.loads.entry(member.node).or_default().role(rank).remove();
        }
    }
}
