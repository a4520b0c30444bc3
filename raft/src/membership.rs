//! Who is in a group, as its own log says, and the steps by which that comes to match its placement.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::metadata::{Member, Placement};
use raft::eraftpb::{ConfChangeSingle, ConfChangeType, ConfChangeV2, ConfState};

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Membership {
    pub(crate) voters: Vec<Member>,
    pub(crate) learners: Vec<Member>,
    /// Of the placement that this was a step towards. A leader with an older one must not undo it.
    pub(crate) revision: u32,
    /// The members before these may have committed entries that come after this one.
    pub(crate) is_fresh: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Propose(Membership),
    /// raft-rs panics if a leader removes itself.
    HandOver,
    /// For a member to catch up.
    Wait,
    /// For newer metadata.
    Outdated,
    Arrived,
}

impl Membership {
    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> {
        self.voters.iter().chain(&self.learners)
    }

    pub(crate) fn majority(&self) -> usize {
        raft::majority(self.voters.len())
    }

    pub(crate) fn is_sound(&self) -> bool {
        let mut ids = BTreeSet::from([0]);
        !self.voters.is_empty() && self.members().all(|member| ids.insert(member.replica.0))
    }

    pub(crate) fn conf_state(&self) -> ConfState {
        let ids = |members: &[Member]| members.iter().map(|member| member.replica.0).collect::<Vec<_>>();
        ConfState::from((ids(&self.voters), ids(&self.learners)))
    }

    /// What raft-rs has to be told, one member at a time. New voters come first, so that there is always one.
    pub(crate) fn changes_to(&self, next: &Self) -> Vec<ConfChangeV2> {
        let single = |member: &Member, change_type| ConfChangeSingle {
            change_type,
            node_id: member.replica.0,
            ..ConfChangeSingle::default()
        };
        let changed = next.members().chain(self.members()).filter(|member| self.role(member) != next.role(member));
        let change =
            |member| ConfChangeV2 { changes: vec![single(member, next.role(member))].into(), ..Default::default() };
        changed.map(change).collect()
    }

    /// One member changes at a time, so that any two majorities overlap. No voter goes before a successor is ready.
    pub(crate) fn step_towards(&self, goal: &Placement, leader: &Member, keeps_up: impl Fn(&Member) -> bool) -> Step {
        if goal.revision < self.revision {
            return Step::Outdated;
        }
        let propose = |member: &Member, role| {
            let without = |members: &[Member]| members.iter().copied().filter(|other| other != member).collect();
            let (voters, learners) = (without(&self.voters), without(&self.learners));
            let mut next = Self { voters, learners, revision: goal.revision, ..*self };
            match role {
                ConfChangeType::AddNode => next.voters.push(*member),
                ConfChangeType::AddLearnerNode => next.learners.push(*member),
                ConfChangeType::RemoveNode => {}
            }
            next.is_fresh = self.is_fresh || next.voters != self.voters;
            let is_safe = next.voters.iter().filter(|voter| keeps_up(voter)).count() >= next.majority();
            if is_safe { Step::Propose(next) } else { Step::Wait }
        };
        let is_wanted = |member: &Member| goal.voters.contains(member) || goal.observers.contains(member);
        let take_vote = |past| {
            propose(past, if is_wanted(past) { ConfChangeType::AddLearnerNode } else { ConfChangeType::RemoveNode })
        };
        let future_voters = || goal.voters.iter().filter(|member| !self.voters.contains(member));
        let past_voters = || self.voters.iter().filter(|member| !goal.voters.contains(member));

        if let Some(new) = goal.members().find(|new| is_wanted(new) && self.role(new) == ConfChangeType::RemoveNode) {
            propose(new, ConfChangeType::AddLearnerNode)
        } else if let Some(unwanted) = self.learners.iter().find(|member| !is_wanted(member)) {
            propose(unwanted, ConfChangeType::RemoveNode)
        } else if let Some(ready) = future_voters().find(|new| keeps_up(new)) {
            // A dead voter goes first. Beside its successor it would only raise the majority.
            past_voters()
                .find(|past| !keeps_up(past))
                .map_or_else(|| propose(ready, ConfChangeType::AddNode), take_vote)
        } else if future_voters().next().is_some() {
            Step::Wait
        } else if let Some(past) = past_voters().find(|past| *past != leader) {
            take_vote(past)
        } else if past_voters().next().is_some() {
            Step::HandOver
        } else if self.revision < goal.revision && !goal.leaving.is_empty() {
            // Before those are deleted, the log must say that no leader may take them back.
            Step::Propose(Self { revision: goal.revision, ..self.clone() })
        } else if self.is_fresh && self.voters.len() == 2 {
            // Each of the two then knows that it has all that commits, and can outlive the other.
            Step::Propose(Self { is_fresh: false, ..self.clone() })
        } else {
            Step::Arrived
        }
    }

