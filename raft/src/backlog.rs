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
    writes: Cell<usize>,
    /// Only what other nodes have sent. Producers are held back by a budget of their own.
    bytes: Cell<usize>,
    progressed: Cell<Instant>,
    has_room: Event,
    runtime: PhantomData<R>,
}

/// Counts as waiting until it is dropped.
pub(crate) struct Unflushed<R: Runtime> {
    backlog: Rc<Backlog<R>>,
    bytes: usize,
}

impl<R: Runtime> Backlog<R> {
    pub(crate) fn new(limit_bytes: usize) -> Rc<Self> {
        Rc::new(Self {
            limit_bytes,
            writes: Cell::new(0),
            bytes: Cell::new(0),
            progressed: Cell::default(),
            has_room: Event::new(),
            runtime: PhantomData,
        })
    }

    pub(crate) fn add(self: &Rc<Self>, bytes: usize) -> Unflushed<R> {
        if self.writes.replace(self.writes.get() + 1) == 0 {
            self.progressed.set(R::now());
        }
        self.bytes.update(|total| total + bytes);
        Unflushed { backlog: self.clone(), bytes }
    }

    pub(crate) fn note_progress(&self) {
        self.progressed.set(R::now());
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes.get() >= self.limit_bytes
    }

    pub(crate) async fn room(&self) {
        quoll_io::until(&self.has_room, || !self.is_full()).await;
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.writes.get() > 0 && R::now() - self.progressed.get() > STALLED_AFTER
    }
}

impl<R: Runtime> Drop for Unflushed<R> {
    fn drop(&mut self) {
        let backlog = &self.backlog;
        let was_full = backlog.is_full();
        backlog.writes.update(|writes| writes - 1);
        backlog.bytes.update(|total| total - self.bytes);
        if was_full {
            backlog.has_room.notify(usize::MAX);
        }
    }
}
