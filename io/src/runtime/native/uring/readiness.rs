//! Waiting through io_uring for a descriptor to become readable or writable.
//!
//! Glommio stores one more waker each time a pending wait is polled, which on a quiet connection of a busy task never
//! ends. So it is given one waker of ours for each wait, and is not polled again until that has fired.

use std::cell::RefCell;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;
use glommio::io::{PollState, PollableFd};

use super::os_error;
use crate::runtime::native::watched::Direction;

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

#[derive(Default)]
struct Wait {
    state: RefCell<PollState>,
    relay: Arc<Relay>,
}

pub(crate) struct Source<Fd: AsRawFd> {
    /// For each direction.
    waits: [Wait; 2],
    fd: PollableFd<Fd>,
}

impl<Fd: AsRawFd> Source<Fd> {
    pub(crate) fn new(fd: Fd) -> Self {
        let fd = PollableFd::new(fd).expect("wrapping a descriptor makes no call that can fail");
        Self { waits: Default::default(), fd }
    }

    pub(crate) fn get_ref(&self) -> &Fd {
        self.fd.get_ref()
    }

    pub(crate) fn into_inner(self) -> Fd {
        self.fd.into_inner()
    }

    /// Starts a wait, or goes on with the one under way. Ready once for each wait.
    pub(crate) fn poll(&self, context: &mut Context<'_>, direction: Direction) -> Poll<io::Result<()>> {
        let Wait { state, relay } = &self.waits[direction as usize];
        if !relay.waiting.load(Relaxed) {
            let waker = Waker::from(relay.clone());
            let (relayed, state) = (&mut Context::from_waker(&waker), &mut *state.borrow_mut());
            let polled = match direction {
                Direction::Read => self.fd.poll_readable(relayed, state),
                Direction::Write => self.fd.poll_writable(relayed, state),
            };
            if polled.is_ready() {
                return polled.map_err(os_error);
            }
            relay.waiting.store(true, Relaxed);
        }
        relay.task.register(context.waker());
        Poll::Pending
    }
}
