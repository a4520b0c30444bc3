//! Turning a classic group into a consumer group and back, while its members carry on.

use quoll_wire::ResponseError::GroupIdNotFound;

use super::classic_members::profile_of;
use super::{Consumer, Member, Partitions, Progress};
use crate::groups::classic::{self, Classic};
use crate::groups::records::embedded;
use crate::groups::{CONSUMER_TYPE, Turn};
use crate::metadata::Refusal;

impl Consumer {
    /// Each member holds what it was last assigned, and its generation becomes its epoch.
    pub(in crate::groups) fn upgraded(old: &Classic, turn: &Turn<'_>) -> Result<Self, Refusal> {
        let refuse = |why| Refusal::new(GroupIdNotFound, format!("This classic group cannot be upgraded: {why}."));
        let (mut group, settings) = (Self::new(old.id.clone()), &turn.settings.consumer);
        if old.members.is_empty() {
            return Ok(group);
        } else if !settings.may_upgrade {
            return Err(refuse("group.consumer.migration.policy forbids it"));
        } else if !old.are_consumers() {
            return Err(refuse("its members are not consumers"));
        } else if old.members.len() > settings.max_members {
            return Err(refuse("it is larger than group.consumer.max.size"));
        }
        let (epoch, mut taken, mut claims) = (old.generation.max(1), Partitions::new(), Vec::new());
        (group.epoch, group.assignment_epoch, group.assigned_ms) = (epoch, epoch, turn.wall_clock_ms);
        for (id, member) in &old.members {
            let (profile, owned) =
                profile_of(member, turn.metadata).ok_or_else(|| refuse("a member's subscription is malformed"))?;
            let assigned = embedded::plain_assignment(&member.assignment)
                .ok_or_else(|| refuse("an assignment is malformed, or has data from a custom assignor"))?;
            let mut target = embedded::find(&assigned, turn.metadata);
            target.retain(|partition| taken.insert(*partition));
            let assigned = target.iter().map(|partition| (*partition, epoch)).collect();
            let progress = Progress { epoch, previous_epoch: epoch, assigned, ..Progress::default() };
            group.members.insert(id.clone(), Member { profile, target, progress, ..Member::default() });
            claims.push(owned);
        }
        // Between the two rounds of a cooperative rebalance, a partition is assigned to nobody and still owned.
        for (member, owned) in group.members.values_mut().zip(claims) {
            member.progress.revoking = owned.into_iter().filter(|it| taken.insert(*it)).map(|it| (it, epoch)).collect();
        }
        group.resume(turn.now, settings);
        Ok(group)
    }

    /// `None` while it has to stay as it is. A classic group has one generation, so members that differ in their
    /// epochs first catch up: they would otherwise lose their partitions without a last commit.
    pub(in crate::groups) fn downgraded(&self, turn: &Turn<'_>) -> Option<Classic> {
        let epoch = self.members.values().next()?.progress.epoch;
        let is_possible = turn.settings.consumer.may_downgrade
            && self.members.len() <= turn.settings.max_members
            && self.members.values().all(|member| member.profile.classic.is_some() && member.progress.epoch == epoch);
        if !is_possible || self.is_ahead_of(turn.metadata) {
            return None;
        }
        let mut group = Classic::new(self.id.clone());
        (group.protocol_type, group.generation) = (CONSUMER_TYPE.into(), epoch);
        for (id, Member { profile, progress, .. }) in &self.members {
            let classic = profile.classic.as_ref()?;
            let member = classic::Member {
                instance_id: profile.instance_id.clone(),
                client_id: profile.client_id.clone(),
                client_host: profile.client_host.clone(),
                rebalance_timeout: profile.rebalance_timeout,
                session_timeout: classic.session_timeout,
                protocols: classic.protocols.clone(),
                assignment: embedded::assignment(
                    &classic.protocols.first()?.1,
                    progress.assigned.keys(),
                    turn.metadata,
                ),
                ..classic::Member::default()
            };
            group.insert(id.clone(), member);
        }
        group.protocol = Some(group.choose_protocol()?);
        group.resume(turn.now);
        Some(group)
    }
}
