//! How a node finds the others, joins them, and stays in touch.

mod directory;
mod errands;
mod handshake;
mod join;
mod links;
mod seeds;

use std::{fmt, io};

use borsh::{BorshDeserialize, BorshSerialize};
use futures_util::future::LocalBoxFuture;
use quoll_core::ids::NodeId;
use quoll_core::metadata::Node;
use quoll_core::settings::{Address, Seed, Settings};
use quoll_raft::Channel;

pub(crate) use self::directory::Directory;
pub(crate) use self::errands::{Errand, Line};
pub(crate) use self::handshake::Purpose;

/// A listener that takes other nodes.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Entrance {
    pub address: Address,
    /// Its name, by which the caller knows how it is secured.
    pub listener: String,
}

impl Entrance {
    pub(crate) fn of_node(node: &Node, settings: &Settings) -> Self {
        let mut names =
            node.listeners.iter().filter(|(_, address)| **address == node.peer_address).map(|(name, _)| name);
        let usual = names.clone().find(|name| **name == settings.inter_broker_listener);
        Self { address: node.peer_address.clone(), listener: usual.or(names.next()).cloned().unwrap_or_default() }
    }

    pub(crate) fn of_seed(seed: &Seed, settings: &Settings) -> Self {
        Self {
            address: seed.address.clone(),
            listener: settings.controller_listeners.first().cloned().unwrap_or_default(),
        }
    }
}

impl fmt::Display for Entrance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(formatter)
    }
}

/// How shards reach other nodes.
pub trait Transport: Send + Sync {
    /// The node there must give its end to [`Shard::serve_peer`](crate::Shard::serve_peer), on this shard of its
    /// own if it has that many. The name is looked up afresh. `node` is the one that is wanted, if it matters.
    fn connect(
        &self,
        node: Option<NodeId>,
        entrance: Entrance,
        shard: u16,
    ) -> LocalBoxFuture<'static, io::Result<Box<dyn Channel>>>;
}
