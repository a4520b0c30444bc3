//! Takes transactional writes and markers through a leader's gate.

use std::rc::Rc;

use quoll_core::ids::{Offset, Producer, Term};
use quoll_core::producers::{Marker, Permit, Producers};
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{self, NotLeaderOrFollower};
use quoll_wire::messages::describe_producers_response::ProducerState;

use super::{Lead, Partition};

impl Lead {
    pub(super) fn admit(
        &self,
        producers: &Producers,
        (producer, sequence): (Producer, i32),
        permit: Option<Permit>,
    ) -> Result<(), ResponseError> {
        let is_open = producers.is_open(&self.in_flight, producer)?;
        self.gate.admit(producer.id, sequence, is_open, permit.ok_or(NotLeaderOrFollower)?)
    }

    pub(super) fn tidy(&mut self, producers: &Producers) {
        self.gate.forget_unless(|id| producers.knows(&self.in_flight, id));
    }
}

impl<R: Runtime> Partition<R> {
    pub(crate) async fn prepare_write(
        self: Rc<Self>,
        (producer, sequence): (Producer, i32),
    ) -> Result<Permit, ResponseError> {
        let (state, mut lead) = (self.state.borrow(), self.lead.borrow_mut());
        let lead = lead.as_mut().ok_or(NotLeaderOrFollower)?;
        Ok(lead.gate.prepare(producer, sequence, state.producers.is_open(&lead.in_flight, producer)?))
    }

    /// Whether a coordinator may now write records in the producer's name.
    pub(crate) fn admit(&self, producer: Producer, permit: Permit) -> Result<(), ResponseError> {
        let lead = self.lead.borrow();
        lead.as_ref().ok_or(NotLeaderOrFollower)?.admit(&self.state.borrow().producers, (producer, -1), Some(permit))
    }

    /// `false` if it has been proposed before.
    pub(crate) fn propose_marker(&self, marker: Marker, origin: Option<(Term, Offset)>) -> Result<bool, ResponseError> {
        let (state, mut lead) = (self.state.borrow(), self.lead.borrow_mut());
        let lead = lead.as_mut().ok_or(NotLeaderOrFollower)?;
        if !origin.map_or(Ok(true), |origin| lead.gate.is_new(marker, origin))? {
            return Ok(false);
        }
        state.producers.check_marker(&lead.in_flight, marker)?;
        self.propose(lead, &state.producers, &marker.to_batch(R::wall_clock_ms()), None)?;
        lead.gate.note(marker, origin.map(|(_, serial)| serial));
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
