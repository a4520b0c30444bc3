//! A shard's life: slices of running tasks, with a turn of its reactor between them, and an orderly end.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{io, thread};

use futures_util::FutureExt;
use quoll_core::settings::RuntimeChoice;

use super::tasks::{TaskId, Tasks};
use super::timers::{Timers, now};
use super::{epoll, uring};
use crate::runtime::{Instant, Load};

/// How long tasks may run before the shard looks for I/O again.
const SLICE: Duration = Duration::from_micros(500);

/// How long a file operation may wait for others to be submitted with, while the disk has nothing to do.
const SUBMIT_DELAY: Duration = Duration::from_micros(50);

thread_local! {
    static CURRENT: RefCell<Option<Shard>> = const { RefCell::new(None) };
}

#[derive(Clone)]
pub(super) enum Reactor {
    IoUring(Rc<uring::Reactor>),
    Epoll(Rc<epoll::Reactor>),
}

pub(super) struct Shard {
    pub(super) tasks: Tasks,
    pub(super) timers: Timers,
    pub(super) reactor: Reactor,
    /// For the shards that this one starts.
    pub(super) choice: RuntimeChoice,
    /// Why it has fallen back to epoll.
    pub(super) refusal: Option<String>,
    slice_start: Cell<Instant>,
    slice_end: Cell<Instant>,
    /// Of the slices that have ended.
    load: Cell<Load>,
}

pub(super) fn with<T>(work: impl FnOnce(&Shard) -> T) -> T {
    try_with(work).expect("the runtime was called from a thread that is not a shard")
}

pub(super) fn try_with<T>(work: impl FnOnce(&Shard) -> T) -> Option<T> {
    CURRENT.try_with(|current| current.borrow().as_ref().map(work)).ok().flatten()
}

/// The body of the shard's one glommio task.
pub(super) async fn run_on_io_uring<F: Future>(
    choice: RuntimeChoice,
    main: impl FnOnce() -> F,
) -> io::Result<thread::Result<F::Output>> {
    let driver = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    let reactor = Reactor::IoUring(Rc::new(uring::Reactor::new()?));
    Ok(live(Shard::new(reactor, driver, choice, None)?, main).await)
}

pub(super) fn run_on_epoll<F: Future>(
    refusal: Option<String>,
    main: impl FnOnce() -> F,
) -> io::Result<thread::Result<F::Output>> {
    let (reactor, driver) = epoll::Reactor::new()?;
    let shard = Shard::new(Reactor::Epoll(reactor.clone()), driver, RuntimeChoice::Epoll, refusal)?;
    Ok(reactor.run(live(shard, main)))
}

/// A panic is handed back, as the file operations in flight must end first.
async fn live<F: Future>(shard: Shard, main: impl FnOnce() -> F) -> thread::Result<F::Output> {
    CURRENT.set(Some(shard));
    let outcome = AssertUnwindSafe(run_main(main)).catch_unwind().await;
    poll_fn(|context| with(|shard| shard.run_slice(context, |_| shard.tasks.wind_down().then_some(())))).await;
    drop(CURRENT.take());
    outcome
}

async fn run_main<F: Future>(main: impl FnOnce() -> F) -> F::Output {
    let mut main = pin!(main());
    let alarm = with(|shard| shard.tasks.admit(TaskId::Main));
    let waker = Waker::from(alarm.clone());
    let mut poll_main = |task| {
        if task != Some(TaskId::Main) {
            return None;
        }
        alarm.reset();
        match main.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => Some(output),
            Poll::Pending => None,
        }
    };
    poll_fn(|context| with(|shard| shard.run_slice(context, &mut poll_main))).await
}

impl Shard {
    fn new(reactor: Reactor, driver: Waker, choice: RuntimeChoice, refusal: Option<String>) -> io::Result<Self> {
        Ok(Self {
            tasks: Tasks::new(driver),
            timers: Timers::new(&reactor)?,
            reactor,
            choice,
            refusal,
            slice_start: Cell::default(),
            slice_end: Cell::default(),
            load: Cell::default(),
        })
    }

    /// Runs tasks until none is ready, the slice is over, or `outcome` has one. That is asked after each step, with
    /// the task whose turn it was.
    fn run_slice<T>(&self, context: &mut Context<'_>, outcome: impl FnMut(Option<TaskId>) -> Option<T>) -> Poll<T> {
        self.tasks.unpark();
        let start = now();
        self.slice_start.set(start);
        self.slice_end.set(start + SLICE);
        self.timers.wake_due(start);
        let outcome = self.run_tasks(context, outcome);
        self.load.set(self.load());
        outcome
    }

    fn run_tasks<T>(&self, context: &mut Context<'_>, mut outcome: impl FnMut(Option<TaskId>) -> Option<T>) -> Poll<T> {
        loop {
            let task = self.tasks.next_ready();
            if let Some(TaskId::Spawned(slot)) = task {
                self.tasks.poll(slot);
            }
            if let Some(outcome) = outcome(task) {
                return Poll::Ready(outcome);
            }
            if task.is_none() && self.tasks.park() {
                self.timers.wake_at_next_deadline(context);
                return Poll::Pending;
            }
            if self.slice_is_over() {
                if let Reactor::IoUring(reactor) = &self.reactor {
                    reactor.wake_after_turn(context);
                }
                return Poll::Pending;
            }
        }
    }

    /// With the slice that is under way.
    pub(super) fn load(&self) -> Load {
        let (Load { busy, stalls }, slice) = (self.load.get(), now() - self.slice_start.get());
        Load { busy: busy + slice, stalls: stalls + u64::from(slice > Load::STALL) }
    }

    pub(super) fn slice_is_over(&self) -> bool {
        now() >= self.slice_end.get()
    }

    /// Cuts the slice short: an operation queued for io_uring reaches the kernel only when the reactor turns.
    pub(super) fn submit_soon(&self) {
        self.slice_end.set(self.slice_end.get().min(now() + SUBMIT_DELAY));
    }
}
