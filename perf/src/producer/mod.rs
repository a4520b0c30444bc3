//! An idempotent producer that sends as Java's does: one connection to each leader, up to five requests in flight on
//! it, and in each request one batch from every partition that has one ready.

mod lane;
mod links;
mod outbox;
mod source;

use std::future::pending;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use quoll_io::runtime::Runtime;
use quoll_net::client::{Connection, Error, RETRY_PAUSE};
use quoll_wire::ResponseError;
use quoll_wire::client::Produce;
use quoll_wire::messages::ProduceResponse;
use quoll_wire::messages::produce_response::PartitionProduceResponse;

use self::links::Links;
use self::outbox::Outbox;
use crate::board::Tally;
use crate::worker::Worker;

/// Java's `max.request.size`. A larger batch travels alone.
const MAX_REQUEST_BYTES: usize = 1 << 20;
/// However low the rate, a producer notices the stop within this time.
const MAX_SLEEP_NS: u64 = 200_000_000;

pub(crate) struct Producer<R: Runtime> {
    worker: Rc<Worker<R>>,
    outbox: Outbox,
    links: Links<R>,
    /// Partitions that wait for a leader, a connection or a retry.
    parked: Vec<usize>,
    last_error: Error,
    events: FuturesUnordered<LocalBoxFuture<'static, Event<R>>>,
}

enum Event<R: Runtime> {
    Connected {
        link: usize,
        outcome: Result<Connection<R>, Error>,
    },
    /// There is no response with `acks=0`.
    Answered {
        link: usize,
        sent: Vec<Sent>,
        outcome: Result<Option<ProduceResponse>, Error>,
    },
    RetryIsDue,
}

/// A batch in a request.
struct Sent {
    partition: usize,
    records: usize,
    end_sequence: u64,
}

impl<R: Runtime> Producer<R> {
    pub(crate) async fn connect(worker: Rc<Worker<R>>, index: usize) -> Result<Self> {
        let deadline = R::now() + worker.workload().timeout;
        let identity = worker.cluster.new_producer_id(deadline).await.context("cannot get a producer id")?;
        let mut links = Links::new(worker.topic());
        for link in &mut links.all {
            link.connection = Some(worker.cluster.open(&link.address, deadline).await?);
        }
        Ok(Self {
            outbox: Outbox::new(worker.workload(), index, identity),
            worker,
            links,
            parked: Vec::new(),
            last_error: ResponseError::LeaderNotAvailable.into(),
            // With this in it, waiting for the next event waits even when there is none to come.
            events: [pending().boxed_local()].into_iter().collect(),
        })
    }

    /// Produces until the stop, and then until everything has been acknowledged.
    pub(crate) async fn run(mut self) -> Result<()> {
        let board = self.worker.board.clone();
        loop {
            let (now_ns, stop_ns) = (self.worker.now_ns(), board.stop_ns.get().copied());
            self.outbox.fill(&self.worker, now_ns, stop_ns);
            self.send_what_is_ready(now_ns);
            if let Some(stop_ns) = stop_ns
                && self.outbox.unacknowledged_records == 0
                && self.outbox.source.due_ns(now_ns, Some(stop_ns)).is_none()
            {
                board.unsent_records.fetch_add(self.outbox.source.overdue(stop_ns), SeqCst);
                board.finished_producers.fetch_add(1, SeqCst);
                // Closing could reset a connection that has unanswered records still to deliver.
                return pending().await;
            }

            R::yield_if_needed().await;
            let wake_ns = self.outbox.wake_ns(now_ns, stop_ns).map(|wake_ns| wake_ns.min(now_ns + MAX_SLEEP_NS));
            let mut event = match wake_ns {
                Some(wake_ns) => R::before(self.worker.instant(wake_ns), self.events.next()).await.flatten(),
                None => self.events.next().await,
            };
            while let Some(next) = event {
                self.handle(next)?;
                event = self.events.next().now_or_never().flatten();
            }
        }
    }

