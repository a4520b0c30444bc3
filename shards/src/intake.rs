//! Lets Produce requests into a shard a few at a time.
//!
//! A shard's tasks take turns, and there may be thousands for connections but only one for the journal. Without this,
//! each step of a write that is under way would wait for every busy connection.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use futures_channel::oneshot;
use quoll_io::Signal;
use quoll_io::runtime::Runtime;

use crate::shard::Shard;

/// About a millisecond of work.
const BYTES_PER_ROUND: usize = 256 << 10;
/// A request's work grows with its batches more than with its bytes, so a large one counts as this.
const MAX_REQUEST_BYTES: usize = 64 << 10;
const REQUEST_OVERHEAD_BYTES: usize = 2 << 10;

#[derive(Default)]
pub(crate) struct Intake {
    admitted_bytes: Cell<usize>,
    /// At most one for each connection.
    waiting: RefCell<VecDeque<(usize, oneshot::Sender<()>)>>,
    filled: Signal,
}

impl<R: Runtime> Shard<R> {
    /// Waits for a request's turn. First come, first served.
    pub async fn await_turn(&self, frame_bytes: usize) {
        self.intake.admit(frame_bytes).await;
    }

    /// A round ends when the tasks that were ready during it have had their turns.
    pub(crate) async fn admit_forever(self: Rc<Self>) {
        loop {
            self.intake.next_round().await;
            R::yield_now().await;
        }
    }
}

impl Intake {
    async fn admit(&self, frame_bytes: usize) {
        let bytes = frame_bytes.min(MAX_REQUEST_BYTES) + REQUEST_OVERHEAD_BYTES;
        if self.has_room() {
            return self.count(bytes);
        }
        let (admit, admitted) = oneshot::channel();
        self.waiting.borrow_mut().push_back((bytes, admit));
        admitted.await.ok();
    }

    async fn next_round(&self) {
        self.filled.wait().await;
        self.admitted_bytes.set(0);
        while let Some((bytes, admit)) = self.waiting.borrow_mut().pop_front_if(|_| self.has_room()) {
            self.count(bytes);
            admit.send(()).ok();
        }
    }

    fn has_room(&self) -> bool {
        self.admitted_bytes.get() < BYTES_PER_ROUND
    }

    fn count(&self, bytes: usize) {
        self.admitted_bytes.update(|admitted| admitted + bytes);
        if !self.has_room() {
            self.filled.raise();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn each_round_admits_its_share_in_order() {
        let intake = Intake::default();
        let mut requests = Vec::from_iter((0..10).map(|_| Box::pin(intake.admit(1 << 20).fuse())));
        let mut admitted = || Vec::from_iter((0..10).filter(|at| requests[*at].as_mut().now_or_never().is_some()));
        for round in [0..4, 4..8] {
            assert_eq!(admitted(), Vec::from_iter(round));
            assert_eq!(admitted(), []);
            intake.next_round().now_or_never().unwrap();
        }
        assert_eq!(admitted(), [8, 9]);
        assert!(intake.next_round().now_or_never().is_none());
    }
}
