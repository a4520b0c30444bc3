//! A shard's deadlines, all served by one kernel timer.
//!
//! Glommio's timers leave an entry behind each time they are polled, its reactor scans all entries on every turn, and
//! it sets and cancels a kernel timer around each park. Here a sleep costs one map entry, and the kernel timer is set
//! only when the shard parks with a deadline earlier than the one it is set to.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime, timerfd_create,
    timerfd_settime,
};

use super::shard::{self, Reactor};
use super::watched::{Direction, Watched};
use crate::runtime::Instant;

pub(super) fn now() -> Instant {
    let Timespec { tv_sec, tv_nsec } = clock_gettime(ClockId::Monotonic);
    Instant(Duration::new(tv_sec as u64, tv_nsec as u32))
}

pub(super) struct Timers {
    /// By deadline and ticket.
    sleepers: RefCell<BTreeMap<(Instant, u64), Waker>>,
    next_ticket: Cell<u64>,
    timer: Watched<OwnedFd>,
    /// When `timer` fires, unless it has.
    set_to: Cell<Option<Instant>>,
}

impl Timers {
    pub(super) fn new(reactor: &Reactor) -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        Ok(Self {
            sleepers: RefCell::default(),
            next_ticket: Cell::new(0),
            timer: Watched::new(reactor, timer).registered()?,
            set_to: Cell::new(None),
        })
    }

    pub(super) fn wake_due(&self, now: Instant) {
        self.set_to.set(self.set_to.get().filter(|&deadline| deadline > now));
        let next_due = || Some(self.sleepers.borrow_mut().first_entry().filter(|first| first.key().0 <= now)?.remove());
        while let Some(waker) = next_due() {
            waker.wake();
        }
    }

    pub(super) fn wake_at_next_deadline(&self, context: &mut Context<'_>) {
        let Some(deadline) = self.sleepers.borrow().keys().next().map(|key| key.0) else { return };
        if self.set_to.get().is_none_or(|set_to| deadline < set_to) {
            let it_value = Timespec::try_from(deadline.0).unwrap_or(Timespec { tv_sec: i64::MAX, tv_nsec: 0 });
            let once = Itimerspec { it_value, it_interval: Timespec::default() };
            timerfd_settime(self.timer.get_ref(), TimerfdTimerFlags::ABSTIME, &once).expect("the deadline is valid");
            self.set_to.set(Some(deadline));
        }
        while self.timer.poll(context, Direction::Read).is_ready() {}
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
        if now() >= self.deadline {
            return Poll::Ready(());
        }
        shard::with(|shard| {
            let Timers { sleepers, next_ticket, .. } = &shard.timers;
            let ticket = *self.ticket.get_or_insert_with(|| next_ticket.replace(next_ticket.get() + 1));
            let mut sleepers = sleepers.borrow_mut();
            let sleeper = sleepers.entry((self.deadline, ticket));
            sleeper.and_modify(|waker| waker.clone_from(context.waker())).or_insert_with(|| context.waker().clone());
        });
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            shard::try_with(|shard| shard.timers.sleepers.borrow_mut().remove(&(self.deadline, ticket)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;
    use crate::runtime::{Native, Runtime};

    #[test]
    fn sleeps_leave_nothing_behind_and_later_deadlines_do_not_move_the_timer() {
        let test = async || {
            let mut first_setting = None;
            for _ in 0..100 {
                let mut sleep = Native::sleep(Duration::from_secs(3600));
                for _ in 0..3 {
                    assert!(poll_fn(|context| Poll::Ready(Pin::new(&mut sleep).poll(context))).await.is_pending());
                }
                shard::with(|shard| {
                    shard.timers.wake_at_next_deadline(&mut Context::from_waker(Waker::noop()));
                    let set_to = shard.timers.set_to.get().unwrap();
                    assert_eq!(*first_setting.get_or_insert(set_to), set_to);
                    assert_eq!(shard.timers.sleepers.borrow().len(), 1);
                });
            }
            assert!(shard::with(|shard| shard.timers.sleepers.borrow().is_empty()));
        };
        Native::run(None, test).unwrap();
    }
}
