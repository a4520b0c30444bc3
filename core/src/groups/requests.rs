//! Takes each member's request to its group.

use quoll_wire::ResponseError::{self, GroupIdNotFound, InvalidGroupId, UnknownMemberId};
use quoll_wire::messages::leave_group_request::MemberIdentity;
use quoll_wire::messages::leave_group_response::MemberResponse;
use quoll_wire::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest, JoinGroupRequest,
    JoinGroupResponse, SyncGroupRequest,
};
use quoll_wire::protocol::StrBytes;

use super::classic::{Classic, check_join_request, refuse_join, refuse_sync};
use super::consumer::{Consumer, check_heartbeat};
use super::{Answer, Groups, Joiner, MAX_TEXT_BYTES, Members, Ticket, Turn, code_of, copy};
use crate::metadata::Refusal;

impl Groups {
    /// The empty name is left to consumers that only commit offsets.
    pub fn check_id(id: &str) -> Result<(), ResponseError> {
        (1..=MAX_TEXT_BYTES).contains(&id.len()).then_some(()).ok_or(InvalidGroupId)
    }

    pub fn join(&mut self, turn: &mut Turn<'_>, ticket: Ticket, request: &JoinGroupRequest, joiner: &Joiner) {
        if let Err(error) = self.try_join(turn, ticket, request, joiner) {
            refuse_join(turn, ticket, request.member_id.clone(), error);
        }
    }

    fn try_join(
        &mut self,
        turn: &mut Turn<'_>,
        ticket: Ticket,
        request: &JoinGroupRequest,
        joiner: &Joiner,
    ) -> Result<(), ResponseError> {
        let id = &request.group_id.0;
        Self::check_id(id)?;
        check_join_request(turn, request)?;
        match self.members(id) {
            Some(Members::Classic(group)) => group.check_join(turn, request, joiner)?,
            Some(members) if !members.is_empty() => {}
            none => {
                let mut new = Classic::new(copy(id));
                new.changed_ms = none.and_then(Members::emptied_ms).unwrap_or(new.changed_ms);
                turn.room_bytes = turn.room_bytes.saturating_sub(self.cost_of(id));
                new.check_join(turn, request, joiner)?;
                self.create_if_missing(id);
                self.change(id, |group| group.members.replace(turn, Members::Classic(new)));
            }
        }
        self.serve(turn, id, |members, turn| {
            match members {
                Members::Classic(group) => group.join(turn, ticket, request, joiner),
                Members::Consumer(group) => {
                    let refused = |error: ResponseError| JoinGroupResponse::default().with_error_code(error.code());
                    let response = group.classic_join(turn, request, joiner).unwrap_or_else(refused);
                    turn.answers.push((ticket, Answer::Joined(response)));
                }
            }
            Ok(())
        })
    }

    pub fn sync(&mut self, turn: &mut Turn<'_>, ticket: Ticket, request: &SyncGroupRequest) {
        let synced = self.serve(turn, &request.group_id, |members, turn| match members {
            Members::Classic(group) => group.sync(turn, ticket, request),
            Members::Consumer(group) => {
                group.classic_sync(turn, request).map(|response| turn.answers.push((ticket, Answer::Synced(response))))
            }
        });
        if let Err(error) = synced {
            refuse_sync(turn, ticket, error);
        }
    }

    pub fn heartbeat(&mut self, turn: &mut Turn<'_>, request: &HeartbeatRequest) -> Result<(), ResponseError> {
        // In a classic group it only puts a deadline off, which is not worth a look at every member.
        if let Some(Members::Classic(group)) = self.by_id.get_mut(&request.group_id.0).map(|it| &mut it.members) {
            return group.heartbeat(turn.now, request);
        }
        self.serve(turn, &request.group_id, |members, turn| match members {
            Members::Classic(group) => group.heartbeat(turn.now, request),
            Members::Consumer(group) => group.classic_heartbeat(turn, request),
        })
    }

    pub fn leave(&mut self, turn: &mut Turn<'_>, id: &StrBytes, leavers: Vec<MemberIdentity>) -> Vec<MemberResponse> {
        let outcomes = self.serve(turn, id, |members, turn| match members {
            Members::Classic(group) => Ok(group.leave(turn, &leavers)),
            Members::Consumer(group) => Ok(leavers.iter().map(|leaver| group.classic_leave(turn, leaver)).collect()),
        });
        let mut outcomes = outcomes.into_iter().flatten();
        let answer = |leaver: MemberIdentity| {
            MemberResponse::default()
                .with_member_id(leaver.member_id)
                .with_group_instance_id(leaver.group_instance_id)
                .with_error_code(code_of(outcomes.next().unwrap_or(Err(UnknownMemberId))))
        };
        leavers.into_iter().map(answer).collect()
    }

    pub fn consumer_heartbeat(
        &mut self,
        turn: &mut Turn<'_>,
        request: &ConsumerGroupHeartbeatRequest,
        joiner: &Joiner,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        check_heartbeat(&turn.settings.consumer, joiner.version, request)?;
        let (id, not_found) =
            (&request.group_id.0, || Refusal::new(GroupIdNotFound, "There is no such consumer group."));
        let mut admission = None;
        if request.member_epoch == 0 && !matches!(self.members(id), Some(Members::Consumer(_))) {
            let new = match self.members(id) {
                Some(Members::Classic(old)) => Consumer::upgraded(old, turn)?,
                _ => Consumer::new(copy(id)),
            };
            let growth = new.bytes().saturating_sub(self.members(id).map_or(0, Members::bytes));
            turn.room_bytes = turn.room_bytes.saturating_sub(self.cost_of(id) + growth);
            admission = Some(new.admit_heartbeat(turn, request, joiner)?);
            self.create_if_missing(id);
            self.change(id, |group| group.members.replace(turn, Members::Consumer(new)));
        }
        let answered = self.serve(turn, id, |members, turn| match (members, admission) {
            (Members::Consumer(group), Some(admission)) => {
                Ok(Ok(group.accept_heartbeat(turn, request, joiner, admission)))
            }
            (Members::Consumer(group), None) => Ok(group.heartbeat(turn, request, joiner)),
            (Members::Classic(_), _) => Err(GroupIdNotFound),
        });
        answered.unwrap_or_else(|_| Err(not_found()))
    }

    /// Whatever a member does may leave a consumer group with only classic members.
    fn serve<T>(
        &mut self,
        turn: &mut Turn<'_>,
        id: &StrBytes,
        work: impl FnOnce(&mut Members, &mut Turn<'_>) -> Result<T, ResponseError>,
    ) -> Result<T, ResponseError> {
        let served = self.change(id, |group| {
            let output = work(&mut group.members, turn);
            group.members.downgrade_if_due(turn);
            output
        });
        served.unwrap_or(Err(UnknownMemberId))
    }
}
