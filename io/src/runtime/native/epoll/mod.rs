//! The backend for where io_uring is refused: sockets wait in epoll, and helper threads make the calls on files.

mod file;
mod readiness;

use std::cell::RefCell;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use mio::{Events, Token};
use rustc_hash::FxHashMap;

pub(super) use self::file::{Buffer, File};
pub(super) use self::readiness::Source;
use super::shard;

/// Any more stay in the kernel until the next turn.
const EVENTS_PER_TURN: usize = 1024;

/// Every other token is a descriptor's number.
const DOORBELL: Token = Token(usize::MAX);

pub(super) struct Reactor {
    epoll: RefCell<mio::Poll>,
    watched: RefCell<FxHashMap<Token, Rc<readiness::Edges>>>,
    /// By device number.
    drives: RefCell<FxHashMap<u64, Rc<file::Drive>>>,
}

struct Doorbell(mio::Waker);

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        self.0.wake().expect("an open eventfd takes every write");
    }
}

impl Reactor {
    /// The waker ends a wait for events, from any thread.
    pub(super) fn new() -> io::Result<(Rc<Self>, Waker)> {
        let epoll = mio::Poll::new()?;
        let doorbell = Arc::new(Doorbell(mio::Waker::new(epoll.registry(), DOORBELL)?));
        let reactor = Self { epoll: RefCell::new(epoll), watched: RefCell::default(), drives: RefCell::default() };
        Ok((Rc::new(reactor), doorbell.into()))
    }

    /// Drives a shard's life. That is polled after every turn, so it needs no waker.
    pub(super) fn run<F: Future>(&self, life: F) -> F::Output {
        let (mut life, mut events) = (pin!(life), Events::with_capacity(EVENTS_PER_TURN));
        loop {
            if let Poll::Ready(output) = life.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                return output;
            }
            self.turn(&mut events);
        }
    }

    /// Wakes the tasks whose descriptors are ready, and waits for one if the shard has nothing else to do.
    fn turn(&self, events: &mut Events) {
        let timeout = shard::with(|shard| (!shard.tasks.is_parked()).then_some(Duration::ZERO));
        if let Err(error) = self.epoll.borrow_mut().poll(events, timeout) {
            assert_eq!(error.kind(), io::ErrorKind::Interrupted, "cannot wait for events: {error}");
        }
        // Or else the first task to wake would ring the doorbell.
        shard::with(|shard| shard.tasks.unpark());
        for event in &*events {
            let edges = self.watched.borrow().get(&event.token()).cloned();
            if let Some(edges) = edges {
                edges.raise(event);
            }
        }
    }
}
