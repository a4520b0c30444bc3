//! The task that changes a log's files. A log has at most one, and none while it is at rest.

use std::collections::BTreeSet;
use std::mem;

use quoll_core::ids::LogIndex;

use super::index::Unsaved;
use super::segment::{self, Target};
use super::{Log, State};
use crate::runtime::Runtime;
use crate::store::bounds::MAX_GIVEN;
use crate::store::error::{Result, unless_gone};
use crate::store::files::{create_dir, patiently, remove_dir, remove_file, sync_dir};

pub(super) fn has_work(state: &State) -> bool {
    state.is_removed || state.wants_seal || has_entries_to_store(state) || has_garbage(state)
}

/// A log in doubt may have forgotten that it has taken those files into use, so they stay until it is handed over.
fn has_garbage(state: &State) -> bool {
    !state.image.garbage.is_empty() && state.image.doubt.is_none()
}

fn has_entries_to_store(state: &State) -> bool {
    state.flush_through > state.image.stored.index
}

fn segment_number(file_name: &str) -> Option<u64> {
    file_name
        .strip_suffix(".segment")
        .or(file_name.strip_suffix(".index"))?
        .parse()
        .ok()
        .filter(|number| *number < MAX_GIVEN)
}

impl<R: Runtime> Log<R> {
    /// Returns when the entries that are journaled by now are in segments too.
    pub(crate) async fn store_tail(&self) {
        let wanted = self.change(|state| {
            state.flush_through = state.flush_through.max(state.journaled);
            state.journaled
        });
        let is_done = |state: &State| state.is_removed || state.image.stored.index >= wanted.min(state.flush_through);
        crate::until(&self.store.extent_written, || is_done(&self.state.borrow())).await;
    }

    pub(super) async fn flush(self) {
        match self.flush_while_needed().await {
            Ok(()) => self.state.borrow_mut().is_flushing = self.is_removed(),
            Err(error) => self.store.fail(error),
        }
        self.store.extent_written.notify(usize::MAX);
    }

    async fn flush_while_needed(&self) -> Result<()> {
        while has_work(&self.state.borrow()) && self.store.failure.borrow().is_none() {
            if self.is_removed() {
                return self.delete_files().await;
            }
            // Deleting must not wait for a turn behind writes that are waiting for space.
            if has_entries_to_store(&self.state.borrow()) {
                self.store_extent().await?;
            }
            self.seal_if_wanted();
            match self.tidy_folder().await {
                Err(error) if error.is_not_found() => {
                    create_dir::<R>(&self.dir()).await?;
                    self.tidy_folder().await?;
                }
                tidied => tidied?,
            }
        }
        Ok(())
    }

    async fn tidy_folder(&self) -> Result<()> {
        self.save_points().await?;
        self.delete_garbage().await
    }

    async fn store_extent(&self) -> Result<()> {
        let _turn = self.store.segment_writes.acquire().await;
        let (generation, planned) = {
            let state = &mut *self.state.borrow_mut();
            let (image, stored) = (&state.image, state.image.stored.index);
            let target = Target {
                last_segment: image.segments.last(),
                next_segment: image.next_segment,
                segment_bytes: state.segment_bytes,
            };
            let mut planned = segment::plan(state.tail_after(stored), &target, &self.store.limits, R::wall_clock_ms())
                .filter(|_| state.flush_through > stored);
            if let Some((extent, _)) = &mut planned {
                let is_within = |index: LogIndex| stored < index && index <= extent.end.index;
                extent.epochs = image.epochs.iter().copied().filter(|epoch| is_within(epoch.index)).collect();
                state.flush_through = state.flush_through.max(extent.end.index);
                state.image.next_segment = state.image.next_segment.max(extent.segment + 1);
            }
            (state.generation, planned)
        };
        let Some((extent, entries)) = planned else { return Ok(()) };
        match self.write_extent(&extent, &entries).await {
            // What the file held then reads as zeros, which is damage like any other.
            Err(error) if error.is_not_found() => {
                self.create_segment(extent.segment).await?;
                self.write_extent(&extent, &entries).await?;
                self.suspect(extent.segment);
            }
            written => written?,
        }

        let is_kept = self.change(|state| {
            if state.generation != generation {
                state.image.garbage.extend((extent.position == 0).then_some(extent.segment));
                return false;
            }
            state.add_extent(&extent).unwrap_or_else(|| panic!("{extent:?} does not continue its log"));
            self.store.add_to_commit(|body| body.extent(&state.image.descriptor, &extent));
            true
        });
        if is_kept {
            self.store.count_stored(extent.len as usize);
            let memory_bytes = entries.iter().map(|entry| entry.memory_bytes()).sum();
            self.store.tail_cache.keep(&self.state, extent.end.index, memory_bytes);
        }
        self.store.extent_written.notify(usize::MAX);
        Ok(())
    }

