//! The members of a classic group, whose leader assigns the work.
//!
//! ```text
//! Empty -> PreparingRebalance -> CompletingRebalance -> Stable
//!          (members join)        (the leader assigns)
//! ```
//!
//! Any change of members leads back to `PreparingRebalance`. As in Kafka, `Empty` and `Stable` are stored. So is a
//! rebalance that a new coordinator must not forget: as a group that has members and no leader.

mod join;
mod rebalance;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use quoll_wire::ResponseError::{self, FencedInstanceId, IllegalGeneration, RebalanceInProgress, UnknownMemberId};
use quoll_wire::messages::leave_group_request::MemberIdentity;
use quoll_wire::messages::{HeartbeatRequest, OffsetCommitRequest};
use quoll_wire::protocol::StrBytes;

pub use self::join::Joiner;
pub(super) use self::join::{check_join_request, refuse_join};
pub(super) use self::sync::refuse_sync;
use super::{CONSUMER_TYPE, MAX_GROUP_BYTES, MEMBER_BYTES, Ticket, Turn, records};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    #[default]
    Empty,
    PreparingRebalance,
    CompletingRebalance,
    Stable,
}

#[derive(Default)]
pub(super) struct Classic {
    pub(super) id: StrBytes,
    pub(super) state: State,
    pub(super) generation: i32,
    /// Empty if the group has never had a member.
    pub(super) protocol_type: StrBytes,
    pub(super) protocol: Option<StrBytes>,
    pub(super) leader: Option<StrBytes>,
    /// When it was last stored, on the wall clock.
    pub(super) changed_ms: i64,
    pub(super) members: BTreeMap<StrBytes, Member>,
    /// The ids of the static members.
    by_instance: BTreeMap<StrBytes, StrBytes>,
    /// Ids that were handed out and have not joined yet, each with its deadline.
    promised: BTreeMap<StrBytes, Duration>,
    /// For all members to join, and after that to sync.
    deadline: Option<Duration>,
    /// While a group that was empty waits for more members.
    gathering: Option<Gathering>,
    /// A static member has an id that is not stored yet.
    has_new_instance: bool,
}

struct Gathering {
    has_newcomer: bool,
    ends_by: Duration,
}

#[derive(Default)]
pub(super) struct Member {
    pub(super) instance_id: Option<StrBytes>,
    pub(super) client_id: StrBytes,
    pub(super) client_host: StrBytes,
    pub(super) rebalance_timeout: Duration,
    pub(super) session_timeout: Duration,
    /// Each with its metadata, in the order of preference.
    pub(super) protocols: Vec<(StrBytes, Bytes)>,
    pub(super) assignment: Bytes,
    pub(super) last_heard: Duration,
    pub(super) parked_join: Option<Ticket>,
    pub(super) parked_sync: Option<Ticket>,
    pub(super) owes_sync: bool,
}

impl State {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::PreparingRebalance => "PreparingRebalance",
            Self::CompletingRebalance => "CompletingRebalance",
            Self::Stable => "Stable",
        }
    }
}

impl Member {
    pub(super) fn metadata(&self, protocol: Option<&StrBytes>) -> Bytes {
        self.protocols.iter().find(|(name, _)| Some(name) == protocol).map(|(_, it)| it.clone()).unwrap_or_default()
    }

    fn supports(&self, protocol: &StrBytes) -> bool {
        self.protocols.iter().any(|(name, _)| name == protocol)
    }

    /// One that waits for us cannot send heartbeats.
    fn deadline(&self) -> Option<Duration> {
        self.parked_join.or(self.parked_sync).is_none().then(|| self.last_heard + self.session_timeout)
    }

    /// Its id is made of its client's or its instance's, so those count twice.
    fn bytes(&self) -> usize {
        let names = self.client_id.len() + self.instance_id.as_ref().map_or(0, |id| id.len());
        let protocols: usize = self.protocols.iter().map(|(name, metadata)| name.len() + metadata.len()).sum();
        MEMBER_BYTES + 2 * names + protocols + self.assignment.len()
    }

    fn refuse_parked(&mut self, turn: &mut Turn<'_>, id: &StrBytes, error: ResponseError) {
        self.parked_join.take().inspect(|ticket| refuse_join(turn, *ticket, id.clone(), error));
        self.parked_sync.take().inspect(|ticket| refuse_sync(turn, *ticket, error));
    }
}

impl Classic {
    pub(super) fn new(id: StrBytes) -> Self {
        Self { id, changed_ms: -1, ..Self::default() }
    }

    pub(super) fn bytes(&self) -> usize {
        let promised: usize = self.promised.keys().map(|id| MEMBER_BYTES + id.len()).sum();
        self.protocol_type.len() + promised + self.members.values().map(Member::bytes).sum::<usize>()
    }

