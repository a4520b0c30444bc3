//! One connection to one broker, with requests pipelined.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::rc::Rc;

use bytes::Bytes;
use futures_channel::oneshot;
use futures_util::future::select;
use quoll_io::Signal;
use quoll_io::runtime::{Instant, Runtime, Stream};
use quoll_wire::api::SERVED;
use quoll_wire::client::{decode_response, encode_request};
use quoll_wire::messages::api_versions_response::ApiVersion;
use quoll_wire::messages::{ApiVersionsRequest, ProduceRequest};
use quoll_wire::protocol::Request;

use super::{Address, Error};
use crate::frames::{FrameReader, dial, write_chunks};

pub(super) const CLIENT_ID: &str = "quoll";
/// Above what a broker with Kafka's default limits sends, and below what the text of an HTTP answer reads as.
const MAX_RESPONSE_BYTES: usize = 256 << 20;
/// A broker that is this far behind counts as unreachable.
const MAX_PENDING: usize = 4096;

/// Any failure, a missed deadline too, closes the connection and fails all that wait on it. So does dropping it.
pub struct Connection<R: Runtime> {
    line: Rc<Line<R>>,
    offered: Vec<ApiVersion>,
}

/// What a connection shares with the task that reads and writes for it.
struct Line<R: Runtime> {
    address: Address,
    client_id: String,
    stream: R::Stream,
    next_correlation_id: Cell<i32>,
    unwritten: RefCell<VecDeque<Bytes>>,
    has_unwritten: Signal,
    /// Those who wait for an answer, in request order.
    awaiting_answer: RefCell<VecDeque<oneshot::Sender<Bytes>>>,
    /// Those who wait only for `unwritten` to be written.
    awaiting_write: RefCell<VecDeque<oneshot::Sender<Bytes>>>,
    failure: OnceCell<Error>,
}

impl<R: Runtime> Connection<R> {
    /// Connects, and asks which versions the broker speaks.
    pub async fn open(address: &Address, deadline: Instant) -> Result<Self, Error> {
        Self::open_as(CLIENT_ID, address, deadline).await
    }

    pub(super) async fn open_as(client_id: &str, address: &Address, deadline: Instant) -> Result<Self, Error> {
        let stream = R::before(deadline, dial::<R>(&address.host, address.port))
            .await
            .ok_or_else(|| Error::TimedOut { address: address.clone() })?
            .map_err(|error| Error::Unreachable { address: address.clone(), reason: error.to_string() })?;
        let line = Rc::new(Line {
            address: address.clone(),
            client_id: client_id.to_owned(),
            stream,
            next_correlation_id: Cell::new(0),
            unwritten: RefCell::default(),
            has_unwritten: Signal::default(),
            awaiting_answer: RefCell::default(),
            awaiting_write: RefCell::default(),
            failure: OnceCell::new(),
        });
        R::spawn(line.clone().run());
        let mut connection = Self { line, offered: Vec::new() };
        // Every broker answers version 0, and later ones add nothing that we use.
        let versions = connection.send_version(0, &ApiVersionsRequest::default(), deadline).await?;
        Error::check(versions.error_code, None)?;
        connection.offered = versions.api_keys;
        Ok(connection)
    }

    pub fn is_open(&self) -> bool {
        self.line.failure.get().is_none()
    }

    /// The newest version of a request that both sides speak.
    pub fn version<T: Request>(&self) -> Result<i16, Error> {
        let ours = SERVED.iter().find(|api| api.key as i16 == T::KEY);
        let theirs = self.offered.iter().find(|api| api.api_key == T::KEY);
        ours.zip(theirs)
            .map(|(ours, theirs)| (ours.min.max(theirs.min_version), ours.max.min(theirs.max_version)))
            .and_then(|(oldest, newest)| (oldest <= newest).then_some(newest))
            .ok_or_else(|| self.line.misspoke(format!("it offers no usable version of API {}", T::KEY)))
    }

    /// Queues the request at once, so requests leave in the order of the calls, whenever their futures are polled.
    pub fn send<T: Request>(
        &self,
        request: &T,
        deadline: Instant,
    ) -> impl Future<Output = Result<T::Response, Error>> + use<R, T> {
        self.exchange(self.version::<T>(), request, deadline)
    }

    /// Like [`Self::send`], in this version whether or not the broker offers it.
    pub fn send_version<T: Request>(
        &self,
        version: i16,
        request: &T,
        deadline: Instant,
    ) -> impl Future<Output = Result<T::Response, Error>> + use<R, T> {
        self.exchange(Ok(version), request, deadline)
    }

