//! SyncGroup: the leader's assignment is stored, and each member gets its part.

use std::collections::BTreeMap;

use bytes::Bytes;
use quoll_wire::ResponseError::{self, GroupMaxSizeReached, InconsistentGroupProtocol, RebalanceInProgress};
use quoll_wire::messages::{SyncGroupRequest, SyncGroupResponse};
use quoll_wire::protocol::StrBytes;

use super::{Classic, State};
use crate::groups::{Answer, Ticket, Turn};

pub(in crate::groups) fn refuse_sync(turn: &mut Turn<'_>, ticket: Ticket, error: ResponseError) {
    turn.answers.push((ticket, Answer::Synced(SyncGroupResponse::default().with_error_code(error.code()))));
}

impl Classic {
    /// The ticket is the caller's to answer if this fails.
    pub(in crate::groups) fn sync(
        &mut self,
        turn: &mut Turn<'_>,
        ticket: Ticket,
        request: &SyncGroupRequest,
    ) -> Result<(), ResponseError> {
        let id = &request.member_id;
        self.hear_from(turn.now, id, request.group_instance_id.as_ref(), request.generation_id)?;
        let differs = |told: &Option<StrBytes>, ours| told.is_some() && told.as_ref() != ours;
        if differs(&request.protocol_type, Some(&self.protocol_type))
            || differs(&request.protocol_name, self.protocol.as_ref())
        {
            return Err(InconsistentGroupProtocol);
        }
        match self.state {
            State::Empty | State::PreparingRebalance => return Err(RebalanceInProgress),
            State::CompletingRebalance if self.leader.as_ref() == Some(id) => self.assign(turn, request)?,
            State::CompletingRebalance | State::Stable => {}
        }
        if let Some(member) = self.members.get_mut(id) {
            member.owes_sync = false;
            member.parked_sync.replace(ticket).inspect(|earlier| refuse_sync(turn, *earlier, RebalanceInProgress));
        }
        if self.state == State::Stable {
            self.hand_out_assignments(turn);
        }
        Ok(())
    }

    fn assign(&mut self, turn: &mut Turn<'_>, request: &SyncGroupRequest) -> Result<(), ResponseError> {
        let given: BTreeMap<_, _> = request.assignments.iter().map(|it| (&it.member_id, &it.assignment[..])).collect();
        let part_of = |id: &StrBytes| given.get(id).copied().unwrap_or_default();
        let new_bytes: usize = self.members.keys().map(|id| part_of(id).len()).sum();
        let old_bytes: usize = self.members.values().map(|member| member.assignment.len()).sum();
        if !self.has_room(turn, new_bytes.saturating_sub(old_bytes)) {
            self.carry_on(turn, true);
            return Err(GroupMaxSizeReached);
        }
        self.members.iter_mut().for_each(|(id, member)| member.assignment = Bytes::copy_from_slice(part_of(id)));
        self.state = State::Stable;
        self.store(turn);
        Ok(())
    }

    fn hand_out_assignments(&mut self, turn: &mut Turn<'_>) {
        for member in self.members.values_mut() {
            let Some(ticket) = member.parked_sync.take() else { continue };
            member.last_heard = turn.now;
            let response = SyncGroupResponse::default()
                .with_protocol_type(Some(self.protocol_type.clone()))
                .with_protocol_name(self.protocol.clone())
                .with_assignment(member.assignment.clone());
            turn.answers.push((ticket, Answer::Synced(response)));
        }
    }
}
