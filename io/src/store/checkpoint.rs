//! Keeps the journal, dirty memory and recovery time bounded.
//!
//! A checkpoint is a fresh image of each log, written into the journal itself among ordinary commits, one log at a
//! time. Nothing pauses for it. Once every log has one, the journal files before its start are dead.

use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::log::{Log, State};
use super::{SEGMENT_WRITES, Store};
use crate::runtime::Runtime;

const CLOSE_IDLE_FILES_AFTER: Duration = Duration::from_secs(5);

impl<R: Runtime> Store<R> {
    pub(super) fn needs_upkeep(&self) -> bool {
        self.is_journal_long() || self.is_recovery_long() || self.is_memory_short()
    }

    /// Whether upkeep has fallen so far behind that new entries must bypass the journal.
    pub(super) fn is_congested(&self) -> bool {
        self.dirty_bytes.get() > self.limits.dirty_bytes || self.journal_bytes.get() > 4 * self.checkpoint_bytes()
    }

    /// The journal between two checkpoints. With many logs it is longer, so that their tails are worth a write each.
    pub(super) fn checkpoint_bytes(&self) -> usize {
        let (least, for_all_tails) =
            (self.limits.checkpoint_bytes, 2 * self.limits.carry_bytes * self.logs.borrow().len());
        for_all_tails.clamp(least, 4 * least)
    }

    fn is_journal_long(&self) -> bool {
        self.journal_bytes.get() >= self.checkpoint_bytes()
    }

    /// Segment bytes are read faster than the journal is replayed.
    fn is_recovery_long(&self) -> bool {
        self.stored_bytes.get() >= 4 * self.limits.checkpoint_bytes
    }

    fn is_memory_short(&self) -> bool {
        self.dirty_bytes.get() > self.limits.dirty_bytes / 2
    }

    pub(super) async fn keep_up(self: Rc<Self>) {
        loop {
            R::before(R::now() + CLOSE_IDLE_FILES_AFTER, self.upkeep_wanted.wait()).await;
            self.open_segments.close_idle(CLOSE_IDLE_FILES_AFTER);
            if self.is_memory_short() {
                let average = self.dirty_bytes.get() / self.logs.borrow().len().max(1);
                self.each_log(|log| log.dirty_bytes >= average, async |log| log.store_tail().await).await;
            }
            if self.is_journal_long() {
                self.checkpoint_all().await;
            } else if self.is_recovery_long() {
                self.stored_bytes.set(0);
                self.checkpoint(|log| log.image.applied.index < log.image.stored.index).await;
            }
        }
    }

    async fn checkpoint_all(self: &Rc<Self>) {
        let start = self.ring.current();
        self.stored_bytes.set(0);
        self.checkpoint(|log| log.image_file < start || log.image.applied.index < log.image.stored.index).await;
        if self.may_lack_logs() {
            self.add_to_commit(|body| body.lacking(true));
        }
        self.give_up_files_before(start);
        self.journal_bytes.set(0);
    }

    async fn checkpoint(self: &Rc<Self>, is_due: impl Fn(&State) -> bool) {
        self.each_log(is_due, async |log| {
            if log.state.borrow().dirty_bytes > self.limits.carry_bytes {
                log.store_tail().await;
            }
            if self.next_commit.borrow().is_crowded_with_images() {
                self.flushed().await;
            }
            log.checkpoint();
        })
        .await;
    }

    async fn each_log(self: &Rc<Self>, is_due: impl Fn(&State) -> bool, work: impl AsyncFn(Log<R>)) {
        let due: Vec<_> = self.logs.borrow().values().filter(|log| is_due(&log.borrow())).cloned().collect();
        let work = |state| async {
            R::yield_if_needed().await;
            work(Log { store: self.clone(), state }).await;
        };
        // Half of the turns stay free for the large appends that producers are waiting on.
        stream::iter(due).map(work).buffer_unordered(SEGMENT_WRITES / 2).collect::<()>().await;
    }
}
