//! Checks a segment on the disk itself, past every cache.

use std::ops::Range;

use quoll_core::ids::{LogIndex, Offset};

use super::Log;
use super::image::{End, Point, Segment};
use crate::runtime::Runtime;
use crate::store::error::Error;

/// A run of entries that cannot be read.
#[derive(Clone, Debug)]
pub struct Damage {
    pub entries: Range<LogIndex>,
    pub offsets: Range<Offset>,
    /// Of the first of them.
    pub cause: Error,
}

impl<R: Runtime> Log<R> {
    /// Their numbers, in the order of their entries.
    pub fn segments(&self) -> Vec<u64> {
        self.state.borrow().image.segments.iter().map(|segment| segment.number).collect()
    }

    /// `None` if the segment is not part of the log.
    pub fn first_index_in(&self, segment: u64) -> Option<LogIndex> {
        self.with_segment(segment, |segment| segment.first_index)
    }

    /// Has [`Store::next_suspect`](crate::store::Store::next_suspect) name this segment.
    pub fn suspect(&self, segment: u64) {
        self.store.suspects.borrow_mut().insert((self.state.borrow().image.descriptor.group, segment));
        self.store.has_suspects.raise();
    }

    /// Also rebuilds a bad index. `pace` is told the size of each read, before it. Finds nothing in a segment that has
    /// left the log meanwhile.
    pub async fn verify(&self, number: u64, pace: impl AsyncFn(usize)) -> Vec<Damage> {
        let Some(segment) = self.with_segment(number, Segment::clone) else { return Vec::new() };
        let (mut found, mut points) = (Vec::<Damage>::new(), Vec::new());
        // Points outlive the entries that a truncation takes.
        let start_of = |point: Option<&Point>| match point.filter(|point| point.index <= segment.end.index) {
            Some(point) => (point.index, point.offset),
            None => (segment.end.index.next(), segment.end.offset),
        };
        if let Some(unsaved) = segment.points.first().filter(|_| segment.saved_points > 0) {
            match self.load_points(number, segment.saved_points as usize, unsaved.position).await {
                Ok(saved) => points = saved,
                Err(cause) => {
                    let ((index, offset), before) = (start_of(Some(unsaved)), self.end_before(&segment));
                    found.push(Damage { entries: segment.first_index..index, offsets: before.offset..offset, cause });
                }
            }
        }
        points.extend(&segment.points);

        for (place, point) in points.iter().enumerate().take_while(|(_, point)| point.index <= segment.end.index) {
            let next = points.get(place + 1);
            let range = point.position..next.map_or(segment.len, |next| next.position);
            pace(range.end.saturating_sub(range.start) as usize).await;
            let window = self.read_window(number, range).await;
            // A truncation may have moved its end.
            let Some(end) = self.with_segment(number, |now| now.end) else { return Vec::new() };
            let Err(cause) = window.and_then(|window| self.check_place(&window, point, number, end)) else { continue };
            let (index, offset) = start_of(next);
            match found.last_mut().filter(|last| last.entries.end == point.index) {
                Some(last) => (last.entries.end, last.offsets.end) = (index, offset),
                None => found.push(Damage { entries: point.index..index, offsets: point.offset..offset, cause }),
            }
        }
        found
    }

    /// The offset is only a lower bound, unless another segment comes before.
    pub(super) fn end_before(&self, segment: &Segment) -> End {
        let state = self.state.borrow();
        let previous = state.image.segments.iter().rfind(|other| other.end.index < segment.first_index);
        let offset = previous.map_or(Offset(0), |previous| previous.end.offset);
        End { index: LogIndex(segment.first_index.0.saturating_sub(1)), offset }
    }

    pub(super) fn with_segment<T>(&self, number: u64, look: impl FnOnce(&Segment) -> T) -> Option<T> {
        let state = self.state.borrow();
        state.image.segments.iter().find(|segment| segment.number == number && !state.is_removed).map(look)
    }
}
