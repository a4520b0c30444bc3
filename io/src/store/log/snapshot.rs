//! Replacing a log with another's: its entries are flushed to segments of their own, and one image then swaps them in.

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::ids::{LogIndex, Offset, Term};

use super::image::{End, Segment};
use super::index::Unsaved;
use super::segment::{self, Target};
use super::{Applied, Epoch, Image, Log, State, Vote};
use crate::runtime::Runtime;
use crate::store::entry::Entry;
use crate::store::error::{Context, Result};

/// A log as far as it is applied, apart from its entries after `floor`.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Snapshot {
    pub floor: LogIndex,
    pub epochs: Vec<Epoch>,
    pub applied: Applied,
    end_offset: Offset,
}

/// Keeps a log from being trimmed.
pub struct Pin(Rc<RefCell<State>>);

/// A snapshot that is arriving. Dropping it deletes its files.
pub struct Staged<R: Runtime> {
    log: Log<R>,
    snapshot: Snapshot,
    segments: Vec<Segment>,
    /// Of its segments, and of one that is being begun.
    numbers: Vec<u64>,
    end: End,
}

impl Snapshot {
    fn term(&self, index: LogIndex) -> Option<Term> {
        self.epochs.iter().rfind(|epoch| epoch.index <= index).map(|epoch| epoch.term)
    }

    fn is_sound(&self) -> bool {
        self.epochs.is_sorted_by(|old, new| old.term < new.term && old.index < new.index && old.offset <= new.offset)
            && self.epochs.last().is_some_and(|last| last.index <= self.applied.index && last.offset <= self.end_offset)
            && self.term(self.floor).is_some_and(|term| term > Term(0))
            && (LogIndex(1)..=self.applied.index).contains(&self.floor)
    }
}

impl<R: Runtime> Log<R> {
    /// `None` if the log has no owner. Its entries can be read for as long as the pin is held.
    pub fn snapshot(&self) -> Option<(Snapshot, Pin)> {
        let owner = self.state.borrow().owner.as_ref()?.upgrade()?;
        let applied = owner.applied()?;
        let end_offset = self.offset_after(applied.index);
        let mut state = self.state.borrow_mut();
        state.pins += 1;
        let epochs = state.image.epochs.iter().copied().filter(|epoch| epoch.index <= applied.index).collect();
        Some((Snapshot { floor: state.image.floor, epochs, applied, end_offset }, Pin(self.state.clone())))
    }

    /// `None` if no log could have this snapshot. The log itself goes on unchanged until it is installed.
    pub fn stage(&self, snapshot: Snapshot) -> Option<Staged<R>> {
        let end = End { index: snapshot.floor, offset: Offset(0) };
        snapshot.is_sound().then(|| {
            self.state.borrow_mut().stagings += 1;
            Staged { log: self.clone(), snapshot, segments: Vec::new(), numbers: Vec::new(), end }
        })
    }
}

impl<R: Runtime> Staged<R> {
    /// The index and term of the snapshot's last entry.
    pub fn last(&self) -> (LogIndex, Term) {
        (self.snapshot.applied.index, self.snapshot.epochs.last().map_or(Term(0), |last| last.term))
    }

    pub fn is_complete(&self) -> bool {
        self.end.index == self.snapshot.applied.index
    }

    /// Returns once the entries are durable. `None` if they are not the next ones, or cannot be written.
    pub async fn add(&mut self, mut entries: &[Entry]) -> Option<()> {
        self.end = entries.iter().try_fold(self.end, |end, entry| {
            let fits = entry.index == end.index.next()
                && entry.index <= self.snapshot.applied.index
                && self.snapshot.term(entry.index) == Some(entry.term)
                && entry.batch().is_none_or(|batch| batch.base_offset() == entry.offset.0)
                && (end.offset <= entry.offset && entry.end_offset() <= self.snapshot.end_offset);
            fits.then(|| End { index: entry.index, offset: entry.end_offset() })
        })?;
        while !entries.is_empty() {
            let store = self.log.store.clone();
            (!self.log.is_removed() && store.failure.borrow().is_none()).then_some(())?;
            entries = &entries[self.write_some(entries).await.map_err(|error| store.fail(error)).ok()?..];
        }
        Some(())
    }

    /// Replaces all that the log holds. That is durable with the next commit.
    pub fn install(mut self, vote: Vote) {
        assert!(self.is_complete(), "the snapshot ends at {:?}, and has reached {:?}", self.last(), self.end);
        let (segments, numbers) = (mem::take(&mut self.segments), mem::take(&mut self.numbers));
        let Snapshot { floor, epochs, applied, end_offset } = self.snapshot.clone();
        self.log.change(|state| {
            state.staged.retain(|number| !numbers.contains(number));
            let old = &mut state.image;
            old.garbage.extend(old.segments.iter().map(|segment| segment.number));
            let stored = End { index: applied.index, offset: end_offset };
            state.replace(Image { vote, applied, floor, epochs, stored, segments, ..state.image.clone() });
            self.log.write_image(state);
        });
    }

    /// Returns how many of the entries it wrote.
    async fn write_some(&mut self, entries: &[Entry]) -> Result<usize> {
        let log = self.log.clone();
        if self.numbers.is_empty() {
            // The folder may be made only once the log is durable, and must exist before an image names files in it.
            log.store.flushed().await;
            R::create_dir(&log.dir()).await.during("create", &log.dir())?;
        }
        let (extent, taken) = {
            let state = log.state.borrow();
            let (next_segment, segment_bytes) = (state.image.next_segment, state.segment_bytes);
            let target = Target { last_segment: self.segments.last(), next_segment, segment_bytes };
            segment::plan(entries.iter(), &target, &log.store.limits, R::wall_clock_ms()).expect("there are entries")
        };
        if extent.position == 0 {
            self.numbers.push(extent.segment);
            log.change(|state| {
                state.image.next_segment = extent.segment + 1;
                state.staged.push(extent.segment);
                // Images list staged segments as garbage, so that they are deleted after a crash.
                log.write_image(state);
            });
            log.store.flushed().await;
        }
        let _turn = log.store.segment_writes.acquire().await;
        log.write_extent(&extent, &taken).await?;
        extent.add_to(&mut self.segments).expect("the extent was planned to continue them");
        for segment in self.segments.iter_mut().rev().take(2) {
            if let Some(unsaved) = Unsaved::of(segment) {
                log.save(&unsaved).await?;
                unsaved.mark_saved(segment);
            }
        }
        Ok(taken.len())
    }
}

impl<R: Runtime> Drop for Staged<R> {
    fn drop(&mut self) {
        self.log.change(|state| {
            state.stagings -= 1;
            state.staged.retain(|number| !self.numbers.contains(number));
            state.image.garbage.extend(&self.numbers);
        });
        self.log.store.extent_written.notify(usize::MAX);
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.borrow_mut().pins -= 1;
    }
}
