//! Which transactional writes and markers a leader takes.
//!
//! A write that arrived after its transaction's marker would open a transaction that nobody ends, and a marker that
//! arrived twice could end the next one. Both are told by their *serial*: where the coordinator's log ended when it
//! checked the write, or decided on the marker.

use std::collections::BTreeMap;
use std::rc::Rc;

use quoll_core::ids::{Offset, Producer, Term};
use quoll_core::producers::{MAX_PRODUCERS, Marker, Producers};
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{self, InvalidTxnState, NotLeaderOrFollower, OutOfOrderSequenceNumber};
use quoll_wire::messages::describe_producers_response::ProducerState;

use super::{Lead, Partition};

/// Lets one producer write in its transaction, for as long as this leader leads.
#[derive(Clone, Copy, Debug)]
pub struct Permit {
    term: Term,
    pub(crate) was_open: bool,
    serial: Option<Offset>,
    /// If the partition knows nothing of the producer.
    first_sequence: i32,
}

#[derive(Default)]
pub(super) struct Gate {
    /// The serial of each producer's last marker in this term.
    marked: BTreeMap<i64, Offset>,
    /// The lowest epoch and sequence with which each unknown producer has tried to write. If that attempt fails, the
    /// batches behind it must fail too.
    first_attempts: BTreeMap<i64, (i16, i32)>,
}

impl Permit {
    pub(crate) fn checked_at(self, serial: Offset) -> Self {
        Self { serial: Some(serial), ..self }
    }
}

impl Lead {
    pub(super) fn admit(
        &self,
        producers: &Producers,
        (producer, sequence): (Producer, i32),
        permit: Option<Permit>,
    ) -> Result<(), ResponseError> {
        let permit = permit.filter(|permit| permit.term == self.term).ok_or(NotLeaderOrFollower)?;
        let is_current = permit.serial.is_some_and(|serial| self.gate.marked.get(&producer.id) <= Some(&serial));
        match producers.is_open(&self.in_flight, producer)? {
            Some(true) => Ok(()),
            _ if !is_current => Err(InvalidTxnState),
            None if sequence != permit.first_sequence => Err(OutOfOrderSequenceNumber),
            _ => Ok(()),
        }
    }

    pub(super) fn tidy(&mut self, producers: &Producers) {
        self.gate.marked.retain(|id, _| producers.knows(&self.in_flight, *id));
    }
}

impl<R: Runtime> Partition<R> {
    /// The permit is of no use until the coordinator has checked it, unless the transaction is open here already.
    pub(crate) async fn prepare_write(
        self: Rc<Self>,
        (producer, sequence): (Producer, i32),
    ) -> Result<Permit, ResponseError> {
        let (state, mut lead) = (self.state.borrow(), self.lead.borrow_mut());
        let lead = lead.as_mut().ok_or(NotLeaderOrFollower)?;
        let (is_open, attempts) = (state.producers.is_open(&lead.in_flight, producer)?, &mut lead.gate.first_attempts);
        let mut first = (producer.epoch, sequence);
        if let Some((epoch, earlier)) = attempts.remove(&producer.id).filter(|(epoch, _)| *epoch == producer.epoch) {
            first = first.min((epoch, earlier));
        }
        if attempts.len() >= MAX_PRODUCERS {
            attempts.pop_first();
        }
        attempts.extend(is_open.is_none().then_some((producer.id, first)));
        Ok(Permit { term: lead.term, was_open: is_open == Some(true), serial: None, first_sequence: first.1 })
    }

    /// Whether a coordinator may now write records in the producer's name.
    pub(crate) fn admit(&self, producer: Producer, permit: Permit) -> Result<(), ResponseError> {
        let lead = self.lead.borrow();
        lead.as_ref().ok_or(NotLeaderOrFollower)?.admit(&self.state.borrow().producers, (producer, -1), Some(permit))
    }

    /// `false` if it has been proposed before.
    pub(crate) fn propose_marker(&self, marker: Marker, origin: Option<(Term, Offset)>) -> Result<bool, ResponseError> {
        let (state, mut lead) = (self.state.borrow(), self.lead.borrow_mut());
        let lead = lead.as_mut().filter(|lead| origin.is_none_or(|(term, _)| term == lead.term));
        let (lead, id) = (lead.ok_or(NotLeaderOrFollower)?, marker.producer.id);
        if origin.is_some_and(|(_, serial)| lead.gate.marked.get(&id) >= Some(&serial)) {
            return Ok(false);
        }
        state.producers.check_marker(&lead.in_flight, marker)?;
        self.propose(lead, &state.producers, &marker.to_batch(R::wall_clock_ms()), None)?;
        lead.gate.marked.extend(origin.map(|(_, serial)| (id, serial)));
        Ok(true)
    }

    pub async fn describe_producers(self: Rc<Self>, (): ()) -> Result<Vec<ProducerState>, ResponseError> {
        // A follower answers too: tools ask one broker about all its replicas.
        if self.lead.borrow().is_some() {
            self.confirm_lead(None).await?;
        }
        Ok(self.state.borrow().producers.describe())
    }
}
