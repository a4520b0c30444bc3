//! Replacing a log with another's: its entries are flushed to segments of their own, and one image then swaps them in.

use std::cell::RefCell;
use std::rc::Rc;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::ids::{LogIndex, Offset, Term};

use super::image::End;
use super::soundness::are_epochs_until;
use super::spool::Spool;
use super::{Applied, Epoch, Image, Log, State, Vote};
use crate::runtime::Runtime;
use crate::store::bounds::MAX_GIVEN;
use crate::store::entry::Entry;

/// A log as far as it is applied, apart from its entries.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Snapshot {
    pub floor: LogIndex,
    pub epochs: Vec<Epoch>,
    pub applied: Applied,
    end_offset: Offset,
}

/// Keeps a log from being trimmed or rewritten.
pub struct Pin(Rc<RefCell<State>>);

/// A snapshot that is arriving. Dropping it deletes its files.
pub struct Staged<R: Runtime> {
    spool: Spool<R>,
    snapshot: Snapshot,
    end: End,
}

impl Snapshot {
    fn term(&self, index: LogIndex) -> Option<Term> {
        self.epochs.iter().rfind(|epoch| epoch.index <= index).map(|epoch| epoch.term)
    }

    fn end(&self) -> End {
        End { index: self.applied.index, offset: self.end_offset }
    }

    fn is_sound(&self) -> bool {
        (self.applied.index.0 < MAX_GIVEN && self.end_offset.0.cast_unsigned() < MAX_GIVEN)
            && are_epochs_until(&self.epochs, self.end())
            && self.epochs.is_sorted_by(|old, new| old.term < new.term && old.offset <= new.offset)
            && self.epochs.last().is_some_and(|last| last.offset <= self.end_offset)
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
        let (pin, state) = (self.pin(), self.state.borrow());
        let epochs = state.image.epochs.iter().copied().filter(|epoch| epoch.index <= applied.index).collect();
        Some((Snapshot { floor: state.image.floor, epochs, applied, end_offset }, pin))
    }

    pub fn pin(&self) -> Pin {
        self.state.borrow_mut().pins += 1;
        Pin(self.state.clone())
    }

    /// `None` if no log could have this snapshot. The log itself goes on unchanged until it is installed.
    pub fn stage(&self, snapshot: Snapshot) -> Option<Staged<R>> {
        let end = End { index: LogIndex(0), offset: Offset(0) };
        snapshot.is_sound().then(|| Staged { spool: Spool::new(self), snapshot, end })
    }
}

impl<R: Runtime> Staged<R> {
    /// The index and term of the snapshot's last entry.
    pub fn last(&self) -> (LogIndex, Term) {
        (self.snapshot.applied.index, self.snapshot.epochs.last().map_or(Term(0), |last| last.term))
    }

    pub fn is_complete(&self) -> bool {
        self.end.index.max(self.snapshot.floor) == self.snapshot.applied.index
    }

    /// Returns once the entries are durable. `None` if they are not the next ones, or cannot be written.
    pub async fn add(&mut self, entries: &[Entry]) -> Option<()> {
        let (snapshot, last) = (&self.snapshot, self.snapshot.end());
        self.end = entries.iter().try_fold(self.end, |end, entry| {
            end.followed_by(entry, snapshot.floor, last).filter(|_| snapshot.term(entry.index) == Some(entry.term))
        })?;
        self.spool.add(entries).await
    }

    /// Replaces all that the log holds. That is durable with the next commit.
    pub fn install(mut self, vote: Vote) {
        assert!(self.is_complete(), "the snapshot ends at {:?}, and has reached {:?}", self.last(), self.end);
        let log = self.spool.log.clone();
        let Snapshot { floor, epochs, applied, end_offset } = self.snapshot.clone();
        log.change(|state| {
            let segments = self.spool.take(state);
            let old = &mut state.image;
            old.garbage.extend(old.segments.iter().map(|segment| segment.number));
            let stored = End { index: applied.index, offset: end_offset };
            state.replace(Image {
                vote,
                applied,
                applied_offset: end_offset,
                floor,
                epochs,
                stored,
                segments,
                ..state.image.clone()
            });
            log.write_image(state);
        });
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.borrow_mut().pins -= 1;
    }
}
