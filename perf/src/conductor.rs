//! Starts and stops the workers, watches them, and judges what they counted.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use quoll_io::runtime::{Instant, Runtime};
use quoll_net::client::{Cluster, RETRY_PAUSE, Topic};

use crate::board::{Board, GLANCE, PartitionTally};
use crate::cpu::CpuMeter;
use crate::report::Outcome;
use crate::sample::Sample;
use crate::{Interval, Phase, Report, consumer, worker};

const INTERVAL: Duration = Duration::from_secs(1);
/// Long enough for every worker to see the start coming.
const COUNTDOWN: Duration = Duration::from_millis(50);

pub(crate) struct Conductor<'a, R: Runtime> {
    pub board: &'a Arc<Board>,
    pub cluster: &'a Cluster<R>,
    pub is_interrupted: &'a AtomicBool,
    pub watch: &'a mut dyn FnMut(&Interval) -> Result<()>,
    pub meter: CpuMeter,
}

impl<R: Runtime> Conductor<'_, R> {
    pub(crate) async fn load(&mut self, topic: &Topic) -> Result<Report> {
        let board = self.board;
        let workload = &board.workload;
        let start = self.start_workers(topic).await?;

        let warm_up = self.phase(Phase::WarmUp, start, Duration::ZERO, workload.warm_up).await?;
        ensure!(!self.should_stop(), "the run was stopped during its warm-up, by a signal or by --max-bytes");
        let end = workload.warm_up + workload.duration;
        let measured = self.phase(Phase::Measuring, start, warm_up.length, end).await?;
        let stop = measured.start + measured.length;
        board.stop_ns.get_or_init(|| stop.min(end).as_nanos() as u64);

        while !board.is_all_written() {
            self.pause(GLANCE).await?;
        }
        let checked_records = if workload.consumers > 0 { self.await_consumers().await? } else { 0 };
        for (index, PartitionTally { written, end_offset, .. }) in board.partitions().into_iter().enumerate() {
            ensure!(
                workload.acks == 0 || end_offset == written as i64,
                "check failed: partition {index}: {written} records were written, but took up {end_offset} offsets"
            );
        }
        let outcome = Outcome {
            measured,
            drained: self.interval(Phase::Draining, start, stop)?.sample,
            has_ended_early: stop < end,
            unsent_records: board.unsent_records.load(SeqCst),
            checked_records,
        };
        Ok(Report::new(workload, topic, outcome))
    }

    /// Times the reading of what an earlier run has `written` to each partition.
    pub(crate) async fn read_back(&mut self, topic: &Topic, written: &[u64]) -> Result<Report> {
        let board = self.board;
        let start = self.start_workers(topic).await?;
        let mut measured = Interval::empty(Phase::Measuring, Duration::ZERO);
        let mut progress = Progress::new(board.workload.timeout);
        while !progress.is_over(written, &board.read(), R::now()) && !self.should_stop() {
            if R::now() >= start + measured.length + INTERVAL {
                measured.extend(&self.interval(Phase::Measuring, start, measured.length)?);
            }
            self.pause(GLANCE).await?;
        }
        measured.extend(&self.interval(Phase::Measuring, start, measured.length)?);
        // The end was noticed up to a glance late, which would show in a short run.
        measured.length = board.last_read();
        let has_ended_early = self.should_stop();
        if !has_ended_early {
            check_totals(written, &board.read())?;
        }
        let checked_records = measured.sample.read_records;
        let outcome =
            Outcome { measured, drained: Sample::default(), has_ended_early, unsent_records: 0, checked_records };
        Ok(Report::new(&board.workload, topic, outcome))
    }

    /// Waits until every partition is served, so that setting them up is not measured.
    pub(crate) async fn await_leaders(&self) -> Result<Topic> {
        let Board { workload, topic, .. } = &**self.board;
        let deadline = R::now() + workload.timeout;
        loop {
            match consumer::probe(self.cluster, topic, workload).await {
                Ok(topic) => return Ok(topic),
                Err(error) if error.is_retriable() && R::now() < deadline && !self.should_stop() => {
                    R::sleep(RETRY_PAUSE).await;
                }
                Err(error) => return Err(error).context("the new topic is not being served"),
            }
        }
    }

    async fn start_workers(&mut self, topic: &Topic) -> Result<Instant> {
        let threads = self.board.workload.threads;
        for index in 0..threads {
            let (board, topic) = (self.board.clone(), topic.clone());
            R::start_shard(format!("bench-{index}"), None, move || worker::work::<R>(board, index, topic)).await?;
        }
        while self.board.ready_workers.load(SeqCst) < threads {
            ensure!(!self.should_stop(), "the run was stopped before it began");
            self.pause(GLANCE).await?;
        }
        let start = *self.board.start.get_or_init(|| R::now() + COUNTDOWN);
        R::sleep_until(start).await;
        self.meter.lap();
        Ok(start)
    }

    /// Watches the run between two times after its start, and returns the sum of the intervals.
    async fn phase(&mut self, phase: Phase, start: Instant, from: Duration, to: Duration) -> Result<Interval> {
        let mut sum = Interval::empty(phase, from);
        let mut tick = if phase == Phase::WarmUp { Duration::ZERO } else { self.board.workload.warm_up };
        while tick < to && !self.should_stop() {
            tick = to.min(tick + INTERVAL);
            while R::now() < start + tick && !self.should_stop() {
                self.pause(GLANCE.min(start + tick - R::now())).await?;
            }
            sum.extend(&self.interval(phase, start, from + sum.length)?);
        }
        Ok(sum)
    }

    fn interval(&mut self, phase: Phase, start: Instant, from: Duration) -> Result<Interval> {
        let length = R::now() - (start + from);
        let interval = Interval { phase, start: from, length, sample: self.board.take_sample(), cpu: self.meter.lap() };
        (self.watch)(&interval)?;
        Ok(interval)
    }

    /// Waits until every group has read all that was written, and returns how many records that makes.
    async fn await_consumers(&self) -> Result<u64> {
        let written: Vec<_> = self.board.partitions().iter().map(|partition| partition.written).collect();
        let mut progress = Progress::new(self.board.workload.timeout);
        loop {
            self.pause(GLANCE).await?;
            let read = self.board.read();
            if progress.is_over(&written, &read, R::now()) {
                return check_totals(&written, &read).map(|()| read.iter().flatten().sum());
            }
        }
    }

    fn should_stop(&self) -> bool {
        self.is_interrupted.load(SeqCst)
            || self.board.workload.max_bytes.is_some_and(|limit| self.board.written_bytes() >= limit)
    }

    /// Fails if a worker has.
    async fn pause(&self, span: Duration) -> Result<()> {
        R::sleep(span).await;
        self.board.failure.get().map_or(Ok(()), |failure| bail!("{failure}"))
    }
}

