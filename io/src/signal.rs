//! Wakes one task on the same shard, without atomics.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Poll, Waker};

/// Raising it any number of times ends one wait: the current one, or else the next.
#[derive(Default)]
pub struct Signal {
    is_raised: Cell<bool>,
    waiter: Cell<Option<Waker>>,
}

impl Signal {
    pub fn raise(&self) {
        self.is_raised.set(true);
        if let Some(waiter) = self.waiter.take() {
            waiter.wake();
        }
    }

    pub fn wait(&self) -> impl Future<Output = ()> + Unpin {
        poll_fn(|context| {
            if self.is_raised.take() {
                return Poll::Ready(());
            }
            self.waiter.set(Some(context.waker().clone()));
            Poll::Pending
        })
    }
}
