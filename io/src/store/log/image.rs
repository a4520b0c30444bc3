//! What the journal stores about a log, apart from its entries.

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::ids::{GroupId, LogIndex, Offset, ReplicaId, Slot, Term};

use crate::store::entry::Entry;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Descriptor {
    /// The one that it was created for, which names it for good.
    pub replica: ReplicaId,
    pub group: GroupId,
    pub slot: Slot,
    /// Tells people what the log's folder holds, such as `orders-3`. Must be fit for a file name.
    pub name: String,
}

/// Raft's hard state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Vote {
    pub term: Term,
    /// Zero for nobody.
    pub candidate: ReplicaId,
    /// May lag, and may lie past the entries that reached the disk.
    pub commit: LogIndex,
}

/// A log may have lost votes or entries, so its holder must not speak for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Doubt {
    /// Up to here it is a Raft log like any other. Later entries are kept for a salvage, with no-ops for lost ones.
    pub sound_until: LogIndex,
    /// It may have had entries after its last one.
    pub lacks_end: bool,
}

/// The owner's state after applying every entry up to `index`. The store does not look inside.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Applied {
    pub index: LogIndex,
    pub state: Vec<u8>,
}

/// The first entry of a term.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Epoch {
    pub term: Term,
    pub index: LogIndex,
    pub offset: Offset,
}

/// The last entry of some run of entries, and the offset that follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct End {
    pub(crate) index: LogIndex,
    pub(crate) offset: Offset,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(crate) struct Image {
    pub(crate) descriptor: Descriptor,
    /// The replica whose log it is now.
    pub(crate) holder: ReplicaId,
    pub(crate) doubt: Option<Doubt>,
    pub(crate) vote: Vote,
    pub(crate) applied: Applied,
    /// The offset after the last entry that is applied.
    pub(crate) applied_offset: Offset,
    /// Raft may ask for the entries after this one.
    pub(crate) floor: LogIndex,
    /// Never empty: they give the term of the floor, and of every entry.
    pub(crate) epochs: Vec<Epoch>,
    /// No entry up to here needs the journal.
    pub(crate) stored: End,
    pub(crate) segments: Vec<Segment>,
    pub(crate) next_segment: u64,
    /// Segments that are no longer part of the log, but whose files may still exist.
    pub(crate) garbage: Vec<u64>,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(crate) struct Segment {
    pub(crate) number: u64,
    pub(crate) first_index: LogIndex,
    /// Entries in the file past this one were truncated away.
    pub(crate) end: End,
    /// Bytes in the file past this length are garbage.
    pub(crate) len: u64,
    /// An upper bound, since it may be that of an entry that was truncated away.
    pub(crate) max_timestamp: i64,
    pub(crate) created_ms: i64,
    pub(crate) written_ms: i64,
    pub(crate) is_sealed: bool,
    /// How many index points are in the index file. `points` continues from there.
    pub(crate) saved_points: u32,
    pub(crate) points: Vec<Point>,
}

/// Where an entry starts in its segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Point {
    pub(crate) position: u64,
    pub(crate) index: LogIndex,
    pub(crate) offset: Offset,
    /// The largest timestamp in the segment before this entry.
    pub(crate) max_timestamp_before: i64,
}

/// One write to a segment: the entries from the log's `stored` end to `end`, padded to the block.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(crate) struct Extent {
    pub(crate) segment: u64,
    pub(crate) position: u64,
    pub(crate) len: u64,
    pub(crate) end: End,
    /// Of the whole segment so far.
    pub(crate) max_timestamp: i64,
    pub(crate) written_ms: i64,
    pub(crate) epochs: Vec<Epoch>,
    pub(crate) points: Vec<Point>,
}

impl End {
    /// The end after `entry`, unless that cannot come next in a run that goes no further than `last`.
    pub(crate) fn followed_by(self, entry: &Entry, floor: LogIndex, last: Self) -> Option<Self> {
        // Compaction leaves gaps, but only up to the floor.
        let fits = (self.index.next()..=self.index.max(floor).next()).contains(&entry.index)
            && entry.index <= last.index
            && entry.batch().is_none_or(|batch| batch.base_offset() == entry.offset.0)
            && (self.offset <= entry.offset && entry.end_offset() <= last.offset);
        fits.then(|| Self { index: entry.index, offset: entry.end_offset() })
    }
}

impl Extent {
    /// Adds the extent to `segments`, unless it does not continue them.
    pub(crate) fn add_to(&self, segments: &mut Vec<Segment>) -> Option<()> {
        if self.position == 0 {
            segments.iter().all(|segment| segment.number != self.segment).then_some(())?;
            if let Some(previous) = segments.last_mut() {
                previous.is_sealed = true;
            }
            segments.push(Segment {
                number: self.segment,
                first_index: self.points.first()?.index,
                end: self.end,
                len: 0,
                max_timestamp: -1,
                created_ms: self.written_ms,
                written_ms: self.written_ms,
                is_sealed: false,
                saved_points: 0,
                points: Vec::new(),
            });
        }
        let segment = segments.last_mut().filter(|last| last.number == self.segment && last.len == self.position)?;
        segment.end = self.end;
        segment.len = segment.len.checked_add(self.len)?;
        segment.max_timestamp = self.max_timestamp;
        segment.written_ms = self.written_ms;
        segment.points.extend(&self.points);
        Some(())
    }
}
