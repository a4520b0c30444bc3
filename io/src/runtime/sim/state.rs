//! All that a world holds, kept by the thread that runs it.
//!
//! Tasks are polled and dropped only while the state is not borrowed, so they are always free to call the runtime.

use std::cell::RefCell;
use std::time::Duration;

use super::clock::{Clock, Event};
use super::disk::Disk;
use super::network::Network;
use super::scheduler::{Role, Scheduler, Task};
use crate::runtime::Bug;

pub(super) type MachineId = usize;

pub(super) const SCENARIO_MACHINE: MachineId = 0;

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(3600);

/// The time that one turn of a task takes. Without it, a task that keeps yielding would stop the clock.
const TURN: Duration = Duration::from_micros(1);

/// Tasks that spin would take minutes to reach the time limit.
const MAX_TURNS_WITHOUT_REST: u64 = 20_000_000;

thread_local! {
    static STATE: RefCell<Option<State>> = const { RefCell::new(None) };
}

pub(super) struct State {
    pub(super) clock: Clock,
    pub(super) scheduler: Scheduler,
    pub(super) network: Network,
    pub(super) machines: Vec<MachineState>,
    pub(super) time_limit: Duration,
    pub(super) planted: Option<Bug>,
    turns_without_rest: u64,
}

pub(super) struct MachineState {
    pub(super) disk: Disk,
    pub(super) clock_jumps_ms: i64,
}

pub(super) fn with<T>(work: impl FnOnce(&mut State) -> T) -> T {
    try_with(work).expect("the simulated runtime was called outside World::run")
}

pub(super) fn try_with<T>(work: impl FnOnce(&mut State) -> T) -> Option<T> {
    STATE.try_with(|state| state.borrow_mut().as_mut().map(work)).ok().flatten()
}

/// Gives this thread a world in which the scenario is ready to run.
pub(super) fn begin(seed: u64) {
    assert!(try_with(|_| ()).is_none(), "a world is already running on this thread");
    let mut clock = Clock::new(seed);
    let mut state = State {
        network: Network::new(clock.dice.one_in(2)),
        clock,
        scheduler: Scheduler::default(),
        machines: Vec::new(),
        time_limit: DEFAULT_TIME_LIMIT,
        planted: None,
        turns_without_rest: 0,
    };
    let machine = state.add_machine("scenario");
    state.scheduler.start_shard(machine, Role::ProcessMain, None);
    STATE.set(Some(state));
}

pub(super) fn end() {
    drop(STATE.take());
}

/// Drops the tasks of the shards that have ended, each as though on its own shard.
pub(super) fn drop_remains() {
    while let Some((shard, work)) = with(|state| state.scheduler.remains.pop_front()) {
        let caller = with(|state| std::mem::replace(&mut state.scheduler.current, shard));
        drop(work);
        with(|state| state.scheduler.current = caller);
    }
}

impl State {
    pub(super) fn add_machine(&mut self, name: &str) -> MachineId {
        let machine = self.machines.len();
        self.machines.push(MachineState { disk: Disk::new(machine), clock_jumps_ms: 0 });
        self.network.hosts.add(name);
        machine
    }

    /// Lets time pass until a task is ready. `None` if tasks must be dropped first.
    pub(super) fn next_turn(&mut self) -> Option<Task> {
        self.clock.advance(TURN);
        self.turns_without_rest += 1;
        assert!(self.turns_without_rest < MAX_TURNS_WITHOUT_REST, "livelock: tasks keep running and never wait");
        loop {
            let limit = self.time_limit;
            assert!(self.clock.now().0 <= limit, "the scenario has passed its time limit of {limit:?}");
            while let Some(event) = self.clock.next_due() {
                self.handle(event);
            }
            if !self.scheduler.remains.is_empty() {
                return None;
            }
            if let Some(task) = self.scheduler.next_ready(&mut self.clock) {
                self.clock.record(task.id());
                return Some(task);
            }
            self.turns_without_rest = 0;
            assert!(self.clock.skip_to_next_event(), "deadlock: every task waits, and nothing is due");
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Wake(waker) => waker.wake(),
            Event::Resume(shard) => self.scheduler.resume(shard),
            Event::Deliver(end) => self.network.deliver(&mut self.clock, end),
            Event::FinishIo(machine, operation) => self.machines[machine].disk.finish(&self.clock, operation),
            Event::CutPower(machine) => self.cut_power(machine),
        }
    }

    /// Ends what a task that has returned was the main task of.
    pub(super) fn retire(&mut self, task: &Task) {
        let shard = task.id().shard;
        self.scheduler.retire(task.id());
        match task.role {
            Role::ShardMain => self.scheduler.end_shards(|id| id == shard),
            Role::ProcessMain if self.scheduler.is_running(shard) => self.end_process(shard.machine),
            _ => {}
        }
    }

    /// Sockets and files are taken away first, so no destructor can do what a killed process could not.
    pub(super) fn end_process(&mut self, machine: MachineId) {
        self.network.close_all(&mut self.clock, machine);
        self.machines[machine].disk.end_process();
        self.scheduler.end_shards(|shard| shard.machine == machine);
        self.scheduler.freeze(machine, false);
    }

    pub(super) fn cut_power(&mut self, machine: MachineId) {
        self.network.power_off(machine);
        self.end_process(machine);
        self.machines[machine].disk.cut_power(&mut self.clock.dice);
    }
}
