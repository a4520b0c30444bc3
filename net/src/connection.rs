//! One client's connection.
//!
//! Requests take effect in order, and replies leave in order. Produce requests overlap, so that a connection's batches
//! can share a flush. Any other request waits until all before it are answered, and holds back all after it.
//!
//! A client that stops reading in the middle of a reply holds memory. It is closed once others need that.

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
use quoll_io::runtime::{Instant, Runtime, Stream};
use quoll_shards::Grant;
use quoll_wire::messages::ApiKey;
use quoll_wire::request::{self, Parsed, Request};

use crate::api::{self, Client, Hangup, Held, Reply};
use crate::frames::write_chunks;
use crate::inflow::{Inflow, REQUEST_OVERHEAD_BYTES};
use crate::pace::{CHECK_PACE_EVERY, Pace};
use crate::peer::{self, Opening, Sockets};
use crate::security::login::{Dialogue, Session};
use crate::stream::Wire;

/// Unanswered requests on one connection. Past this it is not read.
const MAX_PIPELINE: usize = 256;
/// What an element of an array takes when it is decoded, together with its part of the reply.
const BYTES_PER_ELEMENT: usize = 256;
const UNCOUNTED_ELEMENTS: usize = 8;
const MANY_ELEMENTS: usize = 4096;
/// More than a socket takes in while nobody reads it, with the usual settings.
const CLIENT_BUFFER_BYTES: usize = 256 << 10;
/// A client that has closed its side may still be reading, so its fetch has this long to be answered.
const LAST_FETCH_TIMEOUT: Duration = Duration::from_secs(1);

type PendingReply = LocalBoxFuture<'static, Result<Reply, Hangup>>;

struct Connection<'a, R: Runtime> {
    client: Rc<Client<R>>,
    stream: &'a Wire<R>,
    replies: RefCell<VecDeque<PendingReply>>,
    reply_queued: Signal,
    /// Includes those that are being written.
    unanswered: Cell<usize>,
    answered: Signal,
    written_bytes: Cell<usize>,
    /// Whether a request has been read, and waits for those before it to be answered.
    is_held_back: Cell<bool>,
}

pub(crate) async fn serve<R: Runtime>(
    mut client: Client<R>,
    socket: R::Stream,
    peer: SocketAddr,
    sockets: Arc<Sockets<R>>,
) {
    let (shard, gate) = (client.shard.clone(), client.gate.clone());
    let deadline = R::now() + shard.settings().security.login_timeout;
    let stream = match in_time::<R, _>(deadline, Box::pin(gate.enter(socket))).await {
        Ok((stream, user)) => {
            client.set_user(&user);
            stream
        }
        Err(hangup) => return note_end(&client, peer, hangup.before_login()),
    };
    let (mut inflow, mut session) = (Inflow::new(&shard, &stream), None);
    if let Some(server) = &gate.sasl {
        let dialogue = Dialogue { client: &client, server, stream: &stream, inflow: &mut inflow };
        match in_time::<R, _>(deadline, Box::pin(dialogue.first())).await {
            Ok(begun) => client.set_user(&session.insert(begun).user),
            Err(hangup) => {
                drop(inflow);
                stream.close();
                return note_end(&client, peer, hangup.before_login());
            }
        }
    }

    let connection = Connection {
        client: Rc::new(client),
        stream: &stream,
        replies: RefCell::default(),
        reply_queued: Signal::default(),
        unanswered: Cell::new(0),
        answered: Signal::default(),
        written_bytes: Cell::new(0),
        is_held_back: Cell::new(false),
    };
    let outcome = {
        let read = pin!(async {
            let outcome = connection.read_requests(&mut inflow, session).await;
            // What came before the end is still answered.
            connection.until_fewer_unanswered_than(1).await;
            outcome
        });
        match connection.client.timed(select(read, pin!(connection.write_replies()))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right((hangup, _)) => Err(hangup),
        }
    };
    let (frames, Connection { client, replies, .. }) = (inflow.into_frames(), connection);
    match outcome {
        Ok(Some(Opening::Link(wanted))) => {
            return Box::pin(peer::accept(&shard, stream, frames, peer.ip().to_string(), wanted)).await;
        }
        Ok(Some(Opening::Offer(node))) => return sockets.keep_standby(node, stream),
        Ok(None) => {}
        Err(hangup) => note_end(&client, peer, hangup),
    }
    stream.close();
    drop(frames);
    // Their writes go on, and count against the budget until they end.
    for reply in replies.into_inner() {
        reply.await.ok();
    }
}

