//! Drives the groups of one partition of `__consumer_offsets`, on its leader's shard and for as long as that leads.

mod calls;
mod topic;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use event_listener::Event;
use futures_channel::oneshot;
use futures_util::future::select;
use quoll_core::groups::{Answer, Groups, OFFSETS_TOPIC, Ticket, Turn};
use quoll_core::metadata::GroupName;
use quoll_io::runtime::{Instant, Runtime};
use quoll_io::{Signal, until};
use quoll_wire::ResponseError::{self, CoordinatorLoadInProgress, NotCoordinator};

use crate::budget::Grant;
use crate::partition::Partition;
use crate::shard::Shard;

/// A request waits this long for the groups to load, which spares its client a retry.
const LOAD_PATIENCE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Coordinator<R: Runtime> {
    name: GroupName,
    /// `None` while it loads, and once it has ended.
    loaded: RefCell<Option<Loaded<R>>>,
    has_ended: Cell<bool>,
    changed: Event,
    alarm_moved: Signal,
    last_ticket: Cell<u64>,
}

struct Loaded<R: Runtime> {
    partition: Rc<Partition<R>>,
    groups: Groups,
    memory: Grant,
    /// A member has at most two of these.
    parked: BTreeMap<Ticket, oneshot::Sender<Answer>>,
    /// The version of the topics whose deletions have been acted on. `None` while this node's may be older than that of an earlier
    /// coordinator, so that a topic which it lacks could be new.
    swept: Option<u64>,
}

fn clock<R: Runtime>() -> Duration {
    R::now() - Instant::default()
}

impl<R: Runtime> Shard<R> {
    /// Ends the partition's coordinator, and starts one afresh if it leads and holds groups.
    pub(crate) fn restart_coordinator(self: &Rc<Self>, name: GroupName, leads: bool) {
        let ended = self.coordinators.borrow_mut().remove(&name);
        ended.inspect(|coordinator| coordinator.end());
        let holds_groups = |id| self.view().topic(OFFSETS_TOPIC).is_ok_and(|topic| topic.topic.id == id);
        if leads && matches!(name, GroupName::Partition(id, _) if holds_groups(id)) {
            let coordinator = Rc::new(Coordinator {
                name,
                loaded: RefCell::new(None),
                has_ended: Cell::new(false),
                changed: Event::new(),
                alarm_moved: Signal::default(),
                last_ticket: Cell::new(0),
            });
            self.coordinators.borrow_mut().insert(name, coordinator.clone());
            let shard = self.clone();
            R::spawn(async move {
                let ended = until(&coordinator.changed, || coordinator.has_ended.get());
                select(pin!(ended), pin!(coordinator.run(&shard))).await;
            });
        }
    }
}

impl<R: Runtime> Coordinator<R> {
    /// Dropping the parked requests tells them to look for the coordinator again.
    fn end(&self) {
        self.has_ended.set(true);
        self.loaded.take();
        self.changed.notify(usize::MAX);
    }

    async fn run(&self, shard: &Rc<Shard<R>>) {
        let loaded = loop {
            match self.load(shard).await {
                Ok(loaded) => break loaded,
                Err(_) => R::sleep(RETRY_PAUSE).await,
            }
        };
        if self.has_ended.get() {
            return;
        }
        let is_current = loaded.swept.is_some();
        self.loaded.replace(Some(loaded));
        self.changed.notify(usize::MAX);
        let catch_up = async {
            while !is_current && !shard.catch_up(R::now() + CATCH_UP_TIMEOUT).await {
                R::sleep(RETRY_PAUSE).await;
            }
            self.loaded.borrow_mut().iter_mut().for_each(|loaded| _ = loaded.swept.get_or_insert_default());
            self.alarm_moved.raise();
        };
        futures_util::future::join(catch_up, self.keep_time(shard)).await;
    }

