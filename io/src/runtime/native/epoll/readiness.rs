//! Waiting through epoll for a descriptor to become readable or writable.
//!
//! A descriptor is registered once, and epoll reports only changes. So a wait must follow a call that would block.

use std::cell::OnceCell;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Interest, Token};

use super::Reactor;
use crate::Signal;
use crate::runtime::native::watched::Direction;

#[derive(Default)]
pub(super) struct Edges {
    readable: Signal,
    writable: Signal,
}

impl Edges {
    pub(super) fn raise(&self, event: &Event) {
        if event.is_readable() || event.is_read_closed() || event.is_error() {
            self.readable.raise();
        }
        if event.is_writable() || event.is_write_closed() || event.is_error() {
            self.writable.raise();
        }
    }
}

struct Registration {
    reactor: Rc<Reactor>,
    fd: RawFd,
    /// Made by the first wait, which has a caller to tell if the kernel refuses.
    edges: OnceCell<Rc<Edges>>,
}

impl Registration {
    fn token(&self) -> Token {
        Token(self.fd as usize)
    }

    fn edges(&self) -> io::Result<&Edges> {
        if let Some(edges) = self.edges.get() {
            return Ok(edges);
        }
        let both = Interest::READABLE | Interest::WRITABLE;
        self.reactor.epoll.borrow().registry().register(&mut SourceFd(&self.fd), self.token(), both)?;
        let edges = self.edges.get_or_init(Rc::default);
        self.reactor.watched.borrow_mut().insert(self.token(), edges.clone());
        Ok(edges)
    }
}

impl Drop for Registration {
    /// Closing would not end it for a connection that moves to another shard, or that a starting child still shares.
    fn drop(&mut self) {
        if self.edges.get().is_some() {
            self.reactor.watched.borrow_mut().remove(&self.token());
            // This fails only for a descriptor that is not registered.
            let _ = self.reactor.epoll.borrow().registry().deregister(&mut SourceFd(&self.fd));
        }
    }
}

pub(crate) struct Source<Fd> {
    /// First, so that it ends while the descriptor is open.
    registration: Registration,
    fd: Fd,
}

impl<Fd: AsRawFd> Source<Fd> {
    pub(crate) fn new(reactor: Rc<Reactor>, fd: Fd) -> Self {
        Self { registration: Registration { reactor, fd: fd.as_raw_fd(), edges: OnceCell::new() }, fd }
    }

    pub(crate) fn get_ref(&self) -> &Fd {
        &self.fd
    }

    pub(crate) fn into_inner(self) -> Fd {
        self.fd
    }

    pub(crate) fn register(&self) -> io::Result<()> {
        self.registration.edges().map(drop)
    }

    /// Ready once if the descriptor has become ready since the last time, or was so when it was registered.
    pub(crate) fn poll(&self, context: &mut Context<'_>, direction: Direction) -> Poll<io::Result<()>> {
        let edges = self.registration.edges()?;
        let edge = if direction == Direction::Write { &edges.writable } else { &edges.readable };
        edge.wait().poll_unpin(context).map(Ok)
    }
}
