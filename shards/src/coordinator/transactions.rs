//! Drives the transactions of one partition of `__transaction_state`, and takes requests to them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use futures_channel::oneshot;
use futures_util::{StreamExt, stream};
use quoll_core::ids::{Offset, Producer, TopicId};
use quoll_core::producers::{Marker, Permit};
use quoll_core::transactions::{Decision, MAX_ID_BYTES, Transactions, Turn};
use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::ResponseError::{
    self, ConcurrentTransactions, CoordinatorLoadInProgress, CoordinatorNotAvailable, InvalidProducerEpoch,
    InvalidProducerIdMapping, NotCoordinator, ProducerFenced, TransactionAbortable,
};
use quoll_wire::messages::ListTransactionsRequest;
use quoll_wire::messages::list_transactions_response::TransactionState;
use quoll_wire::protocol::StrBytes;

use super::{Coordinator, Coordinators, Internal, Role, clock};
use crate::calls::PARTITIONS_AT_ONCE;
use crate::cluster::Errand;
use crate::partition::{Partition, Replayed};
use crate::shard::Shard;
use crate::view::Target;

/// A request waits this long for the markers of the transaction before it, which spares its client a pause and a retry.
const MARKER_PATIENCE: Duration = Duration::from_secs(1);
/// Of one transactional id. Further requests are told to retry.
const MAX_WAITING: usize = 1024;

type TransactionCoordinator<R> = Coordinator<R, TransactionRole>;

#[derive(Default)]
pub(crate) struct TransactionRole {
    transactions: Transactions,
    /// For markers to be written. Dropping one wakes its request.
    waiting: BTreeMap<StrBytes, Vec<oneshot::Sender<()>>>,
}

/// Who wants to write in a transaction.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Enlistment {
    pub transactional_id: String,
    pub producer: Producer,
    /// Whether a write adds its partition to the transaction, as in version 2, or must find it there.
    pub adds: bool,
}

/// A partition that it is about to write to, on this node.
#[derive(Clone, Copy, Debug)]
pub struct Joining {
    pub partition: (TopicId, i32),
    pub target: Target,
    pub sequence: i32,
}

impl<R: Runtime> Role<R> for TransactionRole {
    const TOPIC: Internal = Internal::Transactions;

    fn coordinators(shard: &Shard<R>) -> &Coordinators<R, Self> {
        &shard.transaction_coordinators
    }

    fn replay(&mut self, replayed: Replayed<'_>) -> Option<()> {
        let Replayed::Record(record) = replayed else { return None };
        self.transactions.replay(record.key?, record.value)
    }

    fn resume(&mut self, _: &Shard<R>) {
        self.transactions.resume(clock::<R>(), R::wall_clock_ms());
    }

    fn bytes(&self) -> usize {
        self.transactions.bytes()
    }

    async fn run(coordinator: &Rc<TransactionCoordinator<R>>, shard: &Rc<Shard<R>>) {
        let interval = shard.settings().transactions.expiry_interval;
        let mut next_expiry = clock::<R>() + interval;
        loop {
            let wake = |transactions: &mut Transactions, turn: &mut Turn<'_>| {
                transactions.wake(turn);
                if next_expiry <= turn.now {
                    next_expiry = turn.now + interval;
                    transactions.expire(turn);
                }
                (transactions.take_decisions(), transactions.alarm().map_or(next_expiry, |at| at.min(next_expiry)))
            };
            let Ok(((decisions, due), _)) = coordinator.step(shard, wake) else { return };
            for decision in decisions {
                let (coordinator, shard) = (coordinator.clone(), shard.clone());
                R::spawn(async move {
                    // It fails only with its coordinator, and the next one takes the decision up.
                    coordinator.until_ended(coordinator.carry_out(&shard, &decision)).await;
                });
            }
            R::before(Instant::default() + due, coordinator.alarm_moved.wait()).await;
        }
    }
}

