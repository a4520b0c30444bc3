//! What one log must hold, and what it may hold after a crash.

use std::cell::RefCell;
use std::collections::VecDeque;

use quoll_core::ids::{LogIndex, Offset, Term};
use quoll_io::runtime::sim::Sim;
use quoll_io::store::{Applied, Entry, Kind, Log, Owner, Seek, Vote};

use crate::support::{ORIGIN, state_at};

/// The whole log after one write. Entry `n` is at position `n - 1`, trimmed or not.
#[derive(Clone)]
pub(crate) struct Version {
    pub(crate) ticket: u64,
    pub(crate) vote: Vote,
    pub(crate) entries: Vec<Entry>,
    /// How many entries of the version before it the write left in place.
    pub(crate) kept: usize,
}

pub(crate) struct Model {
    /// The last one that was reported durable, and all since.
    pub(crate) versions: VecDeque<Version>,
    pub(crate) must_exist: bool,
    pub(crate) may_be_gone: bool,
    pub(crate) must_be_gone: bool,
    /// The most that any process has applied.
    pub(crate) committed: usize,
    pub(crate) applied: usize,
    pub(crate) log_start: Offset,
    /// Whether the owner has no state to give to a checkpoint.
    pub(crate) is_mute: bool,
}

impl Model {
    pub(crate) fn new() -> Self {
        let vote = Vote { term: ORIGIN.term, ..Vote::default() };
        Self {
            versions: [Version { ticket: 0, vote, entries: Vec::new(), kept: 0 }].into(),
            must_exist: false,
            may_be_gone: false,
            must_be_gone: false,
            committed: 0,
            applied: 0,
            log_start: Offset(0),
            is_mute: false,
        }
    }

    pub(crate) fn latest(&self) -> &Version {
        self.versions.back().unwrap()
    }

    /// How many entries are durable and not replaced by any version up to the one at `position`.
    pub(crate) fn durable_at(&self, position: usize) -> usize {
        self.versions.range(1..position + 1).map(|later| later.kept).fold(self.versions[0].entries.len(), usize::min)
    }

    /// Checks that a crash can have left `log`, whose entries past its floor are `found`, and goes on from there.
    pub(crate) fn recover(&mut self, log: &Log<Sim>, found: &[Entry]) {
        let name = log.descriptor().name;
        assert!(!self.must_be_gone, "{name} is back after its removal");
        let (floor, len) = (log.floor().0 as usize, log.last_index().0 as usize);
        let is_possible = |&(position, version): &(usize, &Version)| {
            version.vote == log.vote()
                && len >= self.durable_at(position)
                && version.entries.get(floor..len) == Some(found)
        };
        let Some((_, version)) = self.versions.iter().enumerate().find(is_possible) else {
            let versions: Vec<_> = self.versions.iter().map(|it| (it.vote, it.kept, it.entries.len())).collect();
            panic!("{name} has entries {floor}..{len} and {:?}, which fits none of {versions:?}", log.vote());
        };
        let mut version = version.clone();
        version.entries.truncate(len);
        self.versions = [version].into();
        (self.must_exist, self.may_be_gone) = (true, false);

        let applied = log.checkpointed();
        assert_eq!(applied, state_at(applied.index));
        self.applied = applied.index.0 as usize;
        assert!([floor, self.applied, self.committed, len].is_sorted(), "{name} is applied to {}", self.applied);
        self.check_outline(log);
    }

    /// Checks all that a log tells without reading.
    pub(crate) fn check_outline(&self, log: &Log<Sim>) {
        let entries = &self.latest().entries;
        assert_eq!(log.last_index().0, entries.len() as u64);
        assert_eq!(log.end_offset(), end_offset(entries));
        let floor = log.floor().0 as usize;
        assert!(end_offset(&entries[..floor]) <= self.log_start, "more was trimmed than was asked for");
        for len in floor..=entries.len() {
            assert_eq!(log.term(LogIndex(len as u64)), Some(last_term(&entries[..len])));
        }
        for epoch in log.epochs().into_iter().filter(|epoch| *epoch != ORIGIN) {
            let first = entries.iter().find(|entry| entry.term == epoch.term).unwrap();
            assert_eq!((epoch.index, epoch.offset), (first.index, first.offset));
        }
    }

    /// The entries from the one that `seek` names to the end.
    pub(crate) fn entries_from(&self, floor: LogIndex, seek: Seek) -> Vec<Entry> {
        let is_sought = |entry: &Entry| match seek {
            Seek::Index(index) => entry.index >= index,
            Seek::Offset(offset) => entry.kind == Kind::Batch && entry.end_offset() > offset,
            Seek::Time { timestamp, from } => {
                entry.batch().is_some_and(|batch| batch.max_timestamp() >= timestamp) && entry.end_offset() > from
            }
        };
        self.latest().entries[floor.0 as usize..].iter().skip_while(|entry| !is_sought(entry)).cloned().collect()
    }
}

pub(crate) fn end_offset(entries: &[Entry]) -> Offset {
    entries.last().map_or(ORIGIN.offset, Entry::end_offset)
}

fn last_term(entries: &[Entry]) -> Term {
    entries.last().map_or(ORIGIN.term, |last| last.term)
}

pub(crate) struct Witness(pub(crate) RefCell<Model>);

impl Owner for Witness {
    fn on_durable(&self, ticket: u64) {
        let mut model = self.0.borrow_mut();
        model.versions.retain(|version| version.ticket >= ticket);
        assert_eq!(model.versions.front().map(|version| version.ticket), Some(ticket), "a ticket is out of order");
        model.must_exist = true;
    }

    fn applied(&self) -> Option<Applied> {
        let model = self.0.borrow();
        (!model.is_mute).then(|| state_at(LogIndex(model.applied as u64)))
    }
}
