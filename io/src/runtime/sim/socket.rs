//! What a task sees of the network.

use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::marker::PhantomData;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::BytesMut;

use super::Sim;
use super::connection::Packet;
use super::network::EndId;
use super::state::{self, State};
use crate::runtime::{Listener, Runtime, Stream};

/// How long Linux asks who has an address before it gives up.
const SEARCH_FOR_HOST: Duration = Duration::from_secs(3);

pub struct SimListener {
    id: u64,
    address: SocketAddr,
    stays_on_its_shard: PhantomData<Rc<()>>,
}

impl SimListener {
    pub(super) fn bind(address: SocketAddr) -> io::Result<Self> {
        state::with(|state| {
            let id = state.clock.ticket();
            let address = state.network.listen(id, state.scheduler.current.machine, address)?;
            Ok(Self { id, address, stays_on_its_shard: PhantomData })
        })
    }
}

impl Listener for SimListener {
    type Socket = SimSocket;

    fn local_addr(&self) -> SocketAddr {
        self.address
    }

    async fn accept(&self) -> io::Result<(SimSocket, SocketAddr)> {
        let (id, peer) = poll_fn(|context| state::with(|state| state.network.poll_accept(context, self.id))).await;
        Ok((SimSocket(id), peer))
    }
}

impl Drop for SimListener {
    fn drop(&mut self) {
        state::try_with(|state| state.network.stop_listening(&mut state.clock, self.id));
    }
}

pub struct SimSocket(EndId);

impl Drop for SimSocket {
    fn drop(&mut self) {
        state::try_with(|state| state.network.close(&mut state.clock, self.0));
    }
}

pub struct SimStream {
    socket: SimSocket,
    stays_on_its_shard: PhantomData<Rc<()>>,
}

impl SimStream {
    pub(super) fn attach(socket: SimSocket) -> Self {
        Self { socket, stays_on_its_shard: PhantomData }
    }

    pub(super) async fn connect(mut target: SocketAddr) -> io::Result<Self> {
        if target.ip().is_unspecified() {
            target.set_ip(if target.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        let dial = |state: &mut State| state.network.connect(&mut state.clock, state.scheduler.current.machine, target);
        let Some(id) = state::with(dial) else {
            Sim::sleep(SEARCH_FOR_HOST).await;
            return Err(ErrorKind::HostUnreachable.into());
        };
        let stream = Self::attach(SimSocket(id));
        poll_fn(|context| {
            state::with(|state| state.network.end(id).ok_or(ErrorKind::NotConnected)?.poll_connected(context))
        })
        .await?;
        Ok(stream)
    }
}

impl Stream for SimStream {
    type Socket = SimSocket;

    fn poll_read(&self, context: &mut Context<'_>, buffer: &mut BytesMut) -> Poll<io::Result<usize>> {
        assert!(buffer.capacity() > buffer.len(), "a read needs spare capacity");
        state::with(|State { network, clock, .. }| {
            let end = network.end(self.socket.0).ok_or(ErrorKind::NotConnected)?;
            let read = end.poll_read(context, &mut clock.dice, buffer);
            network.acknowledge(self.socket.0);
            read
        })
    }

    fn poll_write(&self, context: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        state::with(|State { network, clock, .. }| {
            let end = network.end(self.socket.0).ok_or(ErrorKind::NotConnected)?;
            let bytes = ready!(end.poll_write(context, &mut clock.dice, slices))?;
            let len = bytes.len();
            if len > 0 {
                clock.record(&bytes);
                network.send(clock, self.socket.0, Packet::Data(bytes));
            }
            Poll::Ready(Ok(len))
        })
    }

    fn has_received(&self, bytes: usize) -> bool {
        state::with(|state| state.network.end(self.socket.0).is_some_and(|end| end.unread_bytes() >= bytes))
    }

    fn undelivered_bytes(&self) -> usize {
        state::with(|state| state.network.end(self.socket.0).map_or(0, |end| end.undelivered_bytes()))
    }

    fn shutdown(&self) {
        state::try_with(|state| state.network.shut_down(&mut state.clock, self.socket.0));
    }

    fn detach(self) -> SimSocket {
        self.socket
    }
}
