//! One replica of one partition, on the shard that owns it.
//!
//! Clients see only the applied state, which every replica derives from the log in the same way. What a leader knows
//! ahead of that is in its [`Lead`], which is thrown away when it steps down.

mod aborted;
mod append;
mod compaction;
mod coordinated;
mod offsets;
mod read;
mod retention;
mod space;
mod transactions;

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use futures_util::future::LocalBoxFuture;
use quoll_core::ids::{NodeId, Offset, Term};
use quoll_core::metadata::{Change, GroupName, Member, Placement, Refounding};
use quoll_core::producers::{Aborts, Producers};
use quoll_core::settings::TopicSettings;
use quoll_io::runtime::{Bug, Instant, Runtime};
use quoll_io::store::{Entry, Kind, Log};
use quoll_raft::{Group, Machine, Unreadable};

use self::aborted::Search;
use self::append::Lead;
pub use self::append::{Append, Appended};
pub(crate) use self::coordinated::Replayed;
pub use self::offsets::{Found, Lookup};
pub use self::read::{Fetched, Wanted};
use self::retention::Cleaning;
use crate::shard::Shard;
use crate::watch::Marks;

const STATE_VERSION: u8 = 1;

#[derive(Debug, Default, BorshSerialize, BorshDeserialize)]
struct State {
    log_start: Offset,
    high_watermark: Offset,
    /// Of all batches, including deleted ones.
    max_timestamp: Option<i64>,
    producers: Producers,
    aborts: Aborts,
    /// No later than when the first tombstone that compaction has kept may go. It belongs to this replica's segments,
    /// and travels with them in a snapshot.
    next_horizon_ms: Option<i64>,
}

impl State {
    /// Every transaction with a batch before it has ended.
    fn decided_until(&self) -> Offset {
        self.producers.first_open().unwrap_or(self.high_watermark)
    }

    fn last_stable<R: Runtime>(&self) -> Offset {
        let excess = i64::from(R::has_planted(Bug::StableOffsetOffByOne));
        Offset(self.decided_until().0 + excess).min(self.high_watermark).max(self.log_start)
    }
}

/// Stored in the log, so variants are only ever added, at the end.
#[derive(BorshSerialize, BorshDeserialize)]
enum Command {
    DeleteBefore(Offset),
}

pub struct Partition<R: Runtime> {
    shard: Weak<Shard<R>>,
    name: GroupName,
    /// How many replicas a write with `acks=all` needs.
    min_in_sync: Cell<usize>,
    cleaning: Cleaning,
    search: Search,
    pub(crate) group: Rc<Group<R>>,
    state: RefCell<State>,
    lead: RefCell<Option<Lead>>,
    marks: RefCell<Marks>,
    /// Clients retry a failed read at once, and would flood the log.
    next_complaint: Cell<Instant>,
}

impl<R: Runtime> Partition<R> {
    pub(crate) fn start(
        shard: &Rc<Shard<R>>,
        name: GroupName,
        log: Log<R>,
        me: &Member,
        placement: &Arc<Placement>,
    ) -> Result<Rc<Self>, Unreadable> {
        let partition = Rc::new(Self {
            shard: Rc::downgrade(shard),
            name,
            min_in_sync: Cell::new(1),
            cleaning: Cleaning::default(),
            search: Search::default(),
            group: Group::open(&shard.host, log, *me, placement.clone())?,
            state: RefCell::default(),
            lead: RefCell::default(),
            marks: RefCell::default(),
            next_complaint: Cell::default(),
        });
        partition.group.start(&partition)?;
        Ok(partition)
    }

    pub(crate) fn configure(&self, settings: &TopicSettings, placement: &Arc<Placement>) {
        self.min_in_sync.set(settings.min_insync_replicas.min(placement.factor()));
        if self.cleaning.policy.replace(settings.cleanup) != settings.cleanup {
            self.cleaning.is_outdated.set(true);
        }
        self.group.place(placement);
        self.group.log().set_segment_bytes(settings.segment_bytes);
        if self.group.has_lost_partner() {
            let (revision, survivor, known_term) = (placement.revision, self.group.me(), self.group.term());
            self.wish(Change::Refound(Refounding { group: self.name, revision, survivor, has_all: true, known_term }));
        }
    }

    pub(crate) fn name(&self) -> GroupName {
        self.name
    }

    pub(crate) fn remove(&self) {
        self.group.remove();
        self.on_lead(None);
    }

    pub(crate) fn tidy(&self, expire_producers_before_ms: i64) {
        self.state.borrow_mut().producers.expire(expire_producers_before_ms);
        self.lead.borrow_mut().iter_mut().for_each(|lead| lead.tidy(&self.state.borrow().producers));
        self.marks.borrow_mut().tidy();
        self.trim();
    }

