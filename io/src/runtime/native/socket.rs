//! TCP, as non-blocking calls with readiness from the backend.
//!
//! On io_uring, a request that arrives alone costs one `recv`, one `sendmsg` and one poll entry, which is submitted
//! together with those of all other connections. On epoll, a second `recv` takes the place of that entry. Glommio's own
//! sockets would set SO_REUSEPORT, and read only into zeroed memory.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::AsRawFd;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use socket2::{Domain, Socket, Type};

use super::shard;
use super::watched::Direction::{Read, Write};
use super::watched::Watched;
use crate::runtime::{Listener, Stream};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// Connections that a listener accepts inherit these options.
fn new_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_keepalive(true)?;
    Ok(socket)
}

fn watch(socket: Socket) -> Watched<Socket> {
    shard::with(|shard| Watched::new(&shard.reactor, socket))
}

/// An IPv4 peer of an IPv6 listener appears under its IPv4 address.
fn plain_address(address: &socket2::SockAddr) -> SocketAddr {
    let mut address = address.as_socket().expect("a TCP socket has an IP address");
    address.set_ip(address.ip().to_canonical());
    address
}

/// TCP accepts any value, so this cannot fail.
fn set_low_water_mark(socket: &Socket, bytes: libc::c_int) {
    let (value, size) = ((&raw const bytes).cast(), size_of_val(&bytes) as libc::socklen_t);
    // SAFETY: the call reads `size` bytes from `value`, which points to that many.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, size) };
}

pub struct TcpListener {
    socket: Watched<Socket>,
    address: SocketAddr,
}

impl TcpListener {
    pub(super) fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = new_socket(address)?;
        socket.set_reuse_address(true)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        let address = plain_address(&socket.local_addr()?);
        Ok(Self { socket: watch(socket), address })
    }
}

impl Listener for TcpListener {
    type Socket = Socket;

    fn local_addr(&self) -> SocketAddr {
        self.address
    }

    async fn accept(&self) -> io::Result<(Socket, SocketAddr)> {
        let accept = |listener: &Socket| listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
        let (socket, peer) = poll_fn(|context| self.socket.poll_call(context, Read, accept)).await?;
        Ok((socket, plain_address(&peer)))
    }
}

impl Drop for TcpListener {
    /// Frees the port now. Closing would not, until the ring has let go of a cancelled wait.
    fn drop(&mut self) {
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
    }
}

pub struct TcpStream {
    socket: Watched<Socket>,
}

impl TcpStream {
    pub(super) fn attach(socket: Socket) -> Self {
        Self { socket: watch(socket) }
    }

    pub(super) async fn connect(address: SocketAddr) -> io::Result<Self> {
        let socket = new_socket(address)?;
        match socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ => {}
        }
        let stream = Self::attach(socket);
        poll_fn(|context| stream.socket.poll(context, Write)).await?;
        let socket = stream.socket.get_ref();
        if let Some(error) = socket.take_error()? {
            return Err(error);
        }
        // Dialling a local port on which nothing listens can draw that very port, and TCP then connects to itself.
        if socket.local_addr()? == socket.peer_addr()? {
            socket.set_linger(Some(std::time::Duration::ZERO))?;
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        Ok(stream)
    }
}

impl Stream for TcpStream {
    type Socket = Socket;

    fn poll_read(&self, context: &mut Context<'_>, buffer: &mut BytesMut) -> Poll<io::Result<usize>> {
        let spare = buffer.spare_capacity_mut();
        assert!(!spare.is_empty(), "a read needs spare capacity");
        let received = ready!(self.socket.poll_call(context, Read, |socket| socket.recv(spare)))?;
        if received < spare.len() {
            self.socket.guess_exhausted(Read);
        }
        // SAFETY: the kernel has filled the first `received` bytes of the spare capacity.
        unsafe { buffer.set_len(buffer.len() + received) };
        Poll::Ready(Ok(received))
    }

    fn poll_write(&self, context: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        let slices = &slices[..slices.len().min(libc::UIO_MAXIOV as usize)];
        self.socket.poll_call(context, Write, |socket| match slices {
            [slice] => socket.send_with_flags(slice, libc::MSG_NOSIGNAL),
            _ => socket.send_vectored_with_flags(slices, libc::MSG_NOSIGNAL),
        })
    }

    fn has_received(&self, bytes: usize) -> bool {
        let socket = self.socket.get_ref();
        if rustix::io::ioctl_fionread(socket).is_ok_and(|queued| queued >= bytes as u64) {
            return true;
        }
        // A raised low-water mark grows the buffer for good, and unlike SO_RCVBUF leaves its tuning on.
        // The kernel's guess at its own overhead can be too low, so it is asked for double.
        for mark in [(2 * bytes).try_into().unwrap_or(i32::MAX), 1] {
            set_low_water_mark(socket, mark);
        }
        // Only a read tells the peer of the new room.
        let _ = socket.peek(&mut [MaybeUninit::uninit()]);
        false
    }

    fn undelivered_bytes(&self) -> usize {
        let mut queued: libc::c_int = 0;
        // SAFETY: this request writes one `int`, to a pointer that is valid for the call.
        unsafe { libc::ioctl(self.socket.get_ref().as_raw_fd(), libc::TIOCOUTQ, &raw mut queued) };
        queued as usize
    }

    fn shutdown(&self) {
        // This fails only on a connection that is closed already.
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
    }

    fn detach(self) -> Socket {
        self.socket.into_inner()
    }
}
