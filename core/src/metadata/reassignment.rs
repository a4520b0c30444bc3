//! The rules for moving a partition's replicas.
//!
//! The controller only states the goal. The group's leader gets there one member at a time, and reports when it has.

use std::collections::BTreeSet;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_wire::ResponseError::{
    InvalidReplicaAssignment, InvalidReplicationFactor, NoReassignmentInProgress, UnknownTopicOrPartition,
};

use super::change::Decision;
use super::placement::Placer;
use super::{Facts, GroupName, Member, Metadata, Outcome, Placement, Record, Refusal};
use crate::ids::NodeId;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Reassignment {
    pub topic: String,
    pub partition: i32,
    /// With the preferred leader first. `None` leads back to where a move began.
    pub nodes: Option<Vec<NodeId>>,
    pub may_change_factor: bool,
}

impl Placement {
    /// Whether an operator's move is under way.
    pub fn is_moving(&self) -> bool {
        !self.origin.is_empty()
    }

    /// Whether the controller waits to hear that the group has got here.
    pub fn is_unsettled(&self) -> bool {
        self.is_moving() || !self.leaving.is_empty()
    }

    /// The replicas as clients know them: those that are wanted, and then those that a move is to remove.
    pub fn listed_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.voting_nodes().chain(self.removed_nodes())
    }

    pub fn added_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.voting_nodes().filter(|node| self.is_moving() && !self.origin.contains(node))
    }

    /// With those of earlier goals, which the group may have got to.
    pub fn removed_nodes(&self) -> impl Iterator<Item = NodeId> {
        let leaving = self.leaving.iter().filter(|_| self.is_moving()).map(|member| member.node);
        BTreeSet::from_iter(leaving).into_iter().filter(|node| self.voting_nodes().all(|kept| kept != *node))
    }

    /// Replicas that a move adds count only once it is over.
    pub fn factor(&self) -> usize {
        if self.is_moving() { self.voters.len().min(self.origin.len()) } else { self.voters.len() }
    }

    pub(super) fn voting_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.voters.iter().map(|voter| voter.node)
    }

    /// One move may take over from another, and keeps its origin.
    pub(super) fn moving_to(&self, voters: Vec<Member>) -> Self {
        let is_same_set = voters.len() == self.voters.len() && voters.iter().all(|voter| self.voters.contains(voter));
        let origin = if self.is_moving() || is_same_set { self.origin.clone() } else { self.voting_nodes().collect() };
        Self { voters, origin, ..self.revised() }
    }
}

impl Metadata {
    pub(super) fn reassign(&self, wanted: &Reassignment, facts: &Facts) -> Decision {
        let topic = self.topic(&wanted.topic).ok_or_else(|| Refusal::unknown_topic(&wanted.topic))?;
        let group = GroupName::Partition(topic.id, wanted.partition);
        let no_partition = || Refusal::new(UnknownTopicOrPartition, "There is no such partition.");
        let old = self.placement(group).ok_or_else(no_partition)?;
        let nodes = match &wanted.nodes {
            Some(nodes) => nodes,
            None if old.is_moving() => &old.origin,
            None => return Err(Refusal::new(NoReassignmentInProgress, "The partition is not being moved.")),
        };
        if let Some(fault) = self.fault_of(nodes) {
            return Err(Refusal::new(InvalidReplicaAssignment, format!("The assignment {fault}.")));
        } else if wanted.nodes.is_some() && !wanted.may_change_factor && nodes.len() != old.voters.len() {
            let reason = format!("The replication factor would change from {} to {}.", old.voters.len(), nodes.len());
            return Err(Refusal::new(InvalidReplicationFactor, reason));
        } else if old.voting_nodes().eq(nodes.iter().copied()) {
            return Ok((Vec::new(), Outcome::Done));
        }

        let mut placer = Placer::new(self, facts);
        let mut next = old.moving_to(placer.keep_or_add(old, nodes));
        placer.check_room()?;
        next.leaving = old.members().filter(|member| !next.voters.contains(member)).copied().collect();
        if next.is_moving() {
            facts.check_majority(&next).map_err(|reason| Refusal::new(InvalidReplicaAssignment, reason))?;
        }
        Ok((vec![Record::Placed(group, Arc::new(next))], Outcome::Done))
    }
}

impl Facts {
    pub(super) fn check_majority(&self, goal: &Placement) -> Result<(), String> {
        let down = goal.voters.iter().filter(|voter| !self.live.contains(&(voter.node, voter.folder)));
        let down = Vec::from_iter(down.map(|voter| voter.node.0));
        let all = Vec::from_iter(goal.voting_nodes().map(|node| node.0));
        let reason = || format!("Of nodes {all:?}, {down:?} are down, so the rest would be no majority.");
        (2 * down.len() < all.len()).then_some(()).ok_or_else(reason)
    }
}
