//! How a node that is only a controller reaches the brokers of a secured cluster.
//!
//! In Kafka it never calls them, so its settings hold nothing that would get it past their listener. Instead each broker
//! keeps a few connections to it standing by, and it takes one whenever it would have dialled.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use event_listener::Event;
use quoll_core::metadata::MAX_NODES;
use quoll_core::settings::Address;
use quoll_io::runtime::{Runtime, Stream};
use quoll_shards::{Entrance, Shard};

use super::{Opening, Sockets, accept};
use crate::frames::{FrameReader, write_chunks};
use crate::stream::{Detached, Wire};

/// From each broker to each controller.
const CONNECTIONS: usize = 4;
const MAX_ADDRESS_BYTES: usize = 1024;
const OFFER_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(500);
/// A controller that has lost power closes nothing, so an offer is renewed this often.
const RENEW_AFTER: Duration = Duration::from_secs(10);
/// After a controller has turned out to be a broker too, which can dial.
const PAUSE_IF_UNNEEDED: Duration = Duration::from_secs(60);

/// By the address of the broker. The newest is last.
type Waiting<R> = BTreeMap<String, VecDeque<Detached<R>>>;

pub(super) struct Standbys<R: Runtime> {
    waiting: Mutex<Waiting<R>>,
    has_come: Event,
}

impl<R: Runtime> Standbys<R> {
    pub(super) fn new() -> Self {
        Self { waiting: Mutex::default(), has_come: Event::new() }
    }

    /// Waits until there is one.
    pub(super) async fn take(&self, broker: &Address) -> Wire<R> {
        loop {
            let has_come = self.has_come.listen();
            if let Some(detached) = self.waiting().get_mut(&broker.to_string()).and_then(VecDeque::pop_back) {
                return Wire::attach(detached);
            }
            has_come.await;
        }
    }

    pub(super) fn has_heard_from(&self, broker: &Address) -> bool {
        self.waiting().contains_key(&broker.to_string())
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting<R>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<R: Runtime> Sockets<R> {
    /// For a connection whose first frame was an offer. The second has the broker's address.
    pub(crate) async fn keep_standby(&self, stream: Wire<R>, mut frames: FrameReader) -> io::Result<()> {
        let address = R::before(R::now() + OFFER_TIMEOUT, frames.next(&stream, MAX_ADDRESS_BYTES)).await;
        let address = String::from_utf8_lossy(&address.ok_or(io::ErrorKind::TimedOut)??).into_owned();
        let Some(standbys) = &self.standbys else {
            return write_chunks(&stream, &mut [Opening::Offer.frame()].into()).await;
        };
        let mut waiting = standbys.waiting();
        if waiting.len() >= 2 * MAX_NODES {
            waiting.pop_first();
        }
        let of_broker = waiting.entry(address).or_default();
        of_broker.push_back(stream.detach());
        if of_broker.len() > CONNECTIONS {
            of_broker.pop_front();
        }
        standbys.has_come.notify(usize::MAX);
        Ok(())
    }

    /// On a broker, whose own `address` the controllers would have dialled.
    pub(crate) fn stand_by(self: &Arc<Self>, shard: &Rc<Shard<R>>, address: &Address) {
        let others = shard.settings().seeds.iter().filter(|seed| seed.node != Some(shard.settings().node_id));
        for controller in others.flat_map(|seed| std::iter::repeat_n(Entrance::from(seed), CONNECTIONS)) {
            let (sockets, shard, address) = (self.clone(), shard.clone(), address.to_string());
            R::spawn(async move {
                loop {
                    let offered = R::before(R::now() + RENEW_AFTER, sockets.offer(&controller, &address)).await;
                    match offered {
                        Some(Ok((Opening::Link(wanted), stream, frames))) => {
                            accept(&shard, stream, frames, controller.address.host.clone(), wanted).await;
                        }
                        Some(Ok((Opening::Offer, ..))) => R::sleep(PAUSE_IF_UNNEEDED).await,
                        Some(Err(_)) => R::sleep(PAUSE_AFTER_ERROR).await,
                        None => {}
                    }
                }
            });
        }
    }

    /// Returns once the controller wants the connection, or has given the offer back.
    async fn offer(&self, controller: &Entrance, address: &str) -> io::Result<(Opening, Wire<R>, FrameReader)> {
        let (stream, mut frames) = (self.dial(controller).await?, FrameReader::default());
        let address = [&(address.len() as u32).to_be_bytes(), address.as_bytes()].concat();
        write_chunks(&stream, &mut [Opening::Offer.frame(), address.into()].into()).await?;
        let opening = Opening::parse(&frames.next(&stream, Opening::BYTES).await?).ok_or(io::ErrorKind::InvalidData)?;
        Ok((opening, stream, frames))
    }
}
