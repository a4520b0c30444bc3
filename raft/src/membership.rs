//! Who is in a group, as its own log says.

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::metadata::Member;
use raft::eraftpb::ConfState;

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Membership {
    pub(crate) voters: Vec<Member>,
    pub(crate) learners: Vec<Member>,
}

impl Membership {
    pub(crate) fn conf_state(&self) -> ConfState {
        let ids = |members: &[Member]| members.iter().map(|member| member.replica.0).collect::<Vec<_>>();
        ConfState::from((ids(&self.voters), ids(&self.learners)))
    }
}
