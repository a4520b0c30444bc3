//! Members that speak the classic protocol in a consumer group. None of them leads, and none waits for another: a join
//! reports what the member owns, the sync after it gives the assignment, and a heartbeat says when to join again.

use std::rc::Rc;

use quoll_wire::ResponseError::{
    self, CoordinatorNotAvailable, GroupMaxSizeReached, IllegalGeneration, InconsistentGroupProtocol, InvalidRequest,
    RebalanceInProgress, UnknownMemberId,
};
use quoll_wire::messages::leave_group_request::MemberIdentity;
use quoll_wire::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use quoll_wire::protocol::StrBytes;

use super::{Checked, ClassicProfile, Consumer, Member, Partitions, Profile, Subscription};
use crate::groups::records::embedded::{self, Subscribed};
use crate::groups::{CONSUMER_TYPE, Joiner, MAX_NAME_BYTES, Turn, classic};
use crate::metadata::Metadata;

/// Leaves room for the ids that we make.
const MAX_ID_BYTES: usize = 2 * MAX_NAME_BYTES;

/// With the partitions that the member says it owns. `None` if its metadata is not a consumer's.
pub(super) fn profile_of(member: &classic::Member, metadata: &Metadata) -> Option<(Profile, Partitions)> {
    let Subscribed { topics, owned, rack_id } = embedded::subscription(&member.protocols.first()?.1)?;
    let profile = Profile {
        instance_id: member.instance_id.clone(),
        rack_id,
        client_id: member.client_id.clone(),
        client_host: member.client_host.clone(),
        subscription: Rc::new(Subscription { names: topics, pattern: None }),
        rebalance_timeout: member.rebalance_timeout,
        assignor: None,
        classic: Some(ClassicProfile { session_timeout: member.session_timeout, protocols: member.protocols.clone() }),
    };
    Some((profile, embedded::find(&owned, metadata)))
}

impl Consumer {
    pub(in crate::groups) fn classic_join(
        &mut self,
        turn: &mut Turn<'_>,
        request: &JoinGroupRequest,
        joiner: &Joiner,
    ) -> Result<JoinGroupResponse, ResponseError> {
        self.check_classic_join(turn, request)?;
        let joining = classic::Member::new(request, joiner);
        let (profile, owned) = profile_of(&joining, turn.metadata).ok_or(InconsistentGroupProtocol)?;
        let id = if request.member_id.is_empty() { joining.new_id(joiner) } else { request.member_id.clone() };
        let admission = self.admit(turn, &id, profile).map_err(|_| GroupMaxSizeReached)?;
        let response = JoinGroupResponse::default().with_member_id(id.clone());
        if joiner.must_ask_for_an_id(request) {
            return Ok(response.with_error_code(ResponseError::MemberIdRequired.code()));
        }
        let owned = if admission.successor_of == id { owned } else { Partitions::new() };
        self.enter(turn, admission);
        self.assign_if_due(turn);
        self.reconcile(turn, &id, self.members[&id].progress.epoch, Some(&owned));
        self.expect_request(turn, &id, |_| true);
        Ok(response
            .with_generation_id(self.members[&id].progress.epoch)
            .with_protocol_type(Some(CONSUMER_TYPE.into()))
            .with_protocol_name(joining.protocols.first().map(|(name, _)| name.clone())))
    }

    fn check_classic_join(&self, turn: &Turn<'_>, request: &JoinGroupRequest) -> Checked {
        let (id, settings) = (&request.member_id, &turn.settings.consumer);
        let others = || self.members.values().filter_map(|member| member.profile.classic.as_ref());
        let is_common = |name| others().all(|other| other.protocols.iter().any(|(theirs, _)| theirs == name));
        let is_welcome = settings.may_upgrade || settings.may_downgrade || self.members.contains_key(id);
        let gets_on =
            &*request.protocol_type == CONSUMER_TYPE && request.protocols.iter().any(|it| is_common(&it.name));
        if !is_welcome || !gets_on {
            Err(InconsistentGroupProtocol)
        } else if id.len() > MAX_ID_BYTES {
            Err(InvalidRequest)
        } else if let Some(instance) = request.group_instance_id.as_ref().filter(|_| !id.is_empty()) {
            self.member(id, Some(instance)).and(self.check_names_are_known(turn))
        } else {
            self.check_names_are_known(turn)
        }
    }

