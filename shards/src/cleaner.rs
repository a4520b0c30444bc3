//! Looks over a shard's partitions now and then for records that should go. One is compacted at a time.

use std::rc::Rc;
use std::time::Duration;

use quoll_io::runtime::Runtime;

use crate::shard::Shard;

/// So that a node which restarts more often than the interval still frees its disk.
const FIRST_RETENTION_CHECK: Duration = Duration::from_secs(30);
const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(5);

impl<R: Runtime> Shard<R> {
    pub(crate) async fn retain_forever(self: Rc<Self>) {
        let interval = self.settings().retention_check_interval;
        R::sleep(interval.min(FIRST_RETENTION_CHECK)).await;
        loop {
            let mut due = Vec::new();
            for partition in self.all_partitions() {
                partition.tend_segments();
                due.extend(partition.new_start().map(|_| partition));
                R::yield_if_needed().await;
            }
            if !due.is_empty() && self.has_current_settings().await {
                for partition in due {
                    partition.delete_expired();
                    R::yield_if_needed().await;
                }
            }
            R::sleep(interval).await;
        }
    }

    pub(crate) async fn compact_forever(self: Rc<Self>, memory_bytes: usize) {
        while self.settings().compacts {
            R::sleep(self.settings().cleaner_backoff).await;
            for partition in self.all_partitions() {
                if partition.prepare_compaction().is_some() {
                    if !self.has_current_settings().await {
                        break;
                    }
                    partition.group.log().store().unless_failed(partition.compact(memory_bytes)).await.ok();
                }
                R::yield_if_needed().await;
            }
        }
    }

    /// A node that is cut off or just back may have missed the very change that was made to keep these records.
    async fn has_current_settings(self: &Rc<Self>) -> bool {
        let is_current = self.catch_up(R::now() + CONTROLLER_TIMEOUT).await;
        if !is_current {
            self.complain("retention and compaction are waiting for the controller to confirm the topics' settings");
        }
        is_current
    }
}
