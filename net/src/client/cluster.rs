//! Finds brokers and leaders from a bootstrap list, keeps a connection to each, and retries.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::ResponseError;
use quoll_wire::messages::metadata_request::MetadataRequestTopic;
use quoll_wire::messages::{MetadataRequest, MetadataResponse, TopicName};
use quoll_wire::protocol::Request;

use super::{Address, Connection, Error, Topic};

/// How long to wait before trying again.
pub const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// How long a broker has to give metadata before the next one is asked too, so that a frozen one costs little.
const HEAD_START: Duration = Duration::from_millis(100);

/// Who is to answer a request.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    AnyBroker,
    /// The broker that takes admin writes.
    Controller,
    Leader {
        topic: &'a str,
        partition: usize,
    },
}

/// Tasks on one shard may share it. They then share its connections, where a parked fetch delays what follows it.
pub struct Cluster<R: Runtime> {
    bootstrap: Vec<Address>,
    request_timeout: Duration,
    brokers: RefCell<BTreeMap<i32, Address>>,
    controller: Cell<i32>,
    topics: RefCell<BTreeMap<String, Rc<Topic>>>,
    connections: RefCell<BTreeMap<Address, Rc<Connection<R>>>>,
    /// Brokers are asked in turn, so one that is cut off from the rest cannot mislead us for long.
    turn: Cell<usize>,
}

impl<R: Runtime> Cluster<R> {
    /// Connects to nothing yet. `request_timeout` limits each single attempt.
    pub fn new(bootstrap: Vec<Address>, request_timeout: Duration) -> Self {
        assert!(!bootstrap.is_empty(), "a cluster needs a bootstrap address");
        Self {
            bootstrap,
            request_timeout,
            brokers: RefCell::default(),
            controller: Cell::new(-1),
            topics: RefCell::default(),
            connections: RefCell::default(),
            turn: Cell::new(0),
        }
    }

    /// The live brokers by node id, as of the last refresh.
    pub fn brokers(&self) -> BTreeMap<i32, Address> {
        self.brokers.borrow().clone()
    }

    /// The topic as of its last refresh. It stays the same `Rc` until something about it changes.
    pub fn topic(&self, name: &str) -> Option<Rc<Topic>> {
        self.topics.borrow().get(name).cloned()
    }

    /// Learns the brokers afresh. Fails only if none of them answers.
    pub async fn refresh_brokers(&self) -> Result<(), Error> {
        self.metadata(Vec::new()).await.map(drop)
    }

    /// Learns the brokers and one topic afresh, without creating it.
    pub async fn refresh(&self, name: &str) -> Result<Rc<Topic>, Error> {
        let wire_name = TopicName(name.to_owned().into());
        let wanted = MetadataRequestTopic::default().with_name(Some(wire_name.clone()));
        let told = self.metadata(vec![wanted]).await?.topics.pop().ok_or(ResponseError::UnknownTopicOrPartition)?;
        Error::check(told.error_code, None)?;
        let known = self.topic(name);
        let learned = Topic::learn(wire_name, told, &self.brokers.borrow(), known.as_deref());
        let topic = known.filter(|known| **known == learned).unwrap_or_else(|| Rc::new(learned));
        self.topics.borrow_mut().insert(name.to_owned(), topic.clone());
        Ok(topic)
    }

    /// The shared connection to a broker, opened anew if it has failed.
    pub async fn connection(&self, address: &Address) -> Result<Rc<Connection<R>>, Error> {
        if let Some(connection) = self.connections.borrow().get(address).filter(|connection| connection.is_open()) {
            return Ok(connection.clone());
        }
        let connection = Rc::new(Connection::open(address, R::now() + self.request_timeout).await?);
        let mut connections = self.connections.borrow_mut();
        connections.retain(|_, connection| connection.is_open());
        // Another task may have got there first.
        Ok(connections.entry(address.clone()).or_insert(connection).clone())
    }

    /// Sends `request` until `error_code` finds none in the answer, or one that is not retriable.
    pub async fn ask<T: Request>(
        &self,
        target: Target<'_>,
        request: &T,
        deadline: Instant,
        error_code: impl Fn(&T::Response) -> i16,
    ) -> Result<T::Response, Error> {
        self.retry(target, deadline, async |connection| {
            let response = connection.send(request, R::now() + self.request_timeout).await?;
            Error::check(error_code(&response), None).map(|()| response)
        })
        .await
    }

    /// Repeats `attempt` after each retriable error, with fresh metadata. None is begun after the deadline: the
    /// last one's error is returned.
    pub async fn retry<T>(
        &self,
        target: Target<'_>,
        deadline: Instant,
        attempt: impl AsyncFn(&Connection<R>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut address = self.locate(target);
        loop {
            let outcome = async {
                let address = match address.take() {
                    Some(address) => address,
                    None => self.relocate(target).await?,
                };
                attempt(&*self.connection(&address).await?).await
            };
            match outcome.await {
                Err(error) if error.is_retriable() && R::now() + RETRY_PAUSE < deadline => R::sleep(RETRY_PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    fn locate(&self, target: Target<'_>) -> Option<Address> {
        let brokers = self.brokers.borrow();
        let any = || brokers.values().cycle().nth(self.turn.get() % brokers.len().max(1));
        match target {
            Target::AnyBroker => any().cloned(),
            Target::Controller => brokers.get(&self.controller.get()).or_else(any).cloned(),
            Target::Leader { topic, partition } => self.topic(topic)?.leader(partition).cloned(),
        }
    }

    async fn relocate(&self, target: Target<'_>) -> Result<Address, Error> {
        match target {
            Target::Leader { topic, .. } => drop(self.refresh(topic).await?),
            Target::AnyBroker | Target::Controller => self.refresh_brokers().await?,
        }
        Ok(self.locate(target).ok_or(ResponseError::LeaderNotAvailable)?)
    }

    async fn metadata(&self, topics: Vec<MetadataRequestTopic>) -> Result<MetadataResponse, Error> {
        let request = MetadataRequest::default().with_topics(Some(topics)).with_allow_auto_topic_creation(false);
        let response = self.first_answer(&request).await?;
        let brokers = response.brokers.iter().filter_map(|broker| {
            Some((broker.node_id.0, Address { host: broker.host.to_string(), port: broker.port.try_into().ok()? }))
        });
        self.brokers.replace(brokers.collect());
        self.controller.set(response.controller_id.0);
        Ok(response)
    }

    async fn first_answer(&self, request: &MetadataRequest) -> Result<MetadataResponse, Error> {
        let known: BTreeSet<_> = self.brokers.borrow().values().chain(&self.bootstrap).cloned().collect();
        let turn = self.turn.replace(self.turn.get().wrapping_add(1));
        let mut unasked = known.iter().cycle().skip(turn % known.len()).take(known.len()).peekable();
        let mut asked = FuturesUnordered::new();
        loop {
            asked.extend(unasked.next().map(async |address| {
                self.connection(address).await?.send(request, R::now() + self.request_timeout).await
            }));
            match R::before(R::now() + HEAD_START, asked.next()).await.flatten() {
                Some(Ok(response)) => return Ok(response),
                Some(Err(error)) if asked.is_empty() && unasked.peek().is_none() => return Err(error),
                Some(Err(_)) | None => {}
            }
        }
    }
}
