//! Lets the tasks of one shard do something one at a time.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use futures_channel::oneshot;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    OldestFirst,
    NewestFirst,
}

pub(crate) struct Turns {
    order: Order,
    is_taken: Cell<bool>,
    waiting: RefCell<VecDeque<oneshot::Sender<()>>>,
    /// How many were waiting when those that had given up were last dropped.
    last_waiting: Cell<usize>,
}

/// Passes the turn on when it is dropped, if it has been called by then.
pub(crate) struct Turn<'a> {
    turns: &'a Turns,
    call: Option<oneshot::Receiver<()>>,
}

impl Turns {
    pub(crate) fn new(order: Order) -> Self {
        Self { order, is_taken: Cell::new(false), waiting: RefCell::default(), last_waiting: Cell::new(0) }
    }

    pub(crate) fn is_taken(&self) -> bool {
        self.is_taken.get()
    }

    pub(crate) async fn take(&self) -> Turn<'_> {
        let mut turn = Turn { turns: self, call: self.is_taken.replace(true).then(|| self.line_up()) };
        if let Some(call) = &mut turn.call {
            call.await.expect("only those that have given up are dropped");
        }
        turn.call = None;
        turn
    }

    fn line_up(&self) -> oneshot::Receiver<()> {
        let (mut waiting, (caller, call)) = (self.waiting.borrow_mut(), oneshot::channel());
        if waiting.len() > 2 * self.last_waiting.get() {
            waiting.retain(|caller| !caller.is_canceled());
            self.last_waiting.set(waiting.len());
        }
        match self.order {
            Order::OldestFirst => waiting.push_back(caller),
            Order::NewestFirst => waiting.push_front(caller),
        }
        call
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.call.as_mut().is_none_or(|call| call.try_recv() == Ok(Some(()))) {
            let mut waiting = self.turns.waiting.borrow_mut();
            self.turns.is_taken.set(std::iter::from_fn(|| waiting.pop_front()).any(|caller| caller.send(()).is_ok()));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn the_turn_passes_in_order_and_over_those_that_have_given_up() {
        for (order, expected) in [(Order::OldestFirst, [0, 1, 2, 3]), (Order::NewestFirst, [3, 2, 1, 0])] {
            let turns = Turns::new(order);
            let first = turns.take().now_or_never().unwrap();
            let mut waiting = [(); 4].map(|()| Some(Box::pin(turns.take())));
            assert!(waiting.iter_mut().flatten().all(|taker| taker.now_or_never().is_none()));
            // One gives up before it is called, and the next after.
            waiting[expected[0]] = None;
            drop(first);
            waiting[expected[1]] = None;
            assert!(waiting[expected[3]].as_mut().unwrap().now_or_never().is_none());
            for next in &expected[2..] {
                assert!(turns.is_taken() && waiting[*next].take().unwrap().now_or_never().is_some());
            }
            assert!(!turns.is_taken());
        }
    }
}