    fn send_what_is_ready(&mut self, now_ns: u64) {
        self.list_changed(now_ns);
        for index in 0..self.links.all.len() {
            while let link = &self.links.all[index]
                && link.in_flight < self.worker.workload().in_flight
                && !link.ready.is_empty()
            {
                self.send_request(index, now_ns);
                self.list_changed(now_ns);
            }
        }
    }

    /// Puts each partition that can now send on its leader's list, or else parks it.
    fn list_changed(&mut self, now_ns: u64) {
        let mut changed = std::mem::take(&mut self.outbox.changed);
        for partition in changed.drain(..) {
            let lane = &mut self.outbox.lanes[partition];
            if lane.is_listed || !lane.can_send(now_ns) {
                continue;
            }
            lane.is_listed = true;
            let route = if lane.is_in_flight() { Some(lane.link) } else { self.links.route(partition) };
            match route {
                Some(link) if self.links.all[link].is_open() => self.links.all[link].ready.push_back(partition),
                Some(link) => {
                    self.reconnect(link);
                    self.park(partition);
                }
                None => self.park(partition),
            }
        }
        self.outbox.changed = changed;
    }

    fn send_request(&mut self, index: usize, now_ns: u64) {
        let (workload, link, outbox) = (self.worker.workload(), &mut self.links.all[index], &mut self.outbox);
        let mut room = if workload.no_batching { 0 } else { MAX_REQUEST_BYTES };
        let most = if workload.no_batching { 1 } else { link.ready.len() };
        let (mut sent, mut batches) = (Vec::with_capacity(most), Vec::with_capacity(most));
        while let Some(partition) =
            link.ready.pop_front_if(|partition| sent.is_empty() || outbox.lanes[*partition].next_bytes() <= room)
        {
            let lane = &mut outbox.lanes[partition];
            lane.is_listed = false;
            outbox.changed.push(partition);
            if lane.can_send(now_ns) && (link.connection.as_ref()).is_some_and(Connection::is_open) {
                let batch = lane.send(outbox.identity, index, now_ns);
                room = room.saturating_sub(batch.bytes.len());
                outbox.unsent_records -= batch.records;
                sent.push(Sent { partition, records: batch.records, end_sequence: batch.end_sequence });
                batches.push((partition as i32, batch.bytes.clone()));
            }
        }
        let Some(connection) = link.connection.as_ref().filter(|_| !sent.is_empty()) else { return };
        let request = Produce {
            acks: workload.acks,
            timeout_ms: workload.request_timeout_ms.as_millis() as i32,
            topic: &self.links.topic.name,
            topic_id: self.links.topic.id,
            batches,
        };
        let answer = connection.produce(request, self.worker.instant(now_ns) + workload.request_timeout_ms);
        self.events.push(answer.map(move |outcome| Event::Answered { link: index, sent, outcome }).boxed_local());
        link.in_flight += 1;
    }

    fn reconnect(&mut self, index: usize) {
        let link = &mut self.links.all[index];
        if !std::mem::replace(&mut link.is_connecting, true) {
            let (address, deadline) = (link.address.clone(), R::now() + self.worker.workload().request_timeout_ms);
            let worker = self.worker.clone();
            self.events.push(Box::pin(async move {
                Event::Connected { link: index, outcome: worker.cluster.open(&address, deadline).await }
            }));
        }
    }

    fn park(&mut self, partition: usize) {
        if self.parked.is_empty() {
            self.worker.doubt_topic();
            self.events.push(R::sleep(RETRY_PAUSE).map(|()| Event::RetryIsDue).boxed_local());
        }
        self.outbox.lanes[partition].is_listed = true;
        self.parked.push(partition);
    }

