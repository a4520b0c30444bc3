//! The writes that a shard's groups are waiting for.

use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::time::Duration;

use event_listener::Event;
use quoll_io::runtime::{Instant, Runtime};

/// A disk that finishes no write for this long counts as dead.
const STALLED_AFTER: Duration = Duration::from_secs(2);

pub(crate) struct Backlog<R> {
    limit_bytes: usize,
    drives: Vec<Drive>,
    /// Only what other nodes have sent. Producers are held back by a budget of their own.
    bytes: Cell<usize>,
    has_room: Event,
    runtime: PhantomData<R>,
}

/// Apart from the others, whose progress would hide its stall.
#[derive(Clone, Default)]
struct Drive {
    writes: Cell<usize>,
    progressed: Cell<Instant>,
}

/// Counts as waiting until it is dropped.
pub(crate) struct Unflushed<R: Runtime> {
    backlog: Rc<Backlog<R>>,
    drive: usize,
    bytes: usize,
}

impl<R: Runtime> Backlog<R> {
    pub(crate) fn new(limit_bytes: usize, drive_count: usize) -> Rc<Self> {
        Rc::new(Self {
            limit_bytes,
            drives: vec![Drive::default(); drive_count],
            bytes: Cell::new(0),
            has_room: Event::new(),
            runtime: PhantomData,
        })
    }

    pub(crate) fn add(self: &Rc<Self>, drive: usize, bytes: usize) -> Unflushed<R> {
        let writes = &self.drives[drive].writes;
        if writes.replace(writes.get() + 1) == 0 {
            self.note_progress(drive);
        }
        self.bytes.update(|total| total + bytes);
        Unflushed { backlog: self.clone(), drive, bytes }
    }

    pub(crate) fn note_progress(&self, drive: usize) {
        self.drives[drive].progressed.set(R::now());
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes.get() >= self.limit_bytes
    }

    pub(crate) async fn room(&self) {
        quoll_io::until(&self.has_room, || !self.is_full()).await;
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.drives.iter().any(|drive| drive.writes.get() > 0 && R::now() - drive.progressed.get() > STALLED_AFTER)
    }
}

impl<R: Runtime> Drop for Unflushed<R> {
    fn drop(&mut self) {
        let backlog = &self.backlog;
        let was_full = backlog.is_full();
        backlog.drives[self.drive].writes.update(|writes| writes - 1);
        backlog.bytes.update(|total| total - self.bytes);
        if was_full {
            backlog.has_room.notify(usize::MAX);
        }
    }
}

#[cfg(test)]
mod tests {
    use quoll_io::runtime::sim::{Sim, World};

    use super::*;

    #[test]
    fn progress_on_one_drive_does_not_hide_the_stall_of_another() {
        World::run(0, async |_| {
            let backlog = Backlog::<Sim>::new(100, 2);
            let (_moving, stuck) = (backlog.add(0, 1), backlog.add(1, 1));
            Sim::sleep(2 * STALLED_AFTER).await;
            backlog.note_progress(0);
            assert!(backlog.is_stalled());
            drop(stuck);
            assert!(!backlog.is_stalled());
        });
    }
}
