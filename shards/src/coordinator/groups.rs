//! Drives the groups of one partition of `__consumer_offsets`.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures_channel::oneshot;
use futures_util::future::{join, select};
use quoll_core::groups::{Answer, Groups, Ticket, Turn};
use quoll_core::ids::Producer;
use quoll_core::producers::{Marker, Permit};
use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::ResponseError::{self, NotCoordinator};

use super::{CATCH_UP_TIMEOUT, Coordinator, Coordinators, Internal, RETRY_PAUSE, Role, clock};
use crate::partition::Replayed;
use crate::shard::Shard;

pub(super) type GroupCoordinator<R> = Coordinator<R, GroupRole>;

#[derive(Default)]
pub(crate) struct GroupRole {
    pub(super) groups: Groups,
    /// A member has at most two of these.
    parked: BTreeMap<Ticket, oneshot::Sender<Answer>>,
    last_ticket: Ticket,
    /// The version of the topics whose deletions have been acted on. `None` while this node's metadata may be older than
    /// that of an earlier coordinator, so that a topic which it lacks could be new.
    swept: Option<u64>,
}

impl<R: Runtime> Role<R> for GroupRole {
    const TOPIC: Internal = Internal::Offsets;

    fn coordinators(shard: &Shard<R>) -> &Coordinators<R, Self> {
        &shard.group_coordinators
    }

    fn replay(&mut self, replayed: Replayed<'_>) -> Option<()> {
        match replayed {
            Replayed::Record(record) => self.groups.replay(record.key?, record.value),
            Replayed::InTransaction(id, record) => self.groups.replay_in_transaction(id, record.key?, record.value),
            Replayed::Marker(marker) => {
                self.groups.end_transaction(marker.producer.id, marker.commits);
                Some(())
            }
        }
    }

    fn resume(&mut self, shard: &Shard<R>) {
        self.groups.resume(clock::<R>(), &shard.settings().groups);
        let view = shard.view();
        let current = view.metadata.as_ref().filter(|metadata| self.groups.has_only_topics_of(metadata));
        self.swept = current.map(|metadata| metadata.topics_version());
    }

    fn bytes(&self) -> usize {
        self.groups.bytes()
    }

    async fn run(coordinator: &Rc<GroupCoordinator<R>>, shard: &Rc<Shard<R>>) {
        let is_current = coordinator.loaded.borrow().as_ref().is_some_and(|loaded| loaded.state.swept.is_some());
        let catch_up = async {
            while !is_current && !shard.catch_up(R::now() + CATCH_UP_TIMEOUT).await {
                R::sleep(RETRY_PAUSE).await;
            }
            coordinator.loaded.borrow_mut().iter_mut().for_each(|it| _ = it.state.swept.get_or_insert_default());
            coordinator.alarm_moved.raise();
        };
        join(catch_up, coordinator.keep_time(shard)).await;
    }
}

impl<R: Runtime> GroupCoordinator<R> {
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

    /// For a request whose answer may come in a later turn.
    pub(super) fn park(&self) -> Result<(Ticket, oneshot::Receiver<Answer>), ResponseError> {
        let (mut loaded, (parked, answer)) = (self.loaded.borrow_mut(), oneshot::channel());
        let role = &mut loaded.as_mut().ok_or(NotCoordinator)?.state;
        role.last_ticket.0 += 1;
        role.parked.insert(role.last_ticket, parked);
        Ok((role.last_ticket, answer))
    }

    /// Gives the groups one turn, and proposes their records. Also returns whether there were any.
    pub(super) fn step<T>(
        &self,
        shard: &Rc<Shard<R>>,
        work: impl FnOnce(&mut Groups, &mut Turn<'_>) -> T,
    ) -> Result<(T, bool), ResponseError> {
        self.step_in(shard, None, work)
    }

    /// The same, perhaps with the records of `work` in a producer's transaction.
    pub(super) fn step_in<T>(
        &self,
        shard: &Rc<Shard<R>>,
        transaction: Option<(Producer, Permit)>,
        work: impl FnOnce(&mut Groups, &mut Turn<'_>) -> T,
    ) -> Result<(T, bool), ResponseError> {
        let view = shard.view();
        let metadata = view.metadata.as_ref().ok_or(NotCoordinator)?;
        self.change(shard, |role, partition| {
            let mut turn = Turn {
                settings: &shard.settings().groups,
                metadata,
                now: clock::<R>(),
                wall_clock_ms: R::wall_clock_ms(),
                room_bytes: shard.coordinator_memory.free(),
                records: Vec::new(),
                answers: Vec::new(),
            };
            if let Some(swept) = role.swept.as_mut().filter(|swept| **swept != metadata.topics_version()) {
                *swept = metadata.topics_version();
                role.groups.forget_deleted_topics(&mut turn);
            }
            let (alarm, deletions) = (role.groups.alarm(), turn.records.len());
            let output = work(&mut role.groups, &mut turn);
            partition.propose_records(&turn.records[..deletions], None)?;
            partition.propose_records(&turn.records[deletions..], transaction)?;
            for (ticket, answer) in turn.answers {
                if let Some(parked) = role.parked.remove(&ticket) {
                    parked.send(answer).ok();
                }
            }
            if role.groups.alarm() != alarm {
                self.alarm_moved.raise();
            }
            Ok((output, !turn.records.is_empty()))
        })
    }

    /// To be called as soon as the marker is proposed.
    pub(super) fn end_transaction(&self, shard: &Rc<Shard<R>>, marker: Marker) -> Result<(), ResponseError> {
        self.step(shard, |groups, _| groups.end_transaction(marker.producer.id, marker.commits)).map(drop)
    }
}
