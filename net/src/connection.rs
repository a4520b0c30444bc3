//! One client's connection.
//!
//! Requests take effect in order, and replies leave in order. Produce requests overlap, so that a connection's batches
//! can share a flush. Any other request waits until all before it are answered, and holds back all after it.
//!
//! A client that stops sending or reading in the middle of a frame holds memory. It is closed once others need that.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{Either, LocalBoxFuture, ready, select};
use quoll_io::Signal;
use quoll_io::runtime::Runtime;
use quoll_shards::{Budget, Grant, Shard};
use quoll_wire::messages::ApiKey;
use quoll_wire::request::{self, Parsed, Request};

use crate::api::{self, Client, Hangup, Reply};
use crate::frames::{FrameReader, READ_BYTES, write_chunks};
use crate::node::Endpoint;
use crate::peer;

/// Unanswered requests on one connection. Past this it is not read.
const MAX_PIPELINE: usize = 256;
/// What a request costs beyond its bytes.
const REQUEST_OVERHEAD_BYTES: usize = 1024;
const LARGE_REQUEST_BYTES: usize = 2 << 20;
/// A client is slow if it moves fewer bytes than this from one check to the next.
const SLOW_BYTES: usize = 16 << 10;
const CHECK_PACE_EVERY: Duration = Duration::from_secs(1);
/// A client that has closed its side may still be reading, so its fetch has this long to be answered.
const LAST_FETCH_TIMEOUT: Duration = Duration::from_secs(1);

type PendingReply = LocalBoxFuture<'static, Result<Reply, Hangup>>;

struct Connection<R: Runtime> {
    client: Rc<Client<R>>,
    stream: R::Stream,
    replies: RefCell<VecDeque<PendingReply>>,
    reply_queued: Signal,
    /// Includes those that are being written.
    unanswered: Cell<usize>,
    answered: Signal,
    /// Whether a request has been read, and waits for those before it to be answered.
    is_held_back: Cell<bool>,
}

