//! Spreads a topic's replicas and leaders over racks, nodes and shards.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_wire::ResponseError::PolicyViolation;

use super::{Facts, Member, Metadata, Node, Placement, Refusal};
use crate::ids::{GroupId, NodeId, ReplicaId, Slot};

/// Bounds the memory that replicas at rest take.
const MAX_REPLICAS_PER_NODE: u32 = 100_000;

/// Leaders take slots apart from followers. Otherwise every third slot, and so one shard of three, could get them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(super) struct Load {
    leading: Share,
    following: Share,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(super) struct Share {
    replicas: u32,
    next_slot: Slot,
}

impl Load {
    /// The share that a placement's voter of this rank counts towards.
    pub(super) fn role(&mut self, rank: usize) -> &mut Share {
        if rank == 0 { &mut self.leading } else { &mut self.following }
    }

    pub(super) fn replicas(&self) -> u32 {
        self.leading.replicas + self.following.replicas
    }
}

impl Share {
    pub(super) fn add(&mut self, slot: Slot) {
        self.replicas += 1;
        self.next_slot = self.next_slot.max(Slot(slot.0.wrapping_add(1)));
    }

    pub(super) fn remove(&mut self) {
        self.replicas = self.replicas.saturating_sub(1);
    }
}

struct Candidate<'a> {
    node: &'a Node,
    is_down: bool,
    is_cordoned: bool,
    in_cluster: Load,
    in_topic: Load,
}

/// Places the partitions of one topic, one after the other.
pub(super) struct Placer<'a> {
    brokers: Vec<Candidate<'a>>,
    next_group: GroupId,
    next_replica: ReplicaId,
}

impl<'a> Placer<'a> {
    pub(super) fn new(metadata: &'a Metadata, facts: &Facts) -> Self {
        let candidate = |node: &'a Node| Candidate {
            node,
            is_down: !facts.is_live(node),
            is_cordoned: metadata.is_cordoned(node.id),
            in_cluster: metadata.loads.get(&node.id).copied().unwrap_or_default(),
            in_topic: Load::default(),
        };
        let brokers = metadata.brokers().map(candidate).collect();
        Self { brokers, next_group: metadata.next_group, next_replica: metadata.next_replica }
    }

    /// Counts a partition that the topic already has, so that new ones even it out.
    pub(super) fn continue_after(&mut self, placement: &Placement) {
        for (rank, voter) in placement.voters.iter().enumerate() {
            if let Some(broker) = self.brokers.iter_mut().find(|broker| broker.node.id == voter.node) {
                broker.in_topic.role(rank).add(voter.slot);
            }
        }
    }

    /// There must be at least `factor` brokers.
    pub(super) fn spread(&mut self, factor: usize) -> Arc<Placement> {
        let count = self.brokers.len();
        let by_leaders = |&position: &usize| {
            let broker: &Candidate<'_> = &self.brokers[position];
            (broker.is_down, broker.is_cordoned, broker.in_topic.leading.replicas, broker.in_cluster.leading.replicas)
        };
        let mut chosen = Vec::from_iter((0..count).min_by_key(by_leaders));
        // Ties go round, so that a node's partitions fail over to all the others and not to one neighbour.
        let turn =
            chosen.first().map_or(0, |&leader| leader + self.brokers[leader].in_cluster.leading.replicas as usize);
        while chosen.len() < factor.min(count) {
            let by_followers = |&position: &usize| {
                let broker: &Candidate<'_> = &self.brokers[position];
                let in_rack = chosen.iter().filter(|&&other| self.brokers[other].node.rack == broker.node.rack).count();
                let followed = (broker.in_topic.following.replicas, broker.in_cluster.following.replicas);
                (broker.is_down, broker.is_cordoned, in_rack, followed)
            };
            let others = (1..=count).map(|step| (turn + step) % count).filter(|position| !chosen.contains(position));
            chosen.extend(others.min_by_key(by_followers));
        }
        self.place(chosen)
    }

    pub(super) fn assign(&mut self, nodes: &[NodeId]) -> Arc<Placement> {
        let position = |id: &NodeId| self.brokers.iter().position(|broker| broker.node.id == *id);
        self.place(nodes.iter().filter_map(position).collect())
    }

    /// A replica on each of these brokers. One that is leaving is taken back, with its log.
    pub(super) fn keep_or_add(&mut self, placement: &Placement, nodes: &[NodeId]) -> Vec<Member> {
        let members = nodes.iter().enumerate().filter_map(|(rank, id)| {
            let position = self.brokers.iter().position(|broker| broker.node.id == *id)?;
            let kept = placement.member_in(self.brokers[position].node.folder).copied();
            Some(kept.unwrap_or_else(|| self.new_member(position, rank)))
        });
        members.collect()
    }

    /// With followers added up to `factor`, if any can be.
    pub(super) fn widen(&mut self, placement: &Placement, factor: usize) -> Option<Placement> {
        let mut next = placement.revised();
        while next.voters.len() < factor {
            let is_in = |node: &Node| next.members().any(|member| member.node == node.id);
            let by_followers = |&position: &usize| {
                let broker: &Candidate<'_> = &self.brokers[position];
                let in_rack = self.brokers.iter().filter(|it| it.node.rack == broker.node.rack && is_in(it.node));
                (broker.is_down, in_rack.count(), broker.in_cluster.following.replicas)
            };
            let is_free = |broker: &Candidate<'_>| !broker.is_cordoned && !is_in(broker.node);
            let others = (0..self.brokers.len()).filter(|&position| is_free(&self.brokers[position]));
            let Some(position) = others.min_by_key(by_followers) else { break };
            next.voters.push(self.new_member(position, next.voters.len()));
        }
        (next.voters.len() > placement.voters.len()).then_some(next)
    }

    pub(super) fn check_room(&self) -> Result<(), Refusal> {
        let is_overfull = |broker: &&Candidate<'_>| {
            broker.in_topic.replicas() > 0 && broker.in_cluster.replicas() > MAX_REPLICAS_PER_NODE
        };
        let Some(full) = self.brokers.iter().find(is_overfull) else { return Ok(()) };
        let reason = format!("Node {} would hold more than {MAX_REPLICAS_PER_NODE} partitions.", full.node.id);
        Err(Refusal::new(PolicyViolation, reason))
    }

    fn place(&mut self, positions: Vec<usize>) -> Arc<Placement> {
        let voters =
            positions.into_iter().enumerate().map(|(rank, position)| self.new_member(position, rank)).collect();
        let placement = Placement::founded_by(self.next_group, voters);
        self.next_group.0 += 1;
        Arc::new(placement)
    }

    fn new_member(&mut self, position: usize, rank: usize) -> Member {
        let broker = &mut self.brokers[position];
        let slot = broker.in_cluster.role(rank).next_slot;
        broker.in_cluster.role(rank).add(slot);
        broker.in_topic.role(rank).add(slot);
        let replica = self.next_replica;
        self.next_replica.0 += 1;
        Member { replica, node: broker.node.id, folder: broker.node.folder, slot }
    }
}
