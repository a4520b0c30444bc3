//! What the store relies on in the structures that it reads back. Every one that it writes passes, even for a log in
//! doubt, so nothing is asked here that a gap in the journal can upset, such as the order of terms.

use std::collections::BTreeSet;

use super::image::{Descriptor, End, Epoch, Extent, Image, Point, Segment};
use crate::runtime::BLOCK_BYTES;
use crate::store::bounds::Bounded;

/// Far above any `segment.bytes`, and low enough to add up all of a log's segments.
const MAX_SEGMENT_BYTES: u64 = 1 << 40;
const MAX_SAVED_POINTS: u32 = 1 << 31;

fn is_length(bytes: u64) -> bool {
    bytes < MAX_SEGMENT_BYTES && bytes.is_multiple_of(BLOCK_BYTES as u64)
}

/// Whether they are in order, and none begins after `end`.
pub(super) fn are_epochs_until(epochs: &[Epoch], end: End) -> bool {
    epochs.is_sorted_by(|old, new| old.index < new.index)
        && epochs
            .iter()
            .all(|epoch| epoch.index <= end.index && epoch.term.is_in_bounds() && epoch.offset.is_in_bounds())
}

impl Descriptor {
    /// The name is part of the path that a removal deletes.
    pub(crate) fn is_sound(&self) -> bool {
        !self.name.contains(['/', '\0'])
    }
}

impl End {
    fn is_sound(&self) -> bool {
        self.index.is_in_bounds() && self.offset.is_in_bounds()
    }
}

impl Point {
    pub(super) fn is_sound(&self) -> bool {
        self.position < MAX_SEGMENT_BYTES && self.index.is_in_bounds() && self.offset.is_in_bounds()
    }
}

impl Segment {
    fn is_sound(&self) -> bool {
        (self.first_index <= self.end.index && self.end.is_sound())
            && (self.len > 0 && is_length(self.len))
            && (self.saved_points < MAX_SAVED_POINTS && self.points.iter().all(Point::is_sound))
    }
}

impl Extent {
    pub(crate) fn is_sound(&self) -> bool {
        (self.segment.is_in_bounds() && self.end.is_sound())
            && (self.len > 0 && is_length(self.position) && is_length(self.position.saturating_add(self.len)))
            && are_epochs_until(&self.epochs, self.end)
            && self.points.iter().all(Point::is_sound)
    }
}

impl Image {
    pub(crate) fn is_sound(&self) -> bool {
        (self.descriptor.is_sound() && self.vote.term.is_in_bounds() && self.stored.is_sound())
            && (self.floor <= self.applied.index && self.applied.index.is_in_bounds())
            && self.applied_offset.is_in_bounds()
            && self.epochs.first().is_some_and(|first| first.index <= self.floor)
            && are_epochs_until(&self.epochs, self.stored)
            && self.has_sound_segments()
    }

    fn has_sound_segments(&self) -> bool {
        let mut numbers = BTreeSet::new();
        self.next_segment.is_in_bounds()
            && self
                .segments
                .iter()
                .all(|one| one.is_sound() && one.number < self.next_segment && numbers.insert(one.number))
            && self.segments.is_sorted_by(|old, new| old.end.index < new.first_index)
            && self.segments.last().is_none_or(|last| last.end.index <= self.stored.index)
    }
}
