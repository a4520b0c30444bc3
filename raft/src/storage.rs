//! A log of the store, as raft-rs wants to see it.

use std::cell::Cell;

use bytes::Bytes;
use quoll_core::ids::{LogIndex, Term};
use quoll_io::runtime::Runtime;
use quoll_io::store::{self, Kind, Log, NewEntry, Seek};
use raft::eraftpb::{ConfState, Entry, EntryType, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, StorageError};

const COMMAND: Bytes = Bytes::from_static(b"command");
/// The entries in one message, unless a single one is larger.
pub(crate) const APPEND_BYTES: usize = 1 << 20;

/// raft-rs parses the data of a membership change as protobuf, so ours travels in the context, beside empty data.
pub(crate) fn to_raft(kind: Kind, payload: Bytes) -> Entry {
    match kind {
        Kind::Noop => Entry::default(),
        Kind::Batch => Entry { data: payload, ..Entry::default() },
        Kind::Command => Entry { data: payload, context: COMMAND, ..Entry::default() },
        Kind::Membership => Entry { entry_type: EntryType::EntryConfChange, context: payload, ..Entry::default() },
    }
}

pub(crate) fn kind_of(entry: &Entry) -> Kind {
    match entry.entry_type {
        EntryType::EntryNormal if entry.context == COMMAND => Kind::Command,
        EntryType::EntryNormal if entry.data.is_empty() => Kind::Noop,
        EntryType::EntryNormal => Kind::Batch,
        EntryType::EntryConfChange | EntryType::EntryConfChangeV2 => Kind::Membership,
    }
}

pub(crate) fn from_raft(entry: Entry) -> NewEntry {
    let kind = kind_of(&entry);
    let payload = if kind == Kind::Membership { entry.context } else { entry.data };
    NewEntry { index: LogIndex(entry.index), term: Term(entry.term), kind, payload }
}

pub(crate) struct Storage<R: Runtime> {
    pub(crate) log: Log<R>,
    first_members: ConfState,
    /// Read from disk for the message that is being made.
    pub(crate) fetched: Vec<store::Entry>,
    /// Some follower needs entries that are not in memory.
    pub(crate) has_missed: Cell<bool>,
}

impl<R: Runtime> Storage<R> {
    pub(crate) fn new(log: Log<R>, first_members: ConfState) -> Self {
        Self { log, first_members, fetched: Vec::new(), has_missed: Cell::new(false) }
    }

    fn for_follower(&self, from: LogIndex) -> Option<Vec<store::Entry>> {
        if self.fetched.first().is_some_and(|first| first.index == from) {
            return Some(self.fetched.clone());
        }
        self.log.read_cached(Seek::Index(from), APPEND_BYTES)
    }

    fn miss(&self, error: StorageError) -> raft::Error {
        self.has_missed.set(true);
        error.into()
    }
}

impl<R: Runtime> raft::Storage for Storage<R> {
    fn initial_state(&self) -> raft::Result<RaftState> {
        let vote = self.log.vote();
        // The stored commit index is written only now and then, and may be ahead of the entries that were flushed.
        let commit = vote.commit.max(self.log.checkpointed().index).min(self.log.last_index());
        let hard_state =
            HardState { term: vote.term.0, vote: vote.candidate.0, commit: commit.0, ..HardState::default() };
        Ok(RaftState::new(hard_state, self.first_members.clone()))
    }

    /// Only followers get payloads this way. Machines get theirs from the log.
    fn entries(
        &self,
        low: u64,
        high: u64,
        _: impl Into<Option<u64>>,
        context: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        let (low, high, is_for_follower) = (LogIndex(low), LogIndex(high), context.can_async());
        let entries = if is_for_follower {
            self.for_follower(low).ok_or_else(|| self.miss(StorageError::LogTemporarilyUnavailable))?
        } else {
            self.log.unapplied(low..high, usize::MAX)
        };
        let convert = |store::Entry { index, term, kind, payload, .. }| Entry {
            index: index.0,
            term: term.0,
            ..to_raft(kind, if is_for_follower { payload } else { Bytes::new() })
        };
        Ok(entries.into_iter().take_while(|entry| entry.index < high).map(convert).collect())
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        if LogIndex(index) < self.log.floor() {
            return Err(StorageError::Compacted.into());
        }
        Ok(self.log.term(LogIndex(index)).ok_or(StorageError::Unavailable)?.0)
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.log.floor().next().0)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.log.last_index().0)
    }

    /// Snapshots are sent around raft-rs.
    fn snapshot(&self, _: u64, _: u64) -> raft::Result<Snapshot> {
        Err(self.miss(StorageError::SnapshotTemporarilyUnavailable))
    }
}
