//! Conducts a run: makes the topic, starts and stops the workers, and judges what they counted.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use quoll_io::runtime::{Instant, Runtime};
use quoll_net::client::{Cluster, NewTopic, RETRY_PAUSE, Topic};
use quoll_wire::ResponseError;

use crate::board::{Board, GLANCE, PartitionTally};
use crate::cpu::CpuMeter;
use crate::report::Outcome;
use crate::{Interval, Phase, Report, Workload, consumer, worker};

const INTERVAL: Duration = Duration::from_secs(1);
/// Long enough for every worker to see the start coming.
const COUNTDOWN: Duration = Duration::from_millis(50);
/// After a failure the cluster may well be gone, and the user should not have to wait to hear of it.
const LAST_TRY: Duration = Duration::from_secs(3);

/// Runs a workload, and hands each interval to `watch`. Setting `is_interrupted` ends the load early.
///
/// Fails if what was read differs in any way from what was written.
pub async fn run<R: Runtime>(
    workload: &Workload,
    is_interrupted: &AtomicBool,
    mut watch: impl FnMut(&Interval) -> Result<()>,
) -> Result<Report> {
    workload.validate()?;
    let meter = CpuMeter::new(&workload.broker_pid)?;
    let cluster = Cluster::<R>::new(workload.bootstrap.clone(), workload.request_timeout_ms);
    cluster.refresh_brokers().await?;
    let name = create_topic(&cluster, workload).await?;

    let board = Arc::new(Board::new(workload.clone(), name.clone()));
    let mut conductor = Conductor { board: &board, cluster: &cluster, is_interrupted, watch: &mut watch, meter };
    let outcome = conductor.conduct().await;
    board.is_over.store(true, SeqCst);
    if workload.keep_topic {
        return outcome;
    }
    let patience = if outcome.is_ok() { workload.timeout } else { workload.timeout.min(LAST_TRY) };
    let Err(error) = cluster.delete_topic(&name, R::now() + patience).await else { return outcome };
    match outcome {
        Ok(mut report) => {
            report.warnings.push(format!("topic {name} could not be removed: {error}"));
            Ok(report)
        }
        Err(failure) => bail!("{failure:#}; topic {name} could not be removed"),
    }
}

async fn create_topic<R: Runtime>(cluster: &Cluster<R>, workload: &Workload) -> Result<String> {
    let topic = NewTopic {
        name: workload.topic.clone().unwrap_or_else(|| format!("quoll-bench-{:012x}", R::random() >> 16)),
        partitions: workload.partitions as i32,
        replication_factor: workload.replication_factor,
        settings: workload.topic_config.clone(),
    };
    match cluster.create_topic(&topic, R::now() + workload.timeout).await {
        Ok(()) => Ok(topic.name),
        Err(error) if error.code() == Some(ResponseError::TopicAlreadyExists) => {
            bail!("topic {:?} exists already, and a run needs one of its own: choose another --topic", topic.name)
        }
        Err(error) => Err(error).context(format!("cannot create topic {:?}", topic.name)),
    }
}

struct Conductor<'a, R: Runtime> {
    board: &'a Arc<Board>,
    cluster: &'a Cluster<R>,
    is_interrupted: &'a AtomicBool,
    watch: &'a mut dyn FnMut(&Interval) -> Result<()>,
    meter: CpuMeter,
}

impl<R: Runtime> Conductor<'_, R> {
    async fn conduct(&mut self) -> Result<Report> {
        let board = self.board;
        let workload = &board.workload;
        let topic = self.await_leaders().await?;
        let start = self.start_workers(&topic).await?;

        let warm_up = self.phase(Phase::WarmUp, start, Duration::ZERO, workload.warm_up).await?;
        ensure!(!self.should_stop(), "the run was stopped during its warm-up, by a signal or by --max-bytes");
        let end = workload.warm_up + workload.duration;
        let measured = self.phase(Phase::Measuring, start, warm_up.length, end).await?;
        let stop = measured.start + measured.length;
        board.stop_ns.get_or_init(|| stop.min(end).as_nanos() as u64);

        while board.finished_producers.load(SeqCst) < workload.producers {
            self.pause(GLANCE).await?;
        }
        let partitions = self.await_consumers().await?;
        check_totals(workload, &partitions)?;
        let outcome = Outcome {
            measured,
            drained: self.interval(Phase::Draining, start, stop)?,
            unsent_records: board.unsent_records.load(SeqCst),
            checked_records: partitions.iter().map(|partition| partition.read).sum(),
        };
        Ok(Report::new(workload, &topic, outcome))
    }

    /// Waits until every partition is served, so that setting them up is not measured.
    async fn await_leaders(&self) -> Result<Topic> {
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
        let (length, sample, cpu) = Default::default();
        let mut sum = Interval { phase, start: from, length, sample, cpu };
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

    /// Waits until all that was written has been read, or the consumers have stopped making progress.
    async fn await_consumers(&self) -> Result<Vec<PartitionTally>> {
        let workload = &self.board.workload;
        let (mut least_missing, mut deadline) = (u64::MAX, R::now());
        loop {
            self.pause(GLANCE).await?;
            let partitions = self.board.partitions();
            let missing = partitions.iter().map(|partition| partition.written.saturating_sub(partition.read)).sum();
            if missing < least_missing {
                (least_missing, deadline) = (missing, R::now() + workload.timeout);
            }
            if missing == 0 || workload.consumers == 0 || R::now() >= deadline {
                return Ok(partitions);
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

/// Catches what a consumer cannot: records that are lost or doubled at the very end of a partition.
fn check_totals(workload: &Workload, partitions: &[PartitionTally]) -> Result<()> {
    for (index, &PartitionTally { written, read, end_offset, .. }) in partitions.iter().enumerate() {
        let failed = || format!("check failed: partition {index}: {written} records were written");
        ensure!(workload.consumers == 0 || read == written, "{}, but {read} were read", failed());
        ensure!(workload.acks == 0 || end_offset == written as i64, "{}, but took up {end_offset} offsets", failed());
    }
    Ok(())
}
