//! One thread's share of the producers and consumers, and what they have in common.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use quoll_io::Signal;
use quoll_io::runtime::{Instant, Runtime};
use quoll_net::client::{Cluster, RETRY_PAUSE, Topic};

use crate::board::{Board, GLANCE, Tally};
use crate::producer::Producer;
use crate::record::Records;
use crate::{Workload, consumer};

pub(crate) struct Worker<R: Runtime> {
    pub board: Arc<Board>,
    pub records: Records,
    /// Its shared connections are for metadata and producer ids only. Records travel on each client's own.
    pub cluster: Cluster<R>,
    index: usize,
    topic: RefCell<Rc<Topic>>,
    is_topic_doubted: Signal,
}

/// The life of a worker's shard, whose end also ends the tasks on it.
pub(crate) async fn work<R: Runtime>(board: Arc<Board>, index: usize, topic: Topic) {
    let worker = Rc::new(Worker::<R> {
        records: Records::new(board.workload.record_size),
        cluster: board.client.cluster(board.workload.request_timeout_ms),
        board,
        index,
        topic: RefCell::new(Rc::new(topic)),
        is_topic_doubted: Signal::default(),
    });
    worker.spawn(worker.clone().keep_topic_fresh());
    worker.spawn(worker.clone().start_clients());
    while !worker.board.is_over.load(SeqCst) {
        R::sleep(GLANCE).await;
    }
}

impl<R: Runtime> Worker<R> {
    pub(crate) fn workload(&self) -> &Workload {
        &self.board.workload
    }

    pub(crate) fn tally(&self) -> MutexGuard<'_, Tally> {
        self.board.tally(self.index)
    }

    /// The time since the start of the run.
    pub(crate) fn now_ns(&self) -> u64 {
        self.board.start.get().map_or(0, |&start| (R::now() - start).as_nanos() as u64)
    }

    /// The inverse of [`Self::now_ns`], once the run has started.
    pub(crate) fn instant(&self, ns: u64) -> Instant {
        *self.board.start.get().expect("the run has started") + Duration::from_nanos(ns)
    }

    pub(crate) async fn await_start(&self) {
        while self.board.start.get().is_none() {
            R::sleep(GLANCE).await;
        }
        R::sleep_until(self.instant(0)).await;
    }

    pub(crate) fn topic(&self) -> Rc<Topic> {
        self.topic.borrow().clone()
    }

    /// Asks for fresh metadata. However many clients do, the brokers see one request at a time.
    pub(crate) fn doubt_topic(&self) {
        self.is_topic_doubted.raise();
    }

    /// Runs a task whose failure is the run's.
    pub(crate) fn spawn(&self, task: impl Future<Output = Result<()>> + 'static) {
        let board = self.board.clone();
        R::spawn(async move {
            if let Err(error) = task.await {
                board.failure.get_or_init(|| format!("{error:#}"));
            }
        });
    }

    async fn keep_topic_fresh(self: Rc<Self>) -> Result<()> {
        loop {
            self.is_topic_doubted.wait().await;
            match self.cluster.refresh(&self.board.topic).await {
                Ok(topic) => drop(self.topic.replace(topic)),
                // Those who wait for a leader ask again, and give up in their own time.
                Err(error) if error.is_retriable() => {}
                Err(error) => return Err(error).context("cannot look the topic up"),
            }
            R::sleep(RETRY_PAUSE).await;
        }
    }

    async fn start_clients(self: Rc<Self>) -> Result<()> {
        let Workload { consumers, groups, threads, .. } = *self.workload();
        let producers = self.workload().writers();
        let mut ready = Vec::new();
        // Producers and then consumers are dealt out to the workers like cards.
        for client in (self.index..producers + groups * consumers).step_by(threads) {
            match client.checked_sub(producers) {
                None => ready.push(Producer::connect(self.clone(), client).await?),
                Some(consumer) => {
                    self.spawn(consumer::consume(self.clone(), consumer / consumers, consumer % consumers))
                }
            }
        }
        self.board.ready_workers.fetch_add(1, SeqCst);
        self.await_start().await;
        ready.into_iter().for_each(|producer| self.spawn(producer.run()));
        Ok(())
    }
}