    pub(super) fn first_deadline(&self) -> Option<Duration> {
        let sessions = self.members.values().filter_map(Member::deadline);
        sessions.chain(self.promised.values().copied()).chain(self.deadline).min()
    }

    pub(super) fn resume(&mut self, now: Duration) {
        self.members.values_mut().for_each(|member| member.last_heard = now);
        if self.leader.is_none() && !self.members.is_empty() {
            (self.state, self.deadline) = (State::PreparingRebalance, Some(now + self.rebalance_timeout()));
        }
    }

    /// Tells those who wait for an answer to join again.
    pub(super) fn send_all_back(&mut self, turn: &mut Turn<'_>) {
        self.members.iter_mut().for_each(|(id, member)| member.refuse_parked(turn, id, RebalanceInProgress));
    }

    pub(super) fn are_consumers(&self) -> bool {
        self.protocol_type.as_str() == CONSUMER_TYPE
    }

    /// `None` if there is no telling.
    pub(super) fn subscribed_topics(&self) -> Option<BTreeSet<StrBytes>> {
        let protocol = self.protocol.as_ref().filter(|_| self.are_consumers())?;
        self.members.values().try_fold(BTreeSet::new(), |mut topics, member| {
            topics.extend(records::embedded::topics(&member.metadata(Some(protocol)))?);
            Some(topics)
        })
    }

    pub(super) fn heartbeat(&mut self, now: Duration, request: &HeartbeatRequest) -> Result<(), ResponseError> {
        self.hear_from(now, &request.member_id, request.group_instance_id.as_ref(), request.generation_id)?;
        if self.state == State::PreparingRebalance { Err(RebalanceInProgress) } else { Ok(()) }
    }

    /// Members commit as they give partitions up, so that is allowed until the next generation begins.
    pub(super) fn check_committer(
        &mut self,
        now: Duration,
        request: &OffsetCommitRequest,
    ) -> Result<(), ResponseError> {
        let generation = request.generation_id_or_member_epoch;
        if generation < 0 && self.state == State::Empty {
            return Ok(());
        }
        self.hear_from(now, &request.member_id, request.group_instance_id.as_ref(), generation)?;
        if self.state == State::CompletingRebalance { Err(RebalanceInProgress) } else { Ok(()) }
    }

    pub(super) fn leave(&mut self, turn: &mut Turn<'_>, leavers: &[MemberIdentity]) -> Vec<Result<(), ResponseError>> {
        let count = self.members.len();
        let leave = |leaver: &MemberIdentity| {
            let instance = leaver.group_instance_id.as_ref();
            let id = match instance.and_then(|instance| self.by_instance.get(instance)) {
                // An operator knows a static member by its instance alone.
                Some(id) if leaver.member_id.is_empty() => id.clone(),
                _ => leaver.member_id.clone(),
            };
            if self.promised.remove(&id).is_none() {
                self.check_member(&id, instance)?;
                self.remove(turn, &id, UnknownMemberId);
            }
            Ok(())
        };
        let outcomes = leavers.iter().map(leave).collect();
        self.carry_on(turn, self.members.len() < count);
        outcomes
    }

    fn check_member(&self, id: &StrBytes, instance: Option<&StrBytes>) -> Result<(), ResponseError> {
        match instance.map(|instance| self.by_instance.get(instance)) {
            Some(Some(holder)) if holder != id => Err(FencedInstanceId),
            Some(Some(_)) | None if self.members.contains_key(id) => Ok(()),
            _ => Err(UnknownMemberId),
        }
    }

    /// Prolongs the session of a member of this generation.
    fn hear_from(
        &mut self,
        now: Duration,
        id: &StrBytes,
        instance: Option<&StrBytes>,
        generation: i32,
    ) -> Result<(), ResponseError> {
        self.check_member(id, instance)?;
        self.members.get_mut(id).filter(|_| generation == self.generation).ok_or(IllegalGeneration)?.last_heard = now;
        Ok(())
    }

    fn has_room(&self, turn: &Turn<'_>, growth: usize) -> bool {
        growth == 0 || (growth <= turn.room_bytes && self.bytes() + growth <= MAX_GROUP_BYTES)
    }

    pub(super) fn insert(&mut self, id: StrBytes, member: Member) {
        self.by_instance.extend(member.instance_id.clone().map(|instance| (instance, id.clone())));
        self.members.insert(id, member);
    }

    fn remove(&mut self, turn: &mut Turn<'_>, id: &StrBytes, error: ResponseError) -> Option<Member> {
        let mut member = self.members.remove(id)?;
        member.refuse_parked(turn, id, error);
        member.instance_id.as_ref().and_then(|instance| self.by_instance.remove(instance));
        Some(member)
    }

    pub(super) fn store(&mut self, turn: &mut Turn<'_>) {
        (self.changed_ms, self.has_new_instance) = (turn.wall_clock_ms, false);
        turn.records.push(records::members(&self.id, Some(self)));
    }
}