async fn in_time<R: Runtime, T>(
    deadline: Instant,
    login: impl Future<Output = Result<T, Hangup>>,
) -> Result<T, Hangup> {
    let late = || Hangup::Stranger("it did not log in within quoll.login.timeout.ms".into());
    R::before(deadline, login).await.ok_or_else(late)?
}

/// As in Kafka, only a session that ends can be.
fn can_renew(session: &Option<Session>) -> bool {
    session.as_ref().is_some_and(|session| session.ends.is_some())
}

fn note_end<R: Runtime>(client: &Client<R>, peer: SocketAddr, hangup: Hangup) {
    match hangup {
        Hangup::NotReady | Hangup::Audited => {}
        Hangup::Io(error) if error.kind() != io::ErrorKind::InvalidData => {}
        Hangup::Stranger(reason) => drop(client.turn_away(&reason)),
        reason => tracing::info!("closed the connection from {peer}: {reason}"),
    }
}

impl<R: Runtime> Connection<'_, R> {
    /// Returns what the client wants, if it turns out to be another node.
    async fn read_requests(
        &self,
        inflow: &mut Inflow<'_, R>,
        mut session: Option<Session>,
    ) -> Result<Option<Opening>, Hangup> {
        while !self.client.is_sent_away.get() {
            self.until_fewer_unanswered_than(MAX_PIPELINE).await;
            let Some(len) = inflow.next_len().await? else { return Ok(None) };
            let (frame, memory) = inflow.frame(len).await?;
            let has_expired = session.as_ref().and_then(|session| session.ends).is_some_and(|end| R::now() > end);
            if len == Opening::BYTES && self.client.may_be_peer() && !has_expired {
                return self.client.admit_node(&frame).map(Some);
            } else if session.as_ref().is_some_and(|session| session.is_of_node) {
                return Err(Hangup::Stranger("it logged in as a node, and sent a client's request".into()));
            }
            let reply = match request::parse(frame)? {
                Parsed::Request(request) if request.head.key == ApiKey::SaslHandshake && can_renew(&session) => {
                    drop(memory);
                    session = Some(Box::pin(self.log_in_again(request, session, inflow)).await?);
                    continue;
                }
                _ if has_expired => return Err(Hangup::Expired),
                Parsed::ApiVersionsTooNew { correlation_id } => {
                    self.until_all_are_answered().await;
                    self.client.begin_unread();
                    ready(api::refuse_api_versions(correlation_id)).boxed_local()
                }
                Parsed::Request(request) if request.head.key == ApiKey::Produce => {
                    self.produce(request, memory).await?
                }
                Parsed::Request(request) => {
                    let (key, arrived) = (request.head.key, R::now());
                    let reply = Box::pin(self.answer_alone(request, memory, inflow)).await?;
                    self.client.shard.count_request(key, arrived);
                    ready(Ok(reply)).boxed_local()
                }
            };
            self.replies.borrow_mut().push_back(reply);
            self.unanswered.update(|count| count + 1);
            self.reply_queued.raise();
            if self.client.throttle_ms() > 0 {
                let mut pause = Box::pin(self.client.sit_out_pause());
                let has_closed = matches!(select(&mut pause, Box::pin(inflow.until_closed())).await, Either::Right(_));
                // Requests that it sent before closing still wait their turn.
                if has_closed && inflow.has_more() {
                    pause.await;
                }
            }
            R::yield_if_needed().await;
        }
        Ok(None)
    }

    async fn log_in_again(
        &self,
        handshake: Request,
        last: Option<Session>,
        inflow: &mut Inflow<'_, R>,
    ) -> Result<Session, Hangup> {
        self.until_all_are_answered().await;
        R::yield_if_needed().await;
        let server = self.client.gate.sasl.as_ref().expect("only SASL makes sessions");
        let dialogue = Dialogue { client: &self.client, server, stream: self.stream, inflow };
        let deadline = R::now() + self.client.shard.settings().security.login_timeout;
        in_time::<R, _>(deadline, dialogue.shake_hands(handshake, last.as_ref())).await
    }

    async fn produce(&self, request: Request, memory: Option<Grant>) -> Result<PendingReply, Hangup> {
        let (shard, arrived) = (self.client.shard.clone(), R::now());
        self.client.admit(&request).await?;
        self.client.begin(&request);
        let memory = match memory {
            Some(memory) => memory,
            None => shard.shares.small_requests.take(request.frame_bytes + REQUEST_OVERHEAD_BYTES).await,
        };
        let elements = self.room_for_elements(&request).await?;
        shard.await_turn(request.frame_bytes).await;
        let reply = Box::pin(api::produce::start(&self.client, &request, memory, elements)).await?;
        Ok(reply.inspect(move |_| shard.count_request(ApiKey::Produce, arrived)).boxed_local())
    }

    async fn answer_alone(
        &self,
        request: Request,
        frame: Option<Grant>,
        inflow: &mut Inflow<'_, R>,
    ) -> Result<Reply, Hangup> {
        self.client.admit(&request).await?;
        self.until_all_are_answered().await;
        self.client.begin(&request);
        let held = Held { frame, elements: self.room_for_elements(&request).await? };
        self.client.reads_replies.update(|reads| reads || self.has_read_replies());

        let key = request.head.key;
        let answer = Box::pin(api::answer(&self.client, request, held));
        if !matches!(key, ApiKey::Fetch | ApiKey::JoinGroup | ApiKey::SyncGroup) {
            return answer.await;
        }
        // These may wait for minutes, and must not outlive their client.
        match select(answer, pin!(inflow.until_closed())).await {
            Either::Left((reply, _)) => reply,
            Either::Right((_, answer)) => {
                let reply = R::before(R::now() + LAST_FETCH_TIMEOUT, answer).await;
                reply.unwrap_or(Err(Hangup::Io(io::ErrorKind::UnexpectedEof.into())))
            }
        }
    }

    fn has_read_replies(&self) -> bool {
        let beyond_buffer = self.written_bytes.get().checked_sub(CLIENT_BUFFER_BYTES);
        beyond_buffer.is_some_and(|bytes| bytes > self.stream.undelivered_bytes())
    }

    async fn room_for_elements(&self, request: &Request) -> Result<Option<Grant>, Hangup> {
        let (shares, count) = (&self.client.shard.shares, request.element_count()?);
        let budget = match count {
            ..=UNCOUNTED_ELEMENTS => return Ok(None),
            MANY_ELEMENTS.. => &shares.many_elements,
            _ => &shares.elements,
        };
        Ok(Some(budget.take(count * BYTES_PER_ELEMENT).await))
    }

    async fn write_replies(&self) -> Hangup {
        loop {
            let Some(first) = self.replies.borrow_mut().pop_front() else {
                self.replies.take();
                self.reply_queued.wait().await;
                continue;
            };
            let (mut next, mut hangup) = (Some(first.await), None);
            let (mut chunks, mut written) = (VecDeque::new(), Vec::new());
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
            if let Some(hangup) = hangup.or(self.send(&mut chunks, &written).await.err()) {
                return hangup;
            }
            self.unanswered.update(|count| count - written.len());
            self.answered.raise();
        }
    }

    async fn send(&self, chunks: &mut VecDeque<Bytes>, replies: &[Reply]) -> Result<(), Hangup> {
        let unsent = |chunks: &VecDeque<Bytes>| chunks.iter().map(Bytes::len).sum::<usize>();
        let mut pace = Pace::new(self.client.shard.settings());
        self.written_bytes.update(|bytes| bytes + unsent(chunks));
        loop {
            let before = unsent(chunks);
            if let Some(sent) = R::before(R::now() + CHECK_PACE_EVERY, write_chunks(self.stream, chunks)).await {
                return Ok(sent?);
            }
            if pace.has_stalled(before - unsent(chunks), self.is_in_the_way(replies)) {
                return Err(Hangup::Stalled("reply"));
            }
        }
    }

    /// Whether others need the memory that is held until these replies are sent.
    fn is_in_the_way(&self, replies: &[Reply]) -> bool {
        let budget = self.client.reply_budget();
        let holds_replies = replies.iter().any(|reply| reply.memory.is_some());
        let holds_requests = self.is_held_back.get()
            || !self.replies.borrow().is_empty()
            || replies.iter().any(|reply| reply.request.is_any());
        (holds_replies && (budget.is_low() || budget.is_awaited()))
            || (holds_requests && self.client.shard.shares.are_requests_crowded())
    }

    fn next_if_ready(&self) -> Option<Result<Reply, Hangup>> {
        let mut replies = self.replies.borrow_mut();
        let reply = replies.front_mut()?.now_or_never()?;
        replies.pop_front();
        Some(reply)
    }

    async fn until_all_are_answered(&self) {
        self.is_held_back.set(true);
        self.until_fewer_unanswered_than(1).await;
        self.is_held_back.set(false);
    }

    async fn until_fewer_unanswered_than(&self, limit: usize) {
        while self.unanswered.get() >= limit {
            self.answered.wait().await;
        }
    }
}
