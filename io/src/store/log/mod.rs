//! One replica's log, as its owner sees it.

mod cleaning;
mod damage;
mod flush;
mod holder;
mod image;
mod index;
mod patch;
mod read;
mod salvage;
mod segment;
mod snapshot;
mod soundness;
mod spool;
mod state;

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use bytes::Bytes;
pub use cleaning::Rewrite;
pub use damage::Damage;
pub use image::{Applied, Descriptor, Doubt, Epoch, Vote};
pub(super) use image::{End, Extent, Image, Point};
pub use patch::Patch;
use quoll_core::ids::{LogIndex, Offset, Term};
use quoll_wire::batch;
pub use read::Seek;
pub use snapshot::{Pin, Snapshot, Staged};
pub(super) use state::State;

use super::Store;
use super::entry::{Entry, Kind};
use crate::runtime::Runtime;

/// Whoever writes a log and applies its entries. Called from the store's own tasks.
pub trait Owner {
    /// The write with this ticket, and every one before it, will survive a power cut.
    fn on_durable(&self, ticket: u64);
    /// For a checkpoint. `None` keeps the state of the last one.
    fn applied(&self) -> Option<Applied>;
}

/// An entry as Raft knows it. The log works out its offset.
pub struct NewEntry {
    pub index: LogIndex,
    pub term: Term,
    pub kind: Kind,
    pub payload: Bytes,
}

pub struct Log<R: Runtime> {
    pub(super) store: Rc<Store<R>>,
    pub(super) state: Rc<RefCell<State>>,
}

impl<R: Runtime> Clone for Log<R> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), state: self.state.clone() }
    }
}

impl<R: Runtime> Log<R> {
    pub fn set_owner(&self, owner: Weak<dyn Owner>) {
        self.state.borrow_mut().owner = Some(owner);
    }

    /// A new segment starts when the last one would grow past this.
    pub fn set_segment_bytes(&self, segment_bytes: u64) {
        self.state.borrow_mut().segment_bytes = segment_bytes;
    }

    pub fn store(&self) -> &Store<R> {
        &self.store
    }

    pub fn descriptor(&self) -> Descriptor {
        self.state.borrow().image.descriptor.clone()
    }

    /// What its segments hold, and the entries that are on their way there.
    pub fn size_bytes(&self) -> u64 {
        let state = self.state.borrow();
        let unstored: usize = state.tail_after(state.image.stored.index).map(Entry::frame_bytes).sum();
        state.image.segments.iter().map(|segment| segment.len).sum::<u64>() + unstored as u64
    }

    pub fn is_removed(&self) -> bool {
        self.state.borrow().is_removed
    }

    pub fn vote(&self) -> Vote {
        self.state.borrow().image.vote
    }

    /// The owner's state as of the last checkpoint. The entries after it are in memory, if only as stubs.
    pub fn checkpointed(&self) -> Applied {
        self.state.borrow().image.applied.clone()
    }

    /// Raft may ask for the entries after this one, and for its term.
    pub fn floor(&self) -> LogIndex {
        self.state.borrow().image.floor
    }

    pub fn last_index(&self) -> LogIndex {
        self.state.borrow().end().index
    }

    /// The offset after the last entry, whether or not that is committed.
    pub fn end_offset(&self) -> Offset {
        self.state.borrow().end().offset
    }

    /// The offset after an entry that is not before the last one applied.
    pub fn offset_after(&self, index: LogIndex) -> Offset {
        self.state.borrow().offset_after(index)
    }

    pub fn term(&self, index: LogIndex) -> Option<Term> {
        self.state.borrow().term(index)
    }

    pub fn epochs(&self) -> Vec<Epoch> {
        self.state.borrow().image.epochs.clone()
    }

    /// Entries replace any that have their indexes, and all after those. They can be read at once, and the owner
    /// hears `ticket` when the write is durable. Tickets come back in order.
    pub fn write(&self, vote: Option<Vote>, entries: impl IntoIterator<Item = NewEntry>, ticket: u64) {
        self.change(|state| {
            // A record that outlived the removal in the journal would belong to no log.
            if state.is_removed {
                return;
            }
            let mut entries = entries.into_iter().peekable();
            // Before the vote: its commit index must never be read back beside the entries that it replaced.
            if let Some(first) = entries.peek().filter(|first| first.index <= state.end().index) {
                state.truncate(first.index);
                self.write_image(state);
            }
            if let Some(vote) = vote {
                state.image.vote = vote;
                self.store.add_to_commit(|body| body.vote(&state.image.descriptor, &vote));
            }
            for NewEntry { index, term, kind, payload } in entries {
                let end = state.end();
                let batch = batch::Header::of(&payload).filter(|_| kind == Kind::Batch);
                let offset = batch.map_or(end.offset, |batch| Offset(batch.base_offset()));
                state
                    .push(Entry { index, term, kind, offset, payload })
                    .unwrap_or_else(|| panic!("entry {index} of term {term} at offset {offset} cannot follow {end:?}"));
            }
            state.tickets.push_back((ticket, state.end().index));
        });
    }