pub(crate) async fn serve<R: Runtime>(
    shard: Rc<Shard<R>>,
    stream: R::Stream,
    peer: SocketAddr,
    endpoint: Arc<Endpoint>,
) {
    let connection = Connection {
        client: Rc::new(Client::new(shard, peer.ip(), endpoint)),
        stream,
        replies: RefCell::default(),
        reply_queued: Signal::default(),
        unanswered: Cell::new(0),
        answered: Signal::default(),
        is_held_back: Cell::new(false),
    };
    let (mut frames, mut wanted_shard) = (FrameReader::default(), None);
    let read = async {
        let hangup = connection.read_requests(&mut frames).await.map(|wanted| wanted_shard = wanted).err();
        // What came before the end is still answered.
        connection.until_fewer_unanswered_than(1).await;
        hangup
    };
    let hangup = match select(pin!(read), pin!(connection.write_replies())).await {
        Either::Left((hangup, _)) => hangup,
        Either::Right((hangup, _)) => Some(hangup),
    };
    if let Some(wanted) = wanted_shard {
        return peer::accept(&connection.client.shard, connection.stream, frames, peer, wanted).await;
    }
    match hangup {
        None | Some(Hangup::NotReady) => {}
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
    /// If the client turns out to be another node, returns the shard that it wants.
    async fn read_requests(&self, frames: &mut FrameReader) -> Result<Option<usize>, Hangup> {
        let shard = &self.client.shard;
        loop {
            self.until_fewer_unanswered_than(MAX_PIPELINE).await;
            let next = frames.next_len(&self.stream, shard.settings().socket_request_max_bytes);
            let idle_deadline = R::now() + shard.settings().connections_max_idle;
            let Some(len) = R::before(idle_deadline, next).await.transpose()?.flatten() else { return Ok(None) };
            if len == peer::SWITCH_BYTES && self.client.may_be_peer() {
                // It takes no budget: the writes that hold that may be waiting for this very link.
                let frame = self.read_body(frames, len, None).await?;
                return Ok(Some(peer::wanted_shard(&frame).ok_or(io::Error::from(io::ErrorKind::InvalidData))?));
            }
            let (frame, memory) = self.receive(frames, len).await?;

            let reply = match request::parse(frame)? {
                Parsed::ApiVersionsTooNew { correlation_id } => {
                    ready(api::refuse_api_versions(correlation_id)).boxed_local()
                }
                Parsed::Request(request) if request.head.key == ApiKey::Produce => {
                    self.client.admit(&request).await?;
                    shard.await_turn(len).await;
                    api::produce::start(&self.client, &request, memory).await?.boxed_local()
                }
                Parsed::Request(request) => ready(Ok(self.answer_alone(request, memory, frames).await?)).boxed_local(),
            };
            self.replies.borrow_mut().push_back(reply);
            self.unanswered.update(|count| count + 1);
            self.reply_queued.raise();
            R::yield_if_needed().await;
        }
    }

    async fn receive(&self, frames: &mut FrameReader, len: usize) -> Result<(Bytes, Grant), Hangup> {
        let (shard, cost) = (&self.client.shard, len + REQUEST_OVERHEAD_BYTES);
        if len <= READ_BYTES {
            let frame = self.read_body(frames, len, None).await?;
            return Ok((frame, shard.small_requests.take(cost).await));
        }
        let budget = if len > LARGE_REQUEST_BYTES { &shard.large_requests } else { &shard.requests };
        let memory = budget.take(cost).await;
        Ok((self.read_body(frames, len, Some(budget)).await?, memory))
    }

    async fn read_body(&self, frames: &mut FrameReader, len: usize, held: Option<&Budget>) -> Result<Bytes, Hangup> {
        let mut silence = Duration::ZERO;
        loop {
            let before = frames.buffered();
            if let Some(frame) = R::before(R::now() + CHECK_PACE_EVERY, frames.body(&self.stream, len)).await {
                return Ok(frame?);
            }
            if self.has_stalled(frames.buffered() - before, &mut silence, held.is_some_and(Budget::is_awaited)) {
                return Err(Hangup::Stalled("request"));
            }
        }
    }

    async fn answer_alone(&self, request: Request, memory: Grant, frames: &mut FrameReader) -> Result<Reply, Hangup> {
        self.client.admit(&request).await?;
        self.is_held_back.set(true);
        self.until_fewer_unanswered_than(1).await;
        self.is_held_back.set(false);

        let key = request.head.key;
        let answer = Box::pin(api::answer(&self.client, request));
        if !matches!(key, ApiKey::Fetch | ApiKey::JoinGroup | ApiKey::SyncGroup) {
            return answer.await;
        }
        // These may wait for minutes. They must not keep producers waiting for memory, nor outlive their client.
        drop(memory);
        match select(answer, pin!(frames.until_closed(&self.stream))).await {
            Either::Left((reply, _)) => reply,
            Either::Right((_, answer)) => {
                let reply = R::before(R::now() + LAST_FETCH_TIMEOUT, answer).await;
                reply.unwrap_or(Err(Hangup::Io(io::ErrorKind::UnexpectedEof.into())))
            }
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
            if let Some(hangup) = hangup.or(self.send(&mut chunks).await.err()) {
                return hangup;
            }
            self.unanswered.update(|count| count - written.len());
            written.clear();
            self.answered.raise();
        }
    }

    async fn send(&self, chunks: &mut VecDeque<Bytes>) -> Result<(), Hangup> {
        let unsent = |chunks: &VecDeque<Bytes>| chunks.iter().map(Bytes::len).sum::<usize>();
        let (shard, mut silence) = (&self.client.shard, Duration::ZERO);
        loop {
            let before = unsent(chunks);
            if let Some(sent) = R::before(R::now() + CHECK_PACE_EVERY, write_chunks(&self.stream, chunks)).await {
                return Ok(sent?);
            }
            let holds_requests = self.is_held_back.get() || !self.replies.borrow().is_empty();
            let budgets = [&shard.small_requests, &shard.requests, &shard.large_requests];
            let is_in_the_way =
                shard.replies.is_low() || (holds_requests && budgets.iter().any(|budget| budget.is_awaited()));
            if self.has_stalled(before - unsent(chunks), &mut silence, is_in_the_way) {
                return Err(Hangup::Stalled("reply"));
            }
        }
    }

    /// Judges the bytes that a client has moved since the last check. `silence` is how long it has moved none.
    fn has_stalled(&self, bytes: usize, silence: &mut Duration, is_in_the_way: bool) -> bool {
        *silence = if bytes == 0 { *silence + CHECK_PACE_EVERY } else { Duration::ZERO };
        *silence > self.client.shard.settings().connections_max_idle || (is_in_the_way && bytes < SLOW_BYTES)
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
}
