//! Gives each group with work its turn, and holds what a shard's groups share.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::time::Duration;

use async_lock::Semaphore;
use borsh::{BorshDeserialize, BorshSerialize};
use futures_util::future::{LocalBoxFuture, join4, select};
use quoll_core::ids::{GroupId, NodeId, Term};
use quoll_core::metadata::Member;
use quoll_io::Signal;
use quoll_io::runtime::{Instant, Runtime};
use quoll_io::store::{Room, Store};
use rustc_hash::FxHashMap;

use crate::alarms::Alarms;
use crate::backlog::Backlog;
use crate::group::{Group, Unreadable};
use crate::link::{Channel, Link, Remote};
use crate::repair::Repairs;

/// How many reads for followers that are behind a shard has in flight.
const CATCH_UP_READS: usize = 2;
const SNAPSHOTS_AT_ONCE: usize = 4;

#[derive(Clone, Debug)]
pub struct Options {
    /// What one link may have yet to send.
    pub link_bytes: usize,
    /// What followers may have yet to flush.
    pub backlog_bytes: usize,
    pub catch_up_bytes_per_second: u64,
    /// Zero for no scrub.
    pub scrub_bytes_per_second: u64,
    /// From the start of one pass to that of the next, at least.
    pub scrub_interval: Duration,
    /// A follower that is behind for longer is out of sync.
    pub max_lag: Duration,
    /// Whether leaders hand over to their group's first voter.
    pub prefers_first_voter: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Leadership {
    pub term: Term,
    /// `None` once the leader of this term is gone.
    pub leader: Option<NodeId>,
    /// The leader, and the voters that keep up with it.
    pub in_sync: Vec<NodeId>,
}

pub type News = Vec<(GroupId, Leadership)>;

/// What travels on a connection of its own.
#[derive(Clone, Copy, Debug)]
pub enum Cargo {
    /// The far end must give the channel to [`Host::receive_snapshot`].
    Snapshot,
    /// The far end must give the channel to [`Host::lend`].
    Loan,
}

/// Opens connections apart from the links.
pub trait Courier {
    fn open_for(self: Rc<Self>, to: Remote, cargo: Cargo) -> LocalBoxFuture<'static, io::Result<Box<dyn Channel>>>;
}

pub struct Host<R: Runtime> {
    pub(crate) options: Options,
    pub(crate) stores: Vec<Rc<Store<R>>>,
    pub(crate) groups: RefCell<FxHashMap<GroupId, Weak<Group<R>>>>,
    /// The replicas that are, or may be, on a drive that has failed.
    pub(crate) offline: RefCell<BTreeMap<GroupId, Member>>,
    /// Holds each group at most once.
    due: RefCell<VecDeque<Weak<Group<R>>>>,
    has_work: Signal,
    pub(crate) alarms: Alarms,
    pub(crate) backlog: Rc<Backlog<R>>,
    stalled_shards: Cell<usize>,

    /// The open ones, by node and shard.
    links: RefCell<BTreeMap<(NodeId, u16), Rc<Link>>>,
    links_changed: Signal,
    pub(crate) courier: OnceCell<Weak<dyn Courier>>,
    /// For this node's own shards. Newer news of a group replaces older, which bounds it.
    news: RefCell<BTreeMap<GroupId, Leadership>>,
    has_news: Signal,

