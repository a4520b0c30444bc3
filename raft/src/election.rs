//! When a replica that does not lead campaigns.
//!
//! A follower trusts its leader for as long as the link to it is open and the leader has said that it sleeps. When the
//! link fails, the followers campaign in the order of the placement, far enough apart that votes are seldom split.

use std::time::Duration;

use quoll_core::ids::ReplicaId;
use quoll_io::runtime::{Instant, Runtime};
use raft::eraftpb::Message;
use raft::{INVALID_ID, StateRole};

use crate::group::Replica;
use crate::link::{Label, Remote, Topic};

/// For a leader that is awake, on a node that is alive. It may have stepped down without a word.
const LEADER_SILENCE: Duration = Duration::from_secs(3);
const STAGGER: Duration = Duration::from_millis(200);
/// At a start the preferred leader may only be busy, and it is worth waiting for.
const FIRST_STAGGER: Duration = Duration::from_secs(1);
/// The other voters may not have seen the leader go yet, so the first retries are quick.
const FIRST_RETRY: Duration = Duration::from_millis(50);
const MAX_RETRY: Duration = Duration::from_secs(3);
/// How long an election may take, with its two flushes, before it is given up.
const BALLOT: Duration = Duration::from_millis(700);

#[derive(Default)]
pub(crate) struct Candidacy {
    /// `None` while asleep, or when a campaign would be hopeless.
    campaign_at: Option<Instant>,
    /// Since a leader was last known.
    attempts: u32,
    has_known_leader: bool,
}

impl Candidacy {
    pub(crate) fn after_leading() -> Self {
        Self { has_known_leader: true, ..Self::default() }
    }
}

impl<R: Runtime> Replica<R> {
    pub(crate) fn next_alarm(&self) -> Option<Instant> {
        self.lead.as_ref().map_or(self.candidacy.campaign_at, |lead| lead.check_at)
    }

    /// Also ends a campaign, and makes a leader step down.
    pub(crate) fn forget_leader(&mut self) {
        let term = self.node.raft.term;
        self.node.raft.become_follower(term, INVALID_ID);
        self.candidacy.campaign_at = None;
        self.note_role();
    }

    /// Who can be reached has changed, and with it this replica's rank.
    pub(crate) fn reconsider_campaign(&mut self) {
        if self.node.raft.leader_id == INVALID_ID && self.node.raft.state != StateRole::Candidate {
            (self.candidacy.campaign_at, self.candidacy.attempts) = (None, 0);
        }
    }

    pub(crate) fn tend_candidacy(&mut self) {
        if self.candidacy.campaign_at.is_none() && self.node.raft.leader_id == INVALID_ID && self.can_reach_majority() {
            let stagger = if self.candidacy.has_known_leader { STAGGER } else { FIRST_STAGGER };
            self.candidacy.campaign_at = Some(R::now() + stagger * self.rank(self.me.replica));
        }
        if self.candidacy.campaign_at.is_some_and(|time| time <= R::now()) {
            self.campaign();
        }
    }

    fn campaign(&mut self) {
        self.forget_leader();
        if !self.can_reach_majority() {
            return;
        }
        if !self.node.raft.promotable() || self.host.is_retiring.get() {
            self.peers.iter().for_each(|peer| self.nudge(peer.member.replica.0));
        } else if self.is_flushed() {
            // With writes in flight, raft-rs could win before its log is durable, and would panic.
            self.node.campaign().expect("a campaign is never refused");
        }
        self.candidacy.campaign_at = Some(R::now() + self.backoff(FIRST_RETRY));
        self.candidacy.attempts += 1;
    }

    /// `is_refused` tells of the answer that raft-rs gave, if it gave one.
    pub(crate) fn on_message_as_follower(&mut self, topic: Topic, label: &Label, is_refused: Option<bool>) {
        let (now, raft) = (R::now(), &self.node.raft);
        let is_from_leader = raft.leader_id == label.from.0 && raft.term <= label.term.0;
        match topic {
            Topic::Append | Topic::Heartbeat if is_from_leader => self.hear_leader(Some(now + LEADER_SILENCE)),
            Topic::Sleep if is_from_leader => {
                self.hear_leader(None);
                self.writes.shrink_to_fit();
            }
            // It has stepped down.
            Topic::PreVote if is_from_leader && raft.term < label.term.0 => self.forget_leader(),
            Topic::Nudge if is_from_leader => self.forget_leader(),
            // The candidate may know better than we do.
            Topic::PreVote | Topic::Vote if raft.leader_id != INVALID_ID => self.doubt_leader(),
            Topic::PreVote if is_refused == Some(false) => self.give_way_to(label.from),
            Topic::Vote if is_refused == Some(false) => {
                self.candidacy.campaign_at = Some(now + self.backoff(2 * BALLOT))
            }
            // Our log is the longer one, so waiting for that candidate is pointless.
            Topic::PreVote if raft.term < label.term.0 && self.candidacy.attempts == 0 => {
                self.candidacy.campaign_at = Some(now);
            }
            Topic::PreVoteAnswer | Topic::TakeOver if raft.state == StateRole::Candidate => {
                self.candidacy.campaign_at = Some(now + self.backoff(BALLOT));
            }
            _ => {}
        }
    }

    pub(crate) fn follows(&self, remote: &Remote) -> bool {
        let link = self.peer(self.node.raft.leader_id).and_then(|leader| leader.link.as_ref());
        link.is_some_and(|link| link.remote == *remote)
    }

    /// The leader has to show that it still leads.
    pub(crate) fn doubt_leader(&mut self) {
        self.nudge(self.node.raft.leader_id);
        self.candidacy.campaign_at.get_or_insert(R::now() + LEADER_SILENCE);
    }

    pub(crate) fn hear_leader_of_snapshot(&mut self) {
        self.hear_leader(Some(R::now() + LEADER_SILENCE));
    }

    fn hear_leader(&mut self, campaign_at: Option<Instant>) {
        self.candidacy = Candidacy { campaign_at, attempts: 0, has_known_leader: true };
    }

    /// Two that ask at once would grant each other, and then split the real vote.
    fn give_way_to(&mut self, candidate: ReplicaId) {
        match self.node.raft.state {
            StateRole::PreCandidate if self.rank(candidate) < self.rank(self.me.replica) => self.forget_leader(),
            StateRole::Follower => {}
            _ => return,
        }
        let soonest = R::now() + 2 * STAGGER;
        self.candidacy.campaign_at = self.candidacy.campaign_at.max(Some(soonest));
    }

    fn nudge(&self, to: u64) {
        self.send_as(Topic::Nudge, Message { to, term: self.node.raft.term.max(1), ..Message::default() });
    }

    /// How many voters that can be reached come before this one.
    fn rank(&self, replica: ReplicaId) -> u32 {
        let before = self.placement.voters.iter().take_while(|voter| voter.replica != replica);
        before.filter(|voter| self.membership.voters.contains(voter) && self.can_reach(voter)).count() as u32
    }

    /// At least `first`. Grows with each attempt, and is drawn at random so that rivals drift apart.
    fn backoff(&self, first: Duration) -> Duration {
        let span = first.max((FIRST_RETRY * (1 << self.candidacy.attempts.min(8))).min(MAX_RETRY));
        span + span.mul_f64((R::random() % 512) as f64 / 1024.0)
    }
}
