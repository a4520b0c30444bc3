//! What one partition remembers of its idempotent producers, so that a retry is never stored twice.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_wire::ResponseError;
use quoll_wire::batch::Header;

use crate::ids::Offset;

/// A producer has no more than this many batches in flight.
const REMEMBERED_BATCHES: usize = 5;
/// Past this, the producers that wrote longest ago are forgotten, as though they had expired.
const MAX_PRODUCERS: usize = 20_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Producers {
    by_id: BTreeMap<i64, Producer>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
struct Producer {
    epoch: i16,
    /// By the broker's clock, since records may carry any time.
    written_ms: i64,
    /// The newest comes first.
    batches: [Option<Stored>; REMEMBERED_BATCHES],
}

/// A batch that is in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Stored {
    sequences: (i32, i32),
    pub base_offset: Offset,
    pub max_timestamp: i64,
}

/// The batches that a leader has proposed and not yet applied. Thrown away when it steps down.
#[derive(Debug, Default)]
pub struct InFlight(Producers);

impl Producers {
    /// Whether a batch may be appended: `Some` if it is a retry of one that is stored or in flight.
    pub fn check(&self, in_flight: &InFlight, batch: &Header) -> Result<Option<Stored>, ResponseError> {
        let id = batch.producer_id();
        // Without state, any sequence goes: the producer's earlier batches may have expired.
        let Some(producer) = in_flight.0.by_id.get(&id).or_else(|| self.by_id.get(&id)) else { return Ok(None) };
        let mut batches = producer.batches.iter().flatten();
        let expected = if batch.producer_epoch() < producer.epoch {
            return Err(ResponseError::InvalidProducerEpoch);
        } else if batch.producer_epoch() > producer.epoch {
            0
        } else if let Some(original) = batches.clone().find(|stored| stored.sequences == sequences(batch)) {
            return Ok(Some(*original));
        } else {
            batches.next().and_then(|newest| newest.sequences.1.checked_add(1)).unwrap_or(0)
        };
        if batch.base_sequence() == expected { Ok(None) } else { Err(ResponseError::OutOfOrderSequenceNumber) }
    }

    /// Takes note of a batch that has its offsets.
    pub fn record(&mut self, batch: &Header, now_ms: i64) {
        if batch.producer_id() < 0 {
            return;
        }
        let producer = self.by_id.entry(batch.producer_id()).or_default();
        if producer.epoch != batch.producer_epoch() {
            *producer = Producer { epoch: batch.producer_epoch(), ..Producer::default() };
        }
        producer.written_ms = now_ms;
        producer.batches.rotate_right(1);
        producer.batches[0] = Some(Stored {
            sequences: sequences(batch),
            base_offset: Offset(batch.base_offset()),
            max_timestamp: batch.max_timestamp(),
        });
        if self.by_id.len() > MAX_PRODUCERS {
            self.forget_oldest();
        }
    }

    pub fn expire(&mut self, written_before_ms: i64) {
        self.by_id.retain(|_, producer| producer.written_ms >= written_before_ms);
    }

    /// Many at once, so that the search is rare.
    fn forget_oldest(&mut self) {
        let newest_offset = |producer: &Producer| producer.batches[0].map(|newest| newest.base_offset);
        let mut offsets: Vec<_> = self.by_id.values().map(newest_offset).collect();
        let oldest_kept = *offsets.select_nth_unstable(MAX_PRODUCERS / 4).1;
        self.by_id.retain(|_, producer| newest_offset(producer) >= oldest_kept);
    }
}

impl InFlight {
    pub fn record(&mut self, applied: &Producers, batch: &Header) {
        if let Some(producer) = applied.by_id.get(&batch.producer_id()) {
            self.0.by_id.entry(batch.producer_id()).or_insert(*producer);
        }
        self.0.record(batch, 0);
    }

    /// Drops what the applied state now says as well.
    pub fn settle(&mut self, applied: &Header) {
        let newest = self.0.by_id.get(&applied.producer_id()).and_then(|producer| producer.batches[0]);
        if newest.is_some_and(|newest| newest.base_offset.0 <= applied.base_offset()) {
            self.0.by_id.remove(&applied.producer_id());
        }
    }
}

