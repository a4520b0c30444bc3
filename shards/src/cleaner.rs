//! Looks over a shard's partitions now and then for records that should go. One is compacted at a time.

use std::rc::Rc;
use std::time::Duration;

use quoll_io::runtime::Runtime;

use crate::shard::Shard;

/// So that a node which restarts more often than the interval still frees its disk.
const FIRST_RETENTION_CHECK: Duration = Duration::from_secs(30);

impl<R: Runtime> Shard<R> {
    pub(crate) async fn retain_forever(self: Rc<Self>) {
        let interval = self.settings().retention_check_interval;
        R::sleep(interval.min(FIRST_RETENTION_CHECK)).await;
        loop {
            for partition in self.all_partitions() {
                partition.enforce_retention();
                R::yield_if_needed().await;
            }
            R::sleep(interval).await;
        }
    }

    pub(crate) async fn compact_forever(self: Rc<Self>, memory_bytes: usize) {
        while self.settings().compacts {
            R::sleep(self.settings().cleaner_backoff).await;
            for partition in self.all_partitions() {
                partition.compact(memory_bytes).await;
                R::yield_if_needed().await;
            }
        }
    }
}
