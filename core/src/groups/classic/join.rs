//! JoinGroup: admitting new, returning and static members.

use std::sync::Arc;

use bytes::Bytes;
use quoll_wire::ResponseError::{
    self, FencedInstanceId, GroupMaxSizeReached, InconsistentGroupProtocol, InvalidRequest, InvalidSessionTimeout,
    MemberIdRequired, RebalanceInProgress,
};
use quoll_wire::messages::join_group_response::JoinGroupResponseMember;
use quoll_wire::messages::{JoinGroupRequest, JoinGroupResponse};
use quoll_wire::protocol::StrBytes;
use uuid::Uuid;

use super::{Classic, Member, State};
use crate::access::Requester;
use crate::groups::{Answer, MAX_MEMBERS, MAX_NAME_BYTES, Ticket, Turn, copy, millis};

const MAX_PROTOCOLS: usize = 16;

const FIRST_VERSION_WITH_REBALANCE_TIMEOUT: i16 = 1;
const FIRST_VERSION_THAT_ASKS_FOR_AN_ID: i16 = 4;
const FIRST_VERSION_THAT_SKIPS_ASSIGNING: i16 = 9;

/// What the body of a JoinGroup or ConsumerGroupHeartbeat request does not say.
#[derive(Clone, Debug)]
pub struct Joiner {
    pub version: i16,
    pub client_id: String,
    pub client_host: String,
    /// Ends the member's id, if it needs one.
    pub random: Uuid,
    pub requester: Arc<Requester>,
}

impl Joiner {
    pub(in crate::groups) fn short_client_id(&self) -> StrBytes {
        self.client_id[..self.client_id.floor_char_boundary(MAX_NAME_BYTES)].to_owned().into()
    }

    /// A client that gives up and asks again would otherwise leave a member behind each time.
    pub(in crate::groups) fn must_ask_for_an_id(&self, request: &JoinGroupRequest) -> bool {
        let is_nameless = request.member_id.is_empty() && request.group_instance_id.is_none();
        is_nameless && self.version >= FIRST_VERSION_THAT_ASKS_FOR_AN_ID
    }
}

/// What holds for any group.
pub(in crate::groups) fn check_join_request(turn: &Turn<'_>, request: &JoinGroupRequest) -> Result<(), ResponseError> {
    let protocols = request.protocols.iter().map(|each| &each.name);
    let mut names = protocols.chain(&request.group_instance_id).chain([&request.protocol_type]);
    if !turn.settings.session_timeouts_ms.contains(&request.session_timeout_ms) {
        Err(InvalidSessionTimeout)
    } else if request.protocols.len() > MAX_PROTOCOLS || names.any(|name| name.len() > MAX_NAME_BYTES) {
        Err(InvalidRequest)
    } else {
        Ok(())
    }
}

pub(in crate::groups) fn refuse_join(turn: &mut Turn<'_>, ticket: Ticket, id: StrBytes, error: ResponseError) {
    let response = JoinGroupResponse::default().with_error_code(error.code()).with_member_id(id);
    turn.answers.push((ticket, Answer::Joined(response)));
}

impl Member {
    pub(in crate::groups) fn new(request: &JoinGroupRequest, joiner: &Joiner) -> Self {
        let has_own_timeout = joiner.version >= FIRST_VERSION_WITH_REBALANCE_TIMEOUT;
        let protocols = request.protocols.iter().map(|each| (copy(&each.name), Bytes::copy_from_slice(&each.metadata)));
        Self {
            instance_id: request.group_instance_id.as_ref().map(copy),
            client_id: joiner.short_client_id(),
            client_host: joiner.client_host.clone().into(),
            rebalance_timeout: millis(if has_own_timeout {
                request.rebalance_timeout_ms
            } else {
                request.session_timeout_ms
            }),
            session_timeout: millis(request.session_timeout_ms),
            protocols: protocols.collect(),
            ..Self::default()
        }
    }

    pub(in crate::groups) fn new_id(&self, joiner: &Joiner) -> StrBytes {
        format!("{}-{}", &**self.instance_id.as_ref().unwrap_or(&self.client_id), joiner.random).into()
    }
}

impl Classic {
    pub(in crate::groups) fn check_join(
        &self,
        turn: &Turn<'_>,
        request: &JoinGroupRequest,
        joiner: &Joiner,
    ) -> Result<(), ResponseError> {
        let (id, instance) = (&request.member_id, request.group_instance_id.as_ref());
        if !self.gets_on_with(request) {
            return Err(InconsistentGroupProtocol);
        }
        let is_promised = instance.is_none() && self.promised.contains_key(id);
        if !id.is_empty() && !is_promised {
            self.check_member(id, instance)?;
        }
        let known = self.members.get(instance.and_then(|instance| self.by_instance.get(instance)).unwrap_or(id));
        let is_full = self.members.len() >= turn.settings.max_members
            || (!is_promised && self.members.len() + self.promised.len() >= MAX_MEMBERS);
        let old_bytes = known.map_or(0, |known| known.bytes() - known.assignment.len());
        let growth = Member::new(request, joiner).bytes().saturating_sub(old_bytes);
        if (known.is_none() && is_full) || !self.has_room(turn, growth) { Err(GroupMaxSizeReached) } else { Ok(()) }
    }

