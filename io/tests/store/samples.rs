//! Small data folders that have every kind of file and record between them. The fuzz target shares this.

use std::ops::RangeInclusive;

use quoll_core::ids::{LogIndex, Offset, ReplicaId, Term};
use quoll_io::runtime::sim::Machine;
use quoll_io::store::{Entry, Kind, Vote};

use crate::support::{Node, Producer, as_new, descriptor, numbered, settle, with_node};

/// Each such entry gets an index point, and eight go straight to their segment.
const WINDOW: usize = 450;

#[derive(Clone, Copy)]
pub(crate) enum Sample {
    /// Entries of each kind in the journal, a truncation, and a second log that is removed.
    Journaled,
    /// Entries 1 to 11 in a sealed segment with an index file, and applied. Entries 12 to 27 in two extents of an open
    /// segment, and 28 in the journal.
    Stored,
    /// Trimmed, and then compacted.
    Cleaned,
}

impl Sample {
    pub(crate) const ALL: [Self; 3] = [Self::Journaled, Self::Stored, Self::Cleaned];

    /// Returns every entry that was ever written.
    pub(crate) async fn write(self, machine: &Machine) -> Vec<Entry> {
        with_node(machine, async move |node| {
            let producer = Producer::of(node.create(descriptor(1)));
            let written = match self {
                Self::Journaled => journaled(node, &producer),
                Self::Stored => stored(&producer).await,
                Self::Cleaned => cleaned(&producer).await,
            };
            settle().await;
            written
        })
        .await
    }
}

fn journaled(node: &Node, producer: &Producer) -> Vec<Entry> {
    let other = |index, kind| Entry {
        index: LogIndex(index),
        term: Term(3),
        kind,
        offset: Offset(1),
        payload: if kind == Kind::Noop { "" } else { "opaque" }.into(),
    };
    let first = [numbered(1, 1), numbered(2, 1)];
    let second = [other(2, Kind::Noop), other(3, Kind::Membership), other(4, Kind::Command)];
    let vote = Vote { term: Term(3), candidate: ReplicaId(2), commit: LogIndex(1) };
    producer.log.write(None, first.iter().map(as_new), 0);
    producer.log.write(Some(vote), second.iter().map(as_new), 0);
    node.create(descriptor(2)).remove();
    [&first[..], &second].concat()
}

async fn append(producer: &Producer, indexes: RangeInclusive<u64>) -> Vec<Entry> {
    let (ticket, entries) = (*indexes.end(), Vec::from_iter(indexes.map(|index| numbered(index, WINDOW))));
    producer.log.write(None, entries.iter().map(as_new), ticket);
    settle().await;
    entries
}

async fn append_segment(producer: &Producer, indexes: RangeInclusive<u64>) -> Vec<Entry> {
    let entries = append(producer, indexes).await;
    producer.log.roll();
    settle().await;
    entries
}

async fn stored(producer: &Producer) -> Vec<Entry> {
    let applied = append_segment(producer, 1..=11).await;
    producer.log.checkpoint();
    [applied, append(producer, 12..=19).await, append(producer, 20..=27).await, vec![producer.send(1)]].concat()
}

async fn cleaned(producer: &Producer) -> Vec<Entry> {
    let entries = [append_segment(producer, 1..=8).await, append_segment(producer, 9..=16).await].concat();
    producer.log.trim(Offset(8));
    let mut rewrite = producer.log.rewrite(LogIndex(8), LogIndex(16)).unwrap();
    rewrite.add(&[10, 13, 14].map(|index| numbered(index, WINDOW))).await.unwrap();
    rewrite.finish(LogIndex(16)).await.unwrap();
    entries
}
