//! A connection that may be under TLS, and is read and written the same either way.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, BytesMut};
use quoll_io::runtime::{Runtime, Stream};
use quoll_tls::Session;

/// The most that is encrypted or decrypted in one go. It stays in the core's cache meanwhile.
const CHUNK_BYTES: usize = 128 << 10;
const PLAIN_RECORD_BYTES: usize = 16 << 10;
/// With its header and tag.
const RECORD_BYTES: usize = PLAIN_RECORD_BYTES + 1024;

/// After a write that was not ready, the next one must begin with the same bytes.
pub(crate) struct Wire<R: Runtime> {
    socket: R::Stream,
    tls: Option<Box<RefCell<Tls>>>,
}

pub(crate) struct Detached<R: Runtime>(R::Socket, Option<Box<RefCell<Tls>>>);

struct Tls {
    session: Session,
    /// Encrypted, and reported as written only once the socket has taken all of it. So nothing ever needs flushing.
    unreported_bytes: usize,
    /// How much to encrypt next. It grows while the socket takes all, so that little waits here for a slow reader.
    write_bytes: usize,
}

impl<R: Runtime> Wire<R> {
    pub(crate) fn plain(socket: R::Stream) -> Self {
        Self { socket, tls: None }
    }

    /// Returns after the handshake.
    pub(crate) async fn secure(socket: R::Stream, session: Session) -> io::Result<Self> {
        let mut tls = Tls { session, unreported_bytes: 0, write_bytes: PLAIN_RECORD_BYTES };
        loop {
            let is_done = tls.session.handshake();
            // After a failure this is the alert, which tells the peer why.
            let sent = poll_fn(|context| tls.poll_send(&socket, context)).await;
            if is_done.and_then(|is_done| sent.map(|()| is_done))? {
                return Ok(Self { socket, tls: Some(Box::new(RefCell::new(tls))) });
            }
            if poll_fn(|context| tls.poll_receive(&socket, context, RECORD_BYTES)).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            R::yield_if_needed().await;
        }
    }

    pub(crate) fn attach(Detached(socket, tls): Detached<R>) -> Self {
        Self { socket: R::attach(socket), tls }
    }

    /// The subject of the certificate that the peer has shown.
    pub(crate) fn peer_name(&self) -> Option<String> {
        self.tls.as_ref()?.borrow().session.peer_name()
    }

    /// Tells a peer that has room for it that nothing was cut off.
    pub(crate) fn close(self) {
        if let Some(mut tls) = self.tls.map(|tls| tls.into_inner()) {
            tls.session.close();
            let _ = tls.poll_send(&self.socket, &mut Context::from_waker(Waker::noop()));
        }
    }
}

impl Tls {
    fn poll_send(&mut self, socket: &impl Stream, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outgoing = self.session.outgoing();
        while !outgoing.is_empty() {
            match ready!(socket.poll_write(context, &[IoSlice::new(outgoing)]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => outgoing.advance(sent),
            }
        }
        self.session.release_buffers();
        Poll::Ready(Ok(()))
    }

    fn poll_receive(
        &mut self,
        socket: &impl Stream,
        context: &mut Context<'_>,
        bytes: usize,
    ) -> Poll<io::Result<usize>> {
        self.session.incoming().reserve(bytes);
        let received = socket.poll_read(context, self.session.incoming());
        if received.is_pending() {
            self.session.release_buffers();
        }
        received
    }
}

impl<R: Runtime> Stream for Wire<R> {
    type Socket = Detached<R>;

    fn poll_read(&self, context: &mut Context<'_>, buffer: &mut BytesMut) -> Poll<io::Result<usize>> {
        let Some(tls) = &self.tls else { return self.socket.poll_read(context, buffer) };
        let tls = &mut *tls.borrow_mut();
        // Little more than is asked for, since only the caller's buffer is accounted for.
        let (wanted_bytes, mut taken_bytes) = ((buffer.capacity() - buffer.len()).clamp(RECORD_BYTES, CHUNK_BYTES), 0);
        loop {
            if let Some(read) = tls.session.read(buffer)? {
                tls.session.release_buffers();
                return Poll::Ready(Ok(read));
            } else if taken_bytes > CHUNK_BYTES {
                // A peer that sends nothing but empty records must not keep the core.
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            match ready!(tls.poll_receive(&self.socket, context, wanted_bytes))? {
                0 => return Poll::Ready(Ok(0)),
                received => taken_bytes += received,
            }
        }
    }

    fn poll_write(&self, context: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        let Some(tls) = &self.tls else { return self.socket.poll_write(context, slices) };
        let tls = &mut *tls.borrow_mut();
        if tls.unreported_bytes == 0 {
            tls.unreported_bytes = tls.session.write(slices, tls.write_bytes)?;
        }
        let sent = tls.poll_send(&self.socket, context)?;
        tls.write_bytes = if sent.is_ready() { (2 * tls.write_bytes).min(CHUNK_BYTES) } else { PLAIN_RECORD_BYTES / 2 };
        ready!(sent);
        Poll::Ready(Ok(std::mem::take(&mut tls.unreported_bytes)))
    }

    /// Under TLS it counts the records' framing too.
    fn has_received(&self, bytes: usize) -> bool {
        let held_bytes = self.tls.as_ref().map_or(0, |tls| tls.borrow().session.buffered_bytes());
        bytes <= held_bytes || self.socket.has_received(bytes - held_bytes)
    }

    fn undelivered_bytes(&self) -> usize {
        self.socket.undelivered_bytes()
    }

    fn shutdown(&self) {
        self.socket.shutdown();
    }

    fn detach(self) -> Detached<R> {
        Detached(self.socket.detach(), self.tls)
    }
}
