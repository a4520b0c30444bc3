//! The other replicas of a group, the links to them, and sending.

use std::rc::Rc;

use quoll_core::ids::Term;
use quoll_core::metadata::Member;
use quoll_io::runtime::Runtime;
use raft::ProgressState;
use raft::eraftpb::{Message, MessageType};

use crate::group::Replica;
use crate::lead::Follower;
use crate::link::{Envelope, Label, Link, Remote, Topic};

pub(crate) const MAX_APPENDS_IN_FLIGHT: usize = 128;
/// Replicas that joined after all that this one knows. It must be able to answer them, as one may lead.
const MAX_STRANGERS: usize = 8;

pub(crate) struct Peer {
    pub(crate) member: Member,
    /// As of the last review. It may have closed since.
    pub(crate) link: Option<Rc<Link>>,
    /// The run of its node in which it has said that it is offline.
    pub(crate) offline_in: Option<u64>,
    pub(crate) follower: Follower,
}

impl Peer {
    fn new(member: Member) -> Self {
        Self { member, link: None, offline_in: None, follower: Follower::default() }
    }
}

impl<R: Runtime> Replica<R> {
    pub(crate) fn peer(&self, id: u64) -> Option<&Peer> {
        self.peers.iter().find(|peer| peer.member.replica.0 == id)
    }

    pub(crate) fn peer_mut(&mut self, id: u64) -> Option<&mut Peer> {
        self.peers.iter_mut().find(|peer| peer.member.replica.0 == id)
    }

    pub(crate) fn can_reach(&self, member: &Member) -> bool {
        *member == self.me || self.peer(member.replica.0).is_some_and(|peer| peer.link.is_some())
    }

    pub(crate) fn can_reach_majority(&self) -> bool {
        self.membership.voters.iter().filter(|voter| self.can_reach(voter)).count() >= self.membership.majority()
    }

    fn known_members(&self) -> impl Iterator<Item = &Member> {
        self.membership.members().chain(self.placement.members())
    }

    /// After the membership or the placement has changed.
    pub(crate) fn list_peers(&mut self) {
        let mut peers = std::mem::take(&mut self.peers);
        let leader = self.node.raft.leader_id;
        peers.retain(|peer| peer.member.replica.0 == leader || self.known_members().any(|known| *known == peer.member));
        for member in self.known_members() {
            if *member != self.me && peers.iter().all(|peer| peer.member != *member) {
                peers.push(Peer::new(*member));
            }
        }
        peers.shrink_to_fit();
        self.peers = peers;
        self.review();
    }

    /// Whether a message may be taken in. One that could not be answered must not be: a leader that is heard keeps its
    /// followers from electing another.
    pub(crate) fn admit(&mut self, remote: &Remote, label: &Label) -> bool {
        if self.is_stopped || label.to != self.me.replica {
            return false;
        }
        let member = Member { replica: label.from, node: remote.node, folder: remote.folder, slot: label.from_slot };
        if self.peer(label.from.0).is_none() {
            if self.peers.len() >= self.known_members().count() + MAX_STRANGERS {
                self.list_peers();
            }
            self.peers.push(Peer::new(member));
        }
        let is_linked = |peer: &Peer| peer.member == member && peer.link.as_ref().is_some_and(|link| link.is_open());
        if !self.peer(label.from.0).is_some_and(is_linked) && self.needs_review() {
            self.review();
        }
        self.peer(label.from.0).is_some_and(is_linked)
    }

    pub(crate) fn needs_review(&self) -> bool {
        self.peers.iter().any(|peer| self.new_link(peer).is_some()) || self.wanted_successor().is_some()
    }

    /// Acts on the links that have opened or closed.
    pub(crate) fn review(&mut self) {
        for position in 0..self.peers.len() {
            let Some(link) = self.new_link(&self.peers[position]) else { continue };
            let peer = &mut self.peers[position];
            (peer.link, peer.follower) = (link, Follower::default());
            let id = peer.member.replica.0;
            self.node.report_unreachable(id);
            self.node.raft.adjust_max_inflight_msgs(id, MAX_APPENDS_IN_FLIGHT);
            if id == self.node.raft.leader_id {
                self.forget_leader();
            }
            self.reconsider_campaign();
        }
        if self.lead.is_some() && !self.can_reach_majority() {
            self.forget_leader();
        }
        self.rouse();
    }

