//! A leader's writes, from proposal to answer.

use std::collections::VecDeque;
use std::rc::Rc;

use quoll_core::ids::{LogIndex, Offset, Producer, Term};
use quoll_core::producers::{Gate, InFlight, Permit, Producers};
use quoll_io::runtime::Runtime;
use quoll_io::store::Kind;
use quoll_wire::ResponseError::{
    self, KafkaStorageError, NotEnoughReplicas, NotEnoughReplicasAfterAppend, NotLeaderOrFollower, OffsetOutOfRange,
};
use quoll_wire::batch::Checked;

use super::space::Refusals;
use super::{Command, Partition};
use crate::calls::{Answer, Responder, question};
use crate::shard::Shard;
use crate::view::Target;

pub struct Append {
    /// An error comes back as the answer, with the log start.
    pub batch: Result<Checked, ResponseError>,
    pub log_append_time: bool,
    /// Whether `min.insync.replicas` applies.
    pub wants_all: bool,
    /// For a transactional batch.
    pub permit: Option<Permit>,
}

/// What a producer is told by the leader.
#[derive(Clone, Copy, Debug)]
pub struct Appended {
    /// The base offset, unless the batch was refused.
    pub offset: Result<Offset, ResponseError>,
    pub timestamp: Option<i64>,
    pub log_start: Offset,
}

pub(super) struct Lead {
    pub(super) term: Term,
    pub(super) in_flight: InFlight,
    pub(super) gate: Gate,
    pub(super) next_offset: Offset,
    pub(super) refusals: Refusals,
    /// In the order of the log. Bounded by the memory that their requests hold.
    waiters: VecDeque<Waiter>,
    /// Committed, and waiting for more copies than a majority.
    awaiting_copies: VecDeque<Waiter>,
}

struct Waiter {
    index: LogIndex,
    offset: Offset,
    timestamp: Option<i64>,
    wants_all: bool,
    responder: Responder<Appended>,
}

impl Lead {
    pub(super) fn new(term: Term, next_offset: Offset) -> Self {
        Self {
            term,
            in_flight: InFlight::default(),
            gate: Gate::new(term),
            next_offset,
            refusals: Refusals::default(),
            waiters: VecDeque::new(),
            awaiting_copies: VecDeque::new(),
        }
    }
}

impl<R: Runtime> Shard<R> {
    /// Returns once the batch is on its way, behind all that this task has appended before.
    pub async fn append(self: &Rc<Self>, target: Target, append: Append) -> Answer<Appended> {
        let (responder, answer) = question();
        let deliver = move |shard: &Rc<Self>| {
            if let Some(partition) = shard.partition(target.group) {
                let mut append = append;
                if append.batch.as_ref().is_ok_and(|batch| partition.lacks_room_for(batch.header())) {
                    append.batch = Err(KafkaStorageError);
                }
                partition.append(&append, responder);
            }
        };
        self.run_on(target.shard, deliver).await;
        answer
    }
}

impl<R: Runtime> Partition<R> {
    pub(super) fn append(&self, append: &Append, responder: Responder<Appended>) {
        let (state, mut slot) = (self.state.borrow(), self.lead.borrow_mut());
        let Some(lead) = slot.as_mut() else { return };
        let (wants_all, needed) = (append.wants_all, self.min_in_sync.get());
        let batch = match &append.batch {
            _ if wants_all && needed > 1 && self.group.in_sync_count() < needed => Err(NotEnoughReplicas),
            batch => batch.as_ref().map_err(|error| *error),
        };
        let checked = batch.and_then(|batch| {
            let (header, producers) = (batch.header(), &state.producers);
            let original = producers.check(&lead.in_flight, header)?;
            if original.is_none() && header.is_transactional() {
                lead.admit(producers, (Producer::of(header), header.base_sequence()), append.permit)?;
            }
            Ok((batch, original))
        });
        match checked {
            Err(error) => {
                let refusal = Appended { offset: Err(error), timestamp: None, log_start: state.log_start };
                if error != ResponseError::OutOfOrderSequenceNumber {
                    return responder.send(Ok(refusal)).unwrap_or(());
                }
                // The batches that seem to be missing may have gone to a newer leader, and this error can be fatal.
                let group = self.group.clone();
                R::spawn(async move {
                    responder.send(group.confirm().await.map(|()| refusal).map_err(|_| NotLeaderOrFollower)).ok();
                });
            }
            Ok((_, Some(original))) => {
                drop((state, slot));
                // The original may still be in flight.
                self.answer_after_all(original.base_offset, Some(original.max_timestamp), wants_all, responder);
            }
            Ok((batch, None)) => {
                let (offset, timestamp) = (lead.next_offset, append.log_append_time.then(R::wall_clock_ms));
                let Ok(index) = self.propose(lead, &state.producers, batch, timestamp) else { return };
                self.shard.upgrade().inspect(|shard| shard.meters.count_produced(self.topic(), batch.header()));
                lead.waiters.push_back(Waiter { index, offset, timestamp, wants_all, responder });
            }
        }
    }

