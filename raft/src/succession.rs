//! A replica that may have lost a vote or an entry never speaks again. Its log passes to a replica with a new id.
//!
//! That heir has promised nothing, so it can join as a learner with whatever part of the log is sound. If the group
//! has lost its majority, the heir may instead be told to found it anew.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::ids::{LogIndex, Term};
use quoll_core::metadata::{Member, Placement};
use quoll_io::runtime::Runtime;
use quoll_io::store::{Kind, Owner};

use crate::founding::refound;
use crate::group::{Group, Replica, Unreadable};

/// What one replica has, for choosing a survivor.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Holding {
    pub member: Member,
    /// Of its last sound entry. Raft's best log has the greatest.
    pub last: (Term, LogIndex),
    pub term: Term,
    pub takes_part: bool,
    pub has_leader: bool,
    /// As far as it knows.
    pub voters: Vec<Member>,
}

impl<R: Runtime> Group<R> {
    pub fn holding(&self) -> Holding {
        let (replica, last) = (self.replica.borrow(), self.log.last_sound_index());
        Holding {
            member: replica.me,
            last: (self.log.term(last).unwrap_or_default(), last),
            term: self.term(),
            takes_part: !replica.is_stopped,
            has_leader: self.has_leader(),
            voters: replica.membership.voters.clone(),
        }
    }

    /// Whether the only other voter has been replaced on its node. Nothing can then commit any more, and this replica
    /// has all that did.
    pub fn has_lost_partner(&self) -> bool {
        let replica = self.replica.borrow();
        let (voters, placement) = (&replica.membership.voters, &replica.placement);
        let is_replaced = |voter: &Member| {
            let has_heir = placement.voters.iter().any(|heir| heir.node == voter.node);
            *voter != replica.me && placement.leaving.contains(voter) && has_heir
        };
        let unapplied = || self.log.unapplied(replica.applied.next()..self.log.last_index().next(), usize::MAX);
        (!replica.is_stopped && !replica.membership.is_fresh && voters.len() == 2 && voters.contains(&replica.me))
            && (placement.member_in(replica.me.folder) == Some(&replica.me) && voters.iter().any(is_replaced))
            && unapplied().iter().all(|entry| entry.kind != Kind::Membership)
    }

    /// Whether another voter has asked for this one's vote since it stopped. A replica in doubt never asks.
    pub fn is_canvassed(&self) -> bool {
        self.replica.borrow().is_canvassed
    }

    /// The replica takes no more part, since its log is about to pass to another.
    pub fn stop(&self) {
        self.change(Replica::stop);
        self.machine().inspect(|machine| machine.on_lead(None));
    }

    /// The stopped replica's log becomes that of `heir`, which may have used it before and lost the signs of that.
    pub fn pass_in_doubt(&self, heir: Member) {
        self.change(|replica| {
            replica.me = heir;
            replica.fall_under_doubt();
        });
    }

    /// The stopped replica's log becomes that of `heir`, which has never run.
    pub async fn pass_to(&self, heir: Member, placement: Arc<Placement>) -> Result<(), Unreadable> {
        self.log.drain().await;
        let (Some(machine), Some(applied)) = (self.machine(), Owner::applied(self)) else { return Ok(()) };
        let name = self.log.descriptor().name;
        if placement.founders.contains(&heir) {
            refound(&self.log, &heir, &placement, applied.index, machine.save());
            let end = self.log.end_offset();
            tracing::warn!(name: "refounded", "{name} goes on from this node's replica alone, at offset {end}");
        } else {
            self.log.hand_to(heir.replica, Term::default(), applied);
            let end = self.log.end_offset();
            tracing::info!(name: "renewed", "{name} is back as a learner, with its log up to offset {end}");
        }
        self.replica.replace(Replica::open(&self.host, &self.log, heir, placement)?);
        self.change(Replica::list_peers);
        Ok(())
    }
}

impl<R: Runtime> Replica<R> {
    pub(crate) fn fall_under_doubt(&mut self) {
        self.stop();
        self.log().doubt_as(self.me.replica);
        self.tell_of_doubt();
    }

    pub(crate) fn tell_of_doubt(&self) {
        let (name, offset) = (self.log().descriptor().name, self.log().offset_after(self.log().last_sound_index()));
        let remedy = if self.placement.voters.iter().any(|voter| voter.node != self.me.node) {
            "this replica takes no part until the others have refilled it"
        } else if self.log().last_index().0 == 0 {
            "it has no other replica, so it has no leader until its folder is back or an unclean election empties it"
        } else {
            "it has no other replica, so it has no leader until `quoll inspect salvage` or an unclean election"
        };
        tracing::error!(name: "doubt", "{name} may have lost records from offset {offset} on; {remedy}");
    }
}
