//! Takes each member's request to its group.

use quoll_wire::ResponseError::{self, InvalidGroupId, UnknownMemberId};
use quoll_wire::messages::leave_group_request::MemberIdentity;
use quoll_wire::messages::leave_group_response::MemberResponse;
use quoll_wire::messages::{HeartbeatRequest, JoinGroupRequest, SyncGroupRequest};
use quoll_wire::protocol::StrBytes;

use super::classic::{Classic, refuse_join, refuse_sync};
use super::{Groups, Joiner, MAX_TEXT_BYTES, Ticket, Turn, code_of};

impl Groups {
    /// The empty name is left to consumers that only commit offsets.
    pub fn check_id(id: &str) -> Result<(), ResponseError> {
        (1..=MAX_TEXT_BYTES).contains(&id.len()).then_some(()).ok_or(InvalidGroupId)
    }

    pub fn join(&mut self, turn: &mut Turn<'_>, ticket: Ticket, request: &JoinGroupRequest, joiner: &Joiner) {
        let id = &request.group_id.0;
        let admit = |groups: &Self, turn: &mut Turn<'_>| {
            Self::check_id(id)?;
            turn.room_bytes = turn.room_bytes.saturating_sub(groups.cost_of(id));
            match groups.by_id.get(id) {
                Some(group) => group.members.check_join(turn, request, joiner),
                None => Classic::new(id.clone()).check_join(turn, request, joiner),
            }
        };
        if let Err(error) = admit(self, turn) {
            return refuse_join(turn, ticket, request.member_id.clone(), error);
        }
        self.create_if_missing(id);
        self.change(id, |group| group.members.join(turn, ticket, request, joiner));
    }

    pub fn sync(&mut self, turn: &mut Turn<'_>, ticket: Ticket, request: &SyncGroupRequest) {
        let synced = self.change(&request.group_id, |group| group.members.sync(turn, ticket, request));
        if let Err(error) = synced.unwrap_or(Err(UnknownMemberId)) {
            refuse_sync(turn, ticket, error);
        }
    }

    pub fn heartbeat(&mut self, turn: &Turn<'_>, request: &HeartbeatRequest) -> Result<(), ResponseError> {
        self.by_id.get_mut(&request.group_id.0).ok_or(UnknownMemberId)?.members.heartbeat(turn.now, request)
    }

    pub fn leave(&mut self, turn: &mut Turn<'_>, id: &StrBytes, leavers: Vec<MemberIdentity>) -> Vec<MemberResponse> {
        let mut outcomes = self.change(id, |group| group.members.leave(turn, &leavers)).into_iter().flatten();
        let answer = |leaver: MemberIdentity| {
            MemberResponse::default()
                .with_member_id(leaver.member_id)
                .with_group_instance_id(leaver.group_instance_id)
                .with_error_code(code_of(outcomes.next().unwrap_or(Err(UnknownMemberId))))
        };
        leavers.into_iter().map(answer).collect()
    }
}