    /// Sends a request with `acks=0`, which gets no answer. Ends once the socket has taken it.
    pub fn send_unanswered(
        &self,
        request: &ProduceRequest,
        deadline: Instant,
    ) -> impl Future<Output = Result<(), Error>> + use<R> {
        let line = self.line.clone();
        let queued = self.version::<ProduceRequest>();
        let queued = queued.and_then(|version| line.queue(version, request, &line.awaiting_write));
        async move { line.wait(queued?.1, deadline).await.map(drop) }
    }

    fn exchange<T: Request>(
        &self,
        version: Result<i16, Error>,
        request: &T,
        deadline: Instant,
    ) -> impl Future<Output = Result<T::Response, Error>> + use<R, T> {
        let line = self.line.clone();
        let queued = version.and_then(|version| Ok((version, line.queue(version, request, &line.awaiting_answer)?)));
        async move {
            let (version, (asked, answer)) = queued?;
            let reason = match decode_response::<T>(version, line.wait(answer, deadline).await?) {
                Ok((answered, response)) if answered == asked => return Ok(response),
                Ok((answered, _)) => format!("it answered request {answered} in place of {asked}"),
                Err(error) => error.to_string(),
            };
            Err(line.fail(line.misspoke(reason)))
        }
    }
}

impl<R: Runtime> Drop for Connection<R> {
    fn drop(&mut self) {
        self.line.fail(self.line.unreachable("the connection was given up"));
    }
}

impl<R: Runtime> Line<R> {
    /// Returns the request's correlation id, and what to wait for.
    fn queue<T: Request>(
        &self,
        version: i16,
        request: &T,
        waiters: &RefCell<VecDeque<oneshot::Sender<Bytes>>>,
    ) -> Result<(i32, oneshot::Receiver<Bytes>), Error> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        if waiters.borrow().len() >= MAX_PENDING {
            return Err(self.fail(self.unreachable(format!("{MAX_PENDING} requests are pending"))));
        }
        let id = self.next_correlation_id.replace(self.next_correlation_id.get().wrapping_add(1));
        let frame = encode_request(id, &self.client_id, version, request).map_err(|error| self.misspoke(error))?;
        let (sender, receiver) = oneshot::channel();
        waiters.borrow_mut().push_back(sender);
        self.unwritten.borrow_mut().push_back(frame);
        self.has_unwritten.raise();
        Ok((id, receiver))
    }

    async fn wait(&self, answer: oneshot::Receiver<Bytes>, deadline: Instant) -> Result<Bytes, Error> {
        match R::before(deadline, answer).await {
            Some(Ok(frame)) => Ok(frame),
            Some(Err(oneshot::Canceled)) => Err(self.fail(self.unreachable("the connection broke"))),
            // Answers come in order, so all later ones are stuck too.
            None => Err(self.fail(Error::TimedOut { address: self.address.clone() })),
        }
    }

    async fn run(self: Rc<Self>) {
        let (Err(error), _) = select(pin!(self.read_answers()), pin!(self.write_requests())).await.factor_first();
        self.fail(match error.kind() {
            io::ErrorKind::InvalidData => self.misspoke(error),
            io::ErrorKind::UnexpectedEof => self.unreachable("it closed the connection"),
            _ => self.unreachable(error),
        });
    }

    async fn read_answers(&self) -> io::Result<Infallible> {
        let mut frames = FrameReader::default();
        loop {
            let frame = frames.next(&self.stream, MAX_RESPONSE_BYTES).await?;
            let Some(waiter) = self.awaiting_answer.borrow_mut().pop_front() else {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "it answered a request that was never sent"));
            };
            // The caller may have lost interest.
            let _ = waiter.send(frame);
        }
    }

    async fn write_requests(&self) -> io::Result<Infallible> {
        let mut frames = VecDeque::new();
        loop {
            self.has_unwritten.wait().await;
            std::mem::swap(&mut frames, &mut self.unwritten.borrow_mut());
            let waiters = self.awaiting_write.take();
            write_chunks(&self.stream, &mut frames).await?;
            for waiter in waiters {
                let _ = waiter.send(Bytes::new());
            }
        }
    }

    /// Closes the line, and returns the first reason that was given for it.
    fn fail(&self, error: Error) -> Error {
        let first = self.failure.get_or_init(|| error).clone();
        self.stream.shutdown();
        self.awaiting_answer.take();
        self.awaiting_write.take();
        first
    }

    fn unreachable(&self, reason: impl ToString) -> Error {
        Error::Unreachable { address: self.address.clone(), reason: reason.to_string() }
    }

    fn misspoke(&self, reason: impl ToString) -> Error {
        Error::Protocol { address: self.address.clone(), reason: reason.to_string() }
    }
}
