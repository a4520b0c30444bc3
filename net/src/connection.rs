//! One client's connection.
//!
//! Requests take effect in order, and replies leave in order. Produce requests overlap, so that a connection's batches
//! can share a flush. Any other request waits until all before it are answered, and holds back all after it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, LocalBoxFuture, ready, select};
use quoll_io::Signal;
use quoll_io::runtime::Runtime;
use quoll_shards::Shard;
use quoll_wire::messages::ApiKey;
use quoll_wire::request::{self, Parsed};

use crate::api::{self, Client, Hangup, Reply};
use crate::frames::{FrameReader, write_chunks};
use crate::node::Endpoint;

/// Unanswered requests on one connection. Past this it is not read.
const MAX_PIPELINE: usize = 256;
/// What a request costs beyond its bytes.
const REQUEST_OVERHEAD_BYTES: usize = 1024;
const LARGE_REQUEST_BYTES: usize = 2 << 20;
/// A request holds memory while it arrives, so it may not take for ever.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(30);

type PendingReply = LocalBoxFuture<'static, Result<Reply, Hangup>>;

struct Connection<R: Runtime> {
    client: Rc<Client<R>>,
    stream: R::Stream,
    replies: RefCell<VecDeque<PendingReply>>,
    reply_queued: Signal,
    /// Includes those that are being written.
    unanswered: Cell<usize>,
    answered: Signal,
}

pub(crate) async fn serve<R: Runtime>(
    shard: Rc<Shard<R>>,
    stream: R::Stream,
    peer: SocketAddr,
    endpoint: Arc<Endpoint>,
) {
    let connection = Connection {
        client: Rc::new(Client::new(shard, endpoint)),
        stream,
        replies: RefCell::default(),
        reply_queued: Signal::default(),
        unanswered: Cell::new(0),
        answered: Signal::default(),
    };
    let read = async {
        let hangup = connection.read_requests().await.err();
        // What came before the end is still answered.
        connection.until_fewer_unanswered_than(1).await;
        hangup
    };
    let hangup = match select(pin!(read), pin!(connection.write_replies())).await {
        Either::Left((hangup, _)) => hangup,
        Either::Right((hangup, _)) => Some(hangup),
    };
    match hangup {
        None => {}
        Some(Hangup::Io(error)) if error.kind() != io::ErrorKind::InvalidData => {}
        Some(reason) => tracing::info!("closed the connection from {peer}: {reason}"),
    }
    drop(connection.stream);
    // Their writes go on, and count against the budget until they end.
    for reply in connection.replies.into_inner() {
        reply.await.ok();
    }
}

impl<R: Runtime> Connection<R> {
    async fn read_requests(&self) -> Result<(), Hangup> {
        let (shard, mut frames) = (&self.client.shard, FrameReader::default());
        loop {
            self.until_fewer_unanswered_than(MAX_PIPELINE).await;
            let next = frames.next_len(&self.stream, shard.settings().socket_request_max_bytes);
            let Some(len) = self.within(shard.settings().connections_max_idle, next).await? else { return Ok(()) };
            let budget = if len > LARGE_REQUEST_BYTES { &shard.large_requests } else { &shard.requests };
            let memory = budget.take(len + REQUEST_OVERHEAD_BYTES).await;
            let frame = self.within(ARRIVAL_TIMEOUT, frames.body(&self.stream, len)).await?;

            let reply = match request::parse(frame)? {
                Parsed::ApiVersionsTooNew { correlation_id } => {
                    ready(api::refuse_api_versions(correlation_id)).boxed_local()
                }
                Parsed::Request(request) if request.head.key == ApiKey::Produce => {
                    self.client.admit(&request).await?;
                    api::produce::start(&self.client, &request, memory).await?.boxed_local()
                }
                Parsed::Request(request) => {
                    // A fetch may wait for minutes, and must not keep producers waiting for memory meanwhile.
                    let _memory = (request.head.key != ApiKey::Fetch).then_some(memory);
                    self.client.admit(&request).await?;
                    self.until_fewer_unanswered_than(1).await;
                    ready(Ok(Box::pin(api::answer(&self.client, request)).await?)).boxed_local()
                }
            };
            self.replies.borrow_mut().push_back(reply);
            self.unanswered.update(|count| count + 1);
            self.reply_queued.raise();
            R::yield_if_needed().await;
        }
    }

    async fn write_replies(&self) -> Hangup {
        let (mut chunks, mut written) = (VecDeque::new(), Vec::new());
        loop {
            let Some(first) = self.replies.borrow_mut().pop_front() else {
                self.reply_queued.wait().await;
                continue;
            };
            let (mut next, mut hangup) = (Some(first.await), None);
            while let Some(result) = next.take() {
                match result {
                    Ok(mut reply) => {
                        chunks.extend(reply.chunks.drain(..));
                        written.push(reply);
                        next = self.next_if_ready();
                    }
                    Err(reason) => hangup = Some(reason),
                }
            }
            let idle = self.client.shard.settings().connections_max_idle;
            let failure = self.within(idle, write_chunks(&self.stream, &mut chunks)).await.err();
            if let Some(hangup) = hangup.or(failure.map(Hangup::Io)) {
                return hangup;
            }
            self.unanswered.update(|count| count - written.len());
            written.clear();
            self.answered.raise();
        }
    }

    fn next_if_ready(&self) -> Option<Result<Reply, Hangup>> {
        let mut replies = self.replies.borrow_mut();
        let reply = replies.front_mut()?.now_or_never()?;
        replies.pop_front();
        Some(reply)
    }

    async fn until_fewer_unanswered_than(&self, limit: usize) {
        while self.unanswered.get() >= limit {
            self.answered.wait().await;
        }
    }

    async fn within<T>(&self, limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        R::before(R::now() + limit, work).await.unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into()))
    }
}