/// Notices when the consumers have stopped making progress.
struct Progress {
    patience: Duration,
    least_missing: u64,
    deadline: Instant,
}

impl Progress {
    fn new(patience: Duration) -> Self {
        Self { patience, least_missing: u64::MAX, deadline: Instant::default() }
    }

    /// True once every group has read all that was `written` to each partition, or none has got further for long.
    fn is_over(&mut self, written: &[u64], read: &[Vec<u64>], now: Instant) -> bool {
        let pairs = read.iter().flat_map(|read| written.iter().zip(read));
        let missing = pairs.map(|(written, read)| written.saturating_sub(*read)).sum();
        if missing < self.least_missing {
            (self.least_missing, self.deadline) = (missing, now + self.patience);
        }
        missing == 0 || now >= self.deadline
    }
}

/// Catches what a consumer cannot: records that are lost or doubled at the very end of a partition.
fn check_totals(written: &[u64], read: &[Vec<u64>]) -> Result<()> {
    for (group, by_partition) in read.iter().enumerate() {
        let by_group = if read.len() > 1 { format!(" by group {group}") } else { String::new() };
        for (index, (written, read)) in written.iter().zip(by_partition).enumerate() {
            ensure!(
                read == written,
                "check failed: partition {index}: {written} records were written, but {read} were read{by_group}"
            );
        }
    }
    Ok(())
}
