//! Accepts connections on shard 0, and gives each to the shard that has the fewest.

use std::cell::Cell;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use quoll_core::settings::Address;
use quoll_io::runtime::{Instant, Listener, Runtime};
use quoll_shards::{Resources, Shard};

use crate::addresses::Addresses;
use crate::connection;
use crate::node::Endpoint;

/// Accepting fails when files or memory have run out, and trying again at once would only spin.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);
/// For each shard, beyond `max.connections`, so that clients cannot lock other nodes out.
const PEER_CONNECTIONS: usize = 16;
/// As in Kafka, the rate of new connections is measured over this.
const RATE_WINDOW: Duration = Duration::from_secs(1);
/// The kernel takes a process's rings apart after it has ended, and until then they keep its listeners open.
const PORT_RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) async fn bind<R: Runtime>(address: &Address) -> io::Result<R::Listener> {
    let deadline = R::now() + PORT_RELEASE_TIMEOUT;
    loop {
        match bind_once::<R>(address).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && R::now() < deadline => {
                R::sleep(PAUSE_AFTER_ERROR).await;
            }
            outcome => return outcome,
        }
    }
}

async fn bind_once<R: Runtime>(address: &Address) -> io::Result<R::Listener> {
    if !address.host.is_empty() {
        let resolved = R::resolve(&address.host, address.port).await?;
        // As Java does, so that `localhost` is 127.0.0.1.
        return R::listen(*resolved.iter().find(|address| address.is_ipv4()).unwrap_or(&resolved[0]));
    }
    // The second is for machines without IPv6.
    R::listen(SocketAddr::new(Ipv6Addr::UNSPECIFIED.into(), address.port)).or_else(|error| match error.kind() {
        io::ErrorKind::AddrInUse => Err(error),
        _ => R::listen(SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), address.port)),
    })
}

pub(crate) struct Acceptor<R: Runtime> {
    shard: Rc<Shard<R>>,
    /// One for each shard. Every open connection holds a clone of its shard's.
    tallies: Vec<Arc<()>>,
    addresses: Addresses,
    limit: usize,
    /// When the connections so far would have come, at the highest rate that is allowed.
    paid_until: Cell<Instant>,
}

impl<R: Runtime> Acceptor<R> {
    pub(crate) async fn new(shard: Rc<Shard<R>>, resources: &Resources) -> Rc<Self> {
        let addresses = Addresses::new::<R>(&shard.settings().connections_per_address).await;
        let tallies = (0..shard.shard_count()).map(|_| Arc::new(())).collect();
        let limit = shard.settings().max_connections.min(resources.connections);
        Rc::new(Self { shard, tallies, addresses, limit, paid_until: Cell::default() })
    }

    pub(crate) async fn accept_forever(self: Rc<Self>, listener: R::Listener, endpoint: Endpoint) {
        let endpoint = Arc::new(endpoint);
        let mut next_complaint = Instant::default();
        loop {
            let trouble = match listener.accept().await {
                Ok((socket, peer)) => self.hand_over(socket, peer, endpoint.clone()).await.err(),
                Err(error) => {
                    R::sleep(PAUSE_AFTER_ERROR).await;
                    Some(error)
                }
            };
            if let Some(trouble) = trouble.filter(|_| R::now() >= next_complaint) {
                next_complaint = R::now() + COMPLAIN_EVERY;
                tracing::warn!("cannot take a connection on {}: {trouble}", endpoint.bound);
            }
            R::yield_if_needed().await;
        }
    }

    async fn hand_over(&self, socket: R::Socket, peer: SocketAddr, endpoint: Arc<Endpoint>) -> io::Result<()> {
        let is_for_peers = self.is_for_peers(&endpoint);
        if !is_for_peers {
            self.keep_to_rate().await;
        }
        let connections = |shard: &usize| Arc::strong_count(&self.tallies[*shard]) - 1;
        let (limit, extra) = (self.limit, if is_for_peers { PEER_CONNECTIONS * self.tallies.len() } else { 0 });
        if (0..self.tallies.len()).map(|shard| connections(&shard)).sum::<usize>() >= limit + extra {
            let reason = format!("{limit} are open, which is all that max.connections, memory and `ulimit -n` allow");
            return Err(io::Error::other(reason));
        }
        let emptiest = (0..self.tallies.len()).min_by_key(connections).unwrap_or(0);
        let tallies = [self.addresses.admit(peer.ip())?, self.tallies[emptiest].clone()];
        let serve = async move |shard| {
            connection::serve(shard, R::attach(socket), peer, endpoint).await;
            drop(tallies);
        };
        self.shard.run_on(emptiest, |shard| R::spawn(serve(shard.clone()))).await;
        Ok(())
    }

    /// As in Kafka, the brokers' listener counts as theirs alone if clients have another.
    fn is_for_peers(&self, endpoint: &Endpoint) -> bool {
        let settings = self.shard.settings();
        let is_not_alone = settings.listeners.iter().filter(|listener| !listener.is_controller).count() > 1;
        endpoint.is_controller || (is_not_alone && endpoint.name == settings.inter_broker_listener)
    }

    async fn keep_to_rate(&self) {
        let (now, cost) = (R::now(), RATE_WINDOW / self.shard.settings().connections_per_second.max(1));
        self.paid_until.update(|until| until.max(now) + cost);
        if self.paid_until.get() > now + RATE_WINDOW {
            R::sleep(self.paid_until.get() - now - RATE_WINDOW).await;
        }
    }
}
