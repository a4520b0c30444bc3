//! A shard's life: slices of running tasks, with a turn of glommio's reactor between them, and an orderly end.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{io, thread};

use futures_util::FutureExt;
use glommio::io::{DmaFile, PollableFd};
use rustix::event::{EventfdFlags, eventfd};

use super::os_error;
use super::readiness::Readiness;
use super::tasks::{TaskId, Tasks};
use super::timers::{Timers, now};
use crate::runtime::Instant;

/// How long tasks may run before the shard looks for I/O again.
const SLICE: Duration = Duration::from_micros(500);

/// How long a file operation may wait for others to be submitted with, while the disk has nothing to do.
const SUBMIT_DELAY: Duration = Duration::from_micros(50);

thread_local! {
    static CURRENT: RefCell<Option<Shard>> = const { RefCell::new(None) };
}

pub(super) struct Shard {
    pub(super) tasks: Tasks,
    pub(super) timers: Timers,
    pub(super) blank_file: OnceCell<DmaFile>,
    slice_end: Cell<Instant>,
    /// Glommio turns its reactor only once its task waits. Waiting for this brings the task straight back.
    always_writable: PollableFd<OwnedFd>,
    reactor_turn: Readiness,
}

pub(super) fn with<T>(work: impl FnOnce(&Shard) -> T) -> T {
    try_with(work).expect("the runtime was called from a thread that is not a shard")
}

pub(super) fn try_with<T>(work: impl FnOnce(&Shard) -> T) -> Option<T> {
    CURRENT.try_with(|current| current.borrow().as_ref().map(work)).ok().flatten()
}

/// The body of the shard's one glommio task. A panic is handed back, as the kernel must first be done with our memory.
pub(super) async fn run<F: Future>(main: impl FnOnce() -> F) -> io::Result<thread::Result<F::Output>> {
    let driver = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    CURRENT.set(Some(Shard::new(driver)?));
    let outcome = AssertUnwindSafe(run_main(main)).catch_unwind().await;
    poll_fn(|context| with(|shard| shard.run_slice(context, |_| shard.tasks.wind_down().then_some(())))).await;
    drop(CURRENT.take());
    Ok(outcome)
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
    fn new(driver: Waker) -> io::Result<Self> {
        Ok(Self {
            tasks: Tasks::new(driver),
            timers: Timers::new()?,
            blank_file: OnceCell::new(),
            slice_end: Cell::default(),
            always_writable: PollableFd::new(eventfd(0, EventfdFlags::CLOEXEC)?).map_err(os_error)?,
            reactor_turn: Readiness::writable(),
        })
    }

    /// Runs tasks until none is ready, the slice is over, or `outcome` has one. That is asked after each step, with
    /// the task whose turn it was.
    fn run_slice<T>(&self, context: &mut Context<'_>, mut outcome: impl FnMut(Option<TaskId>) -> Option<T>) -> Poll<T> {
        self.tasks.unpark();
        let start = now();
        self.slice_end.set(start + SLICE);
        self.timers.wake_due(start);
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
                while self.reactor_turn.poll(context, &self.always_writable).is_ready() {}
                return Poll::Pending;
            }
        }
    }

    pub(super) fn slice_is_over(&self) -> bool {
        now() >= self.slice_end.get()
    }

    /// Cuts the slice short: a queued operation reaches the kernel only when the reactor turns.
    pub(super) fn submit_soon(&self) {
        self.slice_end.set(self.slice_end.get().min(now() + SUBMIT_DELAY));
    }
}
