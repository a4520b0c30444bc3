//! Segments that are written beside a log, to become part of it all at once.

use std::mem;

use quoll_core::ids::GroupId;

use super::image::Segment;
use super::index::Unsaved;
use super::segment::{self, Target};
use super::{Log, State};
use crate::runtime::Runtime;
use crate::store::entry::Entry;
use crate::store::error::Result;
use crate::store::files::create_dir;

/// Dropping it deletes the segments that were not taken.
pub(super) struct Spool<R: Runtime> {
    pub(super) log: Log<R>,
    segments: Vec<Segment>,
    /// Of its segments, and of one that is being begun.
    numbers: Vec<u64>,
}

impl<R: Runtime> Spool<R> {
    pub(super) fn new(log: &Log<R>) -> Self {
        log.state.borrow_mut().spools += 1;
        Self { log: log.clone(), segments: Vec::new(), numbers: Vec::new() }
    }

    /// Returns once the entries are durable. `None` if the log has been removed, or they cannot be written.
    pub(super) async fn add(&mut self, mut entries: &[Entry]) -> Option<()> {
        let store = self.log.store.clone();
        // Without the controller's snapshot, a node would not learn what it may delete.
        let is_vital = self.log.state.borrow().image.descriptor.group == GroupId::CONTROLLER;
        while !entries.is_empty() {
            (is_vital || store.room().usable_bytes > 0).then_some(())?;
            (!self.log.is_removed() && store.failure.borrow().is_none()).then_some(())?;
            match self.write_some(entries).await {
                Ok(count) => entries = &entries[count..],
                // The log itself has lost nothing.
                Err(error) if error.is_not_found() => return None,
                Err(error) => {
                    store.fail(error);
                    return None;
                }
            }
        }
        Some(())
    }

    pub(super) async fn seal(&mut self) -> Option<()> {
        self.segments.last_mut().into_iter().for_each(|last| last.is_sealed = true);
        self.save_points().await.map_err(|error| self.log.store.fail(error)).ok()
    }

    /// The caller puts them into the image. All are sealed, so that compaction can get at what they hold.
    pub(super) fn take(&mut self, state: &mut State) -> Vec<Segment> {
        self.segments.iter_mut().for_each(|segment| segment.is_sealed = true);
        let numbers = mem::take(&mut self.numbers);
        state.spooled.retain(|number| !numbers.contains(number));
        mem::take(&mut self.segments)
    }

    /// Returns how many of the entries it wrote.
    async fn write_some(&mut self, entries: &[Entry]) -> Result<usize> {
        let log = self.log.clone();
        if self.numbers.is_empty() {
            // The folder may be made only once the log is durable, and must exist before an image names files in it.
            log.store.flushed().await;
            create_dir::<R>(&log.dir()).await?;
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
                state.spooled.push(extent.segment);
                // Images list these segments as garbage, so that they are deleted after a crash.
                log.write_image(state);
            });
            log.store.flushed().await;
        }
        let _turn = log.store.segment_writes.acquire().await;
        log.write_extent(&extent, &taken).await?;
        extent.add_to(&mut self.segments).expect("the extent was planned to continue them");
        self.save_points().await?;
        Ok(taken.len())
    }

    async fn save_points(&mut self) -> Result<()> {
        for segment in self.segments.iter_mut().rev().take(2) {
            if let Some(unsaved) = Unsaved::of(segment) {
                self.log.save(&unsaved).await?;
                unsaved.mark_saved(segment);
            }
        }
        Ok(())
    }
}

impl<R: Runtime> Drop for Spool<R> {
    fn drop(&mut self) {
        self.log.change(|state| {
            state.spools -= 1;
            state.spooled.retain(|number| !self.numbers.contains(number));
            state.image.garbage.extend(&self.numbers);
        });
        self.log.store.extent_written.notify(usize::MAX);
    }
}