    fn gets_on_with(&self, request: &JoinGroupRequest) -> bool {
        let has_right_type = self.state == State::Empty || request.protocol_type == self.protocol_type;
        let is_common = |name| self.members.values().all(|member| member.supports(name));
        has_right_type && !request.protocol_type.is_empty() && request.protocols.iter().any(|it| is_common(&it.name))
    }

    /// The request has passed [`Self::check_join`].
    pub(in crate::groups) fn join(
        &mut self,
        turn: &mut Turn<'_>,
        ticket: Ticket,
        request: &JoinGroupRequest,
        joiner: &Joiner,
    ) {
        let member = Member { last_heard: turn.now, parked_join: Some(ticket), ..Member::new(request, joiner) };
        if self.members.contains_key(&request.member_id) {
            return self.rejoin(turn, copy(&request.member_id), member);
        }
        let id: StrBytes = match self.promised.remove_entry(&request.member_id) {
            Some((id, _)) => id,
            None => member.new_id(joiner),
        };
        self.has_new_instance |= member.instance_id.is_some();
        match member.instance_id.as_ref().map(|instance| self.by_instance.get(instance).cloned()) {
            Some(Some(old_id)) => self.replace(turn, &old_id, id, member, joiner.version),
            None if joiner.must_ask_for_an_id(request) => {
                self.promised.insert(id.clone(), turn.now + member.session_timeout);
                refuse_join(turn, ticket, id, MemberIdRequired);
            }
            _ => {
                self.protocol_type = copy(&request.protocol_type);
                self.leader.get_or_insert_with(|| id.clone());
                self.insert(id, member);
                self.gathering.iter_mut().for_each(|gathering| gathering.has_newcomer = true);
                self.carry_on(turn, true);
            }
        }
    }

    fn rejoin(&mut self, turn: &mut Turn<'_>, id: StrBytes, new: Member) {
        let Some(member) = self.members.get_mut(&id) else { return };
        let has_only_lost_the_answer = member.protocols == new.protocols
            && match self.state {
                State::CompletingRebalance => true,
                // This is how a leader asks to assign again, as when a topic has grown.
                State::Stable => self.leader.as_ref() != Some(&id),
                State::Empty | State::PreparingRebalance => false,
            };
        member.last_heard = turn.now;
        if has_only_lost_the_answer {
            return turn.answers.extend(new.parked_join.map(|ticket| (ticket, Answer::Joined(self.joined(&id)))));
        }
        member.refuse_parked(turn, &id, RebalanceInProgress);
        *member = Member { instance_id: member.instance_id.take(), assignment: member.assignment.clone(), ..new };
        self.carry_on(turn, true);
    }

    /// A static member that has restarted takes over from its old self, without a rebalance if it can.
    fn replace(&mut self, turn: &mut Turn<'_>, old_id: &StrBytes, id: StrBytes, mut new: Member, version: i16) {
        let Some(old) = self.remove(turn, old_id, FencedInstanceId) else { return };
        let (old_leader, was_leader) = (self.leader.clone().unwrap_or_default(), self.leader.as_ref() == Some(old_id));
        if was_leader {
            self.leader = Some(id.clone());
        }
        (new.assignment, new.owes_sync) = (old.assignment, old.owes_sync);
        self.insert(id.clone(), new);
        if self.state != State::Stable || self.choose_protocol() != self.protocol {
            return self.carry_on(turn, true);
        }
        self.store(turn);
        let response = match self.joined(&id) {
            response if version >= FIRST_VERSION_THAT_SKIPS_ASSIGNING => response.with_skip_assignment(was_leader),
            // Told that another leads, it does not assign.
            response => response.with_leader(old_leader).with_members(Vec::new()),
        };
        let ticket = self.members.get_mut(&id).and_then(|member| member.parked_join.take());
        turn.answers.extend(ticket.map(|ticket| (ticket, Answer::Joined(response))));
    }

    pub(super) fn joined(&self, id: &StrBytes) -> JoinGroupResponse {
        let describe = |(id, member): (&StrBytes, &Member)| {
            JoinGroupResponseMember::default()
                .with_member_id(id.clone())
                .with_group_instance_id(member.instance_id.clone())
                .with_metadata(member.metadata(self.protocol.as_ref()))
        };
        let is_leader = self.leader.as_ref() == Some(id);
        JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(self.protocol.clone())
            .with_leader(self.leader.clone().unwrap_or_default())
            .with_member_id(id.clone())
            .with_members(if is_leader { self.members.iter().map(describe).collect() } else { Vec::new() })
    }
}
