//! Clients at work on some nodes while faults strike, and the reckoning afterwards.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{join, join_all, join5};
use quoll_io::runtime::sim::{Sim, World};
use quoll_io::runtime::{Instant, Runtime};
use quoll_net::client::{Cluster, Connection, Error, RETRY_PAUSE, Target, Topic};
use quoll_wire::ResponseError;

use crate::ledger::Ledger;
use crate::nodes::{self, Host, REQUEST_TIMEOUT, Roles};
use crate::{admin, consumer, dice, leaders, producer};

pub(crate) const TOPIC: &str = "events";
/// How long clients may go on waiting once the faults have ended.
const RECOVERY: Duration = Duration::from_secs(30);

pub(crate) struct Scenario {
    pub(crate) world: World,
    pub(crate) hosts: Vec<Host>,
    pub(crate) factor: usize,
    pub(crate) is_ending: Cell<bool>,
    pub(crate) producer_ids: RefCell<BTreeSet<i64>>,
    ledgers: Vec<RefCell<Ledger>>,
}

/// One client's way to one partition.
pub(crate) struct Lane<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) client: Cluster<Sim>,
    pub(crate) topic: Rc<Topic>,
    pub(crate) partition: usize,
}

/// A deadline that no fault outlasts.
pub(crate) fn patiently() -> Instant {
    Sim::now() + Duration::from_secs(600)
}

impl Scenario {
    pub(crate) fn new(world: World, hosts: Vec<Host>, factor: usize) -> Self {
        let ledgers = (0..dice::within(1..4)).map(|_| RefCell::default()).collect();
        Self { world, hosts, factor, is_ending: Cell::new(false), producer_ids: RefCell::default(), ledgers }
    }

    pub(crate) fn with_partitions(self, count: usize) -> Self {
        Self { ledgers: (0..count).map(|_| RefCell::default()).collect(), ..self }
    }

    /// `faults` must leave every disk and every link sound.
    pub(crate) async fn run(&self, faults: impl Future<Output = ()>) {
        self.run_beside(faults, self.work_and_check()).await;
    }

    /// The same with other clients, which must end soon after [`Self::is_ending`] is set.
    pub(crate) async fn run_beside(&self, faults: impl Future<Output = ()>, clients: impl Future<Output = ()>) {
        let faults = async {
            faults.await;
            self.is_ending.set(true);
            for _ in 0..RECOVERY.as_secs() {
                Sim::sleep(Duration::from_secs(1)).await;
                // One that was told to stop, or whose disk had failed, may have been on its way down.
                self.hosts.iter().for_each(Host::boot);
            }
            panic!("clients are still waiting {RECOVERY:?} after the last fault");
        };
        futures_util::future::select(Box::pin(faults), Box::pin(clients)).await;
    }

    async fn work_and_check(&self) {
        let client = self.client();
        admin::create_topic(&client, TOPIC, self.ledgers.len(), self.factor).await;
        let topic = self.persist(async |_| client.refresh(TOPIC).await).await;
        let lanes = || {
            let lane = |partition| Lane { scenario: self, client: self.client(), topic: topic.clone(), partition };
            (0..self.ledgers.len()).map(lane)
        };
        let (.., topics) = join5(
            join_all(lanes().map(producer::produce)),
            join_all(lanes().map(producer::produce)),
            join(join_all(lanes().map(consumer::consume)), leaders::watch(self)),
            join_all(lanes().filter(|_| dice::one_in(2)).map(admin::delete_records)),
            admin::churn_topics(self),
        )
        .await;
        let replicas = leaders::until_whole(self).await;
        let read_all = lanes().zip(&replicas).map(|(lane, replicas)| consumer::read_all(lane, replicas));
        join(join_all(read_all), self.check_topics(&topics)).await;
    }

    /// Every broker comes to agree on them.
    async fn check_topics(&self, topics: &[(String, bool)]) {
        for host in self.brokers() {
            for (name, must_exist) in topics {
                let has_settled = |found: Result<_, Error>| match found {
                    Ok(_) => *must_exist,
                    Err(error) => !must_exist && error.code() == Some(ResponseError::UnknownTopicOrPartition),
                };
                while !has_settled(nodes::client(&[host]).refresh(name).await) {
                    Sim::sleep(REQUEST_TIMEOUT).await;
                }
            }
        }
    }

    pub(crate) fn client(&self) -> Cluster<Sim> {
        nodes::client(&self.brokers())
    }

    pub(crate) fn host(&self, id: usize) -> &Host {
        &self.hosts[id - 1]
    }

    pub(crate) fn any_broker(&self) -> &Host {
        dice::one_of::<&Host>(&self.brokers())
    }

    pub(crate) fn brokers(&self) -> Vec<&Host> {
        self.hosts.iter().filter(|host| host.roles != Roles::Controller).collect()
    }

    pub(crate) fn ledger(&self, partition: usize) -> RefMut<'_, Ledger> {
        self.ledgers[partition].borrow_mut()
    }

    /// How many records clients have seen.
    pub(crate) fn progress(&self) -> usize {
        self.ledgers.iter().map(|ledger| ledger.borrow().end as usize).sum()
    }

    /// A client's pause between requests.
    pub(crate) async fn think(&self) {
        dice::pause(1000).await;
    }

    /// Repeats `attempt`, which is given a deadline, for as long as its error is retriable.
    pub(crate) async fn persist<T>(&self, attempt: impl AsyncFn(Instant) -> Result<T, Error>) -> T {
        loop {
            match attempt(Sim::now() + REQUEST_TIMEOUT).await {
                Ok(output) => return output,
                Err(error) => assert!(error.is_retriable(), "{error}"),
            }
            Sim::sleep(5 * RETRY_PAUSE).await;
        }
    }
}

impl Lane<'_> {
    pub(crate) fn ledger(&self) -> RefMut<'_, Ledger> {
        self.scenario.ledger(self.partition)
    }

    /// Asks this broker, whether or not it leads.
    pub(crate) async fn ask<T>(
        &self,
        broker: &Host,
        attempt: impl AsyncFn(&Connection<Sim>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        attempt(&*self.client.connection(&broker.address()).await?).await
    }

    pub(crate) async fn ask_leader<T>(&self, attempt: impl AsyncFn(&Connection<Sim>) -> Result<T, Error>) -> T {
        let leader = Target::Leader { topic: TOPIC, partition: self.partition };
        // A broker that wrongly thinks that it leads is seldom met by following the metadata.
        if dice::one_in(4) {
            match self.ask(self.scenario.any_broker(), &attempt).await {
                Ok(output) => return output,
                Err(error) => assert!(error.is_retriable(), "{error}"),
            }
        }
        // One round of retries is short, which leaves time between them and keeps the simulation quick.
        let round = async |_| self.client.retry(leader, Sim::now() + 2 * RETRY_PAUSE, &attempt).await;
        self.scenario.persist(round).await
    }
}
