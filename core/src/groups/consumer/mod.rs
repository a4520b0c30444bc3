//! The members of a consumer group (KIP-848), whose coordinator assigns the partitions.
//!
//! ```text
//! group epoch        rises when members, subscriptions or topics change
//! assignment epoch   follows once each member has a new target
//! member epoch       follows once that member has given up what its target lacks
//! ```
//!
//! Every step is stored, so a failover interrupts nothing.

mod admission;
mod assignors;
mod classic_members;
mod describe;
mod heartbeat;
mod migration;
mod reconcile;
mod subscriptions;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use quoll_wire::ResponseError::{
    self, FencedInstanceId, IllegalGeneration, StaleMemberEpoch, UnknownMemberId, UnsupportedVersion,
};
use quoll_wire::messages::OffsetCommitRequest;
use quoll_wire::protocol::StrBytes;

pub(super) use self::heartbeat::check_heartbeat;
pub(super) use self::subscriptions::Subscription;
use self::subscriptions::Subscriptions;
use super::{MEMBER_BYTES, Turn, records};
use crate::ids::TopicId;
use crate::metadata::Metadata;
use crate::settings::{Assignor, ConsumerGroupSettings};

/// What a partition costs in memory: in a target, with its owner, and among those that are held.
const PARTITION_BYTES: usize = 128;
const FIRST_COMMIT_VERSION_WITH_MEMBER_EPOCH: i16 = 9;

pub(super) type Partition = (TopicId, i32);
pub(super) type Partitions = BTreeSet<Partition>;
type Checked = Result<(), ResponseError>;

#[derive(Default)]
pub(super) struct Consumer {
    pub(super) id: StrBytes,
    pub(super) epoch: i32,
    /// Of the subscribed topics and their partition counts.
    pub(super) topics_hash: i64,
    /// Of the metadata that gave that hash. A new coordinator may have older metadata for a while.
    pub(super) topics_version: u64,
    pub(super) assignment_epoch: i32,
    /// When the targets were last set, on the wall clock. For an empty group, that is when it became so.
    pub(super) assigned_ms: i64,
    pub(super) members: BTreeMap<StrBytes, Member>,
    by_instance: BTreeMap<StrBytes, StrBytes>,
    subscriptions: Subscriptions,
    /// What members own or have yet to give up. Nobody else gets these.
    held: Partitions,
    /// How many partitions the targets have.
    targeted: usize,
    member_bytes: usize,
    /// The last versions of the topics and the ACLs that were compared with the hash.
    compared_versions: (u64, u64),
    next_assignment: Duration,
    /// No later than any member's deadline.
    pub(super) alarm: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Member {
    pub(super) profile: Profile,
    pub(super) target: Partitions,
    pub(super) progress: Progress,
    session_ends: Duration,
    /// For giving partitions up or, in the classic protocol, for the next join or sync.
    must_act_by: Option<Duration>,
}

/// What a member has said of itself.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Profile {
    pub(super) instance_id: Option<StrBytes>,
    pub(super) rack_id: Option<StrBytes>,
    pub(super) client_id: StrBytes,
    pub(super) client_host: StrBytes,
    pub(super) subscription: Rc<Subscription>,
    pub(super) rebalance_timeout: Duration,
    pub(super) assignor: Option<Assignor>,
    pub(super) classic: Option<ClassicProfile>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct ClassicProfile {
    pub(super) session_timeout: Duration,
    pub(super) protocols: Vec<(StrBytes, Bytes)>,
}

/// How far a member is on the way to its target. Each partition comes with the epoch in which the member got it.
#[derive(Default, PartialEq, Eq)]
pub(super) struct Progress {
    pub(super) epoch: i32,
    /// What the member still has if it missed our answer.
    pub(super) previous_epoch: i32,
    pub(super) assigned: BTreeMap<Partition, i32>,
    pub(super) revoking: BTreeMap<Partition, i32>,
}

impl Profile {
    /// Its records count too: each of the three has the names of the group and the member, and one has the topics.
    fn bytes(&self, group: &str, id: &str) -> usize {
        let names = self.instance_id.iter().chain(&self.rack_id).chain([&self.client_id]).map(|name| name.len());
        let protocols = self.classic.iter().flat_map(|it| &it.protocols).map(|(name, it)| name.len() + it.len());
        MEMBER_BYTES + 3 * (group.len() + id.len()) + names.chain(protocols).sum::<usize>() + self.subscription.bytes()
    }
}

impl Progress {
    fn held(&self) -> impl Iterator<Item = &Partition> {
        self.assigned.keys().chain(self.revoking.keys())
    }
}

impl Member {
    fn deadline(&self) -> Duration {
        self.must_act_by.map_or(self.session_ends, |deadline| deadline.min(self.session_ends))
    }

    fn has_reached(&self, assignment_epoch: i32) -> bool {
        let Progress { epoch, assigned, revoking, .. } = &self.progress;
        *epoch == assignment_epoch && revoking.is_empty() && assigned.len() == self.target.len()
    }

