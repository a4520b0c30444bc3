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
use quoll_core::metadata::Node;
use quoll_core::settings::{Address, Seed};
use quoll_raft::Channel;

pub(crate) use self::directory::Directory;
pub(crate) use self::errands::{Errand, Line};
pub(crate) use self::handshake::Purpose;

/// A listener that takes other nodes.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Entrance {
    pub address: Address,
    /// Or else it is the inter-broker listener. The two may be secured differently.
    pub is_controller: bool,
}

impl From<&Node> for Entrance {
    fn from(node: &Node) -> Self {
        Self { address: node.peer_address.clone(), is_controller: !node.is_broker }
    }
}

impl From<&Seed> for Entrance {
    fn from(seed: &Seed) -> Self {
        Self { address: seed.address.clone(), is_controller: true }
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
    /// own if it has that many. The name is looked up afresh.
    fn connect(&self, entrance: Entrance, shard: u16) -> LocalBoxFuture<'static, io::Result<Box<dyn Channel>>>;
}
