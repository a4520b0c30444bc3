//! All that a node may do with a store that it has recovered. The fuzz target shares this.

use std::time::Duration;

use quoll_core::ids::{LogIndex, Offset, ReplicaId, Term};
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_io::store::{Entry, Kind, Log, NewEntry, Seek, Vote};

use crate::support::{LARGE, Producer, SMALL, batch, state_at};

/// A file may be made as long as its log claims, within `segment.bytes` or the disk's room. This stands for both.
const MAX_LOG_BYTES: u64 = 1 << 20;

async fn pause() {
    Sim::sleep(Duration::from_millis(50)).await;
}

/// Every entry that any kind of read gives, some of them several times.
pub(crate) async fn read_every_way(log: &Log<Sim>) -> Vec<Entry> {
    // Raft relies on these.
    let (applied, last) = (log.checkpointed().index, log.last_index());
    assert!(log.floor() <= applied && applied <= log.last_sound_index() && log.term(log.floor()).is_some());
    let unapplied = log.unapplied(applied.next()..last.next(), usize::MAX);
    assert!(unapplied.iter().map(|entry| entry.index.0).eq(applied.next().0..=last.0));
    _ = (log.size_bytes(), log.spans(), log.offset_after(applied));

    let mut starts = vec![LogIndex(0), applied, last];
    for segment in log.segments() {
        starts.extend(log.verify(segment, async |_| ()).await.iter().map(|damage| damage.entries.end));
    }
    let middle = Offset(log.end_offset().0 / 2);
    let others = [Seek::Offset(middle), Seek::Time { timestamp: middle.0, from: Offset(0) }];
    let mut entries = Vec::new();
    for seek in others {
        entries.extend(log.read(seek, 1000).await.unwrap_or_default());
    }
    starts.sort();
    let mut next = LogIndex(0);
    for start in starts {
        next = next.max(start);
        while let Ok(more) = log.read(Seek::Index(next), 3000).await
            && let Some(last) = more.last()
        {
            assert!(last.index >= next, "a read from {next} went back to {}", last.index);
            next = last.index.next();
            entries.extend(more);
        }
    }
    entries
}

/// Takes a log out of doubt, replaces its last entry, appends to it, and cleans it.
pub(crate) async fn write_every_way(log: &Log<Sim>) {
    if log.doubt().is_some() {
        log.hand_to(ReplicaId(9), Term(0), log.checkpointed());
    }
    log.set_segment_bytes(MAX_LOG_BYTES);
    let last = log.last_index();
    let kept = LogIndex(last.0.saturating_sub(1)).max(log.checkpointed().index);
    let term = Term(log.epochs().iter().map(|epoch| epoch.term).fold(log.vote().term, Term::max).0 + 1);
    for (place, bytes) in [SMALL, LARGE, SMALL].into_iter().enumerate() {
        let (index, payload) = (kept.next() + place, batch(log.offset_after(kept + place), 0, 1, &vec![0; bytes]));
        log.write(Some(Vote { term, ..Vote::default() }), [NewEntry { index, term, kind: Kind::Batch, payload }], 0);
    }
    pause().await;
    let owner = Producer::of(log.clone());
    owner.durable.set(log.last_index().0);
    log.set_applied(log.last_index());
    log.roll();
    pause().await;
    log.trim(Offset(log.end_offset().0 / 2));
    pause().await;
}

/// As `quoll inspect salvage` does, whose segments are all sealed.
pub(crate) async fn salvage(log: &Log<Sim>) {
    log.roll();
    pause().await;
    if log.size_bytes() <= MAX_LOG_BYTES && log.salvage(true).await.is_ok() && log.doubt().is_some() {
        log.hand_to(ReplicaId(9), Term(0), state_at(log.checkpointed().index));
    }
    pause().await;
}
