//! Reading entries: from the tail if they are there, else from segments through the read cache.

use std::ops::Range;
use std::rc::Rc;

use quoll_core::ids::{LogIndex, Offset};

use super::image::{End, Point, Segment};
use super::{Log, State};
use crate::runtime::Runtime;
use crate::store::cache::{Key, Loading};
use crate::store::entry::{Entry, Kind};
use crate::store::error::{Error, Result};

const MAX_READ_AHEAD_BYTES: usize = 2 << 20;

/// The entry at which a read starts.
#[derive(Clone, Copy, Debug)]
pub enum Seek {
    Index(LogIndex),
    /// The batch that holds this offset, or else the next one.
    Offset(Offset),
    /// The first batch that ends after `from` and has a timestamp of at least `timestamp`.
    Time {
        timestamp: i64,
        from: Offset,
    },
}

impl Seek {
    fn finds(self, entry: &Entry) -> bool {
        match self {
            Self::Index(index) => entry.index >= index,
            Self::Offset(offset) => entry.kind == Kind::Batch && entry.end_offset() > offset,
            Self::Time { timestamp, from } => Self::Offset(from).finds(entry) && entry.max_timestamp() >= timestamp,
        }
    }

    fn may_be_in(self, segment: &Segment) -> bool {
        match self {
            Self::Index(index) => segment.end.index >= index,
            Self::Offset(offset) => segment.end.offset > offset,
            Self::Time { timestamp, from } => segment.end.offset > from && segment.max_timestamp >= timestamp,
        }
    }

    /// Whether nothing before `point` can be what is sought.
    fn can_skip_to(self, point: &Point) -> bool {
        match self {
            Self::Index(index) => point.index <= index,
            Self::Offset(offset) => point.offset <= offset,
            Self::Time { timestamp, from } => point.offset <= from || point.max_timestamp_before < timestamp,
        }
    }
}

/// Entries while there is room, and always the first.
fn take_within<'a>(entries: impl Iterator<Item = &'a Entry>, max_bytes: usize) -> impl Iterator<Item = &'a Entry> {
    let mut total = 0;
    entries.enumerate().map_while(move |(position, entry)| {
        total += entry.payload.len();
        (position == 0 || total <= max_bytes).then_some(entry)
    })
}

fn read_tail(state: &State, seek: Seek, max_bytes: usize) -> Vec<Entry> {
    let skipped = match seek {
        Seek::Index(index) => state.tail.partition_point(|entry| entry.index < index),
        // By where entries start, since where they end is in their payloads, which are seldom in the CPU's cache.
        Seek::Offset(from) | Seek::Time { from, .. } => {
            state.tail.partition_point(|entry| entry.offset <= from).saturating_sub(1)
        }
    };
    take_within(state.tail.range(skipped..).skip_while(|entry| !seek.finds(entry)), max_bytes).cloned().collect()
}

impl<R: Runtime> Log<R> {
    /// The entries in `range`, which must not be applied yet. Batches may be stubs.
    pub fn unapplied(&self, range: Range<LogIndex>, max_bytes: usize) -> Vec<Entry> {
        let state = self.state.borrow();
        assert!(range.start > state.applied, "entry {} was applied already", range.start);
        let entries = state.tail_after(LogIndex(range.start.0 - 1)).take(range.end - range.start);
        take_within(entries, max_bytes).cloned().collect()
    }

    /// Like [`Self::read`], but `None` if that would need the disk.
    pub fn read_cached(&self, seek: Seek, max_bytes: usize) -> Option<Vec<Entry>> {
        let state = self.state.borrow();
        let is_in_tail = state.tail.front().is_some_and(|first| match seek {
            Seek::Index(index) => first.index <= index,
            Seek::Offset(from) | Seek::Time { from, .. } => first.offset <= from,
        });
        if !is_in_tail && state.image.segments.iter().rev().any(|segment| seek.may_be_in(segment)) {
            return None;
        }
        Some(read_tail(&state, seek, max_bytes)).filter(|entries| entries.iter().all(Entry::is_whole))
    }

    /// The log's next entries, with up to `max_bytes` of payload, and at least one unless the log has none such.
    /// They may not be committed.
    pub async fn read(&self, seek: Seek, max_bytes: usize) -> Result<Vec<Entry>> {
        if let Some(entries) = self.read_cached(seek, max_bytes) {
            return Ok(entries);
        }
        let mut searched = LogIndex(0);
        loop {
            let segment = {
                let state = self.state.borrow();
                let mut segments = state.image.segments.iter();
                match segments.find(|segment| segment.end.index > searched && seek.may_be_in(segment)) {
                    Some(segment) => segment.clone(),
                    None => return Ok(read_tail(&state, seek, max_bytes)),
                }
            };
            let entries = match self.read_segment(&segment, seek, max_bytes).await {
                Err(_) if self.has_dropped(&segment) => continue,
                entries => entries.inspect_err(|_| self.suspect(segment.number))?,
            };
            if !entries.is_empty() {
                return Ok(entries);
            }
            searched = segment.end.index;
        }
    }

