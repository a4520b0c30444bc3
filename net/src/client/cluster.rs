//! Finds brokers and leaders from a bootstrap list, keeps a connection to each, and retries.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::ResponseError;
use quoll_wire::messages::metadata_request::MetadataRequestTopic;
use quoll_wire::messages::metadata_response::MetadataResponseTopic;
use quoll_wire::messages::{FindCoordinatorRequest, MetadataRequest, MetadataResponse, TopicName};
use quoll_wire::protocol::Request;

use super::connection::CLIENT_ID;
use super::{Address, Connection, Error, Security, Topic};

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
    /// Of the group with this name.
    Coordinator(&'a str),
    Leader {
        topic: &'a str,
        partition: usize,
    },
}

/// What one leader has said of each partition.
pub(super) type Answers<T> = Vec<(i32, Result<T, Error>)>;

/// Tasks on one shard may share it. They then share its connections, where a parked fetch delays what follows it.
pub struct Cluster<R: Runtime> {
    bootstrap: Vec<Address>,
    client_id: String,
    security: Security,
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
            client_id: CLIENT_ID.to_owned(),
            security: Security::default(),
            request_timeout,
            brokers: RefCell::default(),
            controller: Cell::new(-1),
            topics: RefCell::default(),
            connections: RefCell::default(),
            turn: Cell::new(0),
        }
    }

    pub fn with_client_id(self, client_id: String) -> Self {
        Self { client_id, ..self }
    }

    pub fn with_security(self, security: Security) -> Self {
        Self { security, ..self }
    }

    /// A connection that is the caller's alone.
    pub async fn open(&self, address: &Address, deadline: Instant) -> Result<Connection<R>, Error> {
        Connection::open_as(&self.client_id, &self.security, address, deadline).await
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
        self.metadata(Some(Vec::new())).await.map(drop)
    }

    /// Learns the brokers and one topic afresh, without creating it.
    pub async fn refresh(&self, name: &str) -> Result<Rc<Topic>, Error> {
        let told = self.describe_topic(name).await?;
        let known = self.topic(name);
        let learned = Topic::learn(topic_name(name), told, &self.brokers.borrow(), known.as_deref());
        let topic = known.filter(|known| **known == learned).unwrap_or_else(|| Rc::new(learned));
        self.topics.borrow_mut().insert(name.to_owned(), topic.clone());
        Ok(topic)
    }

    /// One broker's view of a topic.
    pub async fn describe_topic(&self, name: &str) -> Result<MetadataResponseTopic, Error> {
        let wanted = vec![MetadataRequestTopic::default().with_name(Some(topic_name(name)))];
        let told = self.metadata(Some(wanted)).await?.topics.pop().ok_or(ResponseError::UnknownTopicOrPartition)?;
        Error::check(told.error_code, None).map(|()| told)
    }

    pub async fn list_topics(&self) -> Result<Vec<MetadataResponseTopic>, Error> {
        Ok(self.metadata(None).await?.topics)
    }

    /// The shared connection to a broker, opened anew if it has failed.
    pub async fn connection(&self, address: &Address) -> Result<Rc<Connection<R>>, Error> {
        if let Some(connection) = self.connections.borrow().get(address).filter(|connection| connection.is_open()) {
            return Ok(connection.clone());
        }
        let connection = Rc::new(self.open(address, self.attempt_deadline()).await?);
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
            let response = connection.send(request, self.attempt_deadline()).await?;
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
                Ok(answer) => return Ok(answer),
                Err(error) => pause_or_give_up::<R>(error, deadline).await?,
            }
        }
    }

    /// Asks all leaders at once, each about its own partitions, and retries those partitions that fail.
    pub(super) async fn ask_leaders<T>(
        &self,
        name: &str,
        mut pending: BTreeSet<usize>,
        deadline: Instant,
        ask: impl AsyncFn(&Connection<R>, &Topic, &[usize]) -> Result<Answers<T>, Error>,
    ) -> Result<BTreeMap<usize, T>, Error> {
        let (mut answers, mut known) = (BTreeMap::new(), self.topic(name));
        while !pending.is_empty() {
            let round = async {
                let topic = match known.take() {
                    Some(topic) => topic,
                    None => self.refresh(name).await?,
                };
                let mut by_leader: BTreeMap<_, Vec<_>> = BTreeMap::new();
                pending.iter().for_each(|&index| by_leader.entry(topic.leader(index)).or_default().push(index));
                let asked = by_leader.into_iter().map(async |(leader, led)| match leader {
                    Some(leader) => ask(&*self.connection(leader).await?, &topic, &led).await,
                    None => Ok(vec![(led[0] as i32, Err(ResponseError::LeaderNotAvailable.into()))]),
                });
                let mut failures = Vec::new();
                for told in join_all(asked).await {
                    for (index, outcome) in told.map_err(|error| failures.push(error)).unwrap_or_default() {
                        match outcome {
                            Ok(answer) if pending.remove(&(index as usize)) => {
                                answers.insert(index as usize, answer);
                            }
                            Ok(_) => {}
                            Err(error) => failures.push(error.in_partition(index)),
                        }
                    }
                }
                let Some(&first) = pending.first() else { return Ok(()) };
                let left_out = || Error::from(ResponseError::UnknownServerError).in_partition(first as i32);
                Err(failures.into_iter().min_by_key(Error::is_retriable).unwrap_or_else(left_out))
            };
            if let Err(error) = round.await {
                pause_or_give_up::<R>(error, deadline).await?;
            }
        }
        Ok(answers)
    }

    pub(super) fn attempt_deadline(&self) -> Instant {
        R::now() + self.request_timeout
    }

    fn locate(&self, target: Target<'_>) -> Option<Address> {
        let brokers = self.brokers.borrow();
        let any = || brokers.values().cycle().nth(self.turn.get() % brokers.len().max(1));
        match target {
            Target::AnyBroker => any().cloned(),
            Target::Controller => brokers.get(&self.controller.get()).or_else(any).cloned(),
            Target::Coordinator(_) => None,
            Target::Leader { topic, partition } => self.topic(topic)?.leader(partition).cloned(),
        }
    }

    async fn relocate(&self, target: Target<'_>) -> Result<Address, Error> {
        match target {
            Target::Leader { topic, .. } => drop(self.refresh(topic).await?),
            Target::Coordinator(group) => return self.find_coordinator(group).await,
            Target::AnyBroker | Target::Controller => self.refresh_brokers().await?,
        }
        Ok(self.locate(target).ok_or(ResponseError::LeaderNotAvailable)?)
    }

    async fn find_coordinator(&self, group: &str) -> Result<Address, Error> {
        self.refresh_brokers().await?;
        let any = self.locate(Target::AnyBroker).ok_or(ResponseError::CoordinatorNotAvailable)?;
        let connection = self.connection(&any).await?;
        // Later versions differ only in taking many groups.
        let version = connection.version::<FindCoordinatorRequest>()?.min(3);
        let request = FindCoordinatorRequest::default().with_key(group.to_owned().into());
        let found = connection.send_version(version, &request, self.attempt_deadline()).await?;
        Error::check(found.error_code, found.error_message.as_ref())?;
        let port = found.port.try_into().map_err(|_| ResponseError::CoordinatorNotAvailable)?;
        Ok(Address { host: found.host.to_string(), port })
    }

    /// `None` asks for all topics.
    async fn metadata(&self, topics: Option<Vec<MetadataRequestTopic>>) -> Result<MetadataResponse, Error> {
        let request = MetadataRequest::default().with_topics(topics).with_allow_auto_topic_creation(false);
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
            asked.extend(
                unasked
                    .next()
                    .map(async |address| self.connection(address).await?.send(request, self.attempt_deadline()).await),
            );
            match R::before(R::now() + HEAD_START, asked.next()).await.flatten() {
                Some(Ok(response)) => return Ok(response),
                Some(Err(error)) if asked.is_empty() && unasked.peek().is_none() => return Err(error),
                Some(Err(_)) | None => {}
            }
        }
    }
}

pub(super) fn topic_name(name: &str) -> TopicName {
    TopicName(name.to_owned().into())
}

pub(super) fn ms_until<R: Runtime>(deadline: Instant) -> i32 {
    (deadline - R::now()).as_millis().try_into().unwrap_or(i32::MAX)
}

/// Returns the error unless another attempt may go better.
pub(super) async fn pause_or_give_up<R: Runtime>(error: Error, deadline: Instant) -> Result<(), Error> {
    if !error.is_retriable() || R::now() + RETRY_PAUSE >= deadline {
        return Err(error);
    }
    R::sleep(RETRY_PAUSE).await;
    Ok(())
}
