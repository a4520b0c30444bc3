//! What a leader does besides appending: heartbeats, going to sleep, and telling everyone that it leads.

mod catch_up;
mod confirm;
mod followers;
mod moves;
mod throttle;

use std::time::Duration;

use quoll_core::ids::{LogIndex, Term};
use quoll_io::runtime::{Instant, Runtime};
use raft::eraftpb::{Message, MessageType};

pub(crate) use self::catch_up::Errand;
use self::confirm::Confirmations;
pub(crate) use self::followers::Follower;
pub use self::followers::Standing;
use self::moves::Moves;
use crate::election::Candidacy;
use crate::group::{Group, Machine, Replica};
use crate::host::Leadership;
use crate::link::Topic;
use crate::peers::MAX_APPENDS_IN_FLIGHT;

/// A group sleeps once it has appended nothing from one check to the next.
const CHECK_EVERY: Duration = Duration::from_millis(200);
const FIRST_HEARTBEAT_GAP: Duration = Duration::from_millis(25);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
/// For voters that do not answer although their nodes are alive.
const QUORUM_SILENCE: Duration = Duration::from_secs(6);

pub(crate) struct Lead {
    term: Term,
    /// `None` while asleep.
    pub(crate) check_at: Option<Instant>,
    checked_index: LogIndex,
    heartbeat_at: Instant,
    heartbeat_gap: Duration,
    count_quorum_at: Instant,
    /// The in-sync set may not be what was announced.
    has_news: bool,
    pub(crate) confirmations: Confirmations,
    moves: Moves,
}

impl Lead {
    pub(crate) fn is_handing_over(&self) -> bool {
        self.moves.handover.is_some()
    }
}

impl<R: Runtime> Group<R> {
    pub(crate) fn finish_leaders_turn(&self, machine: &dyn Machine) {
        let mut replica = self.replica.borrow_mut();
        let won = replica.announce();
        replica.answer_confirmations();
        replica.start_catch_ups(&self.this);
        let settled = replica.lead.as_mut().and_then(|lead| lead.moves.unreported.take());
        drop(replica);
        if won.is_some() {
            machine.on_lead(won);
        }
        settled.inspect(|revision| machine.on_settled(*revision));
        machine.on_progress();
    }
}

impl<R: Runtime> Replica<R> {
    /// Called after anything that may have changed raft-rs's role.
    pub(crate) fn note_role(&mut self) {
        let term = self.term_as_leader();
        if self.lead.as_ref().map(|lead| lead.term) == term {
            return;
        }
        let now = R::now();
        self.candidacy = Candidacy::after_leading();
        self.lead = term.map(|term| {
            tracing::debug!(group = self.placement.group.0, replica = self.me.replica.0, term = term.0, "elected");
            Box::new(Lead {
                term,
                check_at: Some(now + FIRST_HEARTBEAT_GAP),
                checked_index: LogIndex(0),
                heartbeat_at: now,
                heartbeat_gap: FIRST_HEARTBEAT_GAP,
                count_quorum_at: now + QUORUM_SILENCE,
                has_news: true,
                confirmations: Confirmations::new(term),
                moves: Moves::new(now),
            })
        });
        for peer in &mut self.peers {
            peer.follower = Follower::default();
            self.node.raft.adjust_max_inflight_msgs(peer.member.replica.0, MAX_APPENDS_IN_FLIGHT);
        }
    }

    /// Followers are being sent something, so they will expect heartbeats again.
    pub(crate) fn wake(&mut self) {
        if let Some(lead) = self.lead.as_mut().filter(|lead| lead.check_at.is_none() && !self.peers.is_empty()) {
            let now = R::now();
            lead.check_at = Some(now + CHECK_EVERY);
            (lead.heartbeat_at, lead.count_quorum_at) = (now + HEARTBEAT_EVERY, now + QUORUM_SILENCE);
        }
    }

    /// Some follower needs to hear from the leader now.
    pub(crate) fn rouse(&mut self) {
        self.wake();
        if let Some(lead) = &mut self.lead {
            let now = R::now();
            (lead.check_at, lead.heartbeat_at, lead.heartbeat_gap) = (Some(now), now, FIRST_HEARTBEAT_GAP);
            lead.has_news = true;
        }
    }

    pub(crate) fn on_message_as_leader(&mut self, topic: Topic, from: u64, term: Term) {
        match topic {
            Topic::AppendAnswer | Topic::HeartbeatAnswer if Some(term) == self.term_as_leader() => {
                self.wake();
                self.on_answer(from);
                if topic == Topic::HeartbeatAnswer {
                    self.allow_another_piece(from);
                }
            }
            Topic::PreVote | Topic::Vote | Topic::Nudge => self.rouse(),
            _ => {}
        }
    }

    pub(crate) fn tend_lead(&mut self) {
        self.ask_confirmation();
        self.continue_handover();
        if self.next_alarm().is_some_and(|time| time <= R::now()) {
            self.check(R::now());
        }
    }

    fn check(&mut self, now: Instant) {
        self.measure_lag(now);
        let is_in_place = self.is_serving() && self.make_moves(now);
        let last = self.last_index();
        let is_idle = is_in_place && self.applied == last && self.do_all_reached_hold(last);
        let Some(lead) = &mut self.lead else { return };
        let is_quiet = std::mem::replace(&mut lead.checked_index, last) == last;
        if is_idle && is_quiet && lead.confirmations.is_empty() {
            return self.sleep();
        }
        if lead.heartbeat_at <= now {
            lead.heartbeat_gap = (lead.heartbeat_gap * 2).min(HEARTBEAT_EVERY);
            lead.heartbeat_at = now + lead.heartbeat_gap;
            self.node.ping();
        }
        lead.check_at = Some(lead.heartbeat_at.min(now + CHECK_EVERY));
        if lead.count_quorum_at <= now {
            lead.count_quorum_at = now + QUORUM_SILENCE;
            let count = Message { msg_type: MessageType::MsgCheckQuorum, ..Message::default() };
            self.node.raft.step(count).expect("counting never fails");
        }
    }

    fn sleep(&mut self) {
        // What raft-rs has yet to send would come after, and wake the followers again.
        if !self.node.raft.msgs.is_empty() {
            return;
        }
        let raft = &self.node.raft;
        for (&to, progress) in raft.prs().iter() {
            let commit = progress.matched.min(raft.raft_log.committed);
            self.send_as(Topic::Sleep, Message { to, term: raft.term, commit, ..Message::default() });
        }
        self.lead.iter_mut().for_each(|lead| lead.check_at = None);
        self.node.raft.maybe_free_inflight_buffers();
        self.writes.shrink_to_fit();
    }

    /// Returns the term if the replica has only now begun to serve.
    fn announce(&mut self) -> Option<Term> {
        let lead = self.lead.as_mut()?;
        let is_new = self.announced.is_none();
        if (is_new && !self.node.raft.apply_to_current_term()) || !std::mem::take(&mut lead.has_news) {
            return None;
        }
        let leadership = Leadership { term: lead.term, leader: Some(self.me.node), in_sync: self.in_sync_nodes() };
        if self.announced.as_ref() != Some(&leadership) {
            self.host.announce(self.placement.group, self.announced.insert(leadership).clone());
        }
        self.term_as_leader().filter(|_| is_new)
    }

    /// Returns whether the replica has only now stopped serving.
    pub(crate) fn resign(&mut self) -> bool {
        let is_serving = self.is_serving();
        let ended = self.announced.take_if(|_| !is_serving);
        ended.map(|ended| self.host.announce(self.placement.group, Leadership { leader: None, ..ended })).is_some()
    }
}
