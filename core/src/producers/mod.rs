//! What one partition remembers of its producers: enough never to store a retry twice, and their open transactions.

mod aborts;
mod gate;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_wire::ResponseError::{
    self, InvalidProducerEpoch, InvalidTxnState, OutOfOrderSequenceNumber, TransactionCoordinatorFenced,
};
use quoll_wire::batch::{self, Checked, Header};
use quoll_wire::messages::describe_producers_response::ProducerState;

pub use self::aborts::{Aborts, Extent};
pub use self::gate::{Gate, Permit};
use crate::ids::{Offset, Producer};

/// A producer has no more than this many batches in flight.
const REMEMBERED_BATCHES: usize = 5;
/// Past this, the producers that wrote longest ago are forgotten, as though they had expired.
const MAX_PRODUCERS: usize = 20_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Producers {
    /// Boxed, so that the nodes stay small enough to search and shift within a few cache lines.
    by_id: BTreeMap<i64, Box<Known>>,
    /// Where each open transaction starts. Their producers are never forgotten.
    open: BTreeSet<Offset>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
struct Known {
    epoch: i16,
    /// By the broker's clock, since records may carry any time.
    written_ms: i64,
    /// Of its last batch or marker. So is the next.
    last_offset: Offset,
    last_timestamp: i64,
    /// The newest comes first.
    batches: [Option<Stored>; REMEMBERED_BATCHES],
    open_since: Option<Offset>,
    coordinator_epoch: Option<i32>,
}

/// A batch that is in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Stored {
    sequences: (i32, i32),
    pub base_offset: Offset,
    pub max_timestamp: i64,
}

/// Ends a producer's transaction in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Marker {
    pub producer: Producer,
    pub commits: bool,
    pub coordinator_epoch: i32,
}

/// What a leader's proposals make of their producers, until they are applied. Thrown away when it steps down.
#[derive(Debug, Default)]
pub struct InFlight(BTreeMap<i64, Box<Known>>);

impl Marker {
    pub fn of(batch: &[u8]) -> Option<Self> {
        let (commits, coordinator_epoch) = batch::read_marker(batch)?;
        Some(Self { producer: Producer::of(Header::of(batch)?), commits, coordinator_epoch })
    }

    pub fn to_batch(self, timestamp: i64) -> Checked {
        Checked::marker((self.producer.id, self.producer.epoch), self.commits, self.coordinator_epoch, timestamp)
    }
}

impl Producers {
    /// Whether a batch may be appended: `Some` if it is a retry of one that is stored or in flight.
    pub fn check(&self, in_flight: &InFlight, batch: &Header) -> Result<Option<Stored>, ResponseError> {
        // Without state, any sequence goes: the producer's earlier batches may have expired.
        let Some(known) = self.find(in_flight, Producer::of(batch))? else { return Ok(None) };
        let mut batches = known.batches.iter().flatten();
        let expected = if batch.base_sequence() < 0 {
            return Ok(None);
        } else if batch.producer_epoch() > known.epoch {
            0
        } else if let Some(original) = batches.clone().find(|stored| stored.sequences == sequences(batch)) {
            return Ok(Some(*original));
        } else {
            batches.next().and_then(|newest| newest.sequences.1.checked_add(1)).unwrap_or(0)
        };
        if batch.base_sequence() != expected {
            Err(OutOfOrderSequenceNumber)
        } else if known.open_since.is_some() && !batch.is_transactional() {
            Err(InvalidTxnState)
        } else {
            Ok(None)
        }
    }

    pub fn check_marker(&self, in_flight: &InFlight, marker: Marker) -> Result<(), ResponseError> {
        let latest = self.find(in_flight, marker.producer)?.and_then(|known| known.coordinator_epoch);
        if latest > Some(marker.coordinator_epoch) { Err(TransactionCoordinatorFenced) } else { Ok(()) }
    }

    /// Whether the producer has a transaction open at this very epoch. `None` if nothing is known of it.
    pub fn is_open(&self, in_flight: &InFlight, producer: Producer) -> Result<Option<bool>, ResponseError> {
        Ok(self.find(in_flight, producer)?.map(|known| known.epoch == producer.epoch && known.open_since.is_some()))
    }

    pub fn knows(&self, in_flight: &InFlight, id: i64) -> bool {
        in_flight.0.contains_key(&id) || self.by_id.contains_key(&id)
    }

    /// Where the oldest open transaction starts.
    pub fn first_open(&self) -> Option<Offset> {
        self.open.first().copied()
    }

