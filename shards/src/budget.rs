//! One shard's allowance of memory for one purpose.

use std::cell::Cell;
use std::rc::Rc;

use event_listener::Event;

use crate::turns::{Order, Turns};

pub struct Budget {
    limit: usize,
    used: Cell<usize>,
    released: Event,
    /// Held by the taker that is next, so that a run of small ones cannot keep a large one waiting for ever.
    turns: Turns,
}

/// Gives its share back when it is dropped.
pub struct Grant {
    budget: Rc<Budget>,
    amount: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Rc<Self> {
        Self::in_order(limit, Order::OldestFirst)
    }

    pub(crate) fn in_order(limit: usize, order: Order) -> Rc<Self> {
        Rc::new(Self { limit, used: Cell::new(0), released: Event::new(), turns: Turns::new(order) })
    }

    /// Waits for room. More than the whole budget is granted once nothing else is.
    pub async fn take(self: &Rc<Self>, amount: usize) -> Grant {
        let _turn = self.turns.take().await;
        quoll_io::until(&self.released, || amount <= self.free() || self.used.get() == 0).await;
        self.grant(amount)
    }

    pub fn try_take(self: &Rc<Self>, amount: usize) -> Option<Grant> {
        (amount <= self.spare()).then(|| self.grant(amount))
    }

    /// Leaves half of what is free for those who come next.
    pub fn take_up_to(self: &Rc<Self>, amount: usize) -> Grant {
        self.grant(amount.min(self.spare() / 2))
    }

    /// Whether a taker is waiting for room.
    pub fn is_awaited(&self) -> bool {
        self.turns.is_taken()
    }

    /// Whether [`Self::take_up_to`] has little left to give.
    pub fn is_low(&self) -> bool {
        self.free() < self.limit / 8
    }

    pub fn free(&self) -> usize {
        self.limit.saturating_sub(self.used.get())
    }

    /// What can be had without passing a taker that waits.
    fn spare(&self) -> usize {
        if self.is_awaited() { 0 } else { self.free() }
    }

    fn grant(self: &Rc<Self>, amount: usize) -> Grant {
        self.used.update(|used| used + amount);
        Grant { budget: self.clone(), amount }
    }
}

impl Grant {
    pub fn amount(&self) -> usize {
        self.amount
    }

    /// Moves the whole amount to a new grant.
    pub fn split_off(&mut self) -> Self {
        Self { budget: self.budget.clone(), amount: std::mem::take(&mut self.amount) }
    }

    /// Like [`Self::resize`], but only if there is room.
    pub fn try_resize(&mut self, amount: usize) -> bool {
        let fits = amount <= self.amount || amount - self.amount <= self.budget.spare();
        if fits {
            self.resize(amount);
        }
        fits
    }

    /// Records what is really in use, even if that overdraws the budget.
    pub fn resize(&mut self, amount: usize) {
        self.budget.used.update(|used| used - self.amount + amount);
        if amount < self.amount {
            self.budget.released.notify(usize::MAX);
        }
        self.amount = amount;
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn takers_wait_for_room() {
        let budget = Budget::new(10);
        let mut first = budget.take(6).now_or_never().unwrap();
        assert!(budget.take(5).now_or_never().is_none());
        assert_eq!(budget.take_up_to(100).amount(), 2);
        first.resize(5);
        assert!(budget.try_take(5).is_some());
        assert!(budget.take(11).now_or_never().is_none());
        drop(first);
        assert!(budget.take(11).now_or_never().is_some());
    }

    #[test]
    fn small_takers_do_not_pass_a_large_one() {
        let budget = Budget::new(10);
        let first = budget.take(1).now_or_never().unwrap();
        assert!(!budget.is_awaited());
        let mut large = Box::pin(budget.take(10));
        assert!(large.as_mut().now_or_never().is_none() && budget.is_awaited());
        assert!(budget.take(1).now_or_never().is_none() && budget.try_take(1).is_none());
        assert_eq!(budget.take_up_to(1).amount(), 0);
        drop(first);
        assert!(large.now_or_never().is_some());
    }
}
