//! A whole node: its listeners in front of its shards.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use quoll_core::metadata::{self, FEATURE_LEVEL};
use quoll_core::settings::{Address, Settings};
use quoll_io::runtime::{Listener, Runtime};
use quoll_shards::{Resources, Shard};

use crate::http::Site;
use crate::listener::{self, Acceptor};
use crate::peer::{Links, Sockets};
use crate::security::Guard;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error("cannot listen on {address} for {name}: {cause}; {}", remedy(.cause, "listeners"))]
    Listen { name: String, address: Address, cause: io::Error },
    #[error("cannot listen on {address} for HTTP: {cause}; {}", remedy(.cause, "quoll.http.listener"))]
    Http { address: Address, cause: io::Error },
    #[error("{0}")]
    Security(String),
    #[error(transparent)]
    Shards(#[from] quoll_shards::StartError),
}

fn remedy(cause: &io::Error, setting: &str) -> String {
    match cause.kind() {
        io::ErrorKind::AddrInUse => format!("stop whatever uses that port, or set {setting} to another one"),
        io::ErrorKind::PermissionDenied => format!("set {setting} to a port above 1023"),
        _ => format!("set {setting} to an address of this machine"),
    }
}

/// A listener that is open.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub name: String,
    pub bound: SocketAddr,
    pub advertised: Address,
    pub is_controller: bool,
}

pub struct Node<R: Runtime> {
    shard: Rc<Shard<R>>,
    endpoints: Vec<Endpoint>,
    site: Rc<Site<R>>,
    http_address: Option<SocketAddr>,
}

impl<R: Runtime> Node<R> {
    /// Returns once the data folder is recovered and connections are accepted. The caller's shard is the first one.
    pub async fn start(settings: Settings, resources: &Resources) -> Result<Self, StartError> {
        // First, so that probes are answered however long the rest takes.
        let (site, mut http_address) = (Site::new(), None);
        if let Some(address) = &settings.process.http_listener {
            let failed = |cause| StartError::Http { address: address.clone(), cause };
            let listener = listener::bind::<R>(address).await.map_err(failed)?;
            http_address = Some(listener.local_addr());
            site.serve_on(listener);
        }

        let wanted = settings.clone();
        let guard = R::unblock(move || Guard::load(&wanted)).await.map_err(|error| error.to_string()).flatten();
        let guard = Arc::new(guard.map_err(StartError::Security)?);
        let (mut listeners, mut endpoints) = (Vec::new(), Vec::new());
        for wanted in &settings.listeners {
            let failed = |cause| StartError::Listen { name: wanted.name.clone(), address: wanted.bind.clone(), cause };
            let listener = listener::bind::<R>(&wanted.bind).await.map_err(failed)?;
            let bound = listener.local_addr();
            let port = if wanted.advertised.port == 0 { bound.port() } else { wanted.advertised.port };
            let advertised = Address { port, ..wanted.advertised.clone() };
            endpoints.push(Endpoint {
                name: wanted.name.clone(),
                bound,
                advertised,
                is_controller: wanted.is_controller,
            });
            listeners.push(listener);
        }

        let sockets = Sockets::<R>::new(&settings, guard.clone());
        let describe = |folder| describe(&settings, &endpoints, folder);
        let shard = Shard::start(settings.clone(), resources, Links(sockets.clone()), describe).await?;
        guard.start_upkeep(&shard);
        if settings.security.is_any_on() {
            R::spawn(sockets.clone().stand_by_forever(shard.clone()));
        }
        let acceptor = Acceptor::new(shard.clone(), resources, guard, sockets).await;
        for (listener, endpoint) in listeners.into_iter().zip(&endpoints) {
            R::spawn(acceptor.clone().accept_forever(listener, endpoint.clone()));
        }
        site.note_recovered(&shard);
        Ok(Self { shard, endpoints, site, http_address })
    }

    pub fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    /// Where metrics and probes are served.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http_address
    }

    /// Whether the data folder's file system has direct I/O.
    pub fn is_direct(&self) -> bool {
        self.shard.is_direct()
    }

    /// Returns the cluster's id, once this node is part of it and answers clients.
    pub async fn ready(&self) -> &str {
        self.shard.ready().await;
        self.shard.founding().map_or("", |founding| &founding.cluster_id)
    }

    /// Returns the reason if the node cannot go on. The process must then end.
    pub async fn failure(&self) -> &str {
        self.shard.failure().await
    }

    /// The process must end after this.
    pub async fn stop(self) {
        self.site.note_stopping();
        self.shard.stop().await;
    }
}

fn for_peers<'a>(settings: &Settings, endpoints: &'a [Endpoint]) -> &'a Endpoint {
    let name = if settings.is_broker { &settings.inter_broker_listener } else { &settings.controller_listeners[0] };
    endpoints.iter().find(|endpoint| endpoint.name == *name).expect("the settings were checked")
}

fn describe(settings: &Settings, endpoints: &[Endpoint], folder: uuid::Uuid) -> metadata::Node {
    metadata::Node {
        id: settings.node_id,
        folder,
        is_broker: settings.is_broker,
        is_controller: settings.is_controller,
        rack: settings.rack.clone(),
        listeners: endpoints.iter().map(|endpoint| (endpoint.name.clone(), endpoint.advertised.clone())).collect(),
        peer_address: for_peers(settings, endpoints).advertised.clone(),
        max_feature_level: FEATURE_LEVEL,
    }
}
