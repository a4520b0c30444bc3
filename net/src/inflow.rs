//! Reads a client's requests into memory that its shard accounts for.
//!
//! When that is short, their bytes stay in the socket. A request that has arrived there whole never waits for one that has
//! not, so clients that stop in the middle of a frame hold up only each other. They are closed once others need their room.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{Either, select};
use quoll_io::runtime::{Runtime, Stream};
use quoll_shards::{Budget, Grant, Shard};

use crate::api::Hangup;
use crate::frames::{FrameReader, READ_BYTES};
use crate::pace::{CHECK_PACE_EVERY, Pace};
use crate::stream::Wire;

/// Any connection may read this much, so that heartbeats never wait behind producers.
const TINY_REQUEST_BYTES: usize = 512;
/// Requests up to this do not queue behind those of producers in bulk.
const SMALL_REQUEST_BYTES: usize = 256 << 10;
const LARGE_REQUEST_BYTES: usize = 2 << 20;
/// What a request costs beyond its bytes.
pub(crate) const REQUEST_OVERHEAD_BYTES: usize = 1024;
const FIRST_LOOK_AFTER: Duration = Duration::from_millis(1);

pub(crate) struct Inflow<'a, R: Runtime> {
    shard: &'a Shard<R>,
    stream: &'a Wire<R>,
    frames: FrameReader,
    read_ahead: Grant,
    /// Of the frame that is being read, which has memory of its own.
    granted_bytes: usize,
}

impl<'a, R: Runtime> Inflow<'a, R> {
    pub(crate) fn new(shard: &'a Shard<R>, stream: &'a Wire<R>) -> Self {
        let read_ahead = shard.shares.read_ahead.take_up_to(0);
        Self { shard, stream, frames: FrameReader::default(), read_ahead, granted_bytes: 0 }
    }

    /// For a connection that has turned out to be another node's.
    pub(crate) fn into_frames(mut self) -> FrameReader {
        self.frames.limit_read_ahead(READ_BYTES);
        self.frames
    }

    /// `None` if the client has closed, or has been idle for too long.
    pub(crate) async fn next_len(&mut self) -> io::Result<Option<usize>> {
        self.next_len_up_to(self.shard.settings().socket_request_max_bytes).await
    }

    pub(crate) async fn next_len_up_to(&mut self, max_bytes: usize) -> io::Result<Option<usize>> {
        let deadline = R::now() + self.shard.settings().connections_max_idle;
        let next = self.read(async |frames, stream| frames.next_len(stream, max_bytes).await);
        Ok(R::before(deadline, next).await.transpose()?.flatten())
    }

    /// The frame whose length [`Self::next_len`] has just returned, and its memory unless it is tiny.
    pub(crate) async fn frame(&mut self, len: usize) -> Result<(Bytes, Option<Grant>), Hangup> {
        if len <= TINY_REQUEST_BYTES {
            // A slice would keep the whole buffer.
            return Ok((Bytes::copy_from_slice(&self.body(len, None).await?), None));
        }
        let (shares, cost) = (&self.shard.shares, len + REQUEST_OVERHEAD_BYTES);
        let budget = match len {
            ..=SMALL_REQUEST_BYTES => &shares.small_requests,
            _ if len <= LARGE_REQUEST_BYTES => &shares.requests,
            _ => &shares.large_requests,
        };
        let missing_bytes = self.frames.missing_bytes(len);
        if missing_bytes > 0
            && len <= LARGE_REQUEST_BYTES
            && let Some(_arriving) = self.room_or_arrival(cost, missing_bytes).await
        {
            let frame = self.body(len, Some(&shares.arriving)).await?;
            return Ok((frame, Some(budget.take(cost).await)));
        }
        let memory = budget.take(cost).await;
        Ok((self.body(len, Some(budget)).await?, Some(memory)))
    }

    /// Never returns if the client sends much before it closes.
    pub(crate) async fn until_closed(&mut self) {
        self.read(async |frames, stream| frames.until_closed(stream).await).await;
    }

    pub(crate) fn has_more(&self) -> bool {
        self.frames.buffered() > 0
    }

    /// Room for an unfinished request, or `None` if the rest of it reaches the socket first.
    async fn room_or_arrival(&self, cost: usize, missing_bytes: usize) -> Option<Grant> {
        let arrival = async {
            let mut pause = FIRST_LOOK_AFTER;
            while !self.stream.has_received(missing_bytes) {
                R::sleep(pause).await;
                pause = (2 * pause).min(CHECK_PACE_EVERY);
            }
        };
        match select(pin!(self.shard.shares.arriving.take(cost)), pin!(arrival)).await {
            Either::Left((room, _)) => Some(room),
            Either::Right(_) => None,
        }
    }

    async fn body(&mut self, len: usize, held: Option<&Rc<Budget>>) -> Result<Bytes, Hangup> {
        let mut pace = Pace::new(self.shard.settings());
        loop {
            let before = self.frames.buffered();
            self.granted_bytes = held.map_or(0, |_| len);
            let body = self.read(async |frames, stream| frames.body(stream, len).await);
            if let Some(frame) = R::before(R::now() + CHECK_PACE_EVERY, body).await {
                self.granted_bytes = 0;
                self.account();
                return Ok(frame?);
            }
            if pace.has_stalled(self.frames.buffered() - before, held.is_some_and(|budget| budget.is_awaited())) {
                return Err(Hangup::Stalled("request"));
            }
        }
    }

    /// Starts `step` afresh at each poll, since there may be more or less room by then.
    fn read<T>(&mut self, step: impl AsyncFn(&mut FrameReader, &Wire<R>) -> T) -> impl Future<Output = T> {
        poll_fn(move |context| {
            let has_room = self.shard.shares.read_ahead.free() >= READ_BYTES;
            self.frames.limit_read_ahead(if has_room { READ_BYTES } else { TINY_REQUEST_BYTES });
            let polled = pin!(step(&mut self.frames, self.stream)).poll(context);
            self.account();
            polled
        })
    }

    fn account(&mut self) {
        self.read_ahead.resize(self.frames.held_bytes().saturating_sub(self.granted_bytes + TINY_REQUEST_BYTES));
    }
}
