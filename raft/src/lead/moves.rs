//! Moves a group's members to its placement, and its lead to where that belongs.

use std::time::Duration;

use quoll_core::metadata::Member;
use quoll_io::runtime::{Instant, Runtime};
use quoll_io::store::Kind;

use crate::group::{Group, Replica};
use crate::link::STEADY_AFTER;
use crate::membership::Step;
use crate::storage::to_raft;

/// Writes are refused meanwhile, so a handover that takes longer is given up.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(1);
/// After winning, and after a failed handover. The preferred leader may have just given the lead away.
const HANDOVER_PAUSE: Duration = Duration::from_secs(3);

pub(super) struct Moves {
    pub(super) handover: Option<Handover>,
    next_handover_at: Instant,
    /// An operator wants the preferred replica to lead.
    is_asked: bool,
    settled: Option<u32>,
    /// A revision that is settled, of which the machine has yet to hear.
    pub(super) unreported: Option<u32>,
}

pub(super) struct Handover {
    to: Member,
    deadline: Instant,
    is_sent: bool,
}

impl Moves {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            handover: None,
            next_handover_at: now + HANDOVER_PAUSE,
            is_asked: false,
            settled: None,
            unreported: None,
        }
    }
}

impl<R: Runtime> Group<R> {
    /// Makes one attempt, if this replica leads and the first voter of the placement keeps up with it.
    pub fn hand_over_to_preferred(&self) {
        self.change(|replica| {
            replica.lead.iter_mut().for_each(|lead| lead.moves.is_asked = true);
            replica.rouse();
        });
    }
}

impl<R: Runtime> Replica<R> {
    /// Returns whether nothing is left to do, until a link or the placement changes.
    pub(super) fn make_moves(&mut self, now: Instant) -> bool {
        let step = self.membership.step_towards(&self.placement, &self.me, |member| self.keeps_up(member, now));
        let is_asked = self.lead.as_mut().is_some_and(|lead| std::mem::take(&mut lead.moves.is_asked));
        let asked_for = self.successor().filter(|to| is_asked && self.placement.voters.first() == Some(to));
        let successor = if step == Step::HandOver { self.successor() } else { asked_for.or(self.wanted_successor()) };
        let Some(moves) = self.lead.as_mut().map(|lead| &mut lead.moves) else { return false };
        moves.handover.take_if(|handover| handover.deadline <= now);
        if moves.handover.is_some() || self.node.raft.has_pending_conf() {
            return false;
        }
        if let Step::Propose(next) = &step {
            self.proposals.push(to_raft(Kind::Membership, quoll_io::encode(next).into()));
            // The rest of this check may end the lead.
            self.submit_proposals();
            return false;
        }
        let revision = self.placement.revision;
        if step == Step::Arrived && self.placement.is_unsettled() && moves.settled != Some(revision) {
            (moves.settled, moves.unreported) = (Some(revision), Some(revision));
        }
        let Some(to) = successor else { return true };
        if moves.next_handover_at <= now || asked_for.is_some() || self.host.is_retiring.get() {
            moves.handover = Some(Handover { to, deadline: now + HANDOVER_TIMEOUT, is_sent: false });
            moves.next_handover_at = now + HANDOVER_TIMEOUT + HANDOVER_PAUSE;
            self.continue_handover();
        }
        false
    }

    /// The writes in flight are finished first, so that their producers get an answer.
    pub(super) fn continue_handover(&mut self) {
        let Some(handover) = self.lead.as_ref().and_then(|lead| lead.moves.handover.as_ref()) else { return };
        let (to, last) = (handover.to, self.last_index());
        if !handover.is_sent && self.applied == last && self.matched(&to) == last {
            tracing::debug!(name: "handover", group = self.placement.group.0, to = to.replica.0, "handing over");
            self.node.raft.send_timeout_now(to.replica.0);
            self.lead.iter_mut().flat_map(|lead| &mut lead.moves.handover).for_each(|handover| handover.is_sent = true);
        }
    }

    /// The best voter that could take over now.
    pub(crate) fn successor(&self) -> Option<Member> {
        self.lead.as_ref()?;
        let (now, voters) = (R::now(), &self.membership.voters);
        let is_fit = |voter: &&Member| **voter != self.me && voters.contains(voter) && self.keeps_up(voter, now);
        self.placement.voters.iter().find(is_fit).copied()
    }

    /// The voter that should lead in this one's place.
    pub(crate) fn wanted_successor(&self) -> Option<Member> {
        let is_preferred = |successor: &Member| {
            let link = self.peer(successor.replica.0).and_then(|peer| peer.link.as_ref());
            self.host.options.prefers_first_voter
                && self.placement.voters.first() == Some(successor)
                && link.is_some_and(|link| link.opened + STEADY_AFTER <= R::now())
        };
        self.successor().filter(|successor| self.host.is_retiring.get() || is_preferred(successor))
    }
}