    async fn load(&self, shard: &Shard<R>) -> Result<Loaded<R>, ResponseError> {
        let group = shard.view().metadata.as_ref().and_then(|all| Some(all.placement(self.name)?.group));
        let partition = group.and_then(|group| shard.partition(group)).ok_or(NotCoordinator)?;
        // An earlier coordinator of the same term may have left records on their way.
        partition.committed().await?;
        let (mut groups, mut unreadable) = (Groups::default(), 0);
        let replay = partition.replay(|record| {
            unreadable += usize::from(record.key.and_then(|key| groups.replay(key, record.value)).is_none());
        });
        replay.await?;
        if unreadable > 0 {
            shard.complain(format_args!("passed over {unreadable} record(s) of unknown kinds in {OFFSETS_TOPIC}"));
        }
        groups.resume(clock::<R>(), &shard.settings().groups);
        let mut memory = shard.group_memory.take_up_to(0);
        memory.resize(groups.bytes());
        let view = shard.view();
        let swept =
            view.metadata.as_ref().filter(|metadata| groups.has_only_topics_of(metadata)).map(|it| it.topics_version());
        Ok(Loaded { partition, groups, memory, parked: BTreeMap::new(), swept })
    }

    async fn keep_time(&self, shard: &Rc<Shard<R>>) {
        let interval = shard.settings().groups.expiry_interval;
        let mut next_expiry = clock::<R>() + interval;
        loop {
            let wake = |groups: &mut Groups, turn: &mut Turn<'_>| {
                groups.wake(turn);
                if next_expiry <= turn.now {
                    next_expiry = turn.now + interval;
                    groups.expire(turn);
                }
                groups.alarm().map_or(next_expiry, |alarm| alarm.min(next_expiry))
            };
            let Ok((due, _)) = self.step(shard, wake) else { return };
            R::before(Instant::default() + due, select(self.alarm_moved.wait(), shard.view_changed.listen())).await;
        }
    }

    async fn await_load(&self) -> Result<(), ResponseError> {
        let is_settled = || self.has_ended.get() || self.loaded.borrow().is_some();
        if is_settled() {
            return Ok(());
        }
        R::before(R::now() + LOAD_PATIENCE, until(&self.changed, is_settled)).await.ok_or(CoordinatorLoadInProgress)
    }

    /// Gives the groups one turn, and proposes their records. Also returns whether there were any.
    fn step<T>(
        &self,
        shard: &Rc<Shard<R>>,
        work: impl FnOnce(&mut Groups, &mut Turn<'_>) -> T,
    ) -> Result<(T, bool), ResponseError> {
        let (view, mut slot) = (shard.view(), self.loaded.borrow_mut());
        let (loaded, metadata) = slot.as_mut().zip(view.metadata.as_ref()).ok_or(NotCoordinator)?;
        let mut turn = Turn {
            settings: &shard.settings().groups,
            metadata,
            now: clock::<R>(),
            wall_clock_ms: R::wall_clock_ms(),
            room_bytes: shard.group_memory.free(),
            records: Vec::new(),
            answers: Vec::new(),
        };
        if let Some(swept) = loaded.swept.as_mut().filter(|swept| **swept != metadata.topics_version()) {
            *swept = metadata.topics_version();
            loaded.groups.forget_deleted_topics(&mut turn);
        }
        let alarm = loaded.groups.alarm();
        let output = work(&mut loaded.groups, &mut turn);
        if loaded.partition.propose_records(&turn.records, turn.wall_clock_ms).is_err() {
            // The lead is being handed over. If that is given up, the groups must not be ahead of their log.
            drop(slot);
            shard.restart_coordinator(self.name, true);
            return Err(NotCoordinator);
        }
        loaded.memory.resize(loaded.groups.bytes());
        if !turn.records.is_empty() && shard.group_memory.is_low() {
            shard.complain("groups and offsets are running out of memory; delete some, or raise quoll.memory.bytes");
        }
        for (ticket, answer) in turn.answers {
            if let Some(parked) = loaded.parked.remove(&ticket) {
                parked.send(answer).ok();
            }
        }
        if loaded.groups.alarm() != alarm {
            self.alarm_moved.raise();
        }
        Ok((output, !turn.records.is_empty()))
    }

    /// Returns once what the groups have said so far can no longer be undone, and was not said by a deposed leader.
    async fn vouch(&self, has_written: bool) -> Result<(), ResponseError> {
        let partition = self.loaded.borrow().as_ref().ok_or(NotCoordinator)?.partition.clone();
        // A commit is proof of the lead already.
        let confirmed = async { if has_written { Ok(()) } else { partition.confirmed().await } };
        let vouched = futures_util::future::try_join(partition.committed(), confirmed).await;
        if vouched.is_ok() && !self.has_ended.get() { Ok(()) } else { Err(NotCoordinator) }
    }
}
