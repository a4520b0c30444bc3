//! One log's bookkeeping, without I/O. Live writes and recovery change it through the same functions.
//!
//! ```text
//!  floor      tail starts     stored       journaled      last
//!    |  segments  |  and memory  |  journal    |  memory    |
//!    |   only     |   (cache)    | and memory  |   only     |
//! ```
//!
//! The tail always holds the entries that are in no segment, and those that the owner has yet to apply.

use std::collections::{VecDeque, vec_deque};
use std::rc::Weak;

use quoll_core::ids::{LogIndex, Offset, Term};

use super::Owner;
use super::image::{Applied, Descriptor, Doubt, End, Epoch, Extent, Image, Vote};
use crate::store::entry::Entry;
use crate::store::journal::Body;

pub(crate) struct State {
    pub(crate) image: Image,
    pub(crate) tail: VecDeque<Entry>,
    /// The memory of the entries past `image.stored`.
    pub(crate) dirty_bytes: usize,
    /// Entries up to here are in the journal or on their way, by themselves or through an extent.
    pub(crate) journaled: LogIndex,
    /// The last commit that it added entries to, and their bytes.
    pub(crate) gathered: (u64, usize),
    /// Entries up to here are wanted in a segment.
    pub(crate) flush_through: LogIndex,
    /// What the owner has applied by now, which may be more than the image says.
    pub(crate) applied: LogIndex,
    pub(crate) evict_through: LogIndex,
    /// The owner's writes that are not all journaled yet, each with its last index.
    pub(crate) tickets: VecDeque<(u64, LogIndex)>,
    pub(crate) owner: Option<Weak<dyn Owner>>,
    /// The journal file with the latest image, or an earlier one.
    pub(crate) image_file: u64,
    pub(crate) segment_bytes: u64,
    /// The space reserved for the last segment, as far as this process knows.
    pub(crate) reserved_bytes: u64,
    /// Counts truncations, so that a segment write can tell that it was overtaken.
    pub(crate) generation: u64,
    /// Those who are reading it for another replica.
    pub(crate) pins: usize,
    /// Snapshots that are arriving and rewrites, and their segments.
    pub(crate) spools: usize,
    pub(crate) spooled: Vec<u64>,
    pub(crate) wants_seal: bool,
    pub(crate) is_flushing: bool,
    pub(crate) is_removed: bool,
}

impl State {
    /// A log whose history up to `origin` is summed up by `state`.
    pub(crate) fn starting_at(descriptor: Descriptor, origin: Epoch, state: Vec<u8>) -> Self {
        Self::from_image(Image {
            holder: descriptor.replica,
            doubt: None,
            descriptor,
            vote: Vote { term: origin.term, commit: origin.index, ..Vote::default() },
            applied: Applied { index: origin.index, state },
            applied_offset: origin.offset,
            floor: origin.index,
            epochs: vec![origin],
            stored: End { index: origin.index, offset: origin.offset },
            segments: Vec::new(),
            next_segment: 0,
            garbage: Vec::new(),
        })
    }

    pub(crate) fn from_image(image: Image) -> Self {
        Self {
            tail: VecDeque::new(),
            dirty_bytes: 0,
            journaled: image.stored.index,
            gathered: (0, 0),
            flush_through: LogIndex(0),
            applied: image.applied.index,
            evict_through: LogIndex(0),
            tickets: VecDeque::new(),
            owner: None,
            image_file: 0,
            segment_bytes: 1 << 30,
            reserved_bytes: 0,
            generation: 0,
            pins: 0,
            spools: 0,
            spooled: Vec::new(),
            wants_seal: false,
            is_flushing: false,
            is_removed: false,
            image,
        }
    }

    pub(crate) fn end(&self) -> End {
        self.tail.back().map_or(self.image.stored, |last| End { index: last.index, offset: last.end_offset() })
    }

    pub(crate) fn term(&self, index: LogIndex) -> Option<Term> {
        let epoch = self.image.epochs.iter().rfind(|epoch| epoch.index <= index)?;
        (index <= self.end().index).then_some(epoch.term)
    }

