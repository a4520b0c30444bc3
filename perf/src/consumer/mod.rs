//! A consumer of a fixed share of the partitions, with one fetch in flight to each of their leaders.

mod audit;
mod session;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use quoll_io::runtime::Runtime;
use quoll_net::client::{Address, Cluster, Connection, Error, RETRY_PAUSE, Topic};
use quoll_wire::ResponseError;
use quoll_wire::batch::{self, Header};

use self::audit::Audit;
use self::session::{MAX_WAIT, Session};
use crate::Workload;
use crate::board::GLANCE;
use crate::worker::Worker;

/// The session epoch of a fetch that wants no session.
const NO_SESSION: i32 = -1;
/// Java's `auto.commit.interval.ms`.
const COMMIT_INTERVAL: Duration = Duration::from_secs(5);

struct Consumer<R: Runtime> {
    worker: Rc<Worker<R>>,
    group: usize,
    /// How old a record must be before it is read.
    behind: Option<Duration>,
    /// By partition.
    audits: BTreeMap<usize, RefCell<Audit>>,
}

/// Reads until the worker ends, and starts fetching from each broker that comes to lead one of its partitions.
pub(crate) async fn consume<R: Runtime>(worker: Rc<Worker<R>>, group: usize, index: usize) -> Result<()> {
    let Workload { partitions, consumers, producers, groups, behind, read_only, .. } = *worker.workload();
    let audit = |partition| (partition, RefCell::new(Audit::new(partition, producers)));
    let audits = (index..partitions).step_by(consumers).map(audit).collect();
    let consumer = Rc::new(Consumer { worker, group, behind: behind.filter(|_| group == groups - 1), audits });
    let (worker, mut leaders) = (&consumer.worker, BTreeSet::new());
    if let Some(name) = worker.workload().group_names(&worker.board.topic).into_iter().nth(group) {
        worker.spawn(consumer.clone().keep_committing(name));
    }
    if read_only || consumer.behind.is_some() {
        worker.await_start().await;
        consumer.hold_back(consumer.behind.unwrap_or_default()).await;
    }
    loop {
        let (topic, mut lacks_leader) = (worker.topic(), false);
        for &partition in consumer.audits.keys() {
            match topic.leader(partition) {
                Some(leader) if leaders.insert(leader.clone()) => worker.spawn(consumer.clone().follow(leader.clone())),
                Some(_) => {}
                None => lacks_leader = true,
            }
        }
        while Rc::ptr_eq(&topic, &worker.topic()) {
            if lacks_leader {
                worker.doubt_topic();
            }
            R::sleep(RETRY_PAUSE).await;
        }
    }
}

impl<R: Runtime> Consumer<R> {
    async fn keep_committing(self: Rc<Self>, group: String) -> Result<()> {
        let worker = &self.worker;
        worker.await_start().await;
        loop {
            R::sleep(COMMIT_INTERVAL).await;
            let offsets = self.audits.iter().map(|(&partition, audit)| (partition, audit.borrow().position));
            let offsets = BTreeMap::from([(worker.board.topic.clone(), offsets.collect())]);
            let committed = worker.cluster.commit_offsets(&group, &offsets, R::now() + worker.workload().timeout);
            committed.await.with_context(|| format!("cannot commit the offsets of group {group}"))?;
        }
    }

    /// Waits, but no longer than the load lasts.
    async fn hold_back(&self, span: Duration) {
        let end = R::now() + span;
        while R::now() < end && !self.worker.board.is_all_written() {
            R::sleep_until(end.min(R::now() + GLANCE)).await;
        }
    }

