//! How a node finds the others, joins them, and stays in touch.

mod directory;
mod errands;
mod handshake;
mod join;
mod links;
mod seeds;

use std::io;

use futures_util::future::LocalBoxFuture;
use quoll_core::settings::Address;
use quoll_raft::Channel;

pub(crate) use self::directory::Directory;
pub(crate) use self::errands::{Errand, Line};
pub(crate) use self::handshake::Purpose;

/// How shards reach other nodes.
pub trait Transport: Send + Sync {
    /// The node at `address` must give its end to [`Shard::serve_peer`](crate::Shard::serve_peer), on this shard of its
    /// own if it has that many. The name is looked up afresh.
    fn connect(&self, address: Address, shard: u16) -> LocalBoxFuture<'static, io::Result<Box<dyn Channel>>>;
}
