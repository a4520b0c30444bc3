//! The tasks of all shards. Each shard runs its own first come first served, as a real one does, and the seed decides
//! which shard goes next.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::clock::{Clock, Event};
use super::state::{MachineId, SCENARIO_MACHINE};

/// Before one turn in this many, the kernel takes the core away from a shard for a while.
const PREEMPTION_ODDS: u32 = 128;
const MAX_PREEMPTION: Duration = Duration::from_micros(500);

pub(super) type Work = LocalBoxFuture<'static, ()>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ShardId {
    pub(super) machine: MachineId,
    /// Never reused, so a waker from before a restart wakes nothing.
    number: u64,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct TaskId {
    pub(super) shard: ShardId,
    number: u64,
}

/// What ends when a task returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Spawned,
    ShardMain,
    ProcessMain,
}

pub(super) struct Task {
    /// The scenario has none here, as it may borrow from the caller of `World::run`, who polls it.
    pub(super) work: Option<Work>,
    pub(super) waker: Waker,
    pub(super) role: Role,
    alarm: Arc<Alarm>,
}

impl Task {
    pub(super) fn id(&self) -> TaskId {
        self.alarm.task
    }
}

/// Wakers reach only this, so they may be used at any moment.
#[derive(Default)]
struct Woken(Mutex<Vec<TaskId>>);

impl Woken {
    fn tasks(&self) -> MutexGuard<'_, Vec<TaskId>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Alarm {
    task: TaskId,
    queued: AtomicBool,
    woken: Arc<Woken>,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.queued.swap(true, Relaxed) {
            self.woken.tasks().push(self.task);
        }
    }
}

#[derive(Default)]
struct Shard {
    /// A slot is empty while its task runs.
    tasks: BTreeMap<u64, Option<Task>>,
    /// While it holds any, the shard is runnable, preempted or frozen.
    ready: VecDeque<u64>,
}

#[derive(Default)]
pub(super) struct Scheduler {
    /// Whose task runs, or is being dropped.
    pub(super) current: ShardId,
    /// The tasks of shards that have ended, until it is safe to run their destructors.
    pub(super) remains: VecDeque<(ShardId, Work)>,
    shards: BTreeMap<ShardId, Shard>,
    runnable: Vec<ShardId>,
    frozen_machines: BTreeSet<MachineId>,
    frozen_shards: Vec<ShardId>,
    woken: Arc<Woken>,
    next_number: u64,
}

impl Scheduler {
    pub(super) fn start_shard(&mut self, machine: MachineId, role: Role, main: Option<Work>) {
        let shard = ShardId { machine, number: self.next_number };
        self.shards.insert(shard, Shard::default());
        self.admit(shard, role, main);
    }

    pub(super) fn spawn(&mut self, work: Work) {
        self.admit(self.current, Role::Spawned, Some(work));
    }

    fn admit(&mut self, shard: ShardId, role: Role, work: Option<Work>) {
        let task = TaskId { shard, number: self.next_number };
        self.next_number += 1;
        let alarm = Arc::new(Alarm { task, queued: AtomicBool::new(false), woken: self.woken.clone() });
        alarm.wake_by_ref();
        self.put_back(Task { work, waker: alarm.clone().into(), role, alarm });
    }

    pub(super) fn put_back(&mut self, task: Task) {
        let TaskId { shard, number } = task.id();
        match self.shards.get_mut(&shard) {
            Some(shard) => drop(shard.tasks.insert(number, Some(task))),
            None => self.remains.extend(task.work.map(|work| (shard, work))),
        }
    }

    /// Forgets a task that has returned.
    pub(super) fn retire(&mut self, task: TaskId) {
        self.shards.get_mut(&task.shard).map(|shard| shard.tasks.remove(&task.number));
    }

    /// Takes the task whose turn it is out of its slot, and makes its shard the current one.
    pub(super) fn next_ready(&mut self, clock: &mut Clock) -> Option<Task> {
        self.queue_woken();
        while !self.runnable.is_empty() {
            let id = self.runnable.swap_remove(clock.dice.below(self.runnable.len()));
            let Some(shard) = self.shards.get_mut(&id) else { continue };
            if self.frozen_machines.contains(&id.machine) {
                self.frozen_shards.push(id);
            } else if id.machine != SCENARIO_MACHINE && clock.dice.one_in(PREEMPTION_ODDS) {
                let resumption = clock.now() + clock.dice.span_up_to(MAX_PREEMPTION);
                clock.schedule(resumption, Event::Resume(id));
            } else {
                let task = shard.ready.pop_front().and_then(|number| shard.tasks.get_mut(&number)?.take());
                if !shard.ready.is_empty() {
                    self.runnable.push(id);
                }
                if let Some(task) = task {
                    task.alarm.queued.store(false, Relaxed);
                    self.current = id;
                    return Some(task);
                }
            }
        }
        None
    }

    fn queue_woken(&mut self) {
        for task in self.woken.tasks().drain(..) {
            let Some(shard) = self.shards.get_mut(&task.shard) else { continue };
            if shard.ready.is_empty() {
                self.runnable.push(task.shard);
            }
            shard.ready.push_back(task.number);
        }
    }

    pub(super) fn resume(&mut self, shard: ShardId) {
        self.runnable.push(shard);
    }

    pub(super) fn freeze(&mut self, machine: MachineId, frozen: bool) {
        if frozen {
            self.frozen_machines.insert(machine);
        } else {
            self.frozen_machines.remove(&machine);
            self.runnable.extend(self.frozen_shards.extract_if(.., |shard| shard.machine == machine));
        }
    }

    pub(super) fn is_running(&self, shard: ShardId) -> bool {
        self.shards.contains_key(&shard)
    }

    pub(super) fn has_shards(&self, machine: MachineId) -> bool {
        self.shards.keys().any(|shard| shard.machine == machine)
    }

    pub(super) fn end_shards(&mut self, ends: impl Fn(ShardId) -> bool) {
        for (id, shard) in self.shards.extract_if(.., |&id, _| ends(id)) {
            self.remains.extend(shard.tasks.into_values().filter_map(|task| Some((id, task?.work?))));
        }
    }
}
