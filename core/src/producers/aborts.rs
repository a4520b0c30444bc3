//! The latest transactions that were aborted in one partition.

use std::collections::{BTreeSet, VecDeque};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::ids::Offset;

/// The fate of older ones is read from the log, where each has its marker.
const MAX_REMEMBERED: usize = 1024;

/// Where a transaction that has ended lies in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Extent {
    pub producer_id: i64,
    pub first: Offset,
    pub marker: Offset,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Aborts {
    /// In the order of their markers.
    latest: VecDeque<Extent>,
    /// None that has a batch from here on is missing.
    complete_from: Offset,
}

impl Extent {
    pub fn holds(&self, producer_id: i64, offset: Offset) -> bool {
        self.producer_id == producer_id && (self.first..=self.marker).contains(&offset)
    }
}

impl Aborts {
    pub fn push(&mut self, aborted: Extent) {
        if self.latest.len() >= MAX_REMEMBERED {
            self.forget_before(Offset(self.latest[0].marker.0 + 1));
        }
        self.latest.push_back(aborted);
    }

    pub fn forget_before(&mut self, offset: Offset) {
        while self.latest.pop_front_if(|oldest| oldest.marker < offset).is_some() {}
        self.complete_from = self.complete_from.max(offset);
    }

    /// Those that own any of these batches, given in order by producer id and last offset. `None` if it cannot tell.
    ///
    /// One that only overlaps them is left out: compaction may have taken its marker, and a consumer would then drop its
    /// producer's later batches too.
    pub fn among(&self, batches: &[(i64, Offset)]) -> Option<Vec<Extent>> {
        let Some(((_, first), (_, last))) = batches.first().zip(batches.last()) else { return Some(Vec::new()) };
        (*first >= self.complete_from).then_some(())?;
        let later = self.latest.range(self.latest.partition_point(|aborted| aborted.marker < *first)..);
        let mut found: Vec<_> = later.filter(|aborted| aborted.first <= *last).copied().collect();
        if !found.is_empty() {
            let batches = BTreeSet::from_iter(batches.iter().copied());
            found.retain(|it| batches.range((it.producer_id, it.first)..=(it.producer_id, it.marker)).next().is_some());
        }
        Some(found)
    }
}
