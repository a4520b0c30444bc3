//! One group's offsets that wait for their transactions to end.
//!
//! Of two offsets for a partition the later in the log wins, whichever is committed first. Compaction sees it that way.

use std::collections::BTreeMap;

use quoll_wire::protocol::StrBytes;

use super::Committed;

/// A topic's name and a partition.
pub(super) type Place = (StrBytes, i32);

struct Held {
    producer_id: i64,
    committed: Committed,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Pending {
    /// In the order of the log, and at most one of each producer.
    by_place: BTreeMap<Place, Vec<Held>>,
    bytes: usize,
}

impl Pending {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_place.is_empty()
    }

    pub(super) fn has(&self, topic: &StrBytes, partition: i32) -> bool {
        !self.is_empty() && self.by_place.contains_key(&(topic.clone(), partition))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Place, &Committed)> {
        self.by_place.iter().flat_map(|(place, all)| all.iter().map(move |held| (place, &held.committed)))
    }

    pub(super) fn hold(&mut self, producer_id: i64, place: Place, committed: Committed, bytes: usize) {
        let all = self.by_place.entry(place).or_default();
        self.bytes -= all.extract_if(.., |held| held.producer_id == producer_id).map(|held| held.bytes).sum::<usize>();
        self.bytes += bytes;
        all.push(Held { producer_id, committed, bytes });
    }

    /// Returns the last one that it held for this partition.
    pub(super) fn forget(&mut self, topic: &StrBytes, partition: i32) -> Option<Committed> {
        let mut all = self.by_place.remove(&(topic.clone(), partition))?;
        self.bytes -= all.iter().map(|held| held.bytes).sum::<usize>();
        all.pop().map(|held| held.committed)
    }

    /// Returns the offsets that now count.
    pub(super) fn end(&mut self, producer_id: i64, commits: bool) -> Vec<(Place, Committed)> {
        let mut settled = Vec::new();
        self.by_place.retain(|place, all| {
            if let Some(position) = all.iter().position(|held| held.producer_id == producer_id) {
                settled.extend(commits.then(|| (place.clone(), all[position].committed.clone())));
                let first = if commits { 0 } else { position };
                self.bytes -= all.drain(first..=position).map(|held| held.bytes).sum::<usize>();
            }
            !all.is_empty()
        });
        settled
    }
}
