//! The outcome of a run, as text or as JSON.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use quoll_net::client::Topic;
use serde::Serialize;

use crate::sample::Sample;
use crate::{Interval, Workload};

const MIB: f64 = (1 << 20) as f64;
/// A thread that is busier than this holds the load back.
const SATURATED: f64 = 0.9;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub topic: String,
    pub partitions: usize,
    pub replication_factor: usize,
    pub producers: usize,
    pub consumers: usize,
    pub groups: usize,
    pub read_only: bool,
    pub record_size: usize,
    pub target_rate: Option<usize>,
    pub seconds: f64,
    pub records: u64,
    pub records_per_second: f64,
    pub mib_per_second: f64,
    pub records_read_per_second: f64,
    pub records_per_batch: f64,
    pub records_per_request: f64,
    pub produce_latency_ms: Option<Latency>,
    pub end_to_end_latency_ms: Option<Latency>,
    pub longest_pause_ms: f64,
    pub retried_batches: u64,
    pub unsent_records: u64,
    pub checked_records: u64,
    pub bench_cpu: Cpu,
    pub broker_cpu: Option<Cpu>,
    pub warnings: Vec<String>,
}

/// In milliseconds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latency {
    pub count: u64,
    pub mean: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p99_9: f64,
    pub p99_99: f64,
    pub max: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Cpu {
    pub cores: f64,
    pub us_per_record: f64,
}

/// What a run leaves for its report.
pub(crate) struct Outcome {
    pub measured: Interval,
    pub drained: Sample,
    pub has_ended_early: bool,
    pub unsent_records: u64,
    pub checked_records: u64,
}

impl Latency {
    pub(crate) fn of(ns: &Histogram<u64>) -> Option<Self> {
        let [p50, p90, p99, p99_9, p99_99, max] =
            [0.5, 0.9, 0.99, 0.999, 0.9999, 1.0].map(|quantile| ns.value_at_quantile(quantile) as f64 / 1e6);
        (!ns.is_empty()).then(|| Self { count: ns.len(), mean: ns.mean() / 1e6, p50, p90, p99, p99_9, p99_99, max })
    }
}

impl Report {
    pub(crate) fn new(workload: &Workload, topic: &Topic, outcome: Outcome) -> Self {
        let Outcome { measured, drained, has_ended_early, unsent_records, checked_records } = outcome;
        let records = measured.sample.produce_ns.len();
        let records_per_second = measured.per_second(records as f64);
        let handled = if workload.read_only { measured.sample.read_records } else { records };
        let cpu = |used: Duration| Cpu {
            cores: measured.per_second(used.as_secs_f64()),
            us_per_record: used.as_secs_f64() * 1e6 / handled.max(1) as f64,
        };
        let bench_cpu = cpu(measured.cpu.own);
        let mut all = measured.sample.clone();
        all.add(&drained);

        let mut warnings = Vec::new();
        if unsent_records > 0 {
            warnings.push(format!("the rate was not kept: {unsent_records} records were due but never sent"));
        }
        if bench_cpu.cores > SATURATED * workload.threads.min(quoll_io::host::usable_cores()) as f64 {
            warnings.push("the load generator was the limit: give it more cores and --threads".to_owned());
        }
        if has_ended_early {
            warnings.push("the run ended early".to_owned());
        }
        Self {
            topic: topic.name.to_string(),
            partitions: workload.partitions,
            replication_factor: topic.partitions.first().map_or(0, |partition| partition.replica_count),
            producers: workload.producers,
            consumers: workload.consumers,
            groups: workload.groups,
            read_only: workload.read_only,
            record_size: workload.record_size,
            target_rate: workload.rate,
            seconds: measured.length.as_secs_f64(),
            records,
            records_per_second,
            mib_per_second: records_per_second * workload.record_size as f64 / MIB,
            records_read_per_second: measured.per_second(measured.sample.read_records as f64),
            records_per_batch: all.produce_ns.len() as f64 / all.batches.max(1) as f64,
            records_per_request: all.produce_ns.len() as f64 / all.requests.max(1) as f64,
            produce_latency_ms: Latency::of(&all.produce_ns),
            end_to_end_latency_ms: Latency::of(&all.end_to_end_ns),
            longest_pause_ms: all.longest_pause_ns as f64 / 1e6,
            retried_batches: all.retried_batches,
            unsent_records,
            checked_records,
            bench_cpu,
            broker_cpu: (!workload.broker_pid.is_empty()).then(|| cpu(measured.cpu.brokers)),
            warnings,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, partitions, replication_factor, seconds, .. } = self;
        writeln!(out, "Topic          {topic} (partitions {partitions}, replication factor {replication_factor})")?;
        let speed = |records: f64| {
            let mib = records * self.record_size as f64 / MIB;
            format!("{records:.0} records/s, {mib:.1} MiB/s for {seconds:.1} s")
        };
        let by_groups = if self.groups > 1 { format!(" by {} groups together", self.groups) } else { String::new() };
        if !self.read_only {
            writeln!(out, "Written        {}", speed(self.records_per_second))?;
        }
        if self.consumers > 0 {
            writeln!(out, "Read           {}{by_groups}", speed(self.records_read_per_second))?;
        }
        if !self.read_only {
            let Self { records_per_batch, records_per_request, longest_pause_ms, retried_batches, .. } = self;
            writeln!(out, "Batching       {records_per_batch:.1} records a batch, {records_per_request:.1} a request")?;
            writeln!(out, "Longest pause  {longest_pause_ms:.1} ms (batches sent again: {retried_batches})")?;
        }
        for (name, cpu) in [("Bench CPU", Some(self.bench_cpu)), ("Broker CPU", self.broker_cpu)] {
            if let Some(Cpu { cores, us_per_record }) = cpu {
                writeln!(out, "{name:15}{:.0}% of a core, {us_per_record:.2} µs a record", 100.0 * cores)?;
            }
        }
        if self.consumers > 0 {
            let records = self.checked_records / self.groups as u64;
            let by_each = if self.groups > 1 { " by each group" } else { "" };
            writeln!(out, "Check          all {records} records read back intact, in order and once{by_each}")?;
        } else {
            writeln!(out, "Check          nothing was read back")?;
        }

        let headings = ["mean", "p50", "p90", "p99", "p99.9", "p99.99", "max"].map(|heading| format!(" {heading:>8}"));
        if !self.read_only {
            writeln!(out, "\nLatency in ms {}", headings.concat())?;
        }
        for (name, latency) in [("Produce", self.produce_latency_ms), ("End to end", self.end_to_end_latency_ms)] {
            if let Some(Latency { mean, p50, p90, p99, p99_9, p99_99, max, .. }) = latency {
                let cells = [mean, p50, p90, p99, p99_9, p99_99, max].map(|ms| format!(" {ms:8.2}"));
                writeln!(out, "{name:14}{}", cells.concat())?;
            }
        }
        self.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {warning}"))
    }
}
