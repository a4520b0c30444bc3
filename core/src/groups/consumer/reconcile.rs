//! Setting the targets, and moving each member towards its own. A partition is given only once nobody holds it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use quoll_wire::protocol::StrBytes;

use super::{Consumer, Partition, Partitions, Progress, assignors};
use crate::groups::{Turn, records};
use crate::settings::{Assignor, ConsumerGroupSettings};

impl Consumer {
    /// The interval lets one assignment serve a whole wave of joins.
    pub(super) fn assign_if_due(&mut self, turn: &mut Turn<'_>) {
        let version = turn.metadata.topics_version();
        let versions = (version, turn.metadata.access.acls.version());
        let is_current = self.epoch == self.assignment_epoch && self.compared_versions == versions;
        if is_current || turn.now < self.next_assignment || self.is_ahead_of(turn.metadata) {
            return;
        }
        let awaits_subscriber = turn.settings.consumer.checks_acls && self.subscriptions.has_unattributed_pattern();
        if awaits_subscriber || !self.subscriptions.refresh(turn.metadata) {
            return;
        }
        self.compared_versions = versions;
        let hash = self.subscriptions.hash(turn.metadata);
        if hash != self.topics_hash {
            (self.topics_hash, self.topics_version) = (hash, version);
            if self.epoch == self.assignment_epoch {
                self.raise_epoch(turn);
            } else {
                turn.records.push(records::consumer::epoch(self));
            }
        }
        if self.epoch != self.assignment_epoch {
            self.assign(turn);
        }
    }

    fn assign(&mut self, turn: &mut Turn<'_>) {
        let assignor = self.assignor(&turn.settings.consumer);
        let mut members: Vec<_> = self.members.iter_mut().collect();
        // A static member keeps its range when it restarts under another id.
        members.sort_by_key(|(_, member)| (member.profile.instance_id.is_none(), member.profile.instance_id.clone()));
        let pools = self.subscriptions.pools(turn.metadata, members.iter().map(|(_, it)| &it.profile.subscription));
        let targets = assignors::assign(assignor, pools, &Vec::from_iter(members.iter().map(|(_, it)| &it.target)));
        self.targeted = targets.iter().map(Partitions::len).sum();
        for ((id, member), target) in members.into_iter().zip(targets) {
            if member.target != target {
                member.target = target;
                turn.records.push(records::consumer::target(&self.id, id, member));
            }
        }
        self.next_assignment = turn.now + turn.settings.consumer.assignment_interval;
        self.finish_assigning(turn);
    }

    pub(super) fn finish_assigning(&mut self, turn: &mut Turn<'_>) {
        (self.assignment_epoch, self.assigned_ms) = (self.epoch, turn.wall_clock_ms);
        turn.records.push(records::consumer::assignment_epoch(self));
    }

    /// The one that most members ask for, or else the default.
    pub(super) fn assignor(&self, settings: &ConsumerGroupSettings) -> Assignor {
        let votes = |assignor| self.members.values().filter(|it| it.profile.assignor == Some(assignor)).count();
        settings.assignors.iter().copied().min_by_key(|assignor| Reverse(votes(*assignor))).unwrap_or(Assignor::Uniform)
    }

    /// The member is in `told_epoch` and has `owned`, if it says. Returns whether its assignment has changed.
    pub(super) fn reconcile(
        &mut self,
        turn: &mut Turn<'_>,
        id: &StrBytes,
        told_epoch: i32,
        owned: Option<&Partitions>,
    ) -> bool {
        let Some(member) = self.members.get_mut(id).filter(|it| !it.has_reached(self.assignment_epoch)) else {
            return false;
        };
        let (old, may_own) = (&member.progress, |it: &Partition| owned.is_none_or(|owned| owned.contains(it)));
        if old.revoking.keys().any(may_own) {
            return false;
        }
        old.revoking.keys().for_each(|partition| _ = self.held.remove(partition));
        let (assigned, revoking): (BTreeMap<_, _>, _) =
            old.assigned.iter().partition(|it| member.target.contains(it.0));
        let mut new = Progress { assigned, revoking, ..*old };
        if !new.revoking.keys().any(may_own) {
            std::mem::take(&mut new.revoking).keys().for_each(|partition| _ = self.held.remove(partition));
            new.epoch = self.assignment_epoch;
            let free = member.target.iter().filter(|partition| self.held.insert(**partition));
            new.assigned.extend(free.map(|partition| (*partition, self.assignment_epoch)));
        }
        if new == *old {
            return false;
        }
        let has_changed = !new.assigned.keys().eq(old.assigned.keys());
        member.must_act_by = (!new.revoking.is_empty()).then(|| turn.now + member.profile.rebalance_timeout);
        member.progress = Progress { previous_epoch: told_epoch, ..new };
        turn.records.push(records::consumer::progress(&self.id, id, member));
        has_changed
    }
}