fn sequences(batch: &Header) -> (i32, i32) {
    (batch.base_sequence(), batch.last_sequence())
}

#[cfg(test)]
mod tests {
    use quoll_wire::ResponseError::{InvalidProducerEpoch, OutOfOrderSequenceNumber};
    use quoll_wire::batch::{Builder, Compression};

    use super::*;

    #[derive(Default)]
    struct Leader {
        applied: Producers,
        in_flight: InFlight,
        proposed: Vec<Vec<u8>>,
        end: i64,
    }

    impl Leader {
        /// Offers two records, and returns their base offset.
        fn offer(&mut self, id: i64, epoch: i16, sequence: i32) -> Result<i64, ResponseError> {
            let mut builder = Builder::new(Compression::None);
            (0..2).for_each(|_| builder.push(0, None, None));
            let mut batch = builder.finish(Some((id, epoch, sequence))).to_vec();
            batch[..8].copy_from_slice(&self.end.to_be_bytes());
            let header = Header::of(&batch).unwrap();
            if let Some(original) = self.applied.check(&self.in_flight, header)? {
                return Ok(original.base_offset.0);
            }
            self.in_flight.record(&self.applied, header);
            self.proposed.push(batch);
            self.end += 2;
            Ok(self.end - 2)
        }

        fn apply(&mut self, count: usize, now_ms: i64) {
            for batch in self.proposed.drain(..count) {
                self.applied.record(Header::of(&batch).unwrap(), now_ms);
                self.in_flight.settle(Header::of(&batch).unwrap());
            }
        }
    }

    #[test]
    fn the_last_five_batches_are_recognised_however_many_are_applied() {
        for applied in 0..=6 {
            let mut leader = Leader::default();
            (0..6).for_each(|n| assert_eq!(leader.offer(7, 0, 2 * n), Ok(2 * i64::from(n))));
            leader.apply(applied, 0);
            (1..6).for_each(|n| assert_eq!(leader.offer(7, 0, 2 * n), Ok(2 * i64::from(n))));
            assert_eq!(leader.offer(7, 0, 0), Err(OutOfOrderSequenceNumber));
            assert_eq!(leader.offer(7, 0, 13), Err(OutOfOrderSequenceNumber));
            assert_eq!(leader.offer(7, 0, 12), Ok(12));
        }
    }

    #[test]
    fn a_new_epoch_starts_at_zero_and_fences_the_old_one() {
        let mut leader = Leader::default();
        assert_eq!(leader.offer(7, 3, 40), Ok(0));
        assert_eq!(leader.offer(7, 4, 42), Err(OutOfOrderSequenceNumber));
        assert_eq!(leader.offer(7, 4, 0), Ok(2));
        assert_eq!(leader.offer(7, 3, 40), Err(InvalidProducerEpoch));
    }

    #[test]
    fn sequences_wrap() {
        let mut leader = Leader::default();
        for (id, first, next) in [(1, i32::MAX - 1, 0), (2, i32::MAX, 1)] {
            let offset = leader.offer(id, 0, first).unwrap();
            assert_eq!(leader.offer(id, 0, next), Ok(offset + 2));
        }
    }

    #[test]
    fn an_expired_producer_may_start_anywhere() {
        let mut leader = Leader::default();
        for (id, now_ms) in [(1, 99), (2, 100)] {
            leader.offer(id, 0, 0).unwrap();
            leader.apply(1, now_ms);
        }
        leader.applied.expire(100);
        assert_eq!(leader.offer(1, 0, 50), Ok(4));
        assert_eq!(leader.offer(2, 0, 50), Err(OutOfOrderSequenceNumber));
    }

    #[test]
    fn a_flood_of_producers_pushes_out_only_idle_ones() {
        let mut leader = Leader::default();
        for n in 0..MAX_PRODUCERS as i32 + 1 {
            leader.offer(i64::from(n) + 1, 0, 0).unwrap();
            leader.offer(0, 0, 2 * n).unwrap();
            leader.apply(2, 0);
        }
        assert!(leader.applied.by_id.len() <= MAX_PRODUCERS);
        assert!(leader.in_flight.0.by_id.is_empty());
        assert_eq!(leader.offer(0, 0, 1), Err(OutOfOrderSequenceNumber));
    }
}
