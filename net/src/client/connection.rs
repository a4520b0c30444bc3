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
use quoll_wire::client::{Produce, decode_response, encode_request};
use quoll_wire::messages::api_versions_response::ApiVersion;
use quoll_wire::messages::{ApiVersionsRequest, ProduceRequest, ProduceResponse};
use quoll_wire::protocol::Request;

use super::{Address, Error, Security};
use crate::frames::{FrameReader, write_chunks};
use crate::stream::Wire;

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
    stream: Wire<R>,
    next_correlation_id: Cell<i32>,
    unwritten: RefCell<VecDeque<Bytes>>,
    has_unwritten: Signal,
    /// Those who wait for an answer, in request order.
    awaiting_answer: Waiters,
    /// Those who wait only for `unwritten` to be written.
    awaiting_write: Waiters,
    failure: OnceCell<Error>,
}

type Waiters = RefCell<VecDeque<oneshot::Sender<Bytes>>>;

/// A request that is on its way.
struct Queued {
    correlation_id: i32,
    version: i16,
    done: oneshot::Receiver<Bytes>,
}

impl<R: Runtime> Connection<R> {
    /// Connects in plaintext, and asks which versions the broker speaks.
    pub async fn open(address: &Address, deadline: Instant) -> Result<Self, Error> {
        Self::open_as(CLIENT_ID, &Security::default(), address, deadline).await
    }

    pub(super) async fn open_as(
        client_id: &str,
        security: &Security,
        address: &Address,
        deadline: Instant,
    ) -> Result<Self, Error> {
        let stream = R::before(deadline, security.open(address, client_id))
            .await
            .ok_or_else(|| Error::TimedOut { address: address.clone() })??;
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

    /// Like [`Self::send`], without copying the batches. With `acks=0` there is no answer, and it ends once the socket
    /// has taken the request.
    pub fn produce(
        &self,
        request: Produce<'_>,
        deadline: Instant,
    ) -> impl Future<Output = Result<Option<ProduceResponse>, Error>> + use<R> {
        let (line, is_answered) = (self.line.clone(), request.acks != 0);
        let queued = self.version::<ProduceRequest>().and_then(|version| {
            let waiters = if is_answered { &line.awaiting_answer } else { &line.awaiting_write };
            line.queue_chunks(version, waiters, |id, chunks| {
                request.encode(id, &line.client_id, version, chunks);
                Ok(())
            })
        });
        async move {
            match is_answered {
                true => line.answer::<ProduceRequest>(queued?, deadline).await.map(Some),
                false => line.wait(queued?.done, deadline).await.map(|_| None),
            }
        }
    }

    fn exchange<T: Request>(
        &self,
        version: Result<i16, Error>,
        request: &T,
        deadline: Instant,
    ) -> impl Future<Output = Result<T::Response, Error>> + use<R, T> {
        let line = self.line.clone();
        let queued = version.and_then(|version| line.queue(version, request));
        async move { line.answer::<T>(queued?, deadline).await }
    }
}

impl<R: Runtime> Drop for Connection<R> {
    fn drop(&mut self) {
        self.line.fail(self.line.unreachable("the connection was given up"));
    }
}

impl<R: Runtime> Line<R> {
    fn queue<T: Request>(&self, version: i16, request: &T) -> Result<Queued, Error> {
        self.queue_chunks(version, &self.awaiting_answer, |id, chunks| {
            chunks.push_back(
                encode_request(id, &self.client_id, version, request).map_err(|error| self.misspoke(error))?,
            );
            Ok(())
        })
    }

    /// `encode` gets the correlation id, and appends the whole frame or nothing.
    fn queue_chunks(
        &self,
        version: i16,
        waiters: &Waiters,
        encode: impl FnOnce(i32, &mut VecDeque<Bytes>) -> Result<(), Error>,
    ) -> Result<Queued, Error> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        if waiters.borrow().len() >= MAX_PENDING {
            return Err(self.fail(self.unreachable(format!("{MAX_PENDING} requests are pending"))));
        }
        let id = self.next_correlation_id.replace(self.next_correlation_id.get().wrapping_add(1));
        encode(id, &mut self.unwritten.borrow_mut())?;
        let (sender, done) = oneshot::channel();
        waiters.borrow_mut().push_back(sender);
        self.has_unwritten.raise();
        Ok(Queued { correlation_id: id, version, done })
    }

    async fn answer<T: Request>(&self, queued: Queued, deadline: Instant) -> Result<T::Response, Error> {
        let Queued { correlation_id: asked, version, done } = queued;
        let reason = match decode_response::<T>(version, self.wait(done, deadline).await?) {
            Ok((answered, response)) if answered == asked => return Ok(response),
            Ok((answered, _)) => format!("it answered request {answered} in place of {asked}"),
            Err(error) => error.to_string(),
        };
        Err(self.fail(self.misspoke(reason)))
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
        self.fail(Error::of_io(&self.address, &error));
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
