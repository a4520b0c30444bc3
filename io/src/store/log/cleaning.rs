//! What retention and compaction need of a log: its segments' sizes and times, closing one, and rewriting some.
//!
//! Rewritten entries keep their indexes, so the log has gaps there. The floor moves past them, and Raft never sees those.

use quoll_core::cleanup::Span;
use quoll_core::ids::LogIndex;

use super::Log;
use super::image::Segment;
use super::spool::Spool;
use crate::runtime::Runtime;
use crate::store::entry::{Entry, Kind};

/// The replacement for a run of segments. Dropping it leaves the log as it was.
pub struct Rewrite<R: Runtime> {
    spool: Spool<R>,
    replaced: Vec<u64>,
    last_index: LogIndex,
}

fn span(segment: &Segment) -> Span {
    Span {
        last_index: segment.end.index,
        end_offset: segment.end.offset,
        bytes: segment.len,
        newest_ms: if segment.max_timestamp < 0 { segment.written_ms } else { segment.max_timestamp },
        created_ms: segment.created_ms,
        is_sealed: segment.is_sealed,
    }
}

impl<R: Runtime> Log<R> {
    pub fn spans(&self) -> Vec<Span> {
        let (state, now_ms) = (self.state.borrow(), R::wall_clock_ms());
        let mut spans: Vec<_> = state.image.segments.iter().map(span).collect();
        let unstored = || state.tail_after(state.image.stored.index);
        if let Some(newest_ms) = unstored().filter(|entry| entry.kind == Kind::Batch).map(Entry::max_timestamp).max() {
            let (open, end) = (spans.pop_if(|last| !last.is_sealed), state.end());
            let newest_ms = if newest_ms < 0 { now_ms } else { newest_ms };
            spans.push(Span {
                last_index: end.index,
                end_offset: end.offset,
                bytes: open.map_or(0, |open| open.bytes) + unstored().map(Entry::frame_bytes).sum::<usize>() as u64,
                newest_ms: open.map_or(newest_ms, |open| open.newest_ms.max(newest_ms)),
                created_ms: open.map_or(now_ms, |open| open.created_ms),
                is_sealed: false,
            });
        }
        spans
    }

    /// Has what is journaled by now written to the open segment, and that one sealed.
    pub fn roll(&self) {
        self.change(|state| {
            state.flush_through = state.flush_through.max(state.journaled);
            state.wants_seal = true;
        });
    }

    /// Begins to replace the segments that hold the entries after `after` and up to `through`. `None` unless there are
    /// some, they hold no others, all are sealed and applied, and no snapshot is being read.
    pub fn rewrite(&self, after: LogIndex, through: LogIndex) -> Option<Rewrite<R>> {
        let state = self.state.borrow();
        let chosen = || state.image.segments.iter().filter(|one| after < one.end.index && one.first_index <= through);
        let (replaced, last_index) = (chosen().map(|one| one.number).collect(), chosen().next_back()?.end.index);
        let fits = |one: &Segment| one.is_sealed && after < one.first_index && one.end.index <= through;
        let is_possible = chosen().all(fits) && last_index <= state.applied && state.pins == 0;
        drop(state);
        is_possible.then(|| Rewrite::new(self, replaced, last_index))
    }
}

impl<R: Runtime> Rewrite<R> {
    pub(super) fn new(log: &Log<R>, replaced: Vec<u64>, last_index: LogIndex) -> Self {
        Self { spool: Spool::new(log), replaced, last_index }
    }

    /// Entries of the replaced segments, in order. `None` if they cannot be written.
    pub async fn add(&mut self, entries: &[Entry]) -> Option<()> {
        self.spool.add(entries).await
    }

    /// Swaps the segments, and raises the floor to `floor`, after which every entry must have been added as it was.
    /// That is durable with the next commit. `None` if the log has changed in a way that rules it out.
    pub async fn finish(mut self, floor: LogIndex) -> Option<()> {
        self.seal().await?;
        let floor = floor.max(self.spool.log.floor());
        self.swap(floor)
    }

    pub(super) async fn seal(&mut self) -> Option<()> {
        self.spool.seal().await
    }

    pub(super) fn swap(mut self, floor: LogIndex) -> Option<()> {
        let log = self.spool.log.clone();
        log.take_owners_state();
        log.change(|state| {
            let segments = &state.image.segments;
            let first = segments.iter().position(|segment| Some(&segment.number) == self.replaced.first())?;
            let range = first..first + self.replaced.len();
            let is_unchanged = segments.get(range.clone())?.iter().map(|one| &one.number).eq(&self.replaced);
            // Recovery applies the entries after the image's state again, so none of those may be missing.
            (is_unchanged && state.pins == 0 && !state.is_removed && floor <= state.image.applied.index)
                .then_some(())?;

            // Records without a timestamp expire by this time, so rewriting must not move it on.
            let written_ms = segments[range.clone()].iter().map(|one| one.written_ms).max()?;
            let rewritten = self.spool.take(state).into_iter().map(|one| Segment { written_ms, ..one });
            state.image.segments.splice(range, rewritten);
            state.image.garbage.extend(&self.replaced);
            state.image.floor = floor;
            state.evict_through = state.evict_through.max(self.last_index);
            state.evict();
            log.write_image(state);
            Some(())
        })
    }
}