    pub(crate) catch_up_reads: Semaphore,
    pub(crate) snapshot_slots: Semaphore,
    /// Throttled copies queue apart, since they may take hours and others must not wait for them.
    pub(crate) throttled_reads: Semaphore,
    pub(crate) throttled_snapshot_slots: Semaphore,
    pub(crate) repair_turn: Semaphore,
    pub(crate) repairs: Repairs,
    next_catch_up: Cell<Instant>,
    pub(crate) next_complaint: Cell<Instant>,
    /// The node is about to stop, so its replicas give up leading.
    pub(crate) is_retiring: Cell<bool>,
    pub(crate) failure: RefCell<Option<Unreadable>>,
    /// raft-rs narrates every election. With thousands of groups that is noise.
    pub(crate) logger: slog::Logger,
}

impl<R: Runtime> Host<R> {
    pub fn new(stores: Vec<Rc<Store<R>>>, options: Options) -> Rc<Self> {
        let drive_count = stores.iter().map(|store| store.drive() + 1).max().unwrap_or(0);
        Rc::new(Self {
            stores,
            groups: RefCell::default(),
            offline: RefCell::default(),
            due: RefCell::default(),
            has_work: Signal::default(),
            alarms: Alarms::default(),
            backlog: Backlog::new(options.backlog_bytes, drive_count),
            stalled_shards: Cell::new(0),
            links: RefCell::default(),
            links_changed: Signal::default(),
            courier: OnceCell::new(),
            news: RefCell::default(),
            has_news: Signal::default(),
            catch_up_reads: Semaphore::new(CATCH_UP_READS),
            snapshot_slots: Semaphore::new(SNAPSHOTS_AT_ONCE),
            throttled_reads: Semaphore::new(CATCH_UP_READS),
            throttled_snapshot_slots: Semaphore::new(SNAPSHOTS_AT_ONCE),
            repair_turn: Semaphore::new(1),
            repairs: Repairs::default(),
            next_catch_up: Cell::default(),
            next_complaint: Cell::default(),
            is_retiring: Cell::new(false),
            failure: RefCell::default(),
            logger: slog::Logger::root(slog::Discard, slog::o!()),
            options,
        })
    }

    /// Runs the groups. Returns only if one of them cannot go on.
    pub async fn run(&self, courier: Weak<dyn Courier>) -> Unreadable {
        self.courier.get_or_init(|| courier);
        let upkeep = async {
            join4(self.ring_alarms(), self.follow_links(), self.repair_forever(), self.scrub_forever()).await.0
        };
        select(pin!(self.give_turns()), pin!(upkeep)).await.factor_first().0
    }

    /// What this shard's leaders have announced since the last call.
    pub async fn next_news(&self) -> News {
        self.has_news.wait().await;
        Vec::from_iter(self.news.take())
    }

    /// The process that answers for this node, if one does.
    pub fn remote(&self, node: NodeId) -> Option<Remote> {
        self.any_link(node).map(|link| link.remote)
    }

    /// Whether the disk has finished no write for a long time, for this shard or another.
    pub fn is_stalled(&self) -> bool {
        self.waits_for_disk() || self.stalled_shards.get() > 0
    }

    /// The same for this shard alone. Each change must reach [`Self::note_stall`] on every shard.
    pub fn waits_for_disk(&self) -> bool {
        self.backlog.is_stalled()
    }

    pub fn note_stall(&self, has_begun: bool) {
        self.stalled_shards.update(|count| if has_begun { count + 1 } else { count - 1 });
    }

    /// On the fullest drive that works. Other nodes do not know which one a replica is on.
    pub(crate) fn room(&self) -> Room {
        let working = self.stores.iter().filter(|store| !store.has_failed());
        working.map(|store| store.room()).fold(Room::default(), Room::least)
    }

    /// Has every leader hand over to a follower, if it has one that keeps up.
    pub fn retire(&self) {
        self.is_retiring.set(true);
        self.review_links();
    }

    /// Whether a leader here could still hand over, or the next one still needs this node to get started.
    pub fn is_handing_over(&self) -> bool {
        self.all_groups().any(|group| {
            let replica = group.replica.borrow();
            let is_between_leaders = !group.has_leader() || !replica.node.raft.commit_to_current_term();
            replica.successor().is_some() || (is_between_leaders && replica.can_reach_majority())
        })
    }

