//! How far each follower keeps up, as its leader sees it.

use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::ids::{LogIndex, NodeId};
use quoll_core::metadata::Member;
use quoll_io::runtime::{Instant, Runtime};

use crate::group::{Group, Replica};

/// A follower that takes no longer than this to reach an entry may rejoin the in-sync set, vote, or take over.
const CLOSE_BEHIND: Duration = Duration::from_secs(1);

/// Starts afresh with each term and each link.
#[derive(Default)]
pub(crate) struct Follower {
    has_answered: bool,
    pub(super) is_in_sync: bool,
    /// An entry that it lacks, and when that was the last one.
    lacks: Option<(LogIndex, Instant)>,
    /// Its link was full.
    pub(crate) is_held_back: bool,
    /// A task is feeding it.
    pub(super) is_catching_up: bool,
}

/// One member of a group, for operators.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Standing {
    pub member: Member,
    pub is_voter: bool,
    /// The last entry that it is known to have flushed.
    pub flushed: LogIndex,
    pub is_reachable: bool,
    pub keeps_up: bool,
}

impl<R: Runtime> Group<R> {
    /// Of every member, or `None` unless this replica leads.
    pub fn standings(&self) -> Option<Vec<Standing>> {
        let (replica, now) = (self.replica.borrow(), R::now());
        let standing = |member: &Member| Standing {
            member: *member,
            is_voter: replica.membership.voters.contains(member),
            flushed: replica.matched(member),
            is_reachable: replica.can_reach(member),
            keeps_up: replica.keeps_up(member, now),
        };
        replica.is_serving().then(|| replica.membership.members().map(standing).collect())
    }

    /// While leading: how many voters are in sync.
    pub fn in_sync_count(&self) -> usize {
        self.replica.borrow().announced.as_ref().map_or(0, |announced| announced.in_sync.len())
    }

    /// While leading: whether this node and each follower that is in sync have more free space than their reserve.
    pub fn has_room(&self) -> bool {
        let replica = self.replica.borrow();
        let links = replica.peers.iter().filter(|peer| peer.follower.is_in_sync).filter_map(|peer| peer.link.as_ref());
        links.map(|link| link.room.get()).chain([self.log.store().room()]).all(|room| !room.is_short)
    }

    /// While leading: how many voters have flushed this entry.
    pub fn copies_of(&self, index: LogIndex) -> usize {
        let replica = self.replica.borrow();
        replica.membership.voters.iter().filter(|voter| replica.matched(voter) >= index).count()
    }

    /// While leading: the last entry of the follower that is furthest behind, of those that the log can still feed.
    pub fn slowest_follower(&self) -> Option<LogIndex> {
        let replica = self.replica.borrow();
        let linked = replica.peers.iter().filter(|peer| peer.link.is_some() && replica.lead.is_some());
        linked.map(|peer| replica.matched(&peer.member)).filter(|matched| *matched >= self.log.floor()).min()
    }

    /// While leading: the voters that have every committed entry, or will in a moment.
    pub fn close_followers(&self) -> Vec<NodeId> {
        let (replica, now) = (self.replica.borrow(), R::now());
        let followers = replica.membership.voters.iter().filter(|voter| **voter != replica.me);
        followers.filter(|voter| replica.keeps_up(voter, now)).map(|voter| voter.node).collect()
    }
}

impl<R: Runtime> Replica<R> {
    pub(super) fn matched(&self, member: &Member) -> LogIndex {
        LogIndex(self.node.raft.prs().get(member.replica.0).map_or(0, |progress| progress.matched))
    }

    pub(super) fn keeps_up(&self, member: &Member, now: Instant) -> bool {
        let is_close = |follower: &Follower| {
            follower.is_in_sync && follower.lacks.is_none_or(|(_, since)| now - since <= CLOSE_BEHIND)
        };
        *member == self.me || self.peer(member.replica.0).is_some_and(|peer| is_close(&peer.follower))
    }

    pub(super) fn in_sync_nodes(&self) -> Vec<NodeId> {
        let is_in_sync = |voter: &&Member| self.peer(voter.replica.0).is_none_or(|peer| peer.follower.is_in_sync);
        self.membership.voters.iter().filter(is_in_sync).map(|voter| voter.node).collect()
    }

    /// Whether every member whose link is open has said that it has this entry.
    pub(super) fn do_all_reached_hold(&self, index: LogIndex) -> bool {
        self.membership.members().all(|member| {
            let peer = self.peer(member.replica.0).filter(|peer| peer.link.is_some());
            peer.is_none_or(|peer| peer.follower.is_in_sync && self.matched(member) >= index)
        })
    }

    pub(super) fn on_answer(&mut self, from: u64) {
        if let Some(peer) = self.peer_mut(from).filter(|peer| !peer.follower.is_in_sync) {
            peer.follower.has_answered = true;
            self.measure_lag(R::now());
        }
    }

    pub(super) fn measure_lag(&mut self, now: Instant) {
        let (last, max_lag) = (self.last_index(), self.host.options.max_lag);
        for position in 0..self.peers.len() {
            let matched = self.matched(&self.peers[position].member);
            let follower = &mut self.peers[position].follower;
            let was_in_sync = follower.is_in_sync;
            match follower.lacks {
                _ if !follower.has_answered => {}
                _ if matched >= last => (follower.is_in_sync, follower.lacks) = (true, None),
                Some((index, since)) if matched < index => follower.is_in_sync &= now - since <= max_lag,
                reached => {
                    follower.is_in_sync |= reached.is_some_and(|(_, since)| now - since <= CLOSE_BEHIND);
                    follower.lacks = Some((last, now));
                }
            }
            if follower.is_in_sync != was_in_sync {
                self.lead.iter_mut().for_each(|lead| lead.has_news = true);
            }
        }
    }
}