    fn role(&self, member: &Member) -> ConfChangeType {
        let is_among = |members: &[Member]| members.iter().any(|other| other.replica == member.replica);
        if is_among(&self.voters) {
            ConfChangeType::AddNode
        } else if is_among(&self.learners) {
            ConfChangeType::AddLearnerNode
        } else {
            ConfChangeType::RemoveNode
        }
    }
}

#[cfg(test)]
mod tests {
    use quoll_core::ids::{GroupId, NodeId, ReplicaId, Slot, Term};

    use super::*;

    fn members(ids: &[u64]) -> Vec<Member> {
        let member =
            |&id| Member { replica: ReplicaId(id), node: NodeId(id as i32), folder: uuid::Uuid::nil(), slot: Slot(0) };
        ids.iter().map(member).collect()
    }

    /// Each membership on the way as `voters+learners`, and the step that ends it. Replica 1 leads.
    fn path(from: &[u64], to: &[u64], down: &[u64]) -> (Vec<String>, Step) {
        let leaving = from.iter().copied().filter(|id| !to.contains(id)).collect::<Vec<_>>();
        let goal = Placement {
            group: GroupId(1),
            revision: 1,
            voters: members(to),
            observers: Vec::new(),
            leaving: members(&leaving),
            founders: Vec::new(),
            first_term: Term::FOUNDING,
            origin: Vec::new(),
        };
        let ids = |members: &[Member]| members.iter().map(|member| member.replica.to_string()).collect::<String>();
        let (mut now, mut path) = (Membership { voters: members(from), ..Membership::default() }, Vec::new());
        loop {
            match now.step_towards(&goal, &members(&[1])[0], |member| !down.contains(&member.replica.0)) {
                Step::Propose(next) => now = next,
                end => return (path, end),
            }
            path.push(format!("{}+{}", ids(&now.voters), ids(&now.learners)));
        }
    }

    #[test]
    fn a_live_replica_stays_until_its_successor_votes() {
        let steps = ["123+4", "1234+", "124+"].map(String::from).into();
        assert_eq!(path(&[1, 2, 3], &[1, 2, 4], &[]), (steps, Step::Arrived));
    }

    #[test]
    fn a_dead_replica_goes_before_its_successor_votes() {
        let steps = ["123+4", "12+4", "124+"].map(String::from).into();
        assert_eq!(path(&[1, 2, 3], &[1, 2, 4], &[3]), (steps, Step::Arrived));
    }

    #[test]
    fn a_pair_is_confirmed_by_an_entry_that_needs_both() {
        assert_eq!(path(&[1], &[1, 2], &[]), (["1+2", "12+", "12+"].map(String::from).into(), Step::Arrived));
    }

    #[test]
    fn no_voter_goes_before_its_successor_has_caught_up() {
        assert_eq!(path(&[1, 2, 3], &[1, 2, 4], &[4]), (vec!["123+4".into()], Step::Wait));
    }

    #[test]
    fn no_step_leaves_the_group_without_a_working_majority() {
        assert_eq!(path(&[1, 2, 3], &[1, 2], &[2]), (vec![], Step::Wait));
    }

    #[test]
    fn the_leader_goes_last_and_not_by_its_own_hand() {
        assert_eq!(path(&[1, 2, 3], &[3], &[]), (vec!["13+".into()], Step::HandOver));
    }
}
