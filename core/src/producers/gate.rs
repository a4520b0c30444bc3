//! Which transactional writes and markers a leader takes.
//!
//! A write that arrived after its transaction's marker would open a transaction that nobody ends, and a marker that
//! arrived twice could end the next one. Both are told by their *serial*: where the coordinator's log ended when it
//! checked the write, or decided on the marker. Serials are kept for one term, so both also name the term that they are for.

use std::collections::BTreeMap;

use quoll_wire::ResponseError::{self, InvalidTxnState, NotLeaderOrFollower, OutOfOrderSequenceNumber};

use super::{MAX_PRODUCERS, Marker};
use crate::ids::{Offset, Producer, Term};

/// Lets one producer write in its transaction, for as long as this leader leads.
#[derive(Clone, Copy, Debug)]
pub struct Permit {
    term: Term,
    edition: u64,
    /// If not, it is of no use until the coordinator has checked it.
    pub was_open: bool,
    serial: Option<Offset>,
    /// If the partition knows nothing of the producer.
    first_sequence: i32,
}

/// `is_open` is always what [`Producers::is_open`](super::Producers::is_open) says of the producer.
#[derive(Default)]
pub struct Gate {
    term: Term,
    /// The serial and coordinator's epoch of each producer's last marker.
    marked: BTreeMap<i64, (Offset, i32)>,
    /// Rises when some of those are forgotten.
    edition: u64,
    /// The lowest epoch and sequence with which each unknown producer has tried to write. If that attempt fails, the
    /// batches behind it must fail too.
    first_attempts: BTreeMap<i64, (i16, i32)>,
}

impl Permit {
    pub fn checked_at(self, serial: Offset) -> Self {
        Self { serial: Some(serial), ..self }
    }
}

impl Gate {
    pub fn new(term: Term) -> Self {
        Self { term, ..Self::default() }
    }

    pub fn prepare(&mut self, producer: Producer, sequence: i32, is_open: Option<bool>) -> Permit {
        let earlier = self.first_attempts.remove(&producer.id).filter(|(epoch, _)| *epoch == producer.epoch);
        let first_sequence = earlier.map_or(sequence, |(_, earlier)| earlier.min(sequence));
        if self.first_attempts.len() >= MAX_PRODUCERS {
            self.first_attempts.pop_first();
        }
        self.first_attempts.extend(is_open.is_none().then_some((producer.id, (producer.epoch, first_sequence))));
        Permit { term: self.term, edition: self.edition, was_open: is_open == Some(true), serial: None, first_sequence }
    }

    pub fn admit(&self, id: i64, sequence: i32, is_open: Option<bool>, permit: Permit) -> Result<(), ResponseError> {
        let marked = self.marked.get(&id).map(|(serial, _)| *serial);
        match is_open {
            _ if permit.term != self.term => Err(NotLeaderOrFollower),
            Some(true) => Ok(()),
            // Its marker may have come and been forgotten. The producer will try again.
            _ if marked.is_none() && permit.edition != self.edition => Err(NotLeaderOrFollower),
            _ if permit.serial.is_none() || permit.serial < marked => Err(InvalidTxnState),
            None if sequence != permit.first_sequence => Err(OutOfOrderSequenceNumber),
            _ => Ok(()),
        }
    }

    /// A new coordinator's copy counts as new: only in the log does its epoch fence the old coordinator in later terms.
    pub fn is_new(&self, marker: Marker, (term, serial): (Term, Offset)) -> Result<bool, ResponseError> {
        let is_new = self.marked.get(&marker.producer.id) < Some(&(serial, marker.coordinator_epoch));
        (term == self.term).then_some(is_new).ok_or(NotLeaderOrFollower)
    }

    /// An operator's marker has no serial.
    pub fn note(&mut self, marker: Marker, serial: Option<Offset>) {
        self.marked.extend(serial.map(|serial| (marker.producer.id, (serial, marker.coordinator_epoch))));
        self.first_attempts.remove(&marker.producer.id);
    }

    pub fn forget_unless(&mut self, is_known: impl Fn(i64) -> bool) {
        let count = self.marked.len();
        self.marked.retain(|id, _| is_known(*id));
        self.edition += u64::from(self.marked.len() < count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRODUCER: Producer = Producer { id: 7, epoch: 0 };
    const MARKER: Marker = Marker { producer: PRODUCER, commits: true, coordinator_epoch: 1 };

    #[test]
    fn a_write_that_its_marker_has_overtaken_is_refused_even_once_that_is_forgotten() {
        let mut gate = Gate::new(Term(1));
        let late = gate.prepare(PRODUCER, 0, None).checked_at(Offset(4));
        assert_eq!(gate.admit(7, 0, None, late), Ok(()));
        assert_eq!(Gate::new(Term(2)).admit(7, 0, None, late), Err(NotLeaderOrFollower));
        gate.note(MARKER, Some(Offset(5)));
        assert_eq!(gate.admit(7, 0, Some(false), late), Err(InvalidTxnState));
        assert_eq!(gate.admit(7, 0, Some(false), late.checked_at(Offset(7))), Ok(()));
        gate.forget_unless(|_| false);
        assert_eq!(gate.admit(7, 0, None, late), Err(NotLeaderOrFollower));
    }

    #[test]
    fn each_coordinator_gets_a_decisions_marker_written_once() {
        let mut gate = Gate::new(Term(1));
        gate.note(MARKER, Some(Offset(5)));
        let is_new = |coordinator_epoch, term, serial| {
            gate.is_new(Marker { coordinator_epoch, ..MARKER }, (Term(term), Offset(serial)))
        };
        assert_eq!([is_new(1, 1, 2), is_new(1, 1, 5), is_new(0, 1, 5)], [Ok(false); 3]);
        assert_eq!([is_new(1, 1, 8), is_new(2, 1, 5)], [Ok(true); 2]);
        assert_eq!(is_new(1, 0, 8), Err(NotLeaderOrFollower));
    }

    #[test]
    fn an_unknown_producer_starts_with_its_first_attempt_and_anywhere_once_it_has_expired() {
        let mut gate = Gate::new(Term(1));
        let write = |gate: &mut Gate, sequence| {
            let permit = gate.prepare(PRODUCER, sequence, None).checked_at(Offset(9));
            gate.admit(7, sequence, None, permit)
        };
        assert_eq!([3, 4, 3].map(|it| write(&mut gate, it)), [Ok(()), Err(OutOfOrderSequenceNumber), Ok(())]);
        gate.note(MARKER, Some(Offset(10)));
        gate.forget_unless(|_| false);
        assert_eq!(write(&mut gate, 4), Ok(()));
    }
}
