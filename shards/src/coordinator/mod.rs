//! Drives the state that one partition of an internal topic holds, on its leader's shard and for as long as that leads.

mod calls;
mod groups;
mod markers;
mod topic;
mod transactions;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use event_listener::Event;
use futures_util::future::{select, try_join, try_join_all};
use quoll_core::metadata::GroupName;
use quoll_io::runtime::{Instant, Runtime};
use quoll_io::{Signal, until};
use quoll_wire::ResponseError::{self, CoordinatorLoadInProgress, NotCoordinator};

pub(crate) use self::groups::GroupRole;
pub(crate) use self::markers::Marking;
pub use self::topic::Internal;
pub(crate) use self::transactions::TransactionRole;
pub use self::transactions::{Enlistment, Joining};
use crate::budget::Grant;
use crate::partition::{Partition, Replayed};
use crate::shard::Shard;

/// A request waits this long for the state to load, which spares its client a retry.
const LOAD_PATIENCE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type Coordinators<R, S> = RefCell<BTreeMap<GroupName, Rc<Coordinator<R, S>>>>;

/// What is coordinated: groups, or transactions.
pub(crate) trait Role<R: Runtime>: Default + 'static {
    const TOPIC: Internal;

    fn coordinators(shard: &Shard<R>) -> &Coordinators<R, Self>;
    /// `None` for what this release does not write.
    fn replay(&mut self, replayed: Replayed<'_>) -> Option<()>;
    fn resume(&mut self, shard: &Shard<R>);
    fn bytes(&self) -> usize;
    /// Does what no request asks for, from when the state is loaded until the coordinator ends.
    async fn run(coordinator: &Rc<Coordinator<R, Self>>, shard: &Rc<Shard<R>>);
}

pub(crate) struct Coordinator<R: Runtime, S> {
    name: GroupName,
    /// `None` while it loads, and once it has ended.
    loaded: RefCell<Option<Loaded<R, S>>>,
    has_ended: Cell<bool>,
    changed: Event,
    alarm_moved: Signal,
}

struct Loaded<R: Runtime, S> {
    partition: Rc<Partition<R>>,
    state: S,
    memory: Grant,
}

fn clock<R: Runtime>() -> Duration {
    R::now() - Instant::default()
}

impl<R: Runtime> Shard<R> {
    /// Ends the partition's coordinator, and starts one afresh if it leads and is of an internal topic.
    pub(crate) fn restart_coordinator(self: &Rc<Self>, name: GroupName, leads: bool) {
        Coordinator::<R, GroupRole>::restart(self, name, leads);
        Coordinator::<R, TransactionRole>::restart(self, name, leads);
    }

    /// Runs `work` on the shard that coordinates `key`.
    async fn at_coordinator<S: Role<R>, T: Send + 'static, F: Future<Output = Result<T, ResponseError>> + 'static>(
        self: &Rc<Self>,
        key: &str,
        work: impl FnOnce(Rc<Self>, Rc<Coordinator<R, S>>) -> F + Send + 'static,
    ) -> Result<T, ResponseError> {
        let (topic, index) = self.home_of(S::TOPIC, key).ok_or(NotCoordinator)?;
        let (target, name) = (topic.target(index), GroupName::Partition(topic.topic.id, index));
        let call = async move |shard: Rc<Self>| {
            let coordinator = S::coordinators(&shard).borrow().get(&name).cloned().ok_or(NotCoordinator)?;
            coordinator.await_load().await?;
            work(shard, coordinator).await
        };
        self.call(target.map_err(|_| NotCoordinator)?.shard, call).await
    }

    /// Gathers what `list` finds in each of this node's coordinators. One that has just ended leaves that to the next.
    async fn list_all<S: Role<R>, T: Send + 'static>(
        self: &Rc<Self>,
        list: impl Fn(&S) -> Result<Vec<T>, ResponseError> + Clone + Send + 'static,
    ) -> Result<Vec<T>, ResponseError> {
        let on_shard = async move |shard: Rc<Self>| {
            let coordinators: Vec<_> = S::coordinators(&shard).borrow().values().cloned().collect();
            let list = async |coordinator: Rc<Coordinator<R, S>>| {
                coordinator.await_load().await?;
                let found = coordinator.loaded.borrow().as_ref().map(|loaded| list(&loaded.state)).transpose()?;
                Ok(coordinator.vouch(false).await.ok().and(found).unwrap_or_default())
            };
            try_join_all(coordinators.into_iter().map(list)).await
        };
        let lists = try_join_all((0..self.shard_count()).map(|shard| self.call(shard, on_shard.clone()))).await?;
        Ok(lists.into_iter().flatten().flatten().collect())
    }
}

