//! Connections between nodes. One begins as a client's would, and then turns into a channel for the shards' own frames.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use quoll_core::settings::Address;
use quoll_io::runtime::{Runtime, Stream};
use quoll_shards::{Channel, Shard, Transport};

use crate::frames::{FrameReader, dial, write_chunks};

/// In the place of an API key and version. No Kafka API will have this key.
const SWITCH: [u8; 4] = *b"QUOL";
/// With the shard after it. No request is this short.
pub(crate) const SWITCH_BYTES: usize = SWITCH.len() + size_of::<u16>();
/// For the handshake, so that a caller which has not shown who it is can take little memory.
const FIRST_FRAME_BYTES: usize = 1 << 20;
/// The controller's state for the largest cluster fits.
const FRAME_BYTES: usize = 256 << 20;

/// The shard that the caller wants, if this frame makes the connection a peer's.
pub(crate) fn wanted_shard(frame: &[u8]) -> Option<usize> {
    Some(u16::from_be_bytes(frame.strip_prefix(&SWITCH)?.try_into().ok()?).into())
}

pub(crate) struct Sockets<R> {
    max_frame_bytes: usize,
    runtime: PhantomData<fn() -> R>,
}

impl<R> Sockets<R> {
    pub(crate) fn new(max_request_bytes: usize) -> Self {
        Self { max_frame_bytes: FRAME_BYTES.max(max_request_bytes + FIRST_FRAME_BYTES), runtime: PhantomData }
    }
}

impl<R: Runtime> Transport for Sockets<R> {
    fn connect(&self, address: Address, shard: u16) -> LocalBoxFuture<'static, io::Result<Box<dyn Channel>>> {
        let max_frame_bytes = self.max_frame_bytes;
        async move {
            let channel =
                Peer::<R>::new(dial::<R>(&address.host, address.port).await?, FrameReader::default(), max_frame_bytes);
            let switch = [&(SWITCH_BYTES as u32).to_be_bytes()[..], &SWITCH, &shard.to_be_bytes()].concat();
            channel.write(&mut [switch.into()].into()).await?;
            Ok(Box::new(channel) as Box<dyn Channel>)
        }
        .boxed_local()
    }
}

/// Moves the connection to the shard that its caller wants.
pub(crate) async fn accept<R: Runtime>(
    shard: &Rc<Shard<R>>,
    stream: R::Stream,
    frames: FrameReader,
    from: SocketAddr,
    wanted: usize,
) {
    let socket = stream.detach();
    let serve = async move |shard: Rc<Shard<R>>| {
        let max_frame_bytes = Sockets::<R>::new(shard.settings().socket_request_max_bytes).max_frame_bytes;
        match shard.serve_peer(&Peer::<R>::new(R::attach(socket), frames, max_frame_bytes)).await {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                shard.complain(format!("closed the connection from the node at {}: {error}", from.ip()));
            }
            _ => {}
        }
    };
    shard.run_on(wanted % shard.shard_count(), |shard| R::spawn(serve(shard.clone()))).await;
}

struct Peer<R: Runtime> {
    stream: R::Stream,
    /// With the limit for the next frame.
    reader: RefCell<(FrameReader, usize)>,
    max_frame_bytes: usize,
}

impl<R: Runtime> Peer<R> {
    fn new(stream: R::Stream, frames: FrameReader, max_frame_bytes: usize) -> Self {
        Self { stream, reader: RefCell::new((frames, FIRST_FRAME_BYTES)), max_frame_bytes }
    }
}

impl<R: Runtime> Channel for Peer<R> {
    fn poll_frame(&self, context: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        let (frames, limit) = &mut *self.reader.borrow_mut();
        let frame = pin!(frames.next(&self.stream, *limit)).poll(context);
        if frame.is_ready() {
            *limit = self.max_frame_bytes;
        }
        frame
    }

    fn partial_bytes(&self) -> usize {
        self.reader.borrow().0.buffered()
    }

    fn write<'a>(&'a self, chunks: &'a mut VecDeque<Bytes>) -> LocalBoxFuture<'a, io::Result<()>> {
        write_chunks(&self.stream, chunks).boxed_local()
    }
}