    /// Takes note of a batch that has its offsets. Returns the transaction that it aborts, if it does.
    pub fn record(&mut self, batch: &[u8], now_ms: i64) -> Option<Extent> {
        let (header, marker) = (Header::of(batch).filter(|header| header.producer_id() >= 0)?, Marker::of(batch));
        let (producer_id, offset) = (header.producer_id(), Offset(header.base_offset()));
        let known = self.by_id.entry(producer_id).or_default();
        let before = known.open_since;
        known.record(header, marker, now_ms);
        match (before, known.open_since) {
            (None, Some(first)) => drop(self.open.insert(first)),
            (Some(first), None) => drop(self.open.remove(&first)),
            _ => {}
        }
        if self.by_id.len() > MAX_PRODUCERS + self.open.len() {
            self.forget_oldest();
        }
        marker.filter(|marker| !marker.commits).and(before).map(|first| Extent { producer_id, first, marker: offset })
    }

    pub fn expire(&mut self, written_before_ms: i64) {
        self.by_id.retain(|_, known| known.written_ms >= written_before_ms || known.open_since.is_some());
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    /// When each producer that could expire last wrote.
    pub fn idle_since_ms(&self) -> impl Iterator<Item = i64> {
        self.by_id.values().filter(|known| known.open_since.is_none()).map(|known| known.written_ms)
    }

    pub fn describe(&self) -> Vec<ProducerState> {
        let describe = |id: &i64, known: &Known| {
            ProducerState::default()
                .with_producer_id((*id).into())
                .with_producer_epoch(known.epoch.into())
                .with_last_sequence(known.batches[0].map_or(-1, |newest| newest.sequences.1))
                .with_last_timestamp(known.last_timestamp)
                .with_coordinator_epoch(known.coordinator_epoch.unwrap_or(-1))
                .with_current_txn_start_offset(known.open_since.map_or(-1, |first| first.0))
        };
        self.by_id.iter().map(|(id, known)| describe(id, known)).collect()
    }

    /// Fails if the producer has been fenced.
    fn find<'a>(&'a self, in_flight: &'a InFlight, producer: Producer) -> Result<Option<&'a Known>, ResponseError> {
        let known = in_flight.0.get(&producer.id).or_else(|| self.by_id.get(&producer.id)).map(Box::as_ref);
        if known.is_some_and(|known| producer.epoch < known.epoch) { Err(InvalidProducerEpoch) } else { Ok(known) }
    }

    /// Many at once, so that the search is rare.
    fn forget_oldest(&mut self) {
        let idle = self.by_id.values().filter(|known| known.open_since.is_none());
        let mut offsets: Vec<_> = idle.map(|known| known.last_offset).collect();
        let quarter = offsets.len() / 4;
        let oldest_kept = *offsets.select_nth_unstable(quarter).1;
        self.by_id.retain(|_, known| known.last_offset >= oldest_kept || known.open_since.is_some());
    }
}

impl Known {
    fn record(&mut self, batch: &Header, marker: Option<Marker>, now_ms: i64) {
        let (base_offset, max_timestamp) = (Offset(batch.base_offset()), batch.max_timestamp());
        if self.epoch != batch.producer_epoch() {
            (self.epoch, self.batches) = (batch.producer_epoch(), Default::default());
        }
        (self.written_ms, self.last_offset, self.last_timestamp) = (now_ms, base_offset, max_timestamp);
        if let Some(marker) = marker {
            (self.open_since, self.coordinator_epoch) = (None, Some(marker.coordinator_epoch));
        } else if batch.is_transactional() {
            self.open_since.get_or_insert(base_offset);
        }
        if batch.base_sequence() >= 0 {
            self.batches.rotate_right(1);
            self.batches[0] = Some(Stored { sequences: sequences(batch), base_offset, max_timestamp });
        }
    }
}

impl InFlight {
    pub fn record(&mut self, applied: &Producers, batch: &[u8]) {
        let Some(header) = Header::of(batch).filter(|header| header.producer_id() >= 0) else { return };
        let as_applied = || applied.by_id.get(&header.producer_id()).cloned().unwrap_or_default();
        self.0.entry(header.producer_id()).or_insert_with(as_applied).record(header, Marker::of(batch), 0);
    }

    /// Drops what the applied state now says as well.
    pub fn settle(&mut self, applied: &Header) {
        if self.0.get(&applied.producer_id()).is_some_and(|known| known.last_offset.0 <= applied.base_offset()) {
            self.0.remove(&applied.producer_id());
        }
    }
}

fn sequences(batch: &Header) -> (i32, i32) {
    (batch.base_sequence(), batch.last_sequence())
}