    /// Entries up to `index` may leave memory, and will never be replaced.
    pub fn set_applied(&self, index: LogIndex) {
        let mut state = self.state.borrow_mut();
        state.applied = index;
        state.evict();
    }

    /// Has the next commit store how far the log is applied, so that recovery gets at least as far.
    pub fn remember_applied(&self) {
        let state = &mut *self.state.borrow_mut();
        if state.image.vote.commit < state.applied && !state.is_removed {
            state.image.vote.commit = state.applied;
            self.store.add_to_commit(|body| body.vote(&state.image.descriptor, &state.image.vote));
        }
    }

    /// Has the next commit store the owner's state, so that recovery starts from there.
    pub fn checkpoint(&self) {
        self.take_owners_state();
        self.write_image(&mut self.state.borrow_mut());
    }

    /// Frees the whole segments below `start`, and raises the floor past them. Asks the owner for its state.
    pub fn trim(&self, start: Offset) {
        let applied = self.state.borrow().applied;
        if self.state.borrow().segments_to_trim(start, applied) > 0 {
            self.take_owners_state();
            self.change(|state| {
                state.trim(start);
                self.write_image(state);
            });
        }
    }

    /// Deletes the log and, once that is durable, its files.
    pub fn remove(&self) {
        self.change(|state| {
            state.is_removed = true;
            state.owner = None;
            state.tickets.clear();
            state.tail.clear();
            state.dirty_bytes = 0;
            state.generation += 1;
            self.write_image(state);
        });
    }

    fn take_owners_state(&self) {
        let owner = self.state.borrow().owner.as_ref().and_then(Weak::upgrade);
        let applied = owner.and_then(|owner| owner.applied());
        let mut state = self.state.borrow_mut();
        // Recovery cannot start from a state that is ahead of the entries it finds.
        if let Some(applied) = applied.filter(|applied| applied.index <= state.journaled) {
            state.set_checkpoint(applied);
        }
    }

    fn write_image(&self, state: &mut State) {
        state.image_file = self.store.ring.current();
        self.store.add_image_to_commit(|body| state.write_image(body));
    }

    /// Keeps the store's count of dirty memory right, and sets going whatever the change calls for.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.borrow_mut();
        let dirty_before = state.dirty_bytes;
        let output = change(&mut state);
        self.store.count_dirty(dirty_before, state.dirty_bytes);
        if !state.is_removed {
            self.route_new_entries(&mut state);
        }
        let starts_flushing = !state.is_flushing && flush::has_work(&state);
        state.is_flushing |= starts_flushing;
        drop(state);
        if starts_flushing {
            R::spawn(self.clone().flush());
        }
        output
    }

    /// Sends entries to the journal, where they share a flush, or to the segment, where they are written only once.
    fn route_new_entries(&self, state: &mut State) {
        let limits = &self.store.limits;
        let last = state.end().index;
        let routed = state.journaled.max(state.flush_through);
        if routed < last {
            let new_bytes: usize = state.tail_after(routed).map(Entry::frame_bytes).sum();
            let commit = self.store.commits_started.get();
            let gathered_bytes = new_bytes + if state.gathered.0 == commit { state.gathered.1 } else { 0 };
            // When segment writes fall behind, making producers wait for them is what bounds memory and journal.
            if gathered_bytes >= limits.direct_bytes || self.store.is_congested() {
                state.flush_through = last;
            } else if state.journaled == routed {
                let descriptor = &state.image.descriptor;
                self.store
                    .add_to_commit(|body| state.tail_after(routed).for_each(|entry| body.entry(descriptor, entry)));
                (state.journaled, state.gathered) = (last, (commit, gathered_bytes));
            }
        }
        if state.dirty_bytes >= limits.write_behind_bytes && state.flush_through <= state.image.stored.index {
            state.flush_through = state.journaled;
        }

        let mut ticket = None;
        while let Some((next, _)) = state.tickets.pop_front_if(|(_, last)| *last <= state.journaled) {
            ticket = Some(next);
        }
        if let (Some(ticket), Some(owner)) = (ticket, &state.owner) {
            self.store.tell_after_commit(owner.clone(), ticket);
        }
    }

    pub(super) fn dir(&self) -> PathBuf {
        let Descriptor { name, replica, .. } = &self.state.borrow().image.descriptor;
        self.store.logs_dir.join(format!("{name}.{replica}"))
    }

    fn segment_path(&self, number: u64) -> PathBuf {
        self.dir().join(format!("{number:010}.segment"))
    }

    fn index_path(&self, number: u64) -> PathBuf {
        self.segment_path(number).with_extension("index")
    }
}