    pub(super) fn propose(
        &self,
        lead: &mut Lead,
        producers: &Producers,
        batch: &Checked,
        log_append_time: Option<i64>,
    ) -> Result<LogIndex, ResponseError> {
        let stamped = batch.stamp(lead.next_offset.0, lead.term.leader_epoch(), log_append_time);
        let index = self.group.propose(Kind::Batch, stamped.clone()).map_err(|_| NotLeaderOrFollower)?;
        lead.next_offset.0 += i64::from(batch.header().record_count());
        lead.in_flight.record(producers, &stamped);
        Ok(index)
    }

    /// Moves the log start forward, to the high watermark if no offset is given, and returns where it then is.
    pub async fn delete_before(self: Rc<Self>, offset: Option<Offset>) -> Result<Offset, ResponseError> {
        self.confirm_lead(None).await?;
        let high_watermark = self.state.borrow().high_watermark;
        let offset = offset.unwrap_or(high_watermark);
        if offset < Offset(0) || offset > high_watermark {
            return Err(OffsetOutOfRange);
        }
        let command = quoll_io::encode(&Command::DeleteBefore(offset));
        self.group.propose(Kind::Command, command.into()).map_err(|_| NotLeaderOrFollower)?;
        Ok(self.all_applied().await?.log_start)
    }

    /// Returns when the writes that are in flight now have ended, one way or the other.
    pub(crate) async fn drain(&self) {
        self.all_applied().await.ok();
    }

    pub(super) fn all_applied(&self) -> Answer<Appended> {
        let (responder, answer) = question();
        self.answer_after_all(Offset::default(), None, false, responder);
        answer
    }

    fn answer_after_all(
        &self,
        offset: Offset,
        timestamp: Option<i64>,
        wants_all: bool,
        responder: Responder<Appended>,
    ) {
        if let Some(lead) = self.lead.borrow_mut().as_mut() {
            lead.waiters.push_back(Waiter { index: self.group.last_index(), offset, timestamp, wants_all, responder });
        }
        self.answer_waiters();
        self.answer_those_awaiting_copies();
    }

    pub(super) fn answer_waiters(&self) {
        let Some(lead) = &mut *self.lead.borrow_mut() else { return };
        let (applied, log_start) = (self.group.applied_index(), self.state.borrow().log_start);
        while let Some(waiter) = lead.waiters.pop_front_if(|next| next.index <= applied) {
            if waiter.wants_all && self.group.copies_of(waiter.index) < self.min_in_sync.get() {
                lead.awaiting_copies.push_back(waiter);
            } else {
                waiter.answer(Ok(()), log_start);
            }
        }
    }

    pub(super) fn answer_those_awaiting_copies(&self) {
        let Some(lead) = &mut *self.lead.borrow_mut() else { return };
        let has_enough = |waiter: &Waiter| self.group.copies_of(waiter.index) >= self.min_in_sync.get();
        let is_hopeless = || self.group.in_sync_count() < self.min_in_sync.get();
        while let Some(waiter) = lead.awaiting_copies.pop_front_if(|next| has_enough(next) || is_hopeless()) {
            let outcome = if has_enough(&waiter) { Ok(()) } else { Err(NotEnoughReplicasAfterAppend) };
            waiter.answer(outcome, self.state.borrow().log_start);
        }
    }
}

impl Waiter {
    fn answer(self, outcome: Result<(), ResponseError>, log_start: Offset) {
        let offset = outcome.map(|()| self.offset);
        self.responder.send(Ok(Appended { offset, timestamp: self.timestamp, log_start })).ok();
    }
}
