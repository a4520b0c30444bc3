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
        self.in_flight.record(&self.applied, &batch);
        self.proposed.push(batch);
        self.end += 2;
        Ok(self.end - 2)
    }

    fn apply(&mut self, count: usize, now_ms: i64) {
        for batch in self.proposed.drain(..count) {
            self.applied.record(&batch, now_ms);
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
    assert!(leader.in_flight.0.is_empty());
    assert_eq!(leader.offer(0, 0, 1), Err(OutOfOrderSequenceNumber));
}

impl Leader {
    /// Stores and applies a batch of one record.
    fn store(&mut self, batch: &Checked) -> Option<Extent> {
        self.end += 1;
        self.applied.record(&batch.stamp(self.end - 1, 0, None), 0)
    }

    fn write_in_transaction(&mut self, id: i64) {
        let mut builder = Builder::new(Compression::None).transactional();
        builder.push(0, None, None);
        assert_eq!(self.store(&Checked::own(builder, Some((id, 0)))), None);
    }
}

fn marker(id: i64, epoch: i16, commits: bool, coordinator_epoch: i32) -> Marker {
    Marker { producer: Producer { id, epoch }, commits, coordinator_epoch }
}

fn extent(producer_id: i64, first: i64, marker: i64) -> Extent {
    Extent { producer_id, first: Offset(first), marker: Offset(marker) }
}

#[test]
fn a_transaction_is_open_from_its_first_batch_to_its_marker() {
    let mut leader = Leader::default();
    [1, 2, 1].into_iter().for_each(|id| leader.write_in_transaction(id));
    leader.applied.expire(i64::MAX);
    assert_eq!((leader.applied.first_open(), leader.offer(1, 0, 0)), (Some(Offset(0)), Err(InvalidTxnState)));
    assert_eq!(leader.store(&marker(1, 1, false, 0).to_batch(0)), Some(extent(1, 0, 3)));
    assert_eq!(leader.store(&marker(1, 1, false, 0).to_batch(0)), None);
    assert_eq!(leader.applied.first_open(), Some(Offset(1)));
    assert_eq!(leader.store(&marker(2, 0, true, 0).to_batch(0)), None);
    assert_eq!(leader.applied.first_open(), None);
}

#[test]
fn a_marker_fences_older_producers_and_coordinators() {
    let mut leader = Leader::default();
    leader.store(&marker(1, 3, true, 5).to_batch(0));
    let checked = [(2, 5), (3, 4), (3, 5)]
        .map(|(epoch, by)| leader.applied.check_marker(&leader.in_flight, marker(1, epoch, false, by)));
    assert_eq!(checked, [Err(InvalidProducerEpoch), Err(TransactionCoordinatorFenced), Ok(())]);
    assert_eq!(
        [leader.offer(1, 2, 0), leader.offer(1, 3, 2)],
        [Err(InvalidProducerEpoch), Err(OutOfOrderSequenceNumber)]
    );
}

#[test]
fn aborts_are_listed_only_with_a_batch_and_never_guessed() {
    let mut aborts = Aborts::default();
    (0..1025).for_each(|n| aborts.push(extent(1, 10 * n, 10 * n + 5)));
    let among =
        |batches: &[(i64, i64)]| aborts.among(&Vec::from_iter(batches.iter().map(|(id, at)| (*id, Offset(*at)))));
    assert_eq!(among(&[(1, 5), (1, 10)]), None);
    assert_eq!(among(&[(1, 6), (2, 12), (1, 25), (1, 30)]), Some(vec![extent(1, 20, 25), extent(1, 30, 35)]));
}