    /// Cleaning may delete a file while it is being read.
    fn has_dropped(&self, segment: &Segment) -> bool {
        let state = self.state.borrow();
        !state.is_removed && state.image.segments.iter().all(|kept| kept.number != segment.number)
    }

    async fn read_segment(&self, segment: &Segment, seek: Seek, max_bytes: usize) -> Result<Vec<Entry>> {
        let saved = self.saved_points(segment, seek).await?;
        let skippable = |points: &[Point]| points.partition_point(|point| seek.can_skip_to(point));
        let first = (skippable(&saved) + skippable(&segment.points)).saturating_sub(1);
        let points = saved.iter().chain(&segment.points).skip(first);
        let ends = points.clone().skip(1).map(|next| next.position).chain([segment.len]);
        let windows = points.zip(ends).take_while(|(point, _)| point.index <= segment.end.index);

        let (mut found, mut found_bytes) = (Vec::new(), 0);
        let mut ahead = windows.clone().peekable();
        for (point, end) in windows {
            // A reader's next request is likely to be as large as this one.
            let horizon = point.position + max_bytes.saturating_mul(2).min(MAX_READ_AHEAD_BYTES) as u64;
            while let Some((point, end)) = ahead.next_if(|(point, _)| point.position <= horizon) {
                drop(self.window(segment.number, point.position..end));
            }
            let window = match self.checked_window(segment, point, end).await {
                Ok(window) => window,
                // What precedes the damage is sound. The read that starts there gets the error.
                Err(_) if !found.is_empty() => break,
                Err(error) => return Err(error),
            };
            for entry in window.iter().take_while(|entry| entry.index <= segment.end.index) {
                // A reader that goes on from the last entry would never get to the end.
                let goes_back = found.last().is_some_and(|last: &Entry| entry.index <= last.index);
                if goes_back || !found.is_empty() && found_bytes + entry.payload.len() > max_bytes {
                    return Ok(found);
                }
                if !found.is_empty() || seek.finds(entry) {
                    found_bytes += entry.payload.len();
                    found.push(entry.clone());
                }
            }
            if !found.is_empty() && found_bytes >= max_bytes {
                break;
            }
        }
        Ok(found)
    }

    async fn checked_window(&self, segment: &Segment, point: &Point, end: u64) -> Result<Rc<[Entry]>> {
        let window = self.window(segment.number, point.position..end).await?;
        self.check_place(&window, point, segment.number, segment.end).map(|()| window)
    }

    /// A lost or misplaced write leaves entries that are intact, but not the ones that should be here.
    pub(super) fn check_place(&self, window: &[Entry], point: &Point, segment: u64, end: End) -> Result<()> {
        let state = self.state.borrow();
        // Entries that are not applied may have been replaced while they were read.
        let settled = end.index.min(state.applied);
        let belongs = window.first().is_some_and(|first| first.index == point.index)
            && window.is_sorted_by(|before, after| {
                before.index < after.index && after.index <= before.index.max(state.image.floor).next()
            })
            && (window.iter().take_while(|entry| entry.index <= settled))
                .all(|entry| state.term(entry.index).is_none_or(|term| term == entry.term));
        let misplaced = || Error::damaged(&self.segment_path(segment), point.position, "it holds other entries");
        belongs.then_some(()).ok_or_else(misplaced)
    }

    /// Empty if the points in the image are enough for this read.
    async fn saved_points(&self, segment: &Segment, seek: Seek) -> Result<Rc<[Point]>> {
        let (number, count) = (segment.number, segment.saved_points as usize);
        let Some(first_unsaved) = segment.points.first().filter(|point| count > 0 && !seek.can_skip_to(point)) else {
            return Ok(Rc::default());
        };
        let (log, end) = (self.clone(), first_unsaved.position);
        let load = async move { log.load_points(number, count, end).await };
        self.store.index_cache.get::<R>(self.key(number, 0..end), count * size_of::<Point>(), load).await
    }

    /// Starts reading whether or not the result is awaited.
    fn window(&self, segment: u64, range: Range<u64>) -> Loading<Entry> {
        let (log, key) = (self.clone(), self.key(segment, range.clone()));
        let bytes = range.end.saturating_sub(range.start) as usize;
        let load = async move { log.read_window(segment, range).await };
        self.store.window_cache.get::<R>(key, bytes, load)
    }

    fn key(&self, segment: u64, range: Range<u64>) -> Key {
        Key { replica: self.state.borrow().image.descriptor.replica, segment, range }
    }
}
