//! What the controller knows: nodes, topics, and where each partition's replicas belong.
//!
//! The controller's leader turns a [`Change`] into [`Record`]s, which state facts and decide nothing. Every node
//! applies the same records, so nodes agree even when their releases would have decided differently.

mod access;
mod change;
mod configure;
mod new_partitions;
mod new_topic;
mod nodes;
mod placement;
mod reassignment;
mod record;
mod recovery;
#[cfg(test)]
mod tests;
mod throttles;
mod voters;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use access::{AccessChange, AccessRecord};
use borsh::{BorshDeserialize, BorshSerialize};
pub use change::{Change, Facts, Outcome, Refusal};
pub use configure::{Edit, NewSettings, NodeOverrides, Resource};
pub use new_partitions::NewPartitions;
pub use new_topic::{Layout, MAX_NEW_PARTITIONS, NewTopic, check_topic_name, is_internal};
pub use nodes::MAX_NODES;
pub use reassignment::Reassignment;
pub use record::Record;
pub use recovery::Refounding;
pub use throttles::Throttle;
use uuid::Uuid;

use self::placement::Load;
use crate::access::Access;
use crate::ids::{GroupId, NodeId, ReplicaId, Slot, Term, TopicId};
use crate::settings::{Address, CORDON, Overrides};

/// The newest set of disk formats, controller records and peer frames that this release knows.
pub const FEATURE_LEVEL: u16 = 1;

/// How a cluster began. Every data folder of the cluster holds the same one.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Founding {
    /// What clients are told. Operators often give many clusters the same one.
    pub cluster_id: String,
    /// Random, so it does tell clusters apart.
    pub id: Uuid,
    pub feature_level: u16,
    /// The controller's first voters, each with its folder.
    pub seeds: Vec<(NodeId, Uuid)>,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Node {
    pub id: NodeId,
    pub folder: Uuid,
    pub is_broker: bool,
    pub is_controller: bool,
    pub rack: Option<String>,
    /// Where clients reach it, by the name of the listener.
    pub listeners: BTreeMap<String, Address>,
    /// Where other nodes reach it.
    pub peer_address: Address,
    pub max_feature_level: u16,
}

/// A replica, and where it lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Member {
    pub replica: ReplicaId,
    pub node: NodeId,
    /// A node with another folder has lost this replica's votes and entries, and must not speak for it.
    pub folder: Uuid,
    pub slot: Slot,
}

/// What a Raft group is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub enum GroupName {
    Controller,
    Partition(TopicId, i32),
}

/// Where a Raft group's replicas belong. The group moves its own membership towards this.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Placement {
    pub group: GroupId,
    /// Counts the changes to it.
    pub revision: u32,
    /// The first one is the preferred leader.
    pub voters: Vec<Member>,
    /// Follow the log, and never vote.
    pub observers: Vec<Member>,
    /// No longer wanted, but kept running until the group has let them go.
    pub leaving: Vec<Member>,
    /// The group's first voters, or the survivor from which it was founded anew.
    pub founders: Vec<Member>,
    /// The founders' term, which is past any that an earlier life of the group has used.
    pub first_term: Term,
    /// While an operator's move is under way: where the voters were before it.
    pub origin: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Topic {
    pub name: String,
    pub id: TopicId,
    pub overrides: Overrides,
    pub partitions: Vec<Arc<Placement>>,
}

/// Cheap to copy: topics are shared.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Metadata {
    pub feature_level: u16,
    pub nodes: BTreeMap<NodeId, Node>,
    pub controller: Arc<Placement>,
    pub topics: BTreeMap<TopicId, Arc<Topic>>,
    /// By name with each `.` as `_`, since Kafka lets no two topics differ only in those.
    topic_ids: BTreeMap<String, TopicId>,
    loads: BTreeMap<NodeId, Load>,
    next_group: GroupId,
    next_replica: ReplicaId,
    next_producer_id: i64,
    pub node_overrides: NodeOverrides,
    pub access: Access,
}

impl Placement {
    fn founded_by(group: GroupId, voters: Vec<Member>) -> Self {
        let (founders, first_term) = (voters.clone(), Term::FOUNDING);
        let (observers, leaving, origin) = Default::default();
        Self { group, revision: 0, voters, observers, leaving, founders, first_term, origin }
    }

    /// Every replica that the group may still count on.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.voters.iter().chain(&self.observers).chain(&self.leaving)
    }

    /// A folder runs one replica of a group. Any older one there has been renewed, and runs no more.
    pub fn member_in(&self, folder: Uuid) -> Option<&Member> {
        self.members().filter(|member| member.folder == folder).max_by_key(|member| member.replica)
    }
}

impl Metadata {
    pub fn founded(founding: &Founding) -> Self {
        let seed = |(id, &(node, folder))| Member { replica: ReplicaId(id), node, folder, slot: Slot(0) };
        let voters: Vec<_> = (1..).zip(&founding.seeds).map(seed).collect();
        Self {
            feature_level: founding.feature_level,
            nodes: BTreeMap::new(),
            topics: BTreeMap::new(),
            topic_ids: BTreeMap::new(),
            loads: BTreeMap::new(),
            next_group: GroupId(GroupId::CONTROLLER.0 + 1),
            next_replica: ReplicaId(voters.len() as u64 + 1),
            next_producer_id: 0,
            node_overrides: NodeOverrides::new(),
            access: Access::default(),
            controller: Arc::new(Placement::founded_by(GroupId::CONTROLLER, voters)),
        }
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topic_like(name).filter(|topic| topic.name == name)
    }

    pub fn placement(&self, group: GroupName) -> Option<&Arc<Placement>> {
        match group {
            GroupName::Controller => Some(&self.controller),
            GroupName::Partition(topic, index) => self.topics.get(&topic)?.partitions.get(usize::try_from(index).ok()?),
        }
    }

    pub fn brokers(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().filter(|node| node.is_broker)
    }

    /// Whether an operator is emptying the broker.
    pub fn is_cordoned(&self, node: NodeId) -> bool {
        self.live_value(node, CORDON).is_some_and(|folders| !folders.is_empty())
    }

    /// Ids are never reused, so a replica that was issued and is in no placement was removed by a committed record.
    pub fn has_issued(&self, replica: ReplicaId) -> bool {
        replica < self.next_replica
    }

    /// Groups from here on were created later than this metadata.
    pub fn next_group(&self) -> GroupId {
        self.next_group
    }

    /// Rises whenever a topic is created, grown or deleted, and at no other time.
    pub fn topics_version(&self) -> u64 {
        // A new topic takes at least one group.
        2 * self.next_group.0 - self.topics.len() as u64
    }

    fn topic_like(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(self.topic_ids.get(&folded(name))?)
    }
}

fn folded(name: &str) -> String {
    name.replace('.', "_")
}
