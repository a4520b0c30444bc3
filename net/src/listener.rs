//! Accepts connections on shard 0, and gives each to the shard that has the fewest.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use quoll_core::access::Allowance;
use quoll_core::settings::Address;
use quoll_io::runtime::{Instant, Listener, Runtime};
use quoll_shards::{Resources, Shard};

use crate::addresses::Addresses;
use crate::api::Client;
use crate::connection;
use crate::node::Endpoint;
use crate::peer::Sockets;
use crate::security::{Gate, Guard};

/// Accepting fails when files or memory have run out, and trying again at once would only spin.
pub(crate) const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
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
    guard: Arc<Guard>,
    sockets: Arc<Sockets<R>>,
    /// One for each shard. Every open connection holds a clone of its shard's.
    tallies: Vec<Arc<()>>,
    addresses: Addresses,
    limit: usize,
    tls_tally: Arc<()>,
    tls_limit: usize,
    rate: Allowance,
}

/// One listener, with the limits that are its own.
struct Door {
    endpoint: Arc<Endpoint>,
    gate: Arc<Gate>,
    tally: Arc<()>,
    limit: usize,
    rate: Allowance,
    per_second: Option<u32>,
}

impl<R: Runtime> Acceptor<R> {
    pub(crate) async fn new(
        shard: Rc<Shard<R>>,
        resources: &Resources,
        guard: Arc<Guard>,
        sockets: Arc<Sockets<R>>,
    ) -> Rc<Self> {
        Rc::new(Self {
            addresses: Addresses::new::<R>(&shard.settings().connections_per_address).await,
            tallies: (0..shard.shard_count()).map(|_| Arc::new(())).collect(),
            limit: shard.settings().max_connections.min(resources.connections),
            tls_tally: Arc::default(),
            tls_limit: resources.tls_connections,
            rate: Allowance::default(),
            shard,
            guard,
            sockets,
        })
    }

    pub(crate) async fn accept_forever(self: Rc<Self>, listener: R::Listener, endpoint: Endpoint) {
        let own = self.shard.settings().listeners.iter().find(|wanted| wanted.name == endpoint.name);
        let door = Door {
            gate: self.guard.gates[&endpoint.name].clone(),
            endpoint: Arc::new(endpoint),
            tally: Arc::default(),
            limit: own.and_then(|own| own.max_connections).unwrap_or(usize::MAX),
            rate: Allowance::default(),
            per_second: own.and_then(|own| own.connections_per_second),
        };
        let mut next_complaint = Instant::default();
        loop {
            let trouble = match listener.accept().await {
                Ok((socket, peer)) => self.hand_over(socket, peer, &door).await.err(),
                Err(error) => {
                    R::sleep(PAUSE_AFTER_ERROR).await;
                    Some(error)
                }
            };
            if let Some(trouble) = trouble.filter(|_| R::now() >= next_complaint) {
                next_complaint = R::now() + COMPLAIN_EVERY;
                tracing::warn!("cannot take a connection on {}: {trouble}", door.endpoint.bound);
            }
            R::yield_if_needed().await;
        }
    }

    async fn hand_over(&self, socket: R::Socket, peer: SocketAddr, door: &Door) -> io::Result<()> {
        let is_for_peers = self.is_for_peers(&door.endpoint);
        if !is_for_peers {
            keep_to_rate::<R>(&self.rate, self.shard.settings().connections_per_second).await;
        }
        if let Some(per_second) = door.per_second {
            keep_to_rate::<R>(&door.rate, per_second).await;
        }
        self.check_room(door, is_for_peers)?;
        let emptiest = (0..self.tallies.len()).min_by_key(|shard| open(&self.tallies[*shard])).unwrap_or(0);
        let counted_in =
            [Some(&self.tallies[emptiest]), Some(&door.tally), door.gate.tls.as_ref().and(Some(&self.tls_tally))];
        let places = (self.addresses.admit(peer.ip())?, counted_in.map(Option::<&_>::cloned));
        if !is_for_peers && let Err(pause) = self.charge_address(peer.ip()) {
            // As in Kafka, it is kept for a while, so that its client does not come back at once.
            R::spawn(R::sleep(pause).map(|()| drop((socket, places))));
            return Err(io::Error::other(format!("{} is over its connection_creation_rate", peer.ip())));
        }
        let (endpoint, gate) = (door.endpoint.clone(), door.gate.clone());
        let (guard, sockets) = (self.guard.clone(), self.sockets.clone());
        let serve = async move |shard| {
            let client = Client::new(shard, peer.ip(), endpoint, gate, guard);
            connection::serve(client, R::attach(socket), peer, sockets).await;
            drop(places);
        };
        self.shard.run_on(emptiest, |shard| R::spawn(serve(shard.clone()))).await;
        Ok(())
    }

    fn check_room(&self, door: &Door, is_for_peers: bool) -> io::Result<()> {
        let extra = if is_for_peers { PEER_CONNECTIONS * self.tallies.len() } else { 0 };
        let (limit, cause) = if self.tallies.iter().map(open).sum::<usize>() >= self.limit + extra {
            (self.limit, "max.connections, memory and `ulimit -n` allow")
        } else if door.gate.tls.is_some() && open(&self.tls_tally) >= self.tls_limit + extra {
            (self.tls_limit, "quoll.memory.bytes allows with TLS")
        } else if open(&door.tally) >= door.limit {
            (door.limit, "the listener's max.connections allows")
        } else {
            return Ok(());
        };
        Err(io::Error::other(format!("{limit} are open, which is all that {cause}")))
    }

    /// As in Kafka, the brokers' listener counts as theirs alone if clients have another.
    fn is_for_peers(&self, endpoint: &Endpoint) -> bool {
        let settings = self.shard.settings();
        let is_not_alone = settings.listeners.iter().filter(|listener| !listener.is_controller).count() > 1;
        endpoint.is_controller || (is_not_alone && endpoint.name == settings.inter_broker_listener)
    }

    /// Past its quota, an address is charged nothing, and gets a pause.
    fn charge_address(&self, address: IpAddr) -> Result<(), Duration> {
        let Some(rate) = self.shard.view().access().and_then(|it| it.quotas.connection_limit(address)) else {
            return Ok(());
        };
        let (now, cost) = (R::now() - Instant::default(), RATE_WINDOW.div_f64(rate));
        let allowance = self.guard.address_allowances.find((address, rate.to_bits()), now);
        let debt = allowance.debt(now, self.shard.settings().security.burst.saturating_sub(cost));
        if !debt.is_zero() {
            return Err(debt.min(RATE_WINDOW));
        }
        allowance.spend(now, cost, Duration::ZERO);
        Ok(())
    }
}

fn open(tally: &Arc<()>) -> usize {
    Arc::strong_count(tally) - 1
}

async fn keep_to_rate<R: Runtime>(allowance: &Allowance, per_second: u32) {
    let pause = allowance.spend(R::now() - Instant::default(), RATE_WINDOW / per_second.max(1), RATE_WINDOW);
    if !pause.is_zero() {
        R::sleep(pause).await;
    }
}
