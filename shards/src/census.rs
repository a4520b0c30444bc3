//! Bounds how many producers a shard's partitions remember together, since clients may use millions of ids.

use std::cell::Cell;
use std::rc::Rc;

use quoll_io::Signal;
use quoll_io::runtime::Runtime;

use crate::shard::Shard;

/// In a partition's state, and again in its last checkpoint.
const BYTES_PER_PRODUCER: usize = 400;
const MIN_PRODUCERS: usize = 20_000;
/// Finding the oldest of more would hold the shard up.
const MAX_PRODUCERS: usize = 1_000_000;

pub(crate) struct Census {
    limit: usize,
    /// An upper bound, since only those that arrive are counted.
    count: Cell<usize>,
    overflowed: Signal,
}

impl Census {
    pub(crate) fn limit_within(memory_bytes: usize) -> usize {
        (memory_bytes / BYTES_PER_PRODUCER).clamp(MIN_PRODUCERS, MAX_PRODUCERS)
    }

    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, count: Cell::new(0), overflowed: Signal::default() }
    }

    pub(crate) fn add(&self, producers: usize) {
        self.count.update(|count| count + producers);
        if self.count.get() > self.limit {
            self.overflowed.raise();
        }
    }
}

impl<R: Runtime> Shard<R> {
    /// Those that wrote longest ago go, as though they had expired. Many go at once, so that the search is rare.
    pub(crate) async fn forget_producers_forever(self: Rc<Self>) {
        let kept = self.census.limit - self.census.limit / 4;
        loop {
            self.census.overflowed.wait().await;
            self.census.count.set(0);
            let mut times = Vec::new();
            for partition in self.all_partitions() {
                partition.with_producers(|producers| times.extend(producers.idle_since_ms()));
                R::yield_if_needed().await;
            }
            self.census.add(times.len().min(kept));
            let Some(excess) = times.len().checked_sub(kept).filter(|excess| *excess > 0) else { continue };
            let oldest_kept_ms = *times.select_nth_unstable(excess).1;
            self.complain(
                "too many producers to remember; the oldest are forgotten. Use fewer, or raise quoll.memory.bytes",
            );
            for partition in self.all_partitions() {
                partition.with_producers(|producers| producers.expire(oldest_kept_ms));
                R::yield_if_needed().await;
            }
        }
    }
}