    /// The entries in memory that come after `index`.
    pub(crate) fn tail_after(&self, index: LogIndex) -> vec_deque::Iter<'_, Entry> {
        let skipped = self.tail.front().map_or(0, |first| index.next() - first.index);
        self.tail.range(skipped.min(self.tail.len())..)
    }

    /// The offset after an entry that is not before the last one applied.
    pub(crate) fn offset_after(&self, index: LogIndex) -> Offset {
        self.tail_after(index).next().map_or(self.end().offset, |next| next.offset)
    }

    pub(crate) fn set_checkpoint(&mut self, applied: Applied) {
        if applied.index != self.image.applied.index {
            self.image.applied_offset = self.offset_after(applied.index);
        }
        self.image.applied = applied;
    }

    /// Entries that were added to a damaged window could not be read either. No segment write may be in flight.
    pub(crate) fn seal(&mut self) {
        self.image.segments.last_mut().into_iter().for_each(|open| open.is_sealed = true);
    }

    /// Adds to whatever doubt there is already.
    pub(crate) fn doubt(&mut self, sound_until: LogIndex, lacks_end: bool) {
        let doubt = self.image.doubt.get_or_insert(Doubt { sound_until, lacks_end });
        *doubt = Doubt { sound_until: sound_until.min(doubt.sound_until), lacks_end: lacks_end || doubt.lacks_end };
    }

    /// Adds an entry, unless it does not continue the log.
    pub(crate) fn push(&mut self, entry: Entry) -> Option<()> {
        let (end, term) = (self.end(), self.image.epochs.last()?.term);
        if entry.index != end.index.next() || entry.offset < end.offset || entry.term < term {
            return None;
        }
        if entry.term > term {
            self.image.epochs.push(Epoch { term: entry.term, index: entry.index, offset: entry.offset });
        }
        self.dirty_bytes += entry.memory_bytes();
        self.tail.push_back(entry);
        Some(())
    }

    /// Takes note of a segment write, unless it does not continue the log.
    pub(crate) fn add_extent(&mut self, extent: &Extent) -> Option<()> {
        let known = self.end().index;
        let first = if extent.position == 0 { extent.points.first()?.index } else { extent.end.index };
        (self.image.stored.index < first && first <= extent.end.index).then_some(())?;
        extent.add_to(&mut self.image.segments)?;
        self.image.epochs.extend(extent.epochs.iter().filter(|epoch| epoch.index > known));
        let moved = self.tail_after(self.image.stored.index).take_while(|entry| entry.index <= extent.end.index);
        self.dirty_bytes -= moved.map(Entry::memory_bytes).sum::<usize>();
        self.image.stored = extent.end;
        self.image.next_segment = self.image.next_segment.max(extent.segment.checked_add(1)?);
        self.journaled = self.journaled.max(extent.end.index);
        Some(())
    }

    /// Drops the entries from `index` on, none of which may have been applied.
    pub(crate) fn truncate(&mut self, index: LogIndex) {
        assert!(index > self.applied, "truncating at {index}, but entries up to {} are applied", self.applied);
        let last = LogIndex(index.0 - 1);
        let mut offset = Offset::default();
        while let Some(dropped) = self.tail.pop_back_if(|entry| entry.index >= index) {
            offset = dropped.offset;
        }
        if last < self.image.stored.index {
            self.image.stored = End { index: last, offset };
            while let Some(dropped) = self.image.segments.pop_if(|segment| segment.first_index >= index) {
                self.image.garbage.push(dropped.number);
            }
            // Appending would overwrite blocks that the durable state still refers to.
            if let Some(segment) = self.image.segments.last_mut() {
                segment.end = self.image.stored;
                segment.is_sealed = true;
            }
        }
        self.image.epochs.retain(|epoch| epoch.index < index);
        self.dirty_bytes = self.tail_after(self.image.stored.index).map(Entry::memory_bytes).sum();
        let tickets = self.tickets.iter_mut().map(|(_, last)| last);
        for mark in tickets.chain([&mut self.journaled, &mut self.flush_through, &mut self.evict_through]) {
            *mark = last.min(*mark);
        }
        self.generation += 1;
    }

    /// Starts over from an image, none of whose entries is in memory.
    pub(crate) fn replace(&mut self, image: Image) {
        let last = image.stored.index;
        (self.image, self.tail, self.dirty_bytes) = (image, VecDeque::new(), 0);
        (self.journaled, self.applied, self.flush_through, self.evict_through) = (last, last, last, last);
        self.tickets.iter_mut().for_each(|(_, waits_for)| *waits_for = last);
        self.generation += 1;
    }

    /// How many segments hold only entries below `start` and up to `applied`.
    pub(crate) fn segments_to_trim(&self, start: Offset, applied: LogIndex) -> usize {
        let segments = if self.pins == 0 { &self.image.segments[..] } else { &[] };
        let count = segments.partition_point(|segment| segment.end.offset <= start && segment.end.index <= applied);
        // A write in flight may be extending the last one.
        count.min(segments.len().saturating_sub(self.is_flushing.into()))
    }

    /// Drops the segments below `start`, but none that recovery would need to bring the image's state up to date.
    pub(crate) fn trim(&mut self, start: Offset) {
        let count = self.segments_to_trim(start, self.applied.min(self.image.applied.index));
        let Image { segments, garbage, floor, epochs, .. } = &mut self.image;
        for segment in segments.drain(..count) {
            *floor = segment.end.index.max(*floor);
            garbage.push(segment.number);
            epochs.drain(..epochs.partition_point(|epoch| epoch.index <= segment.end.index).saturating_sub(1));
        }
        self.evict_through = self.evict_through.max(*floor);
        self.evict();
    }

    /// Frees the entries that the cache has given up, once they are applied.
    pub(crate) fn evict(&mut self) {
        let through = self.evict_through.min(self.applied).min(self.image.stored.index);
        while self.tail.pop_front_if(|entry| entry.index <= through).is_some() {}
        if self.tail.capacity() > 4 * self.tail.len() {
            self.tail.shrink_to(2 * self.tail.len());
        }
    }

    /// Writes records that make every earlier record of this log needless.
    pub(crate) fn write_image(&self, body: &mut Body) {
        let Image { descriptor, stored, .. } = &self.image;
        if self.is_removed {
            return body.removal(descriptor);
        }
        let mut image = self.image.clone();
        image.epochs.retain(|epoch| epoch.index <= stored.index);
        image.garbage.extend(&self.spooled);
        body.image(&image);
        for entry in self.tail_after(stored.index).take_while(|entry| entry.index <= self.journaled) {
            body.entry(descriptor, entry);
        }
    }
}
