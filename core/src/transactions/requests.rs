//! The steps that a producer takes, in the original protocol and in version 2 (KIP-890).

use quoll_wire::ResponseError::{
    self, ConcurrentTransactions, CoordinatorLoadInProgress, CoordinatorNotAvailable, InvalidProducerIdMapping,
    InvalidRequest, InvalidTransactionTimeout, InvalidTxnState, PolicyViolation, ProducerFenced, TransactionAbortable,
};
use quoll_wire::protocol::StrBytes;

use super::{State, Transaction, Transactions, Turn};
use crate::coordination::{MAX_TEXT_BYTES, millis};
use crate::ids::{Producer, TopicId};

/// The last that a client gets. One more is needed to fence it.
const LAST_EPOCH: i16 = i16::MAX - 1;
/// Each step writes all of a transaction's partitions again. This is about 1,900 topics, or 65,000 partitions.
const MAX_TRANSACTION_BYTES: usize = 1 << 20;

fn new_id(turn: &mut Turn<'_>) -> Result<i64, ResponseError> {
    turn.producer_ids.next().ok_or(CoordinatorLoadInProgress)
}

impl Transactions {
    /// Fences the id's earlier producers. A client that only wants a new epoch says what it is now.
    pub fn init(
        &mut self,
        turn: &mut Turn<'_>,
        id: &StrBytes,
        timeout_ms: i32,
        current: Option<Producer>,
    ) -> Result<Producer, ResponseError> {
        if !(1..=turn.settings.max_timeout_ms).contains(&timeout_ms) {
            return Err(InvalidTransactionTimeout);
        }
        let fresh = Transaction { timeout_ms, started_ms: -1, previous: current, ..Transaction::default() };
        let producer = match self.settled(id) {
            Err(InvalidProducerIdMapping) if id.len() > MAX_TEXT_BYTES => return Err(InvalidRequest),
            Err(InvalidProducerIdMapping) if fresh.bytes(id) > turn.room_bytes => return Err(PolicyViolation),
            Err(InvalidProducerIdMapping) => Producer { id: new_id(turn)?, epoch: 0 },
            Err(error) => return Err(error),
            Ok(old) => {
                let is_repeat = current.is_some() && current == old.previous && old.state != State::Ongoing;
                if current.is_some_and(|current| current != old.producer) && !is_repeat {
                    return Err(ProducerFenced);
                } else if old.state == State::Ongoing {
                    self.abort_and_fence(turn, id);
                    return Err(ConcurrentTransactions);
                }
                match old.producer.epoch.saturating_add((!is_repeat).into()) {
                    epoch @ ..=LAST_EPOCH => Producer { epoch, ..old.producer },
                    _ => Producer { id: new_id(turn)?, epoch: 0 },
                }
            }
        };
        self.store(turn, id, Transaction { producer, ..fresh });
        Ok(producer)
    }

    /// Adds all the partitions or none. The first of them begins a transaction.
    pub fn add(
        &mut self,
        turn: &mut Turn<'_>,
        id: &StrBytes,
        producer: Producer,
        partitions: &[(TopicId, i32)],
    ) -> Result<(), ResponseError> {
        let old = self.owned(id, producer)?;
        if old.state == State::Ongoing && partitions.iter().all(|partition| old.has(partition)) {
            return Ok(());
        }
        let mut new = old.clone();
        if old.state != State::Ongoing {
            // The client has its epoch, and a late request for that must not wipe out this transaction's outcome.
            (new.state, new.started_ms, new.previous) = (State::Ongoing, turn.wall_clock_ms, None);
            new.deadline = Some(turn.now + millis(new.timeout_ms));
        }
        for (topic_id, index) in partitions {
            // The caller's metadata may be newer than ours.
            let topic = turn.metadata.topics.get(topic_id).filter(|topic| (*index as usize) < topic.partitions.len());
            let name = &topic.ok_or(CoordinatorNotAvailable)?.name;
            new.topics.entry(*topic_id).or_insert_with(|| (name.clone().into(), [].into())).1.insert(*index);
        }
        if new.bytes(id) > MAX_TRANSACTION_BYTES.min(old.bytes(id).saturating_add(turn.room_bytes)) {
            return Err(TransactionAbortable);
        }
        self.store(turn, id, new);
        Ok(())
    }

    /// Whether a write belongs to an open transaction. Any other would never get a marker.
    pub fn verify(
        &self,
        id: &StrBytes,
        producer: Producer,
        partitions: &[(TopicId, i32)],
    ) -> Result<(), ResponseError> {
        let transaction = self.owned(id, producer)?;
        partitions.iter().all(|partition| transaction.has(partition)).then_some(()).ok_or(TransactionAbortable)
    }

    /// The original protocol, which cannot tell a repeat from the end of the next transaction.
    pub fn end(
        &mut self,
        turn: &mut Turn<'_>,
        id: &StrBytes,
        producer: Producer,
        commits: bool,
    ) -> Result<Producer, ResponseError> {
        // If a repeat waited for the markers, the next transaction could begin before it.
        let state = self.by_id.get(id).filter(|old| old.producer == producer).map(|old| old.state);
        if let Some(State::Ending { commits: will_commit }) = state {
            return if commits == will_commit { Ok(producer) } else { Err(InvalidTxnState) };
        }
        let old = self.owned(id, producer)?;
        match old.state {
            State::Ongoing => self.decide(turn, id, old.clone(), commits),
            state if state == State::Ended { commits } => {}
            _ => return Err(InvalidTxnState),
        }
        Ok(producer)
    }

    /// Version 2, where each transaction has an epoch of its own. Returns that of the next.
    pub fn end_epoch(
        &mut self,
        turn: &mut Turn<'_>,
        id: &StrBytes,
        producer: Producer,
        commits: bool,
    ) -> Result<Producer, ResponseError> {
        let old = self.settled(id)?;
        if let State::Ended { commits: has_committed } = old.state
            && old.previous == Some(producer)
            && old.producer.epoch <= LAST_EPOCH
        {
            return if commits == has_committed { Ok(old.producer) } else { Err(InvalidTxnState) };
        }
        let mut new = self.owned(id, producer)?.clone().with_next_epoch();
        if new.state != State::Ongoing {
            // A client may abort without knowing whether any of its writes arrived.
            new.started_ms = if commits { return Err(InvalidTxnState) } else { turn.wall_clock_ms };
        }
        new.next_id = (new.producer.epoch > LAST_EPOCH).then(|| new_id(turn)).transpose()?;
        let successor = new.successor();
        self.decide(turn, id, new, commits);
        Ok(successor)
    }

    fn settled(&self, id: &StrBytes) -> Result<&Transaction, ResponseError> {
        let transaction = self.by_id.get(id).ok_or(InvalidProducerIdMapping)?;
        if matches!(transaction.state, State::Ending { .. }) { Err(ConcurrentTransactions) } else { Ok(transaction) }
    }

    fn owned(&self, id: &StrBytes, producer: Producer) -> Result<&Transaction, ResponseError> {
        let transaction = self.settled(id)?;
        if transaction.producer.id != producer.id {
            Err(InvalidProducerIdMapping)
        } else if transaction.producer.epoch != producer.epoch || producer.epoch > LAST_EPOCH {
            Err(ProducerFenced)
        } else {
            Ok(transaction)
        }
    }
}