impl<R: Runtime, S: Role<R>> Coordinator<R, S> {
    fn restart(shard: &Rc<Shard<R>>, name: GroupName, leads: bool) {
        let ended = S::coordinators(shard).borrow_mut().remove(&name);
        ended.inspect(|coordinator| coordinator.end());
        let is_ours = |id| shard.view().topic(S::TOPIC.name()).is_ok_and(|topic| topic.topic.id == id);
        if leads && matches!(name, GroupName::Partition(id, _) if is_ours(id)) {
            let coordinator = Rc::new(Self {
                name,
                loaded: RefCell::new(None),
                has_ended: Cell::new(false),
                changed: Event::new(),
                alarm_moved: Signal::default(),
            });
            S::coordinators(shard).borrow_mut().insert(name, coordinator.clone());
            let shard = shard.clone();
            R::spawn(async move { coordinator.until_ended(coordinator.run(&shard)).await });
        }
    }

    /// Dropping the state tells its parked requests to look for the coordinator again.
    fn end(&self) {
        self.has_ended.set(true);
        self.loaded.take();
        self.changed.notify(usize::MAX);
    }

    async fn until_ended(&self, work: impl Future) {
        select(pin!(until(&self.changed, || self.has_ended.get())), pin!(work)).await;
    }

    async fn run(self: &Rc<Self>, shard: &Rc<Shard<R>>) {
        let loaded = loop {
            match self.load(shard).await {
                Ok(loaded) => break loaded,
                Err(_) => R::sleep(RETRY_PAUSE).await,
            }
        };
        if !self.has_ended.get() {
            self.loaded.replace(Some(loaded));
            self.changed.notify(usize::MAX);
            S::run(self, shard).await;
        }
    }

    async fn load(&self, shard: &Shard<R>) -> Result<Loaded<R, S>, ResponseError> {
        let group = shard.view().metadata.as_ref().and_then(|all| Some(all.placement(self.name)?.group));
        let partition = group.and_then(|group| shard.partition(group)).ok_or(NotCoordinator)?;
        // An earlier coordinator of the same term may have left records on their way.
        partition.committed().await?;
        let (mut state, mut unreadable) = (S::default(), 0);
        partition.replay(|replayed| unreadable += usize::from(state.replay(replayed).is_none())).await?;
        if unreadable > 0 {
            shard.complain(format_args!("passed over {unreadable} record(s) of unknown kinds in {}", S::TOPIC.name()));
        }
        state.resume(shard);
        let mut memory = shard.coordinator_memory.take_up_to(0);
        memory.resize(state.bytes());
        Ok(Loaded { partition, state, memory })
    }

    async fn await_load(&self) -> Result<(), ResponseError> {
        let is_settled = || self.has_ended.get() || self.loaded.borrow().is_some();
        if is_settled() {
            return Ok(());
        }
        R::before(R::now() + LOAD_PATIENCE, until(&self.changed, is_settled)).await.ok_or(CoordinatorLoadInProgress)
    }

    fn partition(&self) -> Result<Rc<Partition<R>>, ResponseError> {
        Ok(self.loaded.borrow().as_ref().ok_or(NotCoordinator)?.partition.clone())
    }

    /// `work` changes the state and proposes the records that say so. It fails only if they are refused.
    fn change<T>(
        &self,
        shard: &Rc<Shard<R>>,
        work: impl FnOnce(&mut S, &Partition<R>) -> Result<T, ResponseError>,
    ) -> Result<T, ResponseError> {
        let mut slot = self.loaded.borrow_mut();
        let loaded = slot.as_mut().ok_or(NotCoordinator)?;
        let Ok(output) = work(&mut loaded.state, &loaded.partition) else {
            // The lead is being handed over. If that is given up, the state must not be ahead of its log.
            drop(slot);
            Self::restart(shard, self.name, true);
            return Err(NotCoordinator);
        };
        if loaded.state.bytes() > loaded.memory.amount() && shard.coordinator_memory.is_low() {
            shard.complain(
                "groups and transactions are running out of memory; delete some, or raise quoll.memory.bytes",
            );
        }
        loaded.memory.resize(loaded.state.bytes());
        Ok(output)
    }

    /// Returns once what the state has said so far can no longer be undone, and was not said by a deposed leader.
    async fn vouch(&self, has_written: bool) -> Result<(), ResponseError> {
        let partition = self.partition()?;
        // A commit is proof of the lead already.
        let confirmed = async { if has_written { Ok(()) } else { partition.confirmed().await } };
        let vouched = try_join(partition.committed(), confirmed).await;
        if vouched.is_ok() && !self.has_ended.get() { Ok(()) } else { Err(NotCoordinator) }
    }
}
