//! What the threads of a run share. Workers post their counts here, and the conductor posts the start and the stop.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use quoll_io::runtime::Instant;

use crate::sample::Sample;
use crate::{Client, Workload};

/// How often a thread that waits looks at the board.
pub(crate) const GLANCE: Duration = Duration::from_millis(20);

pub(crate) struct Board {
    pub client: Client,
    pub workload: Workload,
    pub topic: String,
    pub ready_workers: AtomicUsize,
    pub start: OnceLock<Instant>,
    /// From the start. No record is due after it.
    pub stop_ns: OnceLock<u64>,
    pub finished_producers: AtomicUsize,
    pub unsent_records: AtomicU64,
    pub is_over: AtomicBool,
    /// The first thing that went wrong, which ends the run.
    pub failure: OnceLock<String>,
    /// One for each worker, so no two of them contend.
    tallies: Vec<Mutex<Tally>>,
}

pub(crate) struct Tally {
    /// Since the conductor last took it.
    pub sample: Sample,
    written_records: u64,
    /// By all groups together.
    read_records: u64,
    pub partitions: Vec<PartitionTally>,
    /// Records since the start of the run, by group and partition.
    read: Vec<Vec<u64>>,
    last_read_ns: u64,
}

/// Since the start of the run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PartitionTally {
    pub written: u64,
    /// The offset after the last record that was acknowledged.
    pub end_offset: i64,
    last_ack_ns: u64,
}

impl Tally {
    /// Counts an acknowledged batch that was ready to send at `ripe_ns`. `due_ns` has runs of a time and a count.
    pub(crate) fn count_written(
        &mut self,
        partition: usize,
        ripe_ns: u64,
        due_ns: impl Iterator<Item = (u64, u64)>,
        now_ns: u64,
    ) {
        let partition = &mut self.partitions[partition];
        for (due_ns, records) in due_ns {
            self.sample.produce_ns.saturating_record_n(now_ns.saturating_sub(due_ns), records);
            partition.written += records;
            self.written_records += records;
        }
        let pause_ns = now_ns.saturating_sub(ripe_ns.max(partition.last_ack_ns));
        partition.last_ack_ns = now_ns;
        self.sample.longest_pause_ns = self.sample.longest_pause_ns.max(pause_ns);
        self.sample.batches += 1;
    }

    pub(crate) fn count_read(&mut self, group: usize, partition: usize, records: u64, now_ns: u64) {
        self.read[group][partition] += records;
        self.read_records += records;
        self.sample.read_records += records;
        self.last_read_ns = now_ns;
    }
}

impl Board {
    pub(crate) fn new(client: Client, workload: Workload, topic: String) -> Self {
        let tally = |_| Tally {
            sample: Sample::default(),
            written_records: 0,
            read_records: 0,
            partitions: vec![PartitionTally::default(); workload.partitions],
            read: vec![vec![0; workload.partitions]; workload.groups],
            last_read_ns: 0,
        };
        Self {
            tallies: (0..workload.threads).map(tally).map(Mutex::new).collect(),
            client,
            workload,
            topic,
            ready_workers: AtomicUsize::new(0),
            start: OnceLock::new(),
            stop_ns: OnceLock::new(),
            finished_producers: AtomicUsize::new(0),
            unsent_records: AtomicU64::new(0),
            is_over: AtomicBool::new(false),
            failure: OnceLock::new(),
        }
    }

    pub(crate) fn tally(&self, worker: usize) -> MutexGuard<'_, Tally> {
        self.tallies[worker].lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tallies(&self) -> impl Iterator<Item = MutexGuard<'_, Tally>> {
        (0..self.tallies.len()).map(|worker| self.tally(worker))
    }

    pub(crate) fn take_sample(&self) -> Sample {
        let mut all = Sample::default();
        for worker in 0..self.tallies.len() {
            let mut sample = Sample::default();
            std::mem::swap(&mut sample, &mut self.tally(worker).sample);
            all.add(&sample);
        }
        all
    }

    pub(crate) fn written_bytes(&self) -> u64 {
        self.tallies().map(|tally| tally.written_records).sum::<u64>() * self.workload.record_size as u64
    }

    /// Whether the groups are, on average, further behind than they may be.
    pub(crate) fn lags(&self) -> bool {
        self.workload.max_lag_bytes.is_some_and(|limit| {
            let read_records =
                self.tallies().map(|tally| tally.read_records).sum::<u64>() / self.workload.groups as u64;
            self.written_bytes().saturating_sub(read_records * self.workload.record_size as u64) > limit
        })
    }

    /// Each partition's counts, over all workers.
    pub(crate) fn partitions(&self) -> Vec<PartitionTally> {
        let mut totals = vec![PartitionTally::default(); self.workload.partitions];
        for tally in self.tallies() {
            for (total, part) in totals.iter_mut().zip(&tally.partitions) {
                total.written += part.written;
                total.end_offset = total.end_offset.max(part.end_offset);
            }
        }
        totals
    }

    /// The records that have been read, by group and partition.
    pub(crate) fn read(&self) -> Vec<Vec<u64>> {
        let mut totals = vec![vec![0; self.workload.partitions]; self.workload.groups];
        for tally in self.tallies() {
            totals.iter_mut().flatten().zip(tally.read.iter().flatten()).for_each(|(total, part)| *total += part);
        }
        totals
    }

    /// From the start.
    pub(crate) fn last_read(&self) -> Duration {
        Duration::from_nanos(self.tallies().map(|tally| tally.last_read_ns).max().unwrap_or(0))
    }

    pub(crate) fn is_all_written(&self) -> bool {
        self.finished_producers.load(SeqCst) == self.workload.writers()
    }
}