impl<R: Runtime> TransactionCoordinator<R> {
    /// Gives the transactions one turn, and proposes their records. Also returns whether there were any.
    fn step<T>(
        &self,
        shard: &Rc<Shard<R>>,
        work: impl FnOnce(&mut Transactions, &mut Turn<'_>) -> T,
    ) -> Result<(T, bool), ResponseError> {
        let view = shard.view();
        let metadata = view.metadata.as_ref().ok_or(NotCoordinator)?;
        self.change(shard, |TransactionRole { transactions, .. }, partition| {
            let mut turn = Turn {
                settings: &shard.settings().transactions,
                metadata,
                now: clock::<R>(),
                wall_clock_ms: R::wall_clock_ms(),
                room_bytes: shard.coordinator_memory.free(),
                producer_ids: &mut shard.producer_ids.borrow_mut(),
                records: Vec::new(),
            };
            let alarm = transactions.alarm();
            let output = work(transactions, &mut turn);
            partition.propose_records(&turn.records, None)?;
            if transactions.has_decisions() || transactions.alarm() != alarm {
                self.alarm_moved.raise();
            }
            Ok((output, !turn.records.is_empty()))
        })
    }

    /// Also returns where the log ended when `work` was done.
    async fn ask<T>(
        &self,
        shard: &Rc<Shard<R>>,
        id: &StrBytes,
        work: impl Fn(&mut Transactions, &mut Turn<'_>) -> Result<T, ResponseError>,
    ) -> Result<(T, Offset), ResponseError> {
        let deadline = R::now() + MARKER_PATIENCE;
        loop {
            let (outcome, has_written) = self.step(shard, &work)?;
            match outcome {
                Err(ConcurrentTransactions) => {
                    _ = R::before(deadline, self.finished(id)?).await.ok_or(ConcurrentTransactions)?
                }
                Err(CoordinatorLoadInProgress) => shard.stock_producer_ids().await.ok_or(CoordinatorLoadInProgress)?,
                _ => {
                    let (_, end) = self.partition()?.position()?;
                    self.vouch(has_written).await?;
                    return outcome.map(|output| (output, end));
                }
            }
        }
    }

    fn finished(&self, id: &StrBytes) -> Result<oneshot::Receiver<()>, ResponseError> {
        let (mut loaded, (waiter, finished)) = (self.loaded.borrow_mut(), oneshot::channel());
        let waiting = loaded.as_mut().ok_or(NotCoordinator)?.state.waiting.entry(id.to_string().into()).or_default();
        waiting.retain(|waiter| !waiter.is_canceled());
        (waiting.len() < MAX_WAITING).then(|| waiting.push(waiter)).ok_or(ConcurrentTransactions)?;
        Ok(finished)
    }

    async fn carry_out(&self, shard: &Rc<Shard<R>>, decision: &Decision) -> Result<(), ResponseError> {
        let partition = self.partition()?;
        let (term, serial) = partition.position()?;
        partition.committed().await?;
        let marker =
            Marker { producer: decision.producer, commits: decision.commits, coordinator_epoch: term.leader_epoch() };
        shard.deliver_markers(decision.partitions.clone(), marker, serial).await;
        self.step(shard, |transactions, turn| transactions.finish(turn, decision))?;
        self.loaded.borrow_mut().iter_mut().for_each(|loaded| drop(loaded.state.waiting.remove(&decision.id)));
        Ok(())
    }
}

impl<R: Runtime> Shard<R> {
    /// Runs `work` where the transactional id is, and again if it only has to wait for something. Its output comes back
    /// once all that it may have seen is committed.
    pub async fn transact<T: Send + 'static>(
        self: &Rc<Self>,
        id: StrBytes,
        work: impl Fn(&mut Transactions, &mut Turn<'_>, &StrBytes) -> Result<T, ResponseError> + Send + 'static,
    ) -> Result<T, ResponseError> {
        self.transact_with_serial(id, work).await.map(|(output, _)| output)
    }

    /// The transactional ids that this node coordinates.
    pub async fn list_transactions(
        self: &Rc<Self>,
        request: ListTransactionsRequest,
    ) -> Result<Vec<TransactionState>, ResponseError> {
        self.list_all(move |role: &TransactionRole| role.transactions.list(&request, R::wall_clock_ms())).await
    }

    /// Asks the coordinator, wherever it is, about those of the partitions that the transaction has not written to yet.
    pub async fn permit(self: &Rc<Self>, who: &Enlistment, wanted: &[Joining]) -> Vec<Result<Permit, ResponseError>> {
        // Each errand takes a copy of it.
        if who.transactional_id.len() > MAX_ID_BYTES {
            return vec![Err(InvalidProducerIdMapping); wanted.len()];
        }
        // In version 2 each transaction starts its sequences anew.
        let question =
            |it: &Joining| (Ok(it.target), (who.producer, if who.adds { it.sequence.min(0) } else { it.sequence }));
        let mut permits = self.ask_each(wanted.iter().map(question).collect(), Partition::prepare_write).await;
        let new = permits.iter_mut().zip(wanted).filter(|(permit, _)| permit.is_ok_and(|permit| !permit.was_open));
        let mut new: Vec<_> = new.collect();
        // Adding is all or nothing, but a check is of one partition.
        let together = if who.adds { new.len().max(1) } else { 1 };
        let ask = async |chunk: &mut [(&mut Result<Permit, ResponseError>, &Joining)]| {
            let serial = self.enlist_anywhere(who, chunk.iter().map(|(_, it)| it.partition).collect()).await;
            for (permit, _) in chunk {
                **permit = permit.and_then(|permit| Ok(permit.checked_at(serial?)));
            }
        };
        stream::iter(new.chunks_mut(together)).for_each_concurrent(PARTITIONS_AT_ONCE, ask).await;
        permits
    }

    async fn enlist_anywhere(
        self: &Rc<Self>,
        who: &Enlistment,
        partitions: Vec<(TopicId, i32)>,
    ) -> Result<Offset, ResponseError> {
        let (topic, index) =
            self.home_of(Internal::Transactions, &who.transactional_id).ok_or(CoordinatorNotAvailable)?;
        let errand = |_| Errand::Enlist(who.clone(), partitions);
        self.send_to_leader(&topic.topic.partitions[index as usize], errand).await.map_err(|error| match error {
            ProducerFenced => InvalidProducerEpoch,
            InvalidProducerIdMapping | TransactionAbortable | ConcurrentTransactions => error,
            _ => CoordinatorNotAvailable,
        })
    }

    pub(crate) async fn enlist(
        self: &Rc<Self>,
        Enlistment { transactional_id, producer, adds }: Enlistment,
        partitions: Vec<(TopicId, i32)>,
    ) -> Result<Offset, ResponseError> {
        let enlist = move |transactions: &mut Transactions, turn: &mut Turn<'_>, id: &StrBytes| {
            if adds {
                transactions.add(turn, id, producer, &partitions)
            } else {
                transactions.verify(id, producer, &partitions)
            }
        };
        self.transact_with_serial(transactional_id.into(), enlist).await.map(|((), serial)| serial)
    }

    async fn transact_with_serial<T: Send + 'static>(
        self: &Rc<Self>,
        id: StrBytes,
        work: impl Fn(&mut Transactions, &mut Turn<'_>, &StrBytes) -> Result<T, ResponseError> + Send + 'static,
    ) -> Result<(T, Offset), ResponseError> {
        self.at_coordinator(&id.clone(), async move |shard, coordinator: Rc<TransactionCoordinator<R>>| {
            coordinator.ask(&shard, &id, |transactions, turn| work(transactions, turn, &id)).await
        })
        .await
    }
}