    fn handle(&mut self, event: Event<R>) -> Result<()> {
        let worker = self.worker.clone();
        let now_ns = worker.now_ns();
        match event {
            Event::Connected { link, outcome } => {
                self.links.all[link].is_connecting = false;
                match outcome {
                    Ok(connection) => self.links.all[link].connection = Some(connection),
                    Err(error) if error.is_retriable() => self.last_error = error,
                    Err(error) => bail!(error),
                }
            }
            Event::Answered { link, sent, outcome } => {
                self.links.all[link].in_flight -= 1;
                self.outbox.prefetch_lanes(sent.iter().map(|batch| batch.partition));
                let outcome = outcome.map(|response| response.map(by_partition));
                let mut tally = worker.tally();
                tally.sample.requests += 1;
                for batch in sent {
                    let base_offset = match &outcome {
                        Ok(Some(results)) => base_offset(results, batch.partition)?,
                        Ok(None) => Ok(0),
                        Err(error) => Err(error.clone()),
                    };
                    self.settle(batch, base_offset, now_ns, &mut tally)?;
                }
            }
            Event::RetryIsDue => self.retry_parked(now_ns)?,
        }
        Ok(())
    }

    fn settle(&mut self, sent: Sent, base_offset: Result<i64, Error>, now_ns: u64, tally: &mut Tally) -> Result<()> {
        let Sent { partition, records, end_sequence } = sent;
        let lane = &mut self.outbox.lanes[partition];
        match base_offset {
            Ok(base_offset) => {
                for batch in lane.acknowledge(end_sequence) {
                    self.outbox.unacknowledged_records -= batch.records;
                    tally.count_written(partition, batch.timing.ripe_ns, batch.timing.due_ns(), now_ns);
                }
                let end_offset = &mut tally.partitions[partition].end_offset;
                *end_offset = base_offset.saturating_add(records as i64).max(*end_offset);
            }
            Err(error) => match (lane.fail(end_sequence), error.code()) {
                (true, Some(ResponseError::OutOfOrderSequenceNumber)) => {
                    bail!("check failed: partition {partition}: acknowledged records are lost: {error}")
                }
                // It only followed one that failed.
                (false, Some(ResponseError::OutOfOrderSequenceNumber)) => {}
                _ if error.is_retriable() => self.last_error = error,
                _ => bail!("cannot write to partition {partition}: {error}"),
            },
        }
        let Some(again) = lane.rewind() else {
            self.outbox.changed.push(partition);
            return Ok(());
        };
        tally.sample.retried_batches += again.len() as u64;
        self.outbox.unsent_records += again.map(|batch| batch.records).sum::<usize>();
        // It may be on the list of a link that is no longer the right one.
        if lane.is_listed {
            self.links.all[lane.link].ready.retain(|&listed| listed != partition);
        }
        if !(lane.is_listed && self.parked.contains(&partition)) {
            self.park(partition);
        }
        Ok(())
    }

    fn retry_parked(&mut self, now_ns: u64) -> Result<()> {
        let timeout = self.worker.workload().timeout;
        self.links.follow(self.worker.topic());
        for partition in self.parked.drain(..) {
            let lane = &mut self.outbox.lanes[partition];
            if lane.oldest_ripe_ns().is_some_and(|ripe_ns| now_ns > ripe_ns + timeout.as_nanos() as u64) {
                bail!("partition {partition} acknowledged nothing for {timeout:?}: {}", self.last_error);
            }
            lane.is_listed = false;
            self.outbox.changed.push(partition);
        }
        Ok(())
    }
}

fn by_partition(mut response: ProduceResponse) -> Vec<PartitionProduceResponse> {
    let mut results = response.responses.pop().map(|topic| topic.partition_responses).unwrap_or_default();
    results.sort_unstable_by_key(|result| result.index);
    results
}

/// The outer error is the broker's breach of the protocol, and the inner one its answer.
fn base_offset(results: &[PartitionProduceResponse], partition: usize) -> Result<Result<i64, Error>> {
    let found = results.binary_search_by_key(&(partition as i32), |result| result.index);
    let result = &results[found.map_err(|_| anyhow!("the broker left partition {partition} out of its answer"))?];
    Ok(Error::check(result.error_code, result.error_message.as_ref()).map(|()| result.base_offset))
}