    /// Only this task seals, since it may otherwise be extending the segment.
    fn seal_if_wanted(&self) {
        let state = &mut *self.state.borrow_mut();
        if mem::take(&mut state.wants_seal)
            && let Some(open) = state.image.segments.last_mut().filter(|last| !last.is_sealed)
        {
            open.is_sealed = true;
            self.write_image(state);
        }
    }

    /// An extent can have changed only the last two segments.
    async fn save_points(&self) -> Result<()> {
        let unsaved: Vec<_> = self.state.borrow().image.segments.iter().rev().take(2).filter_map(Unsaved::of).collect();
        for unsaved in unsaved {
            self.save(&unsaved).await?;
            let segments = &mut self.state.borrow_mut().image.segments;
            if let Some(segment) = segments.iter_mut().rfind(|segment| segment.number == unsaved.segment) {
                unsaved.mark_saved(segment);
            }
        }
        Ok(())
    }

    /// Goes by the folder's listing, since a crash can leave files that the journal never heard of.
    async fn delete_garbage(&self) -> Result<()> {
        let dropped = self.state.borrow().image.garbage.len();
        if !has_garbage(&self.state.borrow()) {
            return Ok(());
        }
        let (kept, first_newer) = {
            let State { image, spooled, .. } = &*self.state.borrow();
            let in_use = image.segments.iter().map(|segment| segment.number).chain(spooled.iter().copied());
            (BTreeSet::from_iter(in_use), image.next_segment)
        };
        // Until the image that dropped them is durable, recovery would want these files.
        self.store.flushed().await;
        let (replica, dir) = (self.state.borrow().image.descriptor.replica, self.dir());
        let names = patiently::<R, _>("list", &dir, async || R::list_dir(&dir).await).await?;
        let newer = first_newer..self.state.borrow().image.next_segment;
        let listed = names.iter().filter_map(|name| Some((segment_number(name)?, dir.join(name))));
        let doomed: Vec<_> = listed.filter(|(number, _)| !kept.contains(number) && !newer.contains(number)).collect();
        // A spool may begin a segment at any moment, and must not take the number of a file that is about to go.
        let past_doomed = doomed.iter().map(|(number, _)| number + 1).max();
        self.state.borrow_mut().image.next_segment = newer.end.max(past_doomed.unwrap_or(0));
        for (number, path) in doomed {
            self.store.open_segments.close((replica, number));
            unless_gone(remove_file::<R>(&path).await)?;
        }
        sync_dir::<R>(&dir).await?;
        self.state.borrow_mut().image.garbage.drain(..dropped);
        Ok(())
    }

    /// The removal stays in the journal until the files are gone, so a crash leaves nothing behind.
    async fn delete_files(&self) -> Result<()> {
        crate::until(&self.store.extent_written, || self.state.borrow().spools == 0).await;
        self.store.flushed().await;
        let replica = self.state.borrow().image.descriptor.replica;
        for segment in mem::take(&mut self.state.borrow_mut().image.segments) {
            self.store.open_segments.close((replica, segment.number));
        }
        let dir = self.dir();
        unless_gone(remove_dir::<R>(&dir).await)?;
        sync_dir::<R>(&self.store.logs_dir).await?;
        self.store.logs.borrow_mut().remove(&replica);
        Ok(())
    }
}
