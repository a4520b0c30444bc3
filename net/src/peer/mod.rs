//! Connections between nodes. One begins as a client's would, with TLS and SASL, and then turns into a channel for the
//! shards' own frames.

mod standby;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use quoll_core::ids::NodeId;
use quoll_core::settings::Settings;
use quoll_io::runtime::{Runtime, Stream};
use quoll_shards::{Channel, Entrance, Shard, Transport};

use self::standby::Standbys;
use crate::client::{Address, Error, Security};
use crate::frames::{FrameReader, write_chunks};
use crate::security::Guard;
use crate::security::login::NODE_CLIENT_ID;
use crate::stream::Wire;

/// In the place of an API key and version. No Kafka API will have this key.
const LINK: [u8; 4] = *b"QUOL";
const OFFER: [u8; 2] = *b"QO";
/// For the handshake, so that a caller which has not shown who it is can take little memory.
const FIRST_FRAME_BYTES: usize = 1 << 20;
/// The controller's state for the largest cluster fits.
const FRAME_BYTES: usize = 256 << 20;

/// The frame that makes a connection a peer's.
#[derive(Clone, Copy)]
pub(crate) enum Opening {
    /// With the shard that the caller wants.
    Link(u16),
    /// This node stands by, for the other side to send a `Link`.
    Offer(NodeId),
}

impl Opening {
    /// No request is this short.
    pub(crate) const BYTES: usize = LINK.len() + size_of::<u16>();

    pub(crate) fn parse(frame: &[u8]) -> Option<Self> {
        let link = || Some(Self::Link(u16::from_be_bytes(frame.strip_prefix(&LINK)?.try_into().ok()?)));
        link().or_else(|| Some(Self::Offer(NodeId(i32::from_be_bytes(frame.strip_prefix(&OFFER)?.try_into().ok()?)))))
    }

    fn frame(self) -> Bytes {
        let prefix = (Self::BYTES as u32).to_be_bytes();
        match self {
            Self::Link(shard) => [&prefix[..], &LINK, &shard.to_be_bytes()].concat().into(),
            Self::Offer(node) => [&prefix[..], &OFFER, &node.0.to_be_bytes()].concat().into(),
        }
    }
}

pub(crate) struct Sockets<R: Runtime> {
    max_frame_bytes: usize,
    guard: Arc<Guard>,
    standbys: Standbys<R>,
    /// Whether to try plaintext on a listener of which the settings say nothing.
    trusts_network: bool,
}

impl<R: Runtime> Sockets<R> {
    pub(crate) fn new(settings: &Settings, guard: Arc<Guard>) -> Arc<Self> {
        let own = settings
            .controller_listeners
            .first()
            .filter(|_| !settings.is_broker)
            .unwrap_or(&settings.inter_broker_listener);
        let trusts_network = !settings.security.listeners[own].is_on();
        Arc::new(Self { max_frame_bytes: max_frame_bytes(settings), guard, standbys: Standbys::new(), trusts_network })
    }

    pub(crate) fn keep_standby(&self, node: NodeId, stream: Wire<R>) {
        self.standbys.keep(node, stream);
    }

    async fn open(&self, node: Option<NodeId>, entrance: &Entrance) -> io::Result<Wire<R>> {
        let Some(node) = node else { return self.dial(entrance).await };
        let can_dial = match self.guard.callers.get(&entrance.listener) {
            Some(Ok(_)) => true,
            // Dialling says what is wrong with the settings.
            Some(Err(_)) => !self.standbys.has_had(node),
            None => self.trusts_network && !self.standbys.has_had(node),
        };
        match self.standbys.try_take(node) {
            Some(stream) => Ok(stream),
            None if can_dial => self.dial(entrance).await,
            None => self.standbys.take(node).await,
        }
    }

    async fn dial(&self, entrance: &Entrance) -> io::Result<Wire<R>> {
        let unknown = || format!("this node has no settings for listener {:?}", entrance.listener);
        let caller = self.guard.callers.get(&entrance.listener).cloned();
        let caller = caller.unwrap_or_else(|| self.trusts_network.then(Security::default).ok_or_else(unknown));
        let address = Address { host: entrance.address.host.clone(), port: entrance.address.port };
        caller.map_err(io::Error::other)?.open(&address, NODE_CLIENT_ID).await.map_err(|error| match error {
            Error::Unreachable { reason, .. } | Error::Protocol { reason, .. } => io::Error::other(reason),
            _ => io::Error::other(error.to_string().escape_debug().to_string()),
        })
    }
}

/// The shards' handle on the sockets, which the listeners share.
pub(crate) struct Links<R: Runtime>(pub(crate) Arc<Sockets<R>>);

impl<R: Runtime> Transport for Links<R> {
    fn connect(
        &self,
        node: Option<NodeId>,
        entrance: Entrance,
        shard: u16,
    ) -> LocalBoxFuture<'static, io::Result<Box<dyn Channel>>> {
        let sockets = self.0.clone();
        async move {
            let channel =
                Peer::new(sockets.open(node, &entrance).await?, FrameReader::default(), sockets.max_frame_bytes);
            channel.write(&mut [Opening::Link(shard).frame()].into()).await?;
            Ok(Box::new(channel) as Box<dyn Channel>)
        }
        .boxed_local()
    }
}

/// Moves the connection to the shard that its caller wants.
pub(crate) async fn accept<R: Runtime>(
    shard: &Rc<Shard<R>>,
    stream: Wire<R>,
    frames: FrameReader,
    from: String,
    wanted: u16,
) {
    let socket = stream.detach();
    let serve = async move |shard: Rc<Shard<R>>| match shard
        .serve_peer(&Peer::<R>::new(Wire::attach(socket), frames, max_frame_bytes(shard.settings())))
        .await
    {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            shard.complain(format!("closed the connection from the node at {from}: {error}"));
        }
        _ => {}
    };
    shard.run_on(usize::from(wanted) % shard.shard_count(), |shard| R::spawn(serve(shard.clone()))).await;
}

fn max_frame_bytes(settings: &Settings) -> usize {
    FRAME_BYTES.max(settings.socket_request_max_bytes + FIRST_FRAME_BYTES)
}

struct Peer<R: Runtime> {
    stream: Wire<R>,
    /// With the limit for the next frame.
    reader: RefCell<(FrameReader, usize)>,
    max_frame_bytes: usize,
}

impl<R: Runtime> Peer<R> {
    fn new(stream: Wire<R>, frames: FrameReader, max_frame_bytes: usize) -> Self {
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
