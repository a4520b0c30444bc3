//! Waiting through io_uring for a descriptor to become readable or writable.
//!
//! Glommio stores one more waker each time a pending wait is polled, which on a quiet connection of a busy task never
//! ends. So it is given one waker of ours for each wait, and is not polled again until that has fired.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;
use glommio::io::{PollState, PollableFd};

use super::os_error;

/// Only ever used on its shard. It is atomic because a waker must be.
#[derive(Default)]
struct Relay {
    waiting: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.waiting.store(false, Relaxed);
        self.task.wake();
    }
}

pub(super) struct Readiness {
    for_writing: bool,
    /// The descriptor is believed not to be ready, so trying it would waste a system call.
    exhausted: Cell<bool>,
    state: RefCell<PollState>,
    relay: Arc<Relay>,
}

impl Readiness {
    pub(super) fn readable() -> Self {
        Self { for_writing: false, exhausted: Cell::new(false), state: RefCell::default(), relay: Arc::default() }
    }

    pub(super) fn writable() -> Self {
        Self { for_writing: true, ..Self::readable() }
    }

    /// Starts a wait, or goes on with the one under way. Ready once for each wait.
    pub(super) fn poll(&self, context: &mut Context<'_>, fd: &PollableFd<impl AsRawFd>) -> Poll<io::Result<()>> {
        if !self.relay.waiting.load(Relaxed) {
            let waker = Waker::from(self.relay.clone());
            let (relayed, state) = (&mut Context::from_waker(&waker), &mut *self.state.borrow_mut());
            let polled =
                if self.for_writing { fd.poll_writable(relayed, state) } else { fd.poll_readable(relayed, state) };
            if polled.is_ready() {
                return polled.map_err(os_error);
            }
            self.relay.waiting.store(true, Relaxed);
        }
        self.relay.task.register(context.waker());
        Poll::Pending
    }

    /// Repeats a non-blocking call until it no longer would block, waiting in between.
    pub(super) fn poll_call<Fd: AsRawFd, T>(
        &self,
        context: &mut Context<'_>,
        fd: &PollableFd<Fd>,
        mut call: impl FnMut(&Fd) -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        loop {
            if self.exhausted.get() {
                std::task::ready!(self.poll(context, fd))?;
                self.exhausted.set(false);
            }
            match call(fd.get_ref()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.mark_exhausted(),
                result => return Poll::Ready(result),
            }
        }
    }

    /// Makes the next call wait first. A wrong guess loses nothing, as a wait on a ready descriptor ends at once.
    pub(super) fn mark_exhausted(&self) {
        self.exhausted.set(true);
    }
}