    pub(crate) fn with_producers(&self, work: impl FnOnce(&mut Producers)) {
        work(&mut self.state.borrow_mut().producers);
    }

    fn wish(&self, change: Change) {
        self.shard.upgrade().inspect(|shard| shard.wish(self.name, change));
    }

    fn count_new_producers(&self, count: usize) {
        if count > 0 {
            self.shard.upgrade().inspect(|shard| shard.census.add(count));
        }
    }

    fn trim(&self) {
        let log_start = self.state.borrow().log_start;
        if log_start > Offset(0) {
            self.group.log().trim(log_start);
        }
    }
}

impl<R: Runtime> Machine for Partition<R> {
    fn apply(&self, entries: &[Entry]) -> io::Result<()> {
        let (mut state, mut lead) = (self.state.borrow_mut(), self.lead.borrow_mut());
        let (now_ms, old_start, mut new_bytes) = (R::wall_clock_ms(), state.log_start, 0);
        let (old_stable, was_open) = (state.last_stable::<R>(), state.producers.first_open().is_some());
        let old_producers = state.producers.count();
        for entry in entries {
            if let Some(batch) = entry.batch() {
                state.high_watermark = entry.end_offset();
                state.max_timestamp = state.max_timestamp.max(Some(batch.max_timestamp()));
                state.producers.record(&entry.payload, now_ms).inspect(|aborted| state.aborts.push(*aborted));
                lead.iter_mut().for_each(|lead| lead.in_flight.settle(batch));
                new_bytes += batch.total_bytes();
            } else if entry.kind == Kind::Command {
                let Command::DeleteBefore(offset) = borsh::from_slice(&entry.payload)?;
                let log_start = state.log_start.max(offset.min(state.high_watermark));
                state.log_start = log_start;
                state.aborts.forget_before(log_start);
            }
        }
        self.count_new_producers(state.producers.count().saturating_sub(old_producers));
        let has_new_start = state.log_start != old_start;
        // How much a transaction held back is not known, so its end is news enough for any fetch.
        let stable_bytes = if was_open { usize::MAX } else { new_bytes };
        let stable_bytes = if state.last_stable::<R>() == old_stable { 0 } else { stable_bytes };
        drop((state, lead));

        self.marks.borrow_mut().tell(new_bytes, stable_bytes);
        if has_new_start {
            self.marks.borrow_mut().end();
            self.trim();
        }
        // Last, so that a client which has its answer finds its write in the next fetch.
        self.answer_waiters();
        Ok(())
    }

    fn on_lead(&self, term: Option<Term>) {
        self.lead.replace(term.map(|term| Lead::new(term, self.group.log().end_offset())));
        self.shard.upgrade().inspect(|shard| shard.restart_coordinator(self.name, term.is_some()));
        self.marks.borrow_mut().end();
    }

    fn on_progress(&self) {
        self.answer_those_awaiting_copies();
    }

    fn throttle(&self, to: NodeId, sent_bytes: usize) -> Option<LocalBoxFuture<'static, Duration>> {
        self.shard.upgrade()?.throttle(self.name, to, sent_bytes)
    }

    fn on_settled(&self, revision: u32) {
        self.wish(Change::Settle(self.name, revision));
    }

    fn on_doubt(&self) {
        let (me, placement) = (self.group.me(), self.group.placement());
        // An heir drops what is in doubt. So unless another replica has all of that, it stays for an operator to decide.
        let has_leader = self.shard.upgrade().is_some_and(|shard| shard.has_leader(&placement));
        let has_partner = placement.voters.len() == 2 && !placement.is_moving() && self.group.is_canvassed();
        if (has_leader || has_partner) && placement.voters.contains(&me) && self.group.log().holder() == me.replica {
            self.wish(Change::Renew(self.name, me));
        }
    }

    fn on_borrowed_cleaning(&self) {
        self.search.outdate();
        self.cleaning.borrowings.update(|count| count + 1);
        // The next pass finds out what tombstones there are.
        self.state.borrow_mut().next_horizon_ms = Some(0);
    }

    fn save(&self) -> Vec<u8> {
        quoll_io::encode(&(STATE_VERSION, &*self.state.borrow()))
    }

    fn restore(&self, saved: &[u8]) -> io::Result<()> {
        let [STATE_VERSION, state @ ..] = saved else { return Err(io::Error::other("a partition state's version")) };
        self.state.replace(borsh::from_slice(state)?);
        self.count_new_producers(self.state.borrow().producers.count());
        self.cleaning.is_outdated.set(true);
        self.search.outdate();
        self.marks.borrow_mut().end();
        Ok(())
    }
}