    pub(in crate::groups) fn classic_sync(
        &mut self,
        turn: &Turn<'_>,
        request: &SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ResponseError> {
        let id = &request.member_id;
        let (member, classic) = self.classic_member(id, request.group_instance_id.as_ref(), request.generation_id)?;
        let (protocol, subscription) = classic.protocols.first().ok_or(InconsistentGroupProtocol)?;
        let differs = |told: &Option<StrBytes>, ours: &str| told.as_deref().is_some_and(|told| told != ours);
        if differs(&request.protocol_type, CONSUMER_TYPE) || differs(&request.protocol_name, protocol) {
            return Err(InconsistentGroupProtocol);
        } else if member.progress.epoch != self.assignment_epoch && member.progress.revoking.is_empty() {
            return Err(RebalanceInProgress);
        }
        self.check_names_are_known(turn)?;
        let response = SyncGroupResponse::default()
            .with_protocol_type(request.protocol_type.clone())
            .with_protocol_name(request.protocol_name.clone())
            .with_assignment(embedded::assignment(subscription, member.progress.assigned.keys(), turn.metadata));
        self.expect_request(turn, id, |member| !member.progress.revoking.is_empty());
        Ok(response)
    }

    pub(in crate::groups) fn classic_heartbeat(&mut self, turn: &mut Turn<'_>, request: &HeartbeatRequest) -> Checked {
        let id = &request.member_id;
        self.classic_member(id, request.group_instance_id.as_ref(), request.generation_id)?;
        self.assign_if_due(turn);
        let member = self.members.get_mut(id).ok_or(UnknownMemberId)?;
        let mut awaited = member.target.iter().filter(|partition| !member.progress.assigned.contains_key(partition));
        // It would join in vain while another member holds some of what it waits for.
        let must_join = !member.has_reached(self.assignment_epoch)
            && (member.progress.epoch != self.assignment_epoch
                || !member.progress.revoking.is_empty()
                || !awaited.any(|partition| self.held.contains(partition)));
        if must_join {
            member.must_act_by.get_or_insert(turn.now + member.profile.rebalance_timeout);
        }
        self.prolong_session(turn.now, &turn.settings.consumer, id);
        if must_join { Err(RebalanceInProgress) } else { Ok(()) }
    }

    /// Operators remove members of either protocol this way.
    pub(in crate::groups) fn classic_leave(&mut self, turn: &mut Turn<'_>, leaver: &MemberIdentity) -> Checked {
        let instance = leaver.group_instance_id.as_ref();
        let holder = instance.filter(|_| leaver.member_id.is_empty()).and_then(|it| self.by_instance.get(it));
        let id = holder.unwrap_or(&leaver.member_id).clone();
        self.member(&id, instance)?;
        self.expel(turn, &id);
        Ok(())
    }

    fn classic_member(
        &self,
        id: &StrBytes,
        instance: Option<&StrBytes>,
        generation: i32,
    ) -> Result<(&Member, &ClassicProfile), ResponseError> {
        let member = self.member(id, instance)?;
        let classic = member.profile.classic.as_ref().ok_or(UnknownMemberId)?;
        (generation == member.progress.epoch).then_some((member, classic)).ok_or(IllegalGeneration)
    }

    /// These members know topics by name, and this node may not have heard of them all yet.
    fn check_names_are_known(&self, turn: &Turn<'_>) -> Checked {
        if self.is_ahead_of(turn.metadata) { Err(CoordinatorNotAvailable) } else { Ok(()) }
    }

    /// Gives the member its rebalance timeout for its next join or sync, if it owes one.
    fn expect_request(&mut self, turn: &Turn<'_>, id: &StrBytes, owes: impl FnOnce(&Member) -> bool) {
        if let Some(member) = self.members.get_mut(id) {
            member.must_act_by = owes(member).then(|| turn.now + member.profile.rebalance_timeout);
        }
        self.prolong_session(turn.now, &turn.settings.consumer, id);
    }
}