    fn wrong_epoch(&self) -> ResponseError {
        if self.profile.classic.is_some() { IllegalGeneration } else { StaleMemberEpoch }
    }
}

impl Consumer {
    pub(super) fn new(id: StrBytes) -> Self {
        Self { id, epoch: 1, assignment_epoch: 1, ..Self::default() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.member_bytes + self.subscriptions.bytes() + PARTITION_BYTES * self.held.len().max(self.targeted)
    }

    /// Works out all that is not stored, and starts each member's time anew.
    pub(super) fn resume(&mut self, now: Duration, settings: &ConsumerGroupSettings) {
        for (id, mut member) in std::mem::take(&mut self.members) {
            member.must_act_by = (!member.progress.revoking.is_empty()).then(|| now + member.profile.rebalance_timeout);
            self.insert(id.clone(), member);
            self.prolong_session(now, settings, &id);
        }
    }

    pub(super) fn wake(&mut self, turn: &mut Turn<'_>) {
        let late = self.members.iter().filter(|(_, member)| member.deadline() <= turn.now);
        for id in late.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.expel(turn, &id);
        }
        self.alarm = self.members.values().map(Member::deadline).min();
    }

    pub(super) fn subscribed_topics(&mut self, metadata: &Metadata) -> Option<BTreeSet<StrBytes>> {
        (self.subscriptions.refresh(metadata) && !self.is_ahead_of(metadata))
            .then(|| self.subscriptions.names(metadata))
    }

    /// An older epoch will do for the partitions that the member has had ever since (KIP-1251).
    pub(super) fn check_committer(&self, version: i16, request: &OffsetCommitRequest, metadata: &Metadata) -> Checked {
        let epoch = request.generation_id_or_member_epoch;
        if epoch < 0 && self.members.is_empty() {
            return Ok(());
        }
        let member = self.members.get(&request.member_id).ok_or(UnknownMemberId)?;
        if member.profile.classic.is_none() && version < FIRST_COMMIT_VERSION_WITH_MEMBER_EPOCH {
            return Err(UnsupportedVersion);
        }
        let Progress { epoch: current, assigned, revoking, .. } = &member.progress;
        let has_had = |partition| assigned.get(&partition).or(revoking.get(&partition)).is_some_and(|it| *it <= epoch);
        let mut topics = request.topics.iter().filter_map(|it| Some((metadata.topic(&it.name)?.id, &it.partitions)));
        let is_valid = epoch == *current
            || (epoch < *current && topics.all(|(id, asked)| asked.iter().all(|it| has_had((id, it.partition_index)))));
        is_valid.then_some(()).ok_or(member.wrong_epoch())
    }

    /// Tools name no member.
    pub(super) fn check_fetcher(&self, id: Option<&StrBytes>, epoch: i32) -> Checked {
        if id.is_none() && epoch < 0 {
            return Ok(());
        }
        let member = id.and_then(|id| self.members.get(id)).ok_or(UnknownMemberId)?;
        (epoch == member.progress.epoch).then_some(()).ok_or(member.wrong_epoch())
    }

    fn is_ahead_of(&self, metadata: &Metadata) -> bool {
        metadata.topics_version() < self.topics_version
    }

    fn member(&self, id: &StrBytes, instance: Option<&StrBytes>) -> Result<&Member, ResponseError> {
        match instance.map(|instance| self.by_instance.get(instance)) {
            Some(None) => Err(UnknownMemberId),
            Some(Some(holder)) if holder != id => Err(FencedInstanceId),
            _ => self.members.get(id).ok_or(UnknownMemberId),
        }
    }

    /// Also sets the alarm for whatever else the member is now due to do.
    fn prolong_session(&mut self, now: Duration, settings: &ConsumerGroupSettings, id: &StrBytes) {
        let Some(member) = self.members.get_mut(id) else { return };
        let own_timeout = member.profile.classic.as_ref().map(|classic| classic.session_timeout);
        member.session_ends = now + own_timeout.unwrap_or(settings.session_timeout);
        self.alarm = self.alarm.into_iter().chain([member.deadline()]).min();
    }

    fn insert(&mut self, id: StrBytes, mut member: Member) {
        member.profile.subscription = self.subscriptions.share(member.profile.subscription, None);
        self.by_instance.extend(member.profile.instance_id.clone().map(|instance| (instance, id.clone())));
        self.held.extend(member.progress.held());
        self.targeted += member.target.len();
        self.member_bytes += member.profile.bytes(&self.id, &id);
        self.members.insert(id, member);
    }

    fn remove(&mut self, id: &StrBytes) -> Option<Member> {
        let member = self.members.remove(id)?;
        member.profile.instance_id.as_ref().and_then(|instance| self.by_instance.remove(instance));
        member.progress.held().for_each(|partition| _ = self.held.remove(partition));
        self.targeted -= member.target.len();
        self.member_bytes -= member.profile.bytes(&self.id, id);
        Some(member)
    }

    fn expel(&mut self, turn: &mut Turn<'_>, id: &StrBytes) {
        if let Some(member) = self.remove(id) {
            self.subscriptions.release(member.profile.subscription);
        }
        turn.records.extend(records::consumer::no_member(&self.id, id));
        self.raise_epoch(turn);
        if self.members.is_empty() {
            (self.subscriptions, self.alarm, self.next_assignment) = Default::default();
            self.finish_assigning(turn);
        }
    }

    fn raise_epoch(&mut self, turn: &mut Turn<'_>) {
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
        turn.records.push(records::consumer::epoch(self));
    }
}
