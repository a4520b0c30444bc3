//! Refuses producers near a full disk. Offsets, markers and deletions go on, in the reserve.

use std::collections::BTreeMap;
use std::time::Duration;

use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::batch::Header;

use super::Partition;

/// A producer that has not sent its refused batch again by then has given it up.
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PRODUCERS: usize = 1024;

/// Any sequence goes for a new producer, so its second batch could overtake a first one that was refused.
#[derive(Default)]
pub(super) struct Refusals {
    /// By producer id and epoch.
    first_sequences: BTreeMap<(i64, i16), i32>,
    latest: Instant,
}

impl<R: Runtime> Partition<R> {
    pub(super) fn lacks_room_for(&self, batch: &Header) -> bool {
        let Some(lead) = &mut *self.lead.borrow_mut() else { return false };
        let (producer, sequence) = ((batch.producer_id(), batch.producer_epoch()), batch.base_sequence());
        let Refusals { first_sequences, latest } = &mut lead.refusals;
        if self.group.has_room() {
            if !first_sequences.is_empty() && R::now() - *latest > RETRY_TIMEOUT {
                first_sequences.clear();
            }
            let overtakes = first_sequences.get(&producer).is_some_and(|first| sequence > *first);
            if !overtakes {
                first_sequences.remove(&producer);
            }
            return overtakes;
        }
        *latest = R::now();
        if sequence >= 0 && !self.state.borrow().producers.knows(&lead.in_flight, producer.0) {
            first_sequences.entry(producer).and_modify(|first| *first = sequence.min(*first)).or_insert(sequence);
            if first_sequences.len() > MAX_PRODUCERS {
                first_sequences.pop_first();
            }
        }
        true
    }
}