    async fn follow(self: Rc<Self>, leader: Address) -> Result<()> {
        let new_session = || Session::new(self.worker.topic(), &leader, self.audits.keys().copied());
        let (mut session, mut connection) = (new_session(), None);
        loop {
            if !Rc::ptr_eq(&session.topic, &self.worker.topic()) {
                session = new_session().replacing(&session);
            }
            if session.offsets.is_empty() {
                R::sleep(RETRY_PAUSE).await;
            } else if let Err(error) = self.fetch(&leader, &mut connection, &mut session).await {
                if !error.downcast_ref().is_some_and(Error::is_retriable) {
                    return Err(error);
                }
                session.restart();
                self.worker.doubt_topic();
                R::sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn fetch(&self, leader: &Address, kept: &mut Option<Connection<R>>, session: &mut Session) -> Result<()> {
        let deadline = R::now() + self.worker.workload().request_timeout_ms;
        let connection = match kept.take().filter(Connection::is_open) {
            Some(connection) => kept.insert(connection),
            None => kept.insert(self.worker.cluster.open(leader, deadline).await?),
        };
        let request = session.request(|partition| self.audits[&partition].borrow().position);
        let response = connection.send(&request, deadline + MAX_WAIT).await?;
        let arrival_ns = self.worker.now_ns();
        Error::check(response.error_code, None).context("cannot fetch")?;
        session.note_answer(response.session_id);

        let mut outcome = Ok(());
        for data in response.responses.into_iter().flat_map(|topic| topic.partitions) {
            let partition = data.partition_index as usize;
            let offset =
                *session.offsets.get(&partition).context("the broker sent a partition that was not asked for")?;
            if let Err(error) = Error::check(data.error_code, None) {
                let is_fatal = !error.is_retriable();
                outcome = Err(error).context(format!("cannot read partition {partition} at offset {offset}"));
                if is_fatal {
                    break;
                }
            } else if let Some(records) = data.records.filter(|records| !records.is_empty()) {
                if let Some(behind) = self.behind {
                    self.hold_back(behind.saturating_sub(age::<R>(records.clone()))).await;
                }
                self.read(partition, offset, records, arrival_ns)?;
                session.note_moved(partition);
                R::yield_if_needed().await;
            }
        }
        outcome
    }

    fn read(&self, partition: usize, offset: i64, batches: Bytes, arrival_ns: u64) -> Result<()> {
        let mut audit = self.audits[&partition].borrow_mut();
        // While a partition changes hands, both leaders may be asked for the same records.
        if audit.position != offset {
            return Ok(());
        }
        let mut tally = self.worker.tally();
        let read_only = self.worker.workload().read_only;
        let is_timed = self.behind.is_none() && !read_only;
        for batch in batch::split(batches) {
            let checked = audit.read(&batch, &self.worker.records, |due_ns, records| {
                if is_timed {
                    tally.sample.end_to_end_ns.saturating_record_n(arrival_ns.saturating_sub(due_ns), records);
                }
            });
            checked.map_err(|fault| match read_only {
                true => anyhow!("{fault} (--record-size and --producers must be those of the run that wrote it)"),
                false => fault,
            })?;
        }
        tally.count_read(self.group, partition, (audit.position - offset) as u64, self.worker.now_ns());
        Ok(())
    }
}

/// Of the newest record.
fn age<R: Runtime>(batches: Bytes) -> Duration {
    let newest_ms = batch::split(batches).filter_map(|batch| Some(Header::of(&batch)?.max_timestamp())).max();
    Duration::from_millis(R::wall_clock_ms().saturating_sub(newest_ms.unwrap_or(0)).try_into().unwrap_or(0))
}

/// Returns the topic if every one of its partitions has a leader that serves it.
pub(crate) async fn probe<R: Runtime>(cluster: &Cluster<R>, name: &str, workload: &Workload) -> Result<Topic, Error> {
    let topic = cluster.refresh(name).await?;
    let leaders: Option<BTreeSet<_>> = (0..workload.partitions).map(|partition| topic.leader(partition)).collect();
    for leader in leaders.ok_or(ResponseError::LeaderNotAvailable)? {
        let request = Session::new(topic.clone(), leader, 0..workload.partitions).request(|_| 0);
        let request = request.with_max_wait_ms(0).with_session_epoch(NO_SESSION);
        let response = cluster.connection(leader).await?.send(&request, R::now() + workload.request_timeout_ms).await?;
        Error::check(response.error_code, None)?;
        let mut partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
        partitions.try_for_each(|partition| Error::check(partition.error_code, None))?;
    }
    Ok(Topic::clone(&topic))
}
