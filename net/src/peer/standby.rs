//! How a controller of a secured cluster reaches a node that it cannot dial.
//!
//! In Kafka nodes call the controllers, and not the other way round. So one that is only a controller has nothing that
//! would get it past the brokers' listener, and a node that has yet to get its users and ACLs may not let it in. Such
//! a node keeps a few connections to the controller standing by, which takes one in place of dialling.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Waker};
use std::time::Duration;

use bytes::BytesMut;
use event_listener::Event;
use futures_util::future::join_all;
use quoll_core::ids::NodeId;
use quoll_core::metadata::MAX_NODES;
use quoll_io::runtime::{Instant, Runtime, Stream};
use quoll_shards::{Entrance, Shard};

use super::{Opening, Sockets, accept};
use crate::frames::{FrameReader, write_chunks};
use crate::stream::{Detached, Wire};

/// From one node to one controller.
const CONNECTIONS: usize = 4;
/// A controller that has lost power closes nothing, so an offer is renewed this often.
const RENEW_AFTER: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(200);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// For a controller that has no other way. It is less than a handshake may take, so that the reason gets into the log.
const TAKE_TIMEOUT: Duration = Duration::from_secs(1);

type Waiting<R> = BTreeMap<NodeId, Offers<R>>;

struct Offers<R: Runtime> {
    /// With when each came. The newest is last.
    connections: VecDeque<(Instant, Detached<R>)>,
    last_came: Instant,
}

/// A controller's side. Any shard may take one.
pub(super) struct Standbys<R: Runtime> {
    waiting: Mutex<Waiting<R>>,
    has_come: Event,
}

impl<R: Runtime> Standbys<R> {
    pub(super) fn new() -> Self {
        Self { waiting: Mutex::default(), has_come: Event::new() }
    }

    pub(super) fn keep(&self, node: NodeId, stream: Wire<R>) {
        let mut waiting = self.waiting();
        if waiting.len() >= 2 * MAX_NODES {
            let oldest = waiting.iter().min_by_key(|(_, offers)| offers.last_came).map(|(node, _)| *node);
            oldest.map(|node| waiting.remove(&node));
        }
        let mut connections = waiting.remove(&node).map(|offers| offers.connections).unwrap_or_default();
        connections.push_back((R::now(), stream.detach()));
        if connections.len() > CONNECTIONS {
            connections.pop_front();
        }
        waiting.insert(node, Offers { connections, last_came: R::now() });
        self.has_come.notify(usize::MAX);
    }

    /// Whether the node has stood by lately, and so will again.
    pub(super) fn has_had(&self, node: NodeId) -> bool {
        self.waiting().get(&node).is_some_and(|offers| R::now() - offers.last_came < RENEW_AFTER)
    }

    pub(super) fn try_take(&self, node: NodeId) -> Option<Wire<R>> {
        loop {
            let (came, detached) = self.waiting().get_mut(&node)?.connections.pop_back()?;
            let stream = Wire::attach(detached);
            // The node sends nothing meanwhile, so anything to read is its close.
            let is_open =
                stream.poll_read(&mut Context::from_waker(Waker::noop()), &mut BytesMut::with_capacity(1)).is_pending();
            if is_open && R::now() - came < RENEW_AFTER {
                return Some(stream);
            }
        }
    }

    pub(super) async fn take(&self, node: NodeId) -> io::Result<Wire<R>> {
        let deadline = R::now() + TAKE_TIMEOUT;
        loop {
            let has_come = self.has_come.listen();
            if let Some(stream) = self.try_take(node) {
                return Ok(stream);
            }
            let absent = || io::Error::other("it has not called, and this node has no settings to call its listener");
            R::before(deadline, has_come).await.ok_or_else(absent)?;
        }
    }

    /// Nobody reads them meanwhile, so those whose node has gone would stay open for ever.
    fn close_stale(&self) {
        self.waiting().retain(|_, offers| R::now() - offers.last_came < RENEW_AFTER);
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting<R>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<R: Runtime> Sockets<R> {
    /// The other side. It runs on shard 0.
    pub(crate) async fn stand_by_forever(self: Arc<Self>, shard: Rc<Shard<R>>) {
        let served = Rc::new(RefCell::new(BTreeSet::new()));
        loop {
            R::sleep(LOOK_EVERY).await;
            self.standbys.close_stale();
            for node in shard.known_nodes() {
                if needs_standby(&shard, node).is_some() && served.borrow_mut().insert(node) {
                    let (sockets, shard, served) = (self.clone(), shard.clone(), served.clone());
                    R::spawn(async move {
                        join_all((0..CONNECTIONS).map(|_| sockets.stand_by(&shard, node))).await;
                        served.borrow_mut().remove(&node);
                    });
                }
            }
        }
    }

    async fn stand_by(&self, shard: &Rc<Shard<R>>, node: NodeId) {
        while let Some(entrance) = needs_standby(shard, node) {
            match R::before(R::now() + RENEW_AFTER, self.offer(shard.settings().node_id, &entrance)).await {
                Some(Ok((stream, frames, wanted))) => accept(shard, stream, frames, entrance.to_string(), wanted).await,
                Some(Err(_)) => R::sleep(PAUSE_AFTER_ERROR).await,
                None => {}
            }
        }
    }

    /// Returns once the controller takes the connection, with the shard that it wants.
    async fn offer(&self, me: NodeId, controller: &Entrance) -> io::Result<(Wire<R>, FrameReader, u16)> {
        let (stream, mut frames) = (self.dial(controller).await?, FrameReader::default());
        write_chunks(&stream, &mut [Opening::Offer(me).frame()].into()).await?;
        match Opening::parse(&frames.next(&stream, Opening::BYTES).await?) {
            Some(Opening::Link(wanted)) => Ok((stream, frames, wanted)),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

/// Where to stand by for this node, if it is a controller that may not get in.
fn needs_standby<R: Runtime>(shard: &Shard<R>, node: NodeId) -> Option<Entrance> {
    let (entrance, settings) = (shard.entrance_of(node)?, shard.settings());
    let is_needed = match shard.view().node(node) {
        Some(known) if !known.is_broker && settings.is_broker => true,
        // Stored users and ACLs may be too old to let it in, even though it lets this node in.
        Some(known) => known.is_controller && !(shard.is_live(node) && shard.is_registered()),
        None => settings.controller_listeners.contains(&entrance.listener),
    };
    is_needed.then_some(entrance)
}
