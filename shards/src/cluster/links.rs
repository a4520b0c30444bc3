//! Every shard keeps a link open to every shard of every other node.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use quoll_core::ids::NodeId;
use quoll_io::runtime::Runtime;
use quoll_raft::{Cargo, Channel, Courier, Remote};

use super::Entrance;
use super::directory::Contact;
use super::handshake::{Identity, Purpose};
use crate::shard::Shard;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const CHECK_DISK_EVERY: Duration = Duration::from_millis(500);

impl<R: Runtime> Shard<R> {
    /// Takes note of an address at which a node may be found, and starts linking to it.
    pub(crate) fn learn_address(self: &Rc<Self>, node: NodeId, address: &Entrance) {
        if let Some(contact) = (node != self.common.node.id).then(|| self.directory.add(node, address)).flatten() {
            self.link_to_shards(&contact, 1);
        }
    }

    /// The others, whether or not they have registered.
    pub fn known_nodes(&self) -> impl Iterator<Item = NodeId> + use<R> {
        self.directory.addresses().into_iter().map(|(node, _)| node)
    }

    /// Where the node is likeliest to answer.
    pub fn entrance_of(&self, node: NodeId) -> Option<Entrance> {
        self.directory.address(node)
    }

    pub(super) async fn accept_link(self: &Rc<Self>, channel: &dyn Channel, caller: &Identity) -> io::Error {
        self.learn_address(caller.remote.node, &caller.address);
        if let Some(contact) = self.directory.contact(caller.remote.node) {
            contact.has_called.notify(usize::MAX);
        }
        let source = self.leaders.new_source(self.index);
        let error =
            self.host.receive_on(channel, caller.remote, async |news| self.spread_news(source, news).await).await;
        self.forget_news_from(source).await;
        error
    }

    /// All shards fall silent with one whose disk has stalled. One that has nothing to write would otherwise keep its leads,
    /// and keep the node in sync where its full disk refuses producers.
    pub(crate) async fn share_stalls_forever(self: Rc<Self>) {
        let mut is_stalled = false;
        loop {
            R::sleep(CHECK_DISK_EVERY).await;
            if self.host.waits_for_disk() != is_stalled {
                is_stalled = !is_stalled;
                self.call_all(async move |shard| shard.host.note_stall(is_stalled)).await;
            }
        }
    }

    fn link_to_shards(self: &Rc<Self>, contact: &Rc<Contact>, count: u16) {
        for shard in (0..count).filter(|shard| contact.linked_shards.borrow_mut().insert(*shard)) {
            R::spawn(self.clone().keep_link(contact.clone(), shard).boxed_local());
        }
    }

    async fn keep_link(self: Rc<Self>, contact: Rc<Contact>, shard: u16) {
        let (node, mut pause, mut last_error) = (contact.node, FIRST_PAUSE, String::new());
        let tells_operator = self.index == 0 && shard == 0;
        while self.directory.has(&contact) {
            let has_called = contact.has_called.listen();
            match self.open_link(&contact, shard).await {
                Ok((_, remote)) if remote.shard != shard => break,
                Ok((channel, remote)) => {
                    self.link_to_shards(&contact, remote.shard_count);
                    tells_operator.then(|| tracing::info!("node {node} is up"));
                    let carries_news = self.index % usize::from(remote.shard_count) == usize::from(shard);
                    let opened = R::now();
                    let error = self.host.send_on(&*channel, remote, carries_news).await;
                    tells_operator.then(|| tracing::warn!("node {node} is down: {error}"));
                    self.leaders.changed.notify(usize::MAX);
                    drop(channel);
                    if R::now() - opened > LONGEST_PAUSE {
                        pause = FIRST_PAUSE;
                    }
                    R::sleep(pause).await;
                }
                Err(error) => {
                    if tells_operator && pause == LONGEST_PAUSE && last_error != error.to_string() {
                        last_error = error.to_string();
                        tracing::warn!("cannot reach node {node}: {last_error}");
                    }
                    R::before(R::now() + pause, has_called).await;
                }
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        // The node has fewer shards now, or has been removed.
        contact.linked_shards.borrow_mut().remove(&shard);
    }

    async fn open_link(&self, contact: &Contact, shard: u16) -> io::Result<(Box<dyn Channel>, Remote)> {
        let mut first_error = None;
        for address in contact.addresses() {
            match self.dial(contact.node, &address, shard, Purpose::Link).await {
                Ok(opened) => {
                    contact.prefer(&address);
                    return Ok(opened);
                }
                Err(error) => first_error.get_or_insert(io::Error::other(format!("at {address}: {error}"))),
            };
        }
        Err(first_error.unwrap_or(io::ErrorKind::NotFound.into()))
    }

    /// A connection of its own to a node that has a link.
    pub(crate) async fn open_channel(
        &self,
        node: NodeId,
        shard: u16,
        purpose: Purpose,
    ) -> io::Result<Box<dyn Channel>> {
        let address = self.directory.address(node).ok_or(io::ErrorKind::NotFound)?;
        Ok(self.dial(node, &address, shard, purpose).await?.0)
    }
}

impl<R: Runtime> Courier for Shard<R> {
    fn open_for(self: Rc<Self>, to: Remote, cargo: Cargo) -> LocalBoxFuture<'static, io::Result<Box<dyn Channel>>> {
        let purpose = match cargo {
            Cargo::Snapshot => Purpose::Snapshot,
            Cargo::Loan => Purpose::Loan,
        };
        async move { self.open_channel(to.node, to.shard, purpose).await }.boxed_local()
    }
}
