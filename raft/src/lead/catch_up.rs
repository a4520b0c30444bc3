//! Feeds a follower that raft-rs cannot serve by itself: its link is full, or what it lacks is on disk or gone.
//!
//! Live writes come first. Each piece waits until the link is nearly empty, and all share one rate.

use std::rc::{Rc, Weak};
use std::time::Duration;

use quoll_core::ids::{GroupId, LogIndex, Term};
use quoll_core::metadata::Member;
use quoll_io::runtime::Runtime;
use quoll_io::store::Seek;
use raft::ProgressState;

use crate::group::{Group, Replica};
use crate::link::Link;
use crate::peers::{MAX_APPENDS_IN_FLIGHT, Peer};
use crate::storage::APPEND_BYTES;

const PIECES_IN_FLIGHT: usize = 4;
const FEW_ENTRIES: usize = 100;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// For a whole shard, since thousands of groups may fail for one reason.
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

enum Need {
    Room,
    Entries(LogIndex),
    Snapshot,
}

/// Ends with the term or the link.
#[derive(Clone)]
pub(crate) struct Errand {
    pub(crate) term: Term,
    pub(crate) member: Member,
    pub(crate) link: Rc<Link>,
}

impl<R: Runtime> Replica<R> {
    pub(super) fn start_catch_ups(&mut self, group: &Weak<Group<R>>) {
        let (true, Some(term)) = (self.node.store().has_missed.take(), self.term_as_leader()) else { return };
        for position in 0..self.peers.len() {
            let peer = &self.peers[position];
            if let (false, Some(link), Some(group)) = (peer.follower.is_catching_up, &peer.link, group.upgrade())
                && self.need(peer).is_some()
            {
                R::spawn(group.catch_up(Errand { term, member: peer.member, link: link.clone() }));
                self.peers[position].follower.is_catching_up = true;
            }
        }
    }

    pub(crate) fn is_on(&self, errand: &Errand) -> bool {
        self.is_current(errand) && self.node.raft.prs().get(errand.member.replica.0).is_some()
    }

    /// A new term or link starts the follower afresh. Its removal does not, and it may be taken back.
    fn is_current(&self, errand: &Errand) -> bool {
        let link = self.peer(errand.member.replica.0).and_then(|peer| peer.link.as_ref());
        self.term_as_leader() == Some(errand.term)
            && link.is_some_and(|link| link.is_open() && Rc::ptr_eq(link, &errand.link))
    }

    /// The follower has answered a heartbeat. Pieces that it has not answered by then may be lost, and only the answer
    /// to another would show that.
    pub(super) fn allow_another_piece(&mut self, id: u64) {
        let has_missed = self.node.store().has_missed.get();
        let Some(progress) = self.node.raft.mut_prs().get_mut(id).filter(|_| has_missed) else { return };
        while progress.ins.count() >= PIECES_IN_FLIGHT {
            progress.ins.free_first_one();
        }
    }

    fn need(&self, peer: &Peer) -> Option<Need> {
        let progress = self.node.raft.prs().get(peer.member.replica.0)?;
        let next = LogIndex(progress.next_idx);
        if peer.follower.is_held_back {
            Some(Need::Room)
        } else if progress.is_paused() || next > self.log().last_index() {
            None
        } else if next <= self.log().floor() {
            Some(Need::Snapshot)
        } else {
            let is_on_disk = self.log().read_cached(Seek::Index(next), APPEND_BYTES).is_none();
            (is_on_disk && progress.ins.count() < PIECES_IN_FLIGHT).then_some(Need::Entries(next))
        }
    }

    /// `None` ends the task.
    fn next_need(&mut self, errand: &Errand) -> Option<Need> {
        let id = errand.member.replica.0;
        self.is_current(errand).then_some(())?;
        let need = self.need(self.peer(id)?);
        self.peer_mut(id)?.follower.is_catching_up = need.is_some();
        need
    }

    fn reopen_window(&mut self, id: u64) {
        self.peer_mut(id).into_iter().for_each(|peer| peer.follower.is_held_back = false);
        self.node.raft.adjust_max_inflight_msgs(id, MAX_APPENDS_IN_FLIGHT);
        if let Some(probe) = self.node.raft.mut_prs().get_mut(id).filter(|peer| peer.state == ProgressState::Probe) {
            probe.resume();
        }
    }
}

impl<R: Runtime> Group<R> {
    async fn catch_up(self: Rc<Self>, errand: Errand) {
        let id = errand.member.replica.0;
        loop {
            let Some(need) = self.replica.borrow_mut().next_need(&errand) else { return };
            errand.link.drained().await;
            let outcome = match need {
                Need::Room => {
                    self.send_append(&errand, |replica| replica.reopen_window(id));
                    Ok(())
                }
                need if !self.fits_on_follower(&errand, &need) => Err(std::io::Error::other("its disk lacks room")),
                Need::Entries(from) => self.send_from_disk(&errand, from).await,
                Need::Snapshot => self.send_snapshot(&errand).await,
            };
            if let (Err(error), true) = (outcome, self.replica.borrow().is_on(&errand)) {
                let (name, node) = (self.log.descriptor().name, errand.member.node);
                if R::now() >= self.host.next_complaint.get() {
                    self.host.next_complaint.set(R::now() + COMPLAIN_EVERY);
                    tracing::warn!("cannot bring the replica of {name} on node {node} up to date: {error}");
                }
            } else {
                // The message has to reach the link before its room is looked at again.
                R::yield_now().await;
                continue;
            }
            R::sleep(PAUSE_AFTER_FAILURE).await;
        }
    }

    /// The controller and a few last entries always go, since they may be what lets the follower delete something.
    fn fits_on_follower(&self, errand: &Errand, need: &Need) -> bool {
        let usable_bytes = errand.link.room.get().usable_bytes;
        match need {
            _ if self.id == GroupId::CONTROLLER => true,
            Need::Room => true,
            Need::Entries(from) => usable_bytes > 0 || self.log.last_index() - *from < FEW_ENTRIES,
            Need::Snapshot => usable_bytes > self.log.size_bytes(),
        }
    }

    async fn send_from_disk(&self, errand: &Errand, from: LogIndex) -> std::io::Result<()> {
        let is_throttled = self.is_throttled(errand);
        let _turn = if is_throttled { &self.host.throttled_reads } else { &self.host.catch_up_reads }.acquire().await;
        let entries = match self.log.read(Seek::Index(from), APPEND_BYTES).await {
            // They were deleted meanwhile, which the next round sees.
            _ if from <= self.log.floor() => return Ok(()),
            entries => entries.map_err(std::io::Error::other)?,
        };
        let bytes = entries.iter().map(|entry| entry.payload.len()).sum();
        self.host.pace(bytes).await;
        tracing::trace!(name: "catch-up", group = self.id.0, from = from.0, "read from disk for a follower");
        self.send_append(errand, |replica| replica.node.mut_store().fetched = entries);
        if is_throttled { self.pay_for(errand, bytes, async || Ok(())).await } else { Ok(()) }
    }

    fn send_append(&self, errand: &Errand, prepare: impl FnOnce(&mut Replica<R>)) {
        self.change(|replica| {
            if replica.is_on(errand) {
                prepare(replica);
                replica.node.raft.send_append(errand.member.replica.0);
                replica.node.mut_store().fetched = Vec::new();
            }
        });
    }
}
