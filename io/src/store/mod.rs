//! The log store: all the Raft logs of one shard in one data folder, behind one journal.
//! `docs/storage-format.md` gives the format.
//!
//! Small appends share a journal commit and reach their segments later, in large writes. Large appends go to their
//! segment first, and the journal gets only a pointer. After a failed write nothing more is written or reported
//! durable.

mod bounds;
mod cache;
mod checkpoint;
mod entry;
mod error;
mod files;
mod folder;
mod folders;
mod group_commit;
mod inspect;
mod journal;
mod limits;
mod log;
mod recovery;
mod reshard;
mod space;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::pin::pin;
use std::rc::Rc;

use async_lock::Semaphore;
use event_listener::Event;
use futures_util::future::{Either, select};
use quoll_core::ids::{GroupId, ReplicaId};

use self::cache::{ReadCache, TailCache};
pub use self::entry::{Entry, Kind};
pub use self::error::Error;
use self::error::Result;
use self::files::{OpenSegments, create_dir};
pub use self::folder::{Folder, Location, folder_owner};
pub use self::folders::Folders;
use self::group_commit::Commit;
pub use self::inspect::Inspection;
use self::journal::{Ring, Writer};
pub use self::limits::Limits;
pub use self::log::{
    Applied, Damage, Descriptor, Doubt, Epoch, Log, NewEntry, Owner, Patch, Pin, Rewrite, Seek, Snapshot, Staged, Vote,
};
use self::log::{Point, State};
use self::recovery::Replayed;
pub use self::space::Room;
use crate::Signal;
use crate::runtime::Runtime;
use crate::tally::Histogram;

/// Bulk I/O in flight delays the journal's small writes, so it is capped.
const SEGMENT_WRITES: usize = 8;
const SEGMENT_READS: usize = 4;

pub struct Store<R: Runtime> {
    limits: Limits,
    drive: usize,
    logs_dir: PathBuf,
    logs: RefCell<BTreeMap<ReplicaId, Rc<RefCell<State>>>>,
    ring: Rc<Ring<R>>,

    next_commit: RefCell<Commit>,
    commit_wanted: Signal,
    commits_started: Cell<u64>,
    commits_done: Cell<u64>,
    commit_done: Event,
    flush_times: RefCell<Histogram>,

    /// Written to the journal since the last checkpoint.
    journal_bytes: Cell<usize>,
    /// Written to segments since the last checkpoint.
    stored_bytes: Cell<usize>,
    /// The memory of entries that are in no segment.
    dirty_bytes: Cell<usize>,
    upkeep_wanted: Signal,

    open_segments: OpenSegments<R>,
    segment_writes: Semaphore,
    segment_reads: Semaphore,
    extent_written: Event,
    tail_cache: TailCache,
    window_cache: ReadCache<Entry>,
    index_cache: ReadCache<Point>,

    /// Segments in which a read has failed.
    suspects: RefCell<BTreeSet<(GroupId, u64)>>,
    has_suspects: Signal,
    may_lack_logs: Cell<bool>,
    journal_gaps: Vec<Error>,
    room: Cell<Room>,
    /// What segments may still reserve ahead, until the free space is measured again.
    reservable_bytes: Cell<u64>,

    failure: RefCell<Option<Error>>,
    has_failed: Event,
}

impl<R: Runtime> Store<R> {
    /// Recovers a shard's logs.
    pub async fn open(location: &Location, limits: Limits) -> Result<(Rc<Self>, Vec<Log<R>>)> {
        let (replayed, mut writer) = recovery::replay::<R>(location, &limits).await?;
        replayed.gaps.iter().for_each(|gap| tracing::error!(name: "journal damage", "{gap}"));
        // Overwrites a torn commit before anything is done on the grounds that it never happened.
        let doubts = replayed.doubts();
        writer.commit(&doubts).await?;
        if !doubts.bytes().is_empty() {
            writer.remove_strays().await?;
            writer.seal().await?;
        }
        create_dir::<R>(&location.logs_dir()).await?;

        let (store, mut logs) = Self::holding(replayed, location, &writer, limits);
        recovery::load_unapplied(&logs, &store.limits).await?;

        store.spawn(store.clone().commit_forever(writer));
        store.spawn(store.clone().tend_ring());
        R::spawn(store.clone().keep_up());
        // Finishes deletions that the last process began.
        logs.retain(|log| log.change(|state| !state.is_removed));
        Ok((store, logs))
    }

    /// A log whose history up to and including the entry `origin` is summed up by `state`. It is durable with the
    /// next commit.
    pub fn create(self: &Rc<Self>, descriptor: Descriptor, origin: Epoch, state: Vec<u8>) -> Log<R> {
        let log = self.adopt(State::starting_at(descriptor, origin, state));
        log.checkpoint();
        log
    }

    /// Its folder's place in [`Folders::roots`].
    pub fn drive(&self) -> usize {
        self.drive
    }

    pub fn log_count(&self) -> usize {
        self.logs.borrow().len()
    }

    /// Returns once the files of the logs that were removed are gone.
    pub async fn deleted(&self) -> Result<()> {
        let is_done = || self.logs.borrow().values().all(|state| !state.borrow().is_removed);
        self.unless_failed(crate::until(&self.extent_written, is_done)).await
    }

