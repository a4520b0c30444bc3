//! Runs a scenario, and lets it make machines and break the network between them.

use std::any::Any;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::machine::Machine;
use super::state::{self, State};
use crate::runtime::Bug;

/// The machines of one simulation, and the network between them.
#[derive(Clone, Debug)]
pub struct World(PhantomData<Rc<()>>);

impl World {
    /// Runs `scenario` to its end on a machine of its own, which is named `scenario` and never fails.
    ///
    /// # Panics
    /// With the seed in the message: if any task panics, if all wait for ever, or once the time limit has passed.
    pub fn run<T>(seed: u64, scenario: impl AsyncFnOnce(World) -> T) -> T {
        state::begin(seed);
        let explain = |panic: Box<dyn Any + Send>| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            state::with(|state| {
                let (time_ms, machine) =
                    (state.clock.now().0.as_millis(), &state.network.hosts[state.scheduler.current.machine].name);
                format!(
                    "seed {seed} failed at {time_ms} ms, with {machine} the last to run: {}",
                    text.unwrap_or("a panic")
                )
            })
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| drive(scenario(Self(PhantomData))))).map_err(explain);
        state::with(|state| state.scheduler.end_shards(|_| true));
        let mut teardown = Ok(());
        while let Err(panic) = catch_unwind(state::drop_remains) {
            teardown = teardown.and(Err(explain(panic)));
        }
        state::end();
        outcome.and_then(|output| teardown.map(|()| output)).unwrap_or_else(|message| panic!("{message}"))
    }

    /// The name of the machine whose task is running.
    pub fn running() -> String {
        state::with(|state| state.network.hosts[state.scheduler.current.machine].name.clone())
    }

    /// The machine of this name. A new one has power, an address and an empty disk, and runs nothing.
    pub fn machine(&self, name: &str) -> Machine {
        Machine::new(state::with(|state| state.network.hosts.named(name).unwrap_or_else(|| state.add_machine(name))))
    }

    /// Holds up all packets one way. New connections hang either way, and bytes that go the other way flow only until
    /// the sender's buffer is full, as nothing acknowledges them.
    pub fn cut(&self, from: &Machine, to: &Machine) {
        state::with(|state| state.network.hosts.link_mut(from.id, to.id).is_cut = true);
    }

    /// Undoes a cut. What it held up arrives a little later, when TCP tries again.
    pub fn heal(&self, from: &Machine, to: &Machine) {
        state::with(|State { network, clock, .. }| {
            network.hosts.link_mut(from.id, to.id).is_cut = false;
            network.retransmit(clock);
        });
    }

    /// Undoes every cut and every delay.
    pub fn heal_all(&self) {
        state::with(|State { network, clock, .. }| {
            network.hosts.restore_links();
            network.retransmit(clock);
        });
    }

    /// Adds `delay` to the latency of the packets that are sent one way from now on.
    pub fn set_delay(&self, from: &Machine, to: &Machine, delay: Duration) {
        state::with(|state| state.network.hosts.link_mut(from.id, to.id).delay = delay);
    }

    /// Fails both ends of each connection between two machines at once. Bytes on the way are lost.
    pub fn reset_connections(&self, a: &Machine, b: &Machine) {
        state::with(|state| state.network.reset_between(a.id, b.id));
    }

    /// How long after its start the scenario must have ended. An hour unless set.
    pub fn set_time_limit(&self, limit: Duration) {
        state::with(|state| state.time_limit = limit);
    }

    /// Gives every node in this world a bug.
    pub fn plant(&self, bug: Bug) {
        state::with(|state| state.planted = Some(bug));
    }

    /// Sums up which task ran when, and what was sent and written. Two runs of one seed must agree on it.
    pub fn trace_hash(&self) -> u64 {
        state::with(|state| state.clock.trace_hash())
    }
}

fn drive<T>(scenario: impl Future<Output = T>) -> T {
    let mut scenario = pin!(scenario);
    loop {
        let Some(mut task) = state::with(State::next_turn) else {
            state::drop_remains();
            continue;
        };
        let context = &mut Context::from_waker(&task.waker);
        let has_returned = match &mut task.work {
            Some(work) => work.as_mut().poll(context).is_ready(),
            None => match scenario.as_mut().poll(context) {
                Poll::Ready(output) => return output,
                Poll::Pending => false,
            },
        };
        if has_returned {
            task.work = None;
            state::with(|state| state.retire(&task));
        } else {
            state::with(|state| state.scheduler.put_back(task));
        }
    }
}
