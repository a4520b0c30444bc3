//! Registering and removing nodes, and moving the replicas of one that comes back with another data folder.

use std::sync::Arc;

use quoll_wire::ResponseError::{
    BrokerIdNotRegistered, DuplicateBrokerRegistration, InvalidRegistration, InvalidRequest, PolicyViolation,
    UnsupportedVersion,
};

use super::change::Decision;
use super::placement::Placer;
use super::{Facts, GroupName, Member, Metadata, Node, Outcome, Placement, Record, Refusal};
use crate::ids::{NodeId, ReplicaId, Slot, TopicId};

/// Every node keeps links to every other.
pub const MAX_NODES: usize = 1000;

impl Metadata {
    pub(super) fn register(&self, node: &Node, facts: &Facts) -> Decision {
        self.check_node(node, facts)?;
        let known = self.nodes.get(&node.id);
        let mut records = Vec::from_iter((known != Some(node)).then(|| Record::Node(node.clone())));
        let mut next_replica = self.next_replica;
        let mut new_member = |slot| {
            next_replica.0 += 1;
            Member { replica: ReplicaId(next_replica.0 - 1), node: node.id, folder: node.folder, slot }
        };

        let mut controller = self.controller.moved_to(node, &mut new_member);
        if self.controller.voters.iter().chain(&self.controller.observers).all(|member| member.node != node.id) {
            let next = controller.insert(self.controller.revised());
            let returned = next.take_back(node.folder);
            next.observers.push(returned.unwrap_or_else(|| new_member(Slot(0))));
        }
        let me = controller.as_ref().unwrap_or(&self.controller).member_in(node.folder).copied();
        records.extend(controller.map(|placement| Record::Placed(GroupName::Controller, Arc::new(placement))));
        if known.is_some_and(|known| known.folder != node.folder) {
            for topic in self.topics.values() {
                for (partition, placement) in (0..).zip(&topic.partitions) {
                    let moved = placement.moved_to(node, &mut new_member);
                    let moved = moved.or_else(|| placement.with_leaving_heir(node, &mut new_member)).map(Arc::new);
                    records.extend(moved.map(|moved| Record::Placed(GroupName::Partition(topic.id, partition), moved)));
                }
            }
        }
        Ok((records, Outcome::Registered(me.expect("the node was given a replica"))))
    }

    /// A running node is refused, since it would go on serving clients from metadata that no longer changes.
    pub(super) fn unregister(&self, id: NodeId, facts: &Facts) -> Decision {
        let (known, mut controller) = (self.nodes.get(&id), self.controller.revised());
        let placements = self.topics.values().flat_map(|topic| &topic.partitions);
        let held = placements.filter(|placement| placement.members().any(|member| member.node == id)).count();
        let (error, fault) = if known.is_none() && controller.members().all(|member| member.node != id) {
            (BrokerIdNotRegistered, "is not in the cluster".to_owned())
        } else if held > 0 {
            (InvalidRequest, format!("still holds {held} partition(s); `quoll cluster decommission` moves them"))
        } else if controller.voting_nodes().any(|voter| voter == id) {
            (InvalidRequest, "has a vote in the controller; `quoll cluster decommission` passes it on".to_owned())
        } else if known.is_some_and(|node| facts.is_live(node)) {
            (PolicyViolation, "is running; stop it first".to_owned())
        } else {
            controller.leaving.extend(controller.observers.extract_if(.., |member| member.node == id));
            let records = vec![Record::Placed(GroupName::Controller, Arc::new(controller)), Record::NodeRemoved(id)];
            return Ok((records, Outcome::Done));
        };
        Err(Refusal::new(error, format!("Node {id} {fault}.")))
    }

    /// A report about an earlier revision says nothing of those that are leaving now.
    pub(super) fn settle(&self, group: GroupName, revision: u32) -> Decision {
        let placement = self.placement(group).filter(|known| known.revision == revision && known.is_unsettled());
        let settled =
            placement.map(|known| Arc::new(Placement { leaving: Vec::new(), origin: Vec::new(), ..known.revised() }));
        Ok((Vec::from_iter(settled.map(|settled| Record::Placed(group, settled))), Outcome::Done))
    }

    pub(super) fn widen(&self, topic: TopicId, factor: usize, facts: &Facts) -> Decision {
        let mut placer = Placer::new(self, facts);
        let placements = (0..).zip(self.topics.get(&topic).into_iter().flat_map(|topic| &topic.partitions));
        let records = placements.filter_map(|(partition, placement)| {
            Some(Record::Placed(GroupName::Partition(topic, partition), placer.widen(placement, factor)?.into()))
        });
        Ok((records.collect(), Outcome::Done))
    }

    fn check_node(&self, node: &Node, facts: &Facts) -> Result<(), Refusal> {
        let (id, known) = (node.id, self.nodes.get(&node.id));
        let (error, reason) = if node.max_feature_level < self.feature_level {
            let (level, needed) = (node.max_feature_level, self.feature_level);
            (UnsupportedVersion, format!("node {id} knows feature level {level}, and the cluster has {needed}"))
        } else if let Some(known) = known.filter(|known| known.folder != node.folder && facts.is_live(known)) {
            let (old, new) = (&known.peer_address, &node.peer_address);
            (
                DuplicateBrokerRegistration,
                format!("node {id} is running at {old}, so the one at {new} cannot have that id"),
            )
        } else if !node.is_broker && self.loads.get(&id).is_some_and(|load| load.replicas() > 0) {
            (InvalidRegistration, format!("node {id} holds partitions, so its process.roles must include broker"))
        } else if known.is_none() && self.nodes.len() >= MAX_NODES {
            (InvalidRegistration, format!("a cluster has up to {MAX_NODES} nodes"))
        } else {
            return Ok(());
        };
        Err(Refusal::new(error, reason))
    }
}

impl Placement {
    pub(super) fn revised(&self) -> Self {
        Self { revision: self.revision + 1, ..self.clone() }
    }

    /// With the node's replica in the folder that it now has, if that is a change.
    ///
    /// The old replica stays on as one that is leaving. If its folder comes back before it has left, it resumes.
    fn moved_to(&self, node: &Node, new_member: &mut impl FnMut(Slot) -> Member) -> Option<Self> {
        let is_lost = |member: &Member| member.node == node.id && member.folder != node.folder;
        self.voters.iter().chain(&self.observers).find(|member| is_lost(member))?;
        let mut next = self.revised();
        let returned = next.take_back(node.folder);
        let lost = next.voters.iter_mut().chain(&mut next.observers).find(|member| is_lost(member))?;
        next.leaving.push(std::mem::replace(lost, returned.unwrap_or_else(|| new_member(lost.slot))));
        Some(next)
    }

    /// The same for a replica that a move is to remove. Its log may have outlived the folder, and be the only copy.
    fn with_leaving_heir(&self, node: &Node, new_member: &mut impl FnMut(Slot) -> Member) -> Option<Self> {
        let lost =
            self.leaving.iter().rfind(|member| member.node == node.id && self.member_in(node.folder).is_none())?;
        let mut next = self.revised();
        next.leaving.push(new_member(lost.slot));
        Some(next)
    }

    /// Takes the replica that this folder runs out of those that are leaving.
    fn take_back(&mut self, folder: uuid::Uuid) -> Option<Member> {
        let running = *self.member_in(folder)?;
        self.leaving.extract_if(.., |member| *member == running).next()
    }
}
