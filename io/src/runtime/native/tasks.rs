//! A shard's tasks and their wakers. They all run, first come first served, inside one future that the backend drives.
//!
//! Glommio's own tasks will not do: one that still waits when its shard ends is never dropped, so its sockets and locks
//! stay open; one that nobody can wake is cancelled; and each wake-up from another thread takes a process-wide lock.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Release, SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Wake, Waker};

use crossbeam_queue::SegQueue;
use futures_util::future::LocalBoxFuture;

use super::shard;
use crate::runtime::requeue;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TaskId {
    /// The future that the shard was started with, which the shard polls itself.
    Main,
    Spawned(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AtShardEnd {
    Drop,
    Finish,
}

struct Task {
    future: LocalBoxFuture<'static, ()>,
    alarm: Arc<Alarm>,
    waker: Waker,
    at_shard_end: AtShardEnd,
}

/// What a task's wakers point to.
pub(super) struct Alarm {
    task: TaskId,
    /// Keeps a task from being queued twice, which bounds the queues.
    queued: AtomicBool,
    inbox: Arc<Inbox>,
}

/// The part of a shard that other threads reach.
struct Inbox {
    woken: SegQueue<TaskId>,
    /// Set while the shard will look at `woken` without being told.
    attentive: AtomicBool,
    /// Rouses a parked shard. Locked while in use, so that no thread is still inside glommio when the shard ends.
    doorbell: Mutex<Option<Waker>>,
}

impl Inbox {
    fn doorbell(&self) -> MutexGuard<'_, Option<Waker>> {
        self.doorbell.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Alarm {
    /// Call before polling the task, so that a wake-up during the poll queues it again.
    pub(super) fn reset(&self) {
        self.queued.swap(false, AcqRel);
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.queued.swap(true, AcqRel) || shard::try_with(|shard| shard.tasks.queue_if_own(self)) == Some(true) {
            return;
        }
        self.inbox.woken.push(self.task);
        if !self.inbox.attentive.swap(true, SeqCst)
            && let Some(doorbell) = &*self.inbox.doorbell()
        {
            doorbell.wake_by_ref();
        }
    }
}

pub(super) struct Tasks {
    /// A slot is empty while it is vacant, and while its task runs.
    slots: RefCell<Vec<Option<Task>>>,
    vacant: RefCell<Vec<usize>>,
    ready: RefCell<VecDeque<TaskId>>,
    inbox: Arc<Inbox>,
    /// Makes the backend poll the future that runs all of these.
    driver: Waker,
    parked: Cell<bool>,
}

impl Tasks {
    pub(super) fn new(driver: Waker) -> Self {
        let doorbell = Mutex::new(Some(driver.clone()));
        Self {
            slots: RefCell::default(),
            vacant: RefCell::default(),
            ready: RefCell::default(),
            inbox: Arc::new(Inbox { woken: SegQueue::new(), attentive: AtomicBool::new(true), doorbell }),
            driver,
            parked: Cell::new(false),
        }
    }

    /// Queues a new task, and returns what wakes it from then on.
    pub(super) fn admit(&self, task: TaskId) -> Arc<Alarm> {
        self.ready.borrow_mut().push_back(task);
        Arc::new(Alarm { task, queued: AtomicBool::new(true), inbox: self.inbox.clone() })
    }

    pub(super) fn spawn(&self, future: LocalBoxFuture<'static, ()>, at_shard_end: AtShardEnd) {
        let mut slots = self.slots.borrow_mut();
        let slot = self.vacant.borrow_mut().pop().unwrap_or_else(|| {
            slots.push(None);
            slots.len() - 1
        });
        let alarm = self.admit(TaskId::Spawned(slot));
        slots[slot] = Some(Task { future, waker: alarm.clone().into(), alarm, at_shard_end });
    }

    fn queue_if_own(&self, alarm: &Alarm) -> bool {
        let own = Arc::ptr_eq(&self.inbox, &alarm.inbox);
        if own {
            self.ready.borrow_mut().push_back(alarm.task);
            if self.parked.replace(false) {
                self.driver.wake_by_ref();
            }
        }
        own
    }

    /// Queues the tasks that other threads have woken.
    fn empty_inbox(&self) {
        for _ in 0..self.inbox.woken.len() {
            self.ready.borrow_mut().extend(self.inbox.woken.pop());
        }
    }

    pub(super) fn next_ready(&self) -> Option<TaskId> {
        self.empty_inbox();
        self.ready.borrow_mut().pop_front()
    }

    pub(super) fn poll(&self, slot: usize) {
        let Some(mut task) = self.slots.borrow_mut()[slot].take() else { return };
        task.alarm.reset();
        if task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_pending() {
            self.slots.borrow_mut()[slot] = Some(task);
        } else {
            task.alarm.queued.store(true, Release);
            self.vacant.borrow_mut().push(slot);
        }
    }

    /// Asks for the driver to be woken along with any task. False if one has been woken meanwhile.
    pub(super) fn park(&self) -> bool {
        self.inbox.attentive.swap(false, SeqCst);
        self.parked.set(self.inbox.woken.is_empty() && self.ready.borrow().is_empty());
        self.parked.get()
    }

    pub(super) fn is_parked(&self) -> bool {
        self.parked.get()
    }

    pub(super) fn unpark(&self) {
        self.parked.set(false);
        self.inbox.attentive.store(true, SeqCst);
    }

    /// Drops each task that need not finish, and those that their destructors spawn. True if no other is left.
    pub(super) fn wind_down(&self) -> bool {
        loop {
            let droppable = |slot: &mut Option<Task>| slot.take_if(|task| task.at_shard_end == AtShardEnd::Drop);
            let dropped: Vec<_> = self.slots.borrow_mut().iter_mut().filter_map(droppable).collect();
            if dropped.is_empty() {
                return self.slots.borrow().iter().all(Option::is_none);
            }
        }
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.inbox.doorbell().take();
    }
}

/// Goes to the back of the queue, behind the tasks that other threads have woken too.
pub(super) async fn yield_now() {
    shard::with(|shard| shard.tasks.empty_inbox());
    requeue().await;
}
