//! One producer's records for one partition, from the batch that is filling to the oldest that is unacknowledged.
//!
//! Batches are sent in order. After a failure nothing more is sent until all that is in flight has settled, and then
//! sending starts again from the oldest. The broker recognises what it has already by the sequence numbers.

use std::collections::VecDeque;

use bytes::Bytes;
use quoll_wire::batch::Builder;

use crate::cache::prefetch;
use crate::record::{Key, Value};

/// How many of a producer's batches a broker remembers in each partition.
const REMEMBERED_BATCHES: usize = 5;

#[derive(Default)]
pub(super) struct Lane {
    pub next_sequence: u64,
    open: Option<Box<OpenBatch>>,
    closed: VecDeque<Batch>,
    /// How many of `closed` have been sent since sending last started again.
    sent: usize,
    in_flight: usize,
    has_failed: bool,
    /// Until a broker has one batch of ours it takes any first, so a second must not be able to overtake it.
    is_known: bool,
    /// The link that the batches in flight went on.
    pub link: usize,
    /// Whether it is on a list of lanes to send or to retry.
    pub is_listed: bool,
}

struct OpenBatch {
    builder: Builder,
    timing: Timing,
}

pub(super) struct Batch {
    pub bytes: Bytes,
    pub records: usize,
    /// The sequence after its last record, by which a batch is known.
    pub end_sequence: u64,
    pub timing: Timing,
}

pub(super) struct Timing {
    /// When its linger ends or it became full.
    pub ripe_ns: u64,
    earlier_runs: Vec<(u64, u64)>,
    /// Apart from the others, since most batches have no other and then allocate nothing.
    last_run: (u64, u64),
}

impl Timing {
    /// When its records were due, as runs of a time and a count.
    pub(super) fn due_ns(&self) -> impl Iterator<Item = (u64, u64)> {
        self.earlier_runs.iter().copied().chain([self.last_run])
    }

    #[inline]
    fn add(&mut self, due_ns: u64) {
        match self.last_run {
            (last_ns, count) if last_ns == due_ns || count == 0 => self.last_run = (due_ns, count + 1),
            _ => self.earlier_runs.push(std::mem::replace(&mut self.last_run, (due_ns, 1))),
        }
    }
}

impl Lane {
    /// When the linger of the batch that is filling ends, if there is one.
    pub(super) fn open_until_ns(&self) -> Option<u64> {
        self.open.as_ref().map(|open| open.timing.ripe_ns)
    }

    pub(super) fn oldest_ripe_ns(&self) -> Option<u64> {
        self.closed.front().map(|batch| batch.timing.ripe_ns).or(self.open_until_ns())
    }

    pub(super) fn open(&mut self, builder: Builder, ripe_ns: u64) {
        let timing = Timing { ripe_ns, earlier_runs: Vec::new(), last_run: (0, 0) };
        self.open = Some(Box::new(OpenBatch { builder, timing }));
    }

    /// Ends the linger of the open batch, which goes on filling until it is sent.
    pub(super) fn hurry(&mut self, now_ns: u64) {
        if let Some(open) = &mut self.open {
            open.timing.ripe_ns = open.timing.ripe_ns.min(now_ns);
        }
    }

    /// Adds to the open batch, and returns how many records that has.
    #[inline]
    pub(super) fn push(&mut self, due_ns: u64, timestamp: i64, key: Option<Key>, value: &Value<'_>) -> usize {
        let OpenBatch { builder, timing } = &mut **self.open.as_mut().expect("a batch is open");
        builder.push_joined(timestamp, key.as_ref().map(|key| &key[..]), &value.head, value.filler);
        timing.add(due_ns);
        self.next_sequence += 1;
        builder.record_count() as usize
    }

    pub(super) fn close(&mut self, (producer_id, epoch): (i64, i16), now_ns: u64) {
        self.hurry(now_ns);
        let OpenBatch { builder, timing } = *self.open.take().expect("a batch is open");
        let records = builder.record_count() as usize;
        // On the wire a sequence has 31 bits, and wraps.
        let base_sequence = (self.next_sequence - records as u64) as i32 & i32::MAX;
        let bytes = builder.finish(Some((producer_id, epoch, base_sequence)));
        if self.closed.capacity() == 0 {
            // With many lanes, few ever hold more. Room for more would spread them over more memory than caches hold.
            self.closed.reserve_exact(1);
        }
        self.closed.push_back(Batch { bytes, records, end_sequence: self.next_sequence, timing });
    }

    pub(super) fn is_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    pub(super) fn can_send(&self, now_ns: u64) -> bool {
        let window = if self.is_known { REMEMBERED_BATCHES } else { 1 };
        let has_batch = self.sent < self.closed.len() || self.open_until_ns().is_some_and(|ripe_ns| ripe_ns <= now_ns);
        has_batch && self.sent < window && !self.has_failed
    }

    /// The size of what [`Self::send`] would return, or more.
    pub(super) fn next_bytes(&self) -> usize {
        let open_bytes = || self.open.as_ref().map_or(0, |open| open.builder.len_bytes());
        self.closed.get(self.sent).map_or_else(open_bytes, |batch| batch.bytes.len())
    }

    pub(super) fn send(&mut self, producer: (i64, i16), link: usize, now_ns: u64) -> &Batch {
        if self.sent == self.closed.len() {
            self.close(producer, now_ns);
        }
        self.link = link;
        self.in_flight += 1;
        self.sent += 1;
        &self.closed[self.sent - 1]
    }

    pub(super) fn prefetch_oldest(&self) {
        self.closed.front().into_iter().for_each(prefetch);
    }

    /// Settles a batch that the broker took, and so all before it too. Yields those not yet known to be safe.
    pub(super) fn acknowledge(&mut self, end_sequence: u64) -> impl Iterator<Item = Batch> {
        let count = self.closed.partition_point(|batch| batch.end_sequence <= end_sequence);
        self.in_flight -= 1;
        self.sent -= count;
        self.is_known = true;
        self.closed.drain(..count)
    }

    /// Settles a batch that failed. True if every batch before it has been acknowledged.
    pub(super) fn fail(&mut self, end_sequence: u64) -> bool {
        self.in_flight -= 1;
        self.has_failed = true;
        self.closed.front().is_some_and(|oldest| oldest.end_sequence == end_sequence)
    }

    /// Starts again from the oldest batch if it is time to, and returns those that will be sent once more.
    pub(super) fn rewind(&mut self) -> Option<impl ExactSizeIterator<Item = &Batch>> {
        if !self.has_failed || self.is_in_flight() {
            return None;
        }
        self.has_failed = false;
        Some(self.closed.range(..std::mem::take(&mut self.sent)))
    }
}