    /// `None` if the peer's link is still the same.
    fn new_link(&self, peer: &Peer) -> Option<Option<Rc<Link>>> {
        let reaches_it = |link: &Rc<Link>| peer.offline_in != Some(link.remote.run);
        match &peer.link {
            Some(link) if link.is_open() && reaches_it(link) => None,
            Some(_) => Some(self.host.link_to(&peer.member).filter(reaches_it)),
            None => self.host.link_to(&peer.member).filter(reaches_it).map(Some),
        }
    }

    pub(crate) fn send(&mut self, message: Message) {
        match Topic::of(&message) {
            Some(Topic::Append) if self.holds_back(&message) => {}
            Some(topic) => self.send_as(topic, message),
            None => {}
        }
    }

    /// What cannot be sent is dropped. The link's failure makes both sides start over.
    pub(crate) fn send_as(&self, topic: Topic, mut message: Message) {
        let Some(peer @ Peer { link: Some(link), .. }) = self.peer(message.to) else { return };
        if matches!(message.msg_type, MessageType::MsgRequestVote | MessageType::MsgRequestVoteResponse)
            && !message.reject
        {
            let candidate = if topic == Topic::Vote { message.from } else { message.to };
            tracing::debug!(node = self.me.node.0, replica = message.from, term = message.term, candidate, "voted");
        }
        if matches!(topic, Topic::Heartbeat | Topic::Sleep) {
            self.recall_acknowledgement(&mut message);
        }
        tracing::trace!(name: "message", group = self.placement.group.0, to = message.to, ?topic, "sent");
        let label = Label { term: Term(message.term), ..self.label_for(&peer.member) };
        let (envelope, batches) = Envelope::pack(label, topic, message);
        link.send(envelope, &batches);
    }

    /// Tells the follower the last entry that it has acknowledged, by which it notices if its disk has lost that.
    fn recall_acknowledgement(&self, heartbeat: &mut Message) {
        let raft = &self.node.raft;
        let is_current = self.term_as_leader() == Some(Term(heartbeat.term));
        heartbeat.index = raft.prs().get(heartbeat.to).filter(|_| is_current).map_or(0, |progress| progress.matched);
        heartbeat.log_term = raft.raft_log.term(heartbeat.index).unwrap_or(0);
        if heartbeat.log_term == 0 {
            // It cannot check that its entries are the ones that were committed.
            heartbeat.commit = 0;
        }
    }

    pub(crate) fn label_for(&self, to: &Member) -> Label {
        let (group, term) = (self.placement.group, Term(self.node.raft.term));
        Label { group, from: self.me.replica, from_slot: self.me.slot, to: to.replica, term }
    }

    /// raft-rs counts messages, not bytes. So when a link is full we take the message back, and shut its window.
    fn holds_back(&mut self, append: &Message) -> bool {
        if self.term_as_leader() != Some(Term(append.term)) {
            return true;
        }
        let Some(peer) = self.peer_mut(append.to) else { return true };
        if !peer.follower.is_held_back && !peer.link.as_ref().is_some_and(|link| link.is_full()) {
            return false;
        }
        peer.follower.is_held_back = true;
        tracing::trace!(name: "full link", group = self.placement.group.0, to = append.to, "held back");
        self.node.store().has_missed.set(true);
        if let Some(progress) = self.node.raft.mut_prs().get_mut(append.to) {
            // It counts the messages that are taken back too, and no answer would free those.
            progress.ins.reset();
            progress.ins.set_cap(0);
            if progress.state == ProgressState::Replicate {
                progress.next_idx = progress.next_idx.min(append.index + 1).max(progress.matched + 1);
            }
        }
        true
    }
}
