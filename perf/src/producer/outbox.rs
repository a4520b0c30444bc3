//! Makes one producer's records as they fall due, and gathers them into batches.
//!
//! A record that is due while the buffer is full is not made until there is room, and keeps the time at which it was
//! due. So a broker that falls behind costs latency, and no memory.

use std::collections::VecDeque;

use quoll_io::runtime::Runtime;
use quoll_wire::batch::{self, Builder};

use super::lane::Lane;
use super::source::Source;
use crate::Workload;
use crate::cache::prefetch;
use crate::record::Stamp;
use crate::worker::Worker;

/// How often a producer that waits for the consumers looks how far they are.
const LAG_CHECK_NS: u64 = 1_000_000;

pub(super) struct Outbox {
    index: u32,
    /// The producer's id and epoch.
    pub identity: (i64, i16),
    pub source: Source,
    /// By partition.
    pub lanes: Vec<Lane>,
    pub unsent_records: usize,
    pub unacknowledged_records: usize,
    /// Partitions that may have something new to send. The producer empties it.
    pub changed: Vec<usize>,
    /// The ends of lingers, in order, with their partitions. Some of these batches have been closed since.
    lingering: VecDeque<(u64, usize)>,
    linger_ns: u64,
    buffer_records: usize,
    batch_records: usize,
    /// Without a rate or keys, batches are filled one after another.
    fills_whole_batches: bool,
    waits_for_consumers: bool,
}

impl Outbox {
    pub(super) fn new(workload: &Workload, index: usize, identity: (i64, i16)) -> Self {
        Self {
            index: index as u32,
            identity,
            source: Source::new(workload, index),
            lanes: std::iter::repeat_with(Lane::default).take(workload.partitions).collect(),
            unsent_records: 0,
            unacknowledged_records: 0,
            changed: Vec::new(),
            lingering: VecDeque::new(),
            linger_ns: workload.linger_ms as u64 * 1_000_000,
            buffer_records: workload.buffer_records(),
            batch_records: workload.records_per_batch(),
            fills_whole_batches: workload.rate.is_none() && workload.keys.is_none(),
            waits_for_consumers: false,
        }
    }

    /// Makes the records that are due, and ends the lingers that are over.
    pub(super) fn fill<R: Runtime>(&mut self, worker: &Worker<R>, now_ns: u64, stop_ns: Option<u64>) {
        let timestamp = R::wall_clock_ms();
        self.waits_for_consumers = worker.board.lags();
        while let Some(due_ns) = self.source.due_ns(now_ns, stop_ns).filter(|&due_ns| due_ns <= now_ns) {
            let is_sticky_batch_open = self.lanes[self.source.sticky_partition].open_until_ns().is_some();
            if !(self.has_room() || self.fills_whole_batches && is_sticky_batch_open) {
                break;
            }
            let (partition, key) = self.source.take(now_ns, is_sticky_batch_open);
            if let Some(later) = self.source.later_partition() {
                prefetch(&self.lanes[later]);
            }
            if self.lanes[partition].open_until_ns().is_none() {
                self.open_batch(worker.workload(), partition, now_ns);
            }
            let lane = &mut self.lanes[partition];
            let stamp = Stamp { producer: self.index, sequence: lane.next_sequence, due_ns };
            let value = worker.records.make(stamp, partition, key);
            if lane.push(due_ns, timestamp, key, &value) == self.batch_records {
                lane.close(self.identity, now_ns);
                self.changed.push(partition);
            }
            self.unsent_records += 1;
            self.unacknowledged_records += 1;
        }

        // Lingering is pointless while no record can be added.
        let can_grow = self.has_room() && self.source.due_ns(now_ns, stop_ns).is_some();
        while let Some(&(ripe_ns, partition)) = self.lingering.front() {
            if self.lanes[partition].open_until_ns() == Some(ripe_ns) {
                if can_grow && ripe_ns > now_ns {
                    break;
                }
                self.lanes[partition].hurry(now_ns);
                self.changed.push(partition);
            }
            self.lingering.pop_front();
        }
    }

    /// When [`Self::fill`] next has something to do, unless room is made first.
    pub(super) fn wake_ns(&self, now_ns: u64, stop_ns: Option<u64>) -> Option<u64> {
        let due_ns = self.source.due_ns(now_ns, stop_ns).filter(|_| self.has_room());
        let ripe_ns = self.lingering.front().map(|&(ripe_ns, _)| ripe_ns);
        due_ns
            .map(|due_ns| self.source.wake_ns(due_ns))
            .into_iter()
            .chain(ripe_ns)
            .chain(self.waits_for_consumers.then_some(now_ns + LAG_CHECK_NS))
            .min()
    }

    /// With many lanes, those of a request have left the cache by the time that it is answered.
    pub(super) fn prefetch_lanes(&self, partitions: impl Iterator<Item = usize> + Clone) {
        partitions.clone().for_each(|partition| prefetch(&self.lanes[partition]));
        partitions.for_each(|partition| self.lanes[partition].prefetch_oldest());
    }

    fn has_room(&self) -> bool {
        self.unsent_records < self.buffer_records && !self.waits_for_consumers
    }

    fn open_batch(&mut self, workload: &Workload, partition: usize, now_ns: u64) {
        let expected_records = if self.fills_whole_batches { self.batch_records } else { 1 };
        let capacity = batch::HEADER_BYTES + expected_records * workload.stored_record_bytes();
        let ripe_ns = now_ns + self.linger_ns;
        self.lanes[partition].open(Builder::with_capacity(workload.compression, capacity), ripe_ns);
        self.lingering.push_back((ripe_ns, partition));
    }
}
