//! What nodes ask of the controller, and how its leader decides.

use std::collections::BTreeSet;
use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_wire::ResponseError;
use uuid::Uuid;

use super::{
    AccessChange, GroupName, Member, Metadata, NewPartitions, NewSettings, NewTopic, Node, Reassignment, Record,
    Refounding,
};
use crate::access::Acl;
use crate::ids::{NodeId, TopicId};
use crate::settings::quote;

const PRODUCER_IDS_PER_BLOCK: i64 = 1000;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Change {
    Register(Node),
    CreateTopic(NewTopic),
    DeleteTopic(TopicId),
    TakeProducerIds,
    /// The group's members are those of this revision of its placement.
    Settle(GroupName, u32),
    Configure(NewSettings),
    AddPartitions(NewPartitions),
    /// Gives each of the topic's partitions this many replicas, if it has fewer and there are enough brokers.
    Widen(TopicId, u16),
    /// This replica may have lost something that it promised. A new one takes over what its log can vouch for.
    Renew(GroupName, Member),
    Refound(Refounding),
    Access(AccessChange),
    Reassign(Reassignment),
    /// With the node's folder.
    AddVoter(NodeId, Uuid),
    RemoveVoter(NodeId, Uuid),
    Unregister(NodeId),
}

impl Change {
    /// Whether this is how the change is refused when it has just been made.
    pub fn is_refused_as_made(&self, refusal: &Refusal) -> bool {
        match self {
            Self::DeleteTopic(_) => true,
            Self::Access(AccessChange::SetUser(_, None)) => refusal.code == ResponseError::ResourceNotFound.code(),
            Self::AddPartitions(new) => *refusal == new.already_there(),
            Self::Reassign(_) => refusal.code == ResponseError::NoReassignmentInProgress.code(),
            Self::AddVoter(..) => refusal.code == ResponseError::DuplicateVoter.code(),
            Self::RemoveVoter(..) => refusal.code == ResponseError::VoterNotFound.code(),
            Self::Unregister(_) => refusal.code == ResponseError::BrokerIdNotRegistered.code(),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Outcome {
    Done,
    ProducerIds(Range<i64>),
    /// With the node's replica of the controller.
    Registered(Member),
    /// What each filter has matched.
    DeletedAcls(Vec<Vec<Acl>>),
}

/// Why nothing was changed, as a client is told.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: i16,
    pub message: String,
}

impl Refusal {
    pub fn new(error: ResponseError, message: impl Into<String>) -> Self {
        Self { code: error.code(), message: message.into() }
    }

    pub fn unknown_topic(name: &str) -> Self {
        Self::new(ResponseError::UnknownTopicOrPartition, format!("There is no topic named {}.", quote(name)))
    }

    pub fn timed_out() -> Self {
        Self::new(ResponseError::RequestTimedOut, "The controller did not answer in time.")
    }
}

/// What the leader knows that is not in the log.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The nodes that answer, each with the folder that it runs on.
    pub live: BTreeSet<(NodeId, Uuid)>,
}

impl Facts {
    pub(super) fn is_live(&self, node: &Node) -> bool {
        self.live.contains(&(node.id, node.folder))
    }
}

pub(super) type Decision = Result<(Vec<Record>, Outcome), Refusal>;

impl Metadata {
    /// The records that carry a change out. They must be applied before the next change is decided.
    pub fn decide(&self, change: &Change, facts: &Facts) -> Decision {
        match change {
            Change::Register(node) => self.register(node, facts),
            Change::Unregister(node) => self.unregister(*node, facts),
            Change::AddVoter(node, folder) => self.add_voter(*node, *folder, facts),
            Change::RemoveVoter(node, folder) => self.remove_voter(*node, *folder, facts),
            Change::Reassign(wanted) => self.reassign(wanted, facts),
            Change::Settle(group, revision) => self.settle(*group, *revision),
            Change::Widen(topic, factor) => self.widen(*topic, (*factor).into(), facts),
            Change::Renew(group, doubted) => Ok((self.renew(*group, doubted), Outcome::Done)),
            Change::Refound(refounding) => Ok((self.refound(refounding), Outcome::Done)),
            Change::CreateTopic(topic) => self.create_topic(topic, facts),
            Change::DeleteTopic(id) if self.topics.contains_key(id) => {
                Ok((vec![Record::TopicDeleted(*id)], Outcome::Done))
            }
            Change::DeleteTopic(_) => Err(Refusal::new(ResponseError::UnknownTopicId, "No topic has this id.")),
            Change::Access(change) => self.access.decide(change),
            Change::Configure(new) => self.configure(new),
            Change::AddPartitions(new) => self.add_partitions(new, facts),
            Change::TakeProducerIds => {
                let block = self.next_producer_id..self.next_producer_id.saturating_add(PRODUCER_IDS_PER_BLOCK);
                Ok((vec![Record::ProducerIds(block.end)], Outcome::ProducerIds(block)))
            }
        }
    }
}