    async fn give_turns(&self) -> Unreadable {
        loop {
            self.has_work.wait().await;
            while let Some(group) = self.next_due() {
                let outcome = group.upgrade().map(|group| group.take_turn());
                if let Some(error) = outcome.and_then(Result::err).or_else(|| self.failure.take()) {
                    return error;
                }
                R::yield_if_needed().await;
            }
        }
    }

    async fn ring_alarms(&self) -> Unreadable {
        loop {
            if let Some(group) = self.group(self.alarms.next::<R>().await) {
                group.alarm.set(None);
                group.schedule();
            }
            R::yield_if_needed().await;
        }
    }

    async fn follow_links(&self) {
        loop {
            self.links_changed.wait().await;
            for group in self.all_groups() {
                if group.replica.borrow().needs_review() {
                    group.change(|replica| replica.review());
                }
                R::yield_if_needed().await;
            }
        }
    }

    pub(crate) fn schedule(&self, group: Weak<Group<R>>) {
        self.due.borrow_mut().push_back(group);
        self.has_work.raise();
    }

    fn next_due(&self) -> Option<Weak<Group<R>>> {
        self.due.borrow_mut().pop_front()
    }

    pub fn group(&self, id: GroupId) -> Option<Rc<Group<R>>> {
        self.groups.borrow().get(&id)?.upgrade()
    }

    fn all_groups(&self) -> impl Iterator<Item = Rc<Group<R>>> {
        Vec::from_iter(self.groups.borrow().values().cloned()).into_iter().filter_map(|group| group.upgrade())
    }

    /// A node with another folder does not speak for the member.
    pub(crate) fn link_to(&self, member: &Member) -> Option<Rc<Link>> {
        let remote = self.remote(member.node).filter(|remote| remote.folder == member.folder)?;
        self.links.borrow().get(&(member.node, member.slot.shard(remote.shard_count.into()) as u16)).cloned()
    }

    fn any_link(&self, node: NodeId) -> Option<Rc<Link>> {
        self.links.borrow().range((node, 0)..=(node, u16::MAX)).next().map(|(_, link)| link.clone())
    }

    pub(crate) fn add_link(&self, link: Rc<Link>) {
        let (new, mut links) = (link.remote, self.links.borrow_mut());
        let is_outdated = |old: &Remote| old.node == new.node && (old.run != new.run || old.shard == new.shard);
        links.extract_if(.., |_, old| is_outdated(&old.remote)).for_each(|(_, old)| old.close());
        links.insert((new.node, new.shard), link);
        self.review_links();
    }

    pub(crate) fn remove_link(&self, link: &Rc<Link>) {
        link.close();
        self.links.borrow_mut().retain(|_, other| !Rc::ptr_eq(other, link));
        self.review_links();
    }

    /// A leader that can no longer send to us cannot say that it has stepped down, though our link to it may stay open.
    pub(crate) async fn doubt_leaders_on(&self, remote: &Remote) {
        for group in self.all_groups() {
            if group.replica.borrow().follows(remote) {
                group.change(|replica| replica.doubt_leader());
            }
            R::yield_if_needed().await;
        }
    }

    pub(crate) fn review_links(&self) {
        self.links_changed.raise();
    }

    pub(crate) fn announce(&self, group: GroupId, leadership: Leadership) {
        self.links.borrow().values().for_each(|link| link.announce(group, &leadership));
        self.news.borrow_mut().insert(group, leadership);
        self.has_news.raise();
    }

    pub(crate) fn leaderships(&self) -> BTreeMap<GroupId, Leadership> {
        self.all_groups().filter_map(|group| Some((group.id, group.replica.borrow().announced.clone()?))).collect()
    }

    /// Keeps what is read from disk for followers within its rate.
    pub(crate) async fn pace(&self, bytes: usize) {
        let span = Duration::from_secs_f64(bytes as f64 / self.options.catch_up_bytes_per_second as f64);
        let start = self.next_catch_up.get().max(R::now());
        self.next_catch_up.set(start + span);
        R::sleep_until(start).await;
    }
}