    /// Whether damage to the journal may have taken whole logs, or undone their passing to another replica.
    pub fn may_lack_logs(&self) -> bool {
        self.may_lack_logs.get()
    }

    /// Where the journal was damaged when it was opened.
    pub fn journal_gaps(&self) -> &[Error] {
        &self.journal_gaps
    }

    /// Each log that was missing has been created again, in doubt.
    pub fn note_all_logs_present(self: &Rc<Self>) {
        if self.may_lack_logs.replace(false) {
            // In the same commit, so that no later damage to earlier ones can take a log unnoticed.
            let states = Vec::from_iter(self.logs.borrow().values().cloned());
            states.into_iter().for_each(|state| Log { store: self.clone(), state }.checkpoint());
            self.add_to_commit(|body| body.lacking(false));
        }
    }

    /// Returns when a write has failed. The store is of no further use.
    pub async fn failure(&self) -> Error {
        crate::until(&self.has_failed, || self.has_failed()).await;
        self.failure.borrow().clone().expect("a failure is never cleared")
    }

    pub fn has_failed(&self) -> bool {
        self.failure.borrow().is_some()
    }

    /// For work that waits for writes, and would otherwise wait for ever. It takes no step after a failure.
    pub async fn unless_failed<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        match select(pin!(self.failure()), pin!(work)).await {
            Either::Left((failure, _)) => Err(failure),
            Either::Right((output, _)) => Ok(output),
        }
    }

    /// Ends all writing, for a failure of its own or of another shard on its drive.
    pub fn fail(&self, error: Error) {
        self.failure.borrow_mut().get_or_insert(error);
        self.has_failed.notify(usize::MAX);
    }

    /// Waits for a segment in which a read has failed, and returns its group and its number.
    pub async fn next_suspect(&self) -> (GroupId, u64) {
        loop {
            if let Some(suspect) = self.suspects.borrow_mut().pop_first() {
                return suspect;
            }
            self.has_suspects.wait().await;
        }
    }

    /// Starts no task.
    fn holding(replayed: Replayed, location: &Location, writer: &Writer<R>, limits: Limits) -> (Rc<Self>, Vec<Log<R>>) {
        let Replayed { logs: states, may_lack_logs, gaps } = replayed;
        let store = Rc::new(Self {
            drive: location.drive,
            logs_dir: location.logs_dir(),
            logs: RefCell::default(),
            ring: writer.ring.clone(),
            next_commit: RefCell::default(),
            commit_wanted: Signal::default(),
            commits_started: Cell::new(0),
            commits_done: Cell::new(0),
            commit_done: Event::new(),
            flush_times: RefCell::default(),
            journal_bytes: Cell::new(writer.replayed_bytes),
            stored_bytes: Cell::new(0),
            dirty_bytes: Cell::new(states.values().map(|state| state.dirty_bytes).sum()),
            upkeep_wanted: Signal::default(),
            open_segments: OpenSegments::new(limits.open_files),
            segment_writes: Semaphore::new(SEGMENT_WRITES),
            segment_reads: Semaphore::new(SEGMENT_READS),
            extent_written: Event::new(),
            tail_cache: TailCache::new(limits.tail_cache_bytes),
            window_cache: ReadCache::new(limits.read_cache_bytes / 8 * 7),
            index_cache: ReadCache::new(limits.read_cache_bytes / 8),
            suspects: RefCell::default(),
            has_suspects: Signal::default(),
            may_lack_logs: Cell::new(may_lack_logs),
            journal_gaps: gaps,
            room: Cell::default(),
            reservable_bytes: Cell::new(u64::MAX),
            failure: RefCell::default(),
            has_failed: Event::new(),
            limits,
        });
        let logs = states.into_values().map(|state| store.adopt(state)).collect();
        (store, logs)
    }

    fn adopt(self: &Rc<Self>, state: State) -> Log<R> {
        let replica = state.image.descriptor.replica;
        let state = Rc::new(RefCell::new(state));
        let previous = self.logs.borrow_mut().insert(replica, state.clone());
        assert!(previous.is_none(), "replica id {replica} is used twice");
        Log { store: self.clone(), state }
    }

    async fn tend_ring(self: Rc<Self>) -> Result<()> {
        loop {
            // A busy journal grows during its checkpoint too, and making a file anew costs as much as filling it.
            self.ring.tend(&self.limits, 3 * self.checkpoint_bytes()).await?;
            self.ring.changed.wait().await;
        }
    }

    fn spawn(self: &Rc<Self>, task: impl Future<Output = Result<()>> + 'static) {
        let store = self.clone();
        R::spawn(async move { task.await.unwrap_or_else(|error| store.fail(error)) });
    }

    fn count_dirty(&self, bytes_before: usize, bytes_after: usize) {
        self.dirty_bytes.update(|total| total + bytes_after - bytes_before);
    }

    fn count_stored(&self, bytes: usize) {
        self.stored_bytes.update(|total| total + bytes);
    }

    fn wake_upkeep_if_needed(&self) {
        if self.needs_upkeep() {
            self.upkeep_wanted.raise();
        }
    }
}
