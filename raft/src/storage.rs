//! A log of the store, as raft-rs wants to see it.

use bytes::Bytes;
use quoll_core::ids::{LogIndex, Term};
use quoll_io::runtime::Runtime;
use quoll_io::store::{Kind, Log, NewEntry};
use raft::eraftpb::{ConfState, Entry, EntryType, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, StorageError};

const COMMAND: Bytes = Bytes::from_static(b"command");

/// raft-rs parses the data of a membership change as protobuf, so ours travels in the context, beside empty data.
pub(crate) fn to_raft(kind: Kind, payload: Bytes) -> Entry {
    match kind {
        Kind::Noop => Entry::default(),
        Kind::Batch => Entry { data: payload, ..Entry::default() },
        Kind::Command => Entry { data: payload, context: COMMAND, ..Entry::default() },
        Kind::Membership => Entry { entry_type: EntryType::EntryConfChange, context: payload, ..Entry::default() },
    }
}

pub(crate) fn from_raft(entry: Entry) -> NewEntry {
    let (kind, payload) = match entry.entry_type {
        EntryType::EntryNormal if entry.context == COMMAND => (Kind::Command, entry.data),
        EntryType::EntryNormal if entry.data.is_empty() => (Kind::Noop, entry.data),
        EntryType::EntryNormal => (Kind::Batch, entry.data),
        EntryType::EntryConfChange | EntryType::EntryConfChangeV2 => (Kind::Membership, entry.context),
    };
    NewEntry { index: LogIndex(entry.index), term: Term(entry.term), kind, payload }
}

pub(crate) struct Storage<R: Runtime> {
    pub(crate) log: Log<R>,
    pub(crate) first_members: ConfState,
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

    /// Payloads are left out: machines get theirs from the log.
    fn entries(
        &self,
        low: u64,
        high: u64,
        _: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        let entries = self.log.unapplied(LogIndex(low)..LogIndex(high), usize::MAX);
        let outline = |entry: &quoll_io::store::Entry| Entry {
            index: entry.index.0,
            term: entry.term.0,
            ..to_raft(entry.kind, Bytes::new())
        };
        Ok(entries.iter().map(outline).collect())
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

    fn snapshot(&self, _: u64, _: u64) -> raft::Result<Snapshot> {
        Err(StorageError::SnapshotTemporarilyUnavailable.into())
    }
}
