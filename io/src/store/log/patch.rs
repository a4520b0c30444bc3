//! Replaces a damaged segment with sound entries, wherever those come from.
//!
//! Replicas lay their segments out differently, and no block in use is ever written again. So the whole segment is
//! written anew beside the old one, and one image swaps it in.

use std::ops::Range;
use std::time::Duration;

use quoll_core::ids::LogIndex;

use super::image::End;
use super::{Log, Rewrite};
use crate::runtime::Runtime;
use crate::store::entry::Entry;

const PIN_TIMEOUT: Duration = Duration::from_secs(30);
const PIN_POLL: Duration = Duration::from_millis(100);

/// Dropping it leaves the log as it was. The log must not be compacted meanwhile.
pub struct Patch<R: Runtime> {
    log: Log<R>,
    rewrite: Rewrite<R>,
    /// Entries may be missing up to here.
    floor: LogIndex,
    sets_floor: bool,
    reached: End,
    last: End,
}

impl<R: Runtime> Log<R> {
    /// `None` until what it would replace is applied and sealed, which this sets going, and there is room for it.
    ///
    /// With `other_floor`, the patch reaches from the log's first segment to past both floors. It is for another
    /// replica's entries up to there, and leaves the log with that replica's floor.
    pub fn patch(&self, segment: u64, other_floor: Option<LogIndex>) -> Option<Patch<R>> {
        let state = self.state.borrow();
        let (segments, own_floor) = (&state.image.segments, state.image.floor);
        let damaged = segments.iter().position(|one| one.number == segment)?;
        let cleaned = other_floor.map_or(LogIndex(0), |floor| floor.max(own_floor));
        let (run, last) = match segments.iter().position(|one| one.end.index >= cleaned).map(|at| at.max(damaged)) {
            _ if other_floor.is_none() => (&segments[damaged..=damaged], segments[damaged].end),
            Some(last) => (&segments[..=last], segments[last].end),
            None => (&segments[..], state.image.stored),
        };
        let (reached, replaced) = (self.end_before(&run[0]), Vec::from_iter(run.iter().map(|one| one.number)));
        let floor = other_floor.map_or(own_floor, |floor| floor.max(reached.index));
        let is_sealed = cleaned <= last.index && run.iter().all(|one| one.is_sealed);
        let is_settled = last.index <= state.applied && state.term(floor).is_some();
        let has_room = run.iter().map(|one| one.len).sum::<u64>() <= self.store.room().usable_bytes;
        drop(state);
        if !is_sealed {
            self.roll();
        }
        (is_sealed && is_settled && has_room).then(|| Patch {
            log: self.clone(),
            rewrite: Rewrite::new(self, replaced, last.index),
            floor,
            sets_floor: other_floor.is_some(),
            reached,
            last,
        })
    }
}

impl<R: Runtime> Patch<R> {
    /// The entries that it has yet to be given.
    pub fn wanted(&self) -> Range<LogIndex> {
        self.reached.index.next()..self.last.index.next()
    }

    /// Returns once the entries are durable. `None` if they are not the log's next ones, or cannot be written.
    pub async fn add(&mut self, entries: &[Entry]) -> Option<()> {
        let follow = |end: End, entry: &Entry| {
            end.followed_by(entry, self.floor, self.last).filter(|_| self.log.term(entry.index) == Some(entry.term))
        };
        self.reached = entries.iter().try_fold(self.reached, follow)?;
        self.rewrite.add(entries).await
    }

    /// Swaps the segments, which is durable with the next commit. `None` if entries are missing, or the log has changed
    /// in a way that rules it out.
    pub async fn finish(mut self) -> Option<()> {
        (self.reached.index.max(self.floor) >= self.last.index).then_some(())?;
        self.rewrite.seal().await?;
        // Whoever reads the log for another replica lets go of it at the damage, if not before.
        let deadline = R::now() + PIN_TIMEOUT;
        while self.log.state.borrow().pins > 0 && R::now() < deadline {
            R::sleep(PIN_POLL).await;
        }
        let floor = if self.sets_floor { self.floor } else { self.log.floor() };
        self.rewrite.swap(floor)
    }
}
