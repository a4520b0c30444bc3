//! What was counted over some stretch of a run.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;

use crate::cpu::CpuTime;
use crate::report::Latency;

const HOUR_NS: u64 = 3_600_000_000_000;

#[derive(Clone, Debug)]
pub(crate) struct Sample {
    /// For each record, from when it was due until it was acknowledged.
    pub produce_ns: Histogram<u64>,
    /// For each record, from when it was due until it was read, by each group that keeps up.
    pub end_to_end_ns: Histogram<u64>,
    /// By all groups together.
    pub read_records: u64,
    pub batches: u64,
    pub requests: u64,
    pub retried_batches: u64,
    /// The longest that a partition with records waiting went without an acknowledgement.
    pub longest_pause_ns: u64,
}

impl Default for Sample {
    fn default() -> Self {
        let empty = Histogram::new_with_bounds(100, HOUR_NS, 3).expect("the bounds are valid");
        let (produce_ns, end_to_end_ns) = (empty.clone(), empty);
        Self {
            produce_ns,
            end_to_end_ns,
            read_records: 0,
            batches: 0,
            requests: 0,
            retried_batches: 0,
            longest_pause_ns: 0,
        }
    }
}

impl Sample {
    pub(crate) fn add(&mut self, other: &Self) {
        self.produce_ns += &other.produce_ns;
        self.end_to_end_ns += &other.end_to_end_ns;
        self.read_records += other.read_records;
        self.batches += other.batches;
        self.requests += other.requests;
        self.retried_batches += other.retried_batches;
        self.longest_pause_ns = self.longest_pause_ns.max(other.longest_pause_ns);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    WarmUp,
    Measuring,
    /// The wait for records that were under way at the end. It adds to latency, but not to throughput.
    Draining,
}

/// About a second of a run. It displays as a progress line.
#[derive(Clone, Debug)]
pub struct Interval {
    pub phase: Phase,
    /// From the start of the run.
    pub(crate) start: Duration,
    pub(crate) length: Duration,
    pub(crate) sample: Sample,
    pub(crate) cpu: CpuTime,
}

impl Interval {
    pub(crate) fn empty(phase: Phase, start: Duration) -> Self {
        Self { phase, start, length: Duration::ZERO, sample: Sample::default(), cpu: CpuTime::default() }
    }

    pub(crate) fn extend(&mut self, next: &Self) {
        self.length += next.length;
        self.sample.add(&next.sample);
        self.cpu.own += next.cpu.own;
        self.cpu.brokers += next.cpu.brokers;
    }

    pub(crate) fn per_second(&self, amount: f64) -> f64 {
        amount / self.length.as_secs_f64().max(f64::EPSILON)
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:4.0} s", (self.start + self.length).as_secs_f64())?;
        let Sample { produce_ns, end_to_end_ns, read_records, .. } = &self.sample;
        for (name, records, histogram) in
            [("wrote", produce_ns.len(), produce_ns), ("read", *read_records, end_to_end_ns)]
        {
            write!(out, "  {name} {:.0}/s", self.per_second(records as f64))?;
            if let Some(latency) = Latency::of(histogram) {
                write!(out, " p99 {:.1} ms", latency.p99)?;
            }
        }
        write!(out, "  CPU {:.0}%", 100.0 * self.per_second(self.cpu.own.as_secs_f64()))?;
        out.write_str(if self.phase == Phase::WarmUp { "  warm-up" } else { "" })
    }
}
