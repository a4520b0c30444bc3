//! Simulated time, what is due when, and the trace of what has happened.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use rustc_hash::FxHasher;

use super::dice::Dice;
use super::network::EndId;
use super::scheduler::ShardId;
use super::state::{self, MachineId};
use crate::runtime::Instant;

/// An event may outlive its subject, and then does nothing.
pub(super) enum Event {
    Wake(Waker),
    /// A shard gets its core back.
    Resume(ShardId),
    /// Packets from this end of a connection may have arrived.
    Deliver(EndId),
    /// This operation of the machine's disk may be done.
    FinishIo(MachineId, u64),
    CutPower(MachineId),
}

pub(super) struct Clock {
    pub(super) dice: Dice,
    now: Instant,
    /// By deadline and ticket.
    events: BTreeMap<(Instant, u64), Event>,
    next_ticket: u64,
    trace: FxHasher,
}

impl Clock {
    pub(super) fn new(seed: u64) -> Self {
        let (dice, trace) = (Dice::new(seed), FxHasher::default());
        Self { dice, now: Instant::default(), events: BTreeMap::new(), next_ticket: 0, trace }
    }

    pub(super) fn now(&self) -> Instant {
        self.now
    }

    /// A number that nothing else in this world has, and that is higher than all before it.
    pub(super) fn ticket(&mut self) -> u64 {
        self.next_ticket += 1;
        self.next_ticket
    }

    pub(super) fn schedule(&mut self, deadline: Instant, event: Event) {
        let ticket = self.ticket();
        self.events.insert((deadline, ticket), event);
    }

    pub(super) fn next_due(&mut self) -> Option<Event> {
        Some(self.events.first_entry().filter(|first| first.key().0 <= self.now)?.remove())
    }

    pub(super) fn advance(&mut self, span: Duration) {
        self.now = self.now + span;
    }

    /// False if there is none.
    pub(super) fn skip_to_next_event(&mut self) -> bool {
        self.events.first_key_value().inspect(|(key, _)| self.now = self.now.max(key.0)).is_some()
    }

    pub(super) fn record(&mut self, what: impl Hash) {
        (self.now.0, what).hash(&mut self.trace);
    }

    pub(super) fn trace_hash(&self) -> u64 {
        self.trace.finish()
    }
}

pub(super) struct Sleep {
    deadline: Instant,
    /// Taken when it first has to wait.
    ticket: Option<u64>,
}

impl Sleep {
    pub(super) fn until(deadline: Instant) -> Self {
        Self { deadline, ticket: None }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        state::with(|state| {
            if state.clock.now >= self.deadline {
                return Poll::Ready(());
            }
            let ticket = *self.ticket.get_or_insert_with(|| state.clock.ticket());
            state.clock.events.insert((self.deadline, ticket), Event::Wake(context.waker().clone()));
            Poll::Pending
        })
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            state::try_with(|state| state.clock.events.remove(&(self.deadline, ticket)));
        }
    }
}
