//! A non-blocking descriptor that one task can wait to read and another to write, on either backend.

use std::cell::Cell;
use std::io;
use std::os::fd::AsRawFd;
use std::task::{Context, Poll, ready};

use super::shard::Reactor;
use super::{epoll, uring};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

enum Source<Fd: AsRawFd> {
    IoUring(uring::Source<Fd>),
    Epoll(epoll::Source<Fd>),
}

pub(super) struct Watched<Fd: AsRawFd> {
    source: Source<Fd>,
    /// For each direction: the descriptor is believed not to be ready, so trying it would waste a system call.
    exhausted: [Cell<bool>; 2],
}

impl<Fd: AsRawFd> Watched<Fd> {
    pub(super) fn new(reactor: &Reactor, fd: Fd) -> Self {
        let source = match reactor {
            Reactor::IoUring(_) => Source::IoUring(uring::Source::new(fd)),
            Reactor::Epoll(reactor) => Source::Epoll(epoll::Source::new(reactor.clone(), fd)),
        };
        Self { source, exhausted: Default::default() }
    }

    /// For a descriptor whose waits have nobody to report a failure to.
    pub(super) fn registered(self) -> io::Result<Self> {
        if let Source::Epoll(source) = &self.source {
            source.register()?;
        }
        Ok(self)
    }

    pub(super) fn get_ref(&self) -> &Fd {
        match &self.source {
            Source::IoUring(source) => source.get_ref(),
            Source::Epoll(source) => source.get_ref(),
        }
    }

    pub(super) fn into_inner(self) -> Fd {
        match self.source {
            Source::IoUring(source) => source.into_inner(),
            Source::Epoll(source) => source.into_inner(),
        }
    }

    /// Waits for a descriptor that is new, or known not to be ready. Ready once for each wait.
    pub(super) fn poll(&self, context: &mut Context<'_>, direction: Direction) -> Poll<io::Result<()>> {
        match &self.source {
            Source::IoUring(source) => source.poll(context, direction),
            Source::Epoll(source) => source.poll(context, direction),
        }
    }

    /// Repeats a non-blocking call until it no longer would block, waiting in between.
    pub(super) fn poll_call<T>(
        &self,
        context: &mut Context<'_>,
        direction: Direction,
        mut call: impl FnMut(&Fd) -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        let exhausted = &self.exhausted[direction as usize];
        loop {
            if exhausted.get() {
                ready!(self.poll(context, direction))?;
                exhausted.set(false);
            }
            match call(self.get_ref()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => exhausted.set(true),
                result => return Poll::Ready(result),
            }
        }
    }

    /// Makes the next call wait first, where a wrong guess loses nothing: io_uring ends a wait on a ready descriptor at
    /// once. Epoll would not, and so would miss a close that came along with the last bytes.
    pub(super) fn guess_exhausted(&self, direction: Direction) {
        if matches!(self.source, Source::IoUring(_)) {
            self.exhausted[direction as usize].set(true);
        }
    }
}
