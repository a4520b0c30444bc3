//! The rules for creating a topic, checked in Kafka's order.

use std::collections::BTreeSet;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_wire::ResponseError;

use super::change::Decision;
use super::configure::check_for_topic;
use super::placement::Placer;
use super::{Facts, Metadata, Outcome, Placement, Record, Refusal, Topic};
use crate::ids::{NodeId, TopicId};
use crate::settings::Overrides;

const MAX_NAME_LEN: usize = 249;
/// Created by one request. Kafka has the same limit.
pub const MAX_NEW_PARTITIONS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct NewTopic {
    pub name: String,
    /// Chosen by the node that asks, so that asking twice creates one topic.
    pub id: TopicId,
    pub overrides: Overrides,
    pub layout: Layout,
    pub validate_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Layout {
    Counts {
        partitions: i32,
        replication_factor: i16,
    },
    /// Each partition's nodes, with its preferred leader first.
    Assigned(Vec<Vec<NodeId>>),
}

pub fn is_internal(topic: &str) -> bool {
    matches!(topic, "__consumer_offsets" | "__transaction_state" | "__share_group_state")
}

pub fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let reason = if name.is_empty() || name.len() > MAX_NAME_LEN {
        format!("A topic name has 1 to {MAX_NAME_LEN} characters, and this one has {}.", name.len())
    } else if name == "." || name == ".." {
        format!("A topic cannot be named {name:?}.")
    } else if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
        format!("The topic name {name:?} has characters other than ASCII letters, digits, '.', '_' and '-'.")
    } else {
        return Ok(());
    };
    Err(Refusal::new(ResponseError::InvalidTopicException, reason))
}

impl Metadata {
    pub(super) fn create_topic(&self, new: &NewTopic, facts: &Facts) -> Decision {
        if self.topics.contains_key(&new.id) {
            return Ok((Vec::new(), Outcome::Done));
        }
        self.check_name_is_free(&new.name)?;
        check_for_topic(&new.overrides)?;
        let partitions = self.place(&new.layout, &[], facts)?;
        let topic = Topic { name: new.name.clone(), id: new.id, overrides: new.overrides.clone(), partitions };
        let records = if new.validate_only { Vec::new() } else { vec![Record::TopicCreated(Arc::new(topic))] };
        Ok((records, Outcome::Done))
    }

    /// Places the partitions that are to follow a topic's `existing` ones.
    pub(super) fn place(
        &self,
        layout: &Layout,
        existing: &[Arc<Placement>],
        facts: &Facts,
    ) -> Result<Vec<Arc<Placement>>, Refusal> {
        let mut placer = Placer::new(self, facts);
        existing.iter().for_each(|placement| placer.continue_after(placement));
        let partitions = match layout {
            &Layout::Counts { partitions, replication_factor } => {
                let factor = self.check_factor(replication_factor)?;
                (0..check_count(partitions.into())?).map(|_| placer.spread(factor)).collect()
            }
            Layout::Assigned(assignment) => {
                check_count(assignment.len() as i64)?;
                self.check_assignment(assignment, existing)?;
                assignment.iter().map(|nodes| placer.assign(nodes)).collect()
            }
        };
        placer.check_room().map(|()| partitions)
    }

    fn check_name_is_free(&self, name: &str) -> Result<(), Refusal> {
        check_topic_name(name)?;
        if name == "__cluster_metadata" {
            return Err(Refusal::new(ResponseError::InvalidRequest, format!("The name {name:?} is reserved.")));
        }
        match self.topic_like(name) {
            None => Ok(()),
            Some(topic) if topic.name == name => {
                Err(Refusal::new(ResponseError::TopicAlreadyExists, format!("Topic '{name}' already exists.")))
            }
            Some(topic) => Err(Refusal::new(
                ResponseError::InvalidTopicException,
                format!("The name {name:?} differs from that of topic {:?} only in '.' and '_'.", topic.name),
            )),
        }
    }

    fn check_factor(&self, factor: i16) -> Result<usize, Refusal> {
        let brokers = self.brokers().count();
        usize::try_from(factor).ok().filter(|factor| (1..=brokers).contains(factor)).ok_or_else(|| {
            let reason = format!("The replication factor is {factor}, and the cluster has {brokers} broker(s).");
            Refusal::new(ResponseError::InvalidReplicationFactor, reason)
        })
    }

    fn check_assignment(&self, assignment: &[Vec<NodeId>], existing: &[Arc<Placement>]) -> Result<(), Refusal> {
        let factor = existing.first().map_or(assignment[0].len(), |first| first.voters.len());
        for (partition, nodes) in (existing.len()..).zip(assignment) {
            let is_odd = || (nodes.len() != factor).then(|| "has another number of replicas than partition 0".into());
            let Some(fault) = self.fault_of(nodes).or_else(is_odd) else { continue };
            let reason = format!("The assignment of partition {partition} {fault}.");
            return Err(Refusal::new(ResponseError::InvalidReplicaAssignment, reason));
        }
        Ok(())
    }

    /// What is wrong with these as one partition's nodes.
    pub(super) fn fault_of(&self, nodes: &[NodeId]) -> Option<String> {
        let is_broker = |id: &NodeId| self.nodes.get(id).is_some_and(|node| node.is_broker);
        if nodes.is_empty() {
            Some("has no replica".into())
        } else if let Some(node) = nodes.iter().find(|node| !is_broker(node)) {
            Some(format!("names node {node}, which is not a broker of this cluster"))
        } else {
            (nodes.iter().collect::<BTreeSet<_>>().len() < nodes.len()).then(|| "names a broker twice".into())
        }
    }
}

fn check_count(partitions: i64) -> Result<usize, Refusal> {
    let error = match usize::try_from(partitions) {
        Ok(count @ 1..=MAX_NEW_PARTITIONS) => return Ok(count),
        Ok(0) | Err(_) => ResponseError::InvalidPartitions,
        Ok(_) => ResponseError::PolicyViolation,
    };
    Err(Refusal::new(error, format!("A topic gets 1 to {MAX_NEW_PARTITIONS} partitions at a time, not {partitions}.")))
}
