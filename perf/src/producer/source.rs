//! Decides when one producer's records are due, and where they go.

use crate::Workload;
use crate::record::{Key, mix};

/// After the stop, how long a producer that is behind may go on catching up.
const GRACE_NS: u64 = 1_000_000_000;
/// Records that are due closer together than this share one wake-up. With a linger, it is a tenth of that.
const MIN_TICK_NS: u64 = 100_000;
const MAX_TICK_NS: u64 = 1_000_000;

pub(super) struct Source {
    /// Numbers the records of all producers, who take turns, so that together they keep an even pace.
    next: u64,
    producers: u64,
    /// The time between two numbers. Without a rate, a record is due as soon as there is room for it.
    gap_ns: Option<f64>,
    last_taken_ns: u64,
    tick_ns: u64,
    keys: Option<usize>,
    partitions: usize,
    /// Where records without a key go, until its batch is closed.
    pub sticky_partition: usize,
}

impl Source {
    pub(super) fn new(workload: &Workload, producer: usize) -> Self {
        Self {
            next: producer as u64,
            producers: workload.producers as u64,
            gap_ns: workload.rate.map(|rate| 1e9 / rate as f64),
            last_taken_ns: 0,
            tick_ns: (workload.linger_ms as u64 * 1_000_000 / 10).clamp(MIN_TICK_NS, MAX_TICK_NS),
            keys: workload.keys,
            partitions: workload.partitions,
            sticky_partition: producer * workload.partitions / workload.producers,
        }
    }

    /// When the next record is due, or `None` if there are no more. A slow broker never moves this time.
    pub(super) fn due_ns(&self, now_ns: u64, stop_ns: Option<u64>) -> Option<u64> {
        let Some(gap_ns) = self.gap_ns else { return stop_ns.is_none().then_some(now_ns) };
        let due_ns = (self.next as f64 * gap_ns) as u64;
        stop_ns.is_none_or(|stop_ns| due_ns < stop_ns && now_ns < stop_ns + GRACE_NS).then_some(due_ns)
    }

    pub(super) fn wake_ns(&self, due_ns: u64) -> u64 {
        if self.gap_ns.is_some() { due_ns.max(self.last_taken_ns + self.tick_ns) } else { due_ns }
    }

    /// Moves past the next record, and returns its partition and key.
    pub(super) fn take(&mut self, now_ns: u64, is_sticky_batch_open: bool) -> (usize, Option<Key>) {
        let number = self.next;
        self.next += self.producers;
        self.last_taken_ns = now_ns;
        if let Some((partition, key)) = self.keyed(number) {
            return (partition, Some(key));
        }
        if !is_sticky_batch_open {
            self.sticky_partition = (self.sticky_partition + 1) % self.partitions;
        }
        (self.sticky_partition, None)
    }

    /// Where the record after the next goes, if its key decides that.
    pub(super) fn later_partition(&self) -> Option<usize> {
        self.keyed(self.next + self.producers).map(|(partition, _)| partition)
    }

    #[inline]
    fn keyed(&self, number: u64) -> Option<(usize, Key)> {
        let key = self.keys.map(|keys| mix(number) % keys as u64)?;
        Some(((key % self.partitions as u64) as usize, key.to_be_bytes()))
    }

    /// How many records were due before the stop, but never taken.
    pub(super) fn overdue(&self, stop_ns: u64) -> u64 {
        let Some(gap_ns) = self.gap_ns.filter(|_| self.due_ns(0, Some(stop_ns)).is_some()) else { return 0 };
        ((stop_ns as f64 / gap_ns).ceil() as u64).saturating_sub(self.next).div_ceil(self.producers)
    }
}
