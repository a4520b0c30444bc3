//! Lets a leader make sure that it still leads, before it says where the log ends. No clock is trusted for that.

use std::collections::VecDeque;
use std::mem;

use futures_channel::oneshot;
use quoll_core::ids::{LogIndex, Term};
use quoll_io::runtime::Runtime;
use raft::ReadState;

use crate::group::{Group, NotLeader, Replica};

type Waiters = Vec<oneshot::Sender<()>>;

/// One round of heartbeats is in flight at a time. Dropping a waiter tells it that the lead is lost.
#[derive(Default)]
pub(crate) struct Confirmations {
    term: Term,
    round: u64,
    unasked: Waiters,
    asked: Waiters,
    /// Each with the commit index at the time of asking.
    confirmed: VecDeque<(LogIndex, Waiters)>,
}

impl Confirmations {
    pub(super) fn new(term: Term) -> Self {
        Self { term, ..Self::default() }
    }

    fn context(&self) -> Vec<u8> {
        quoll_io::encode(&(self.term, self.round))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unasked.is_empty() && self.asked.is_empty() && self.confirmed.is_empty()
    }

    pub(crate) fn on_confirmed(&mut self, reads: &[ReadState]) {
        if let Some(read) = reads.iter().find(|read| read.request_ctx == self.context()) {
            self.confirmed.push_back((LogIndex(read.index), mem::take(&mut self.asked)));
        }
    }
}

impl<R: Runtime> Group<R> {
    /// Returns once the machine holds all that any leader had committed when this was called.
    pub async fn confirm(&self) -> Result<(), NotLeader> {
        let (waiter, confirmed) = oneshot::channel();
        {
            let replica = &mut *self.replica.borrow_mut();
            let is_serving = replica.is_serving();
            let lead = replica.lead.as_mut().filter(|_| is_serving).ok_or(NotLeader)?;
            if replica.peers.is_empty() {
                return Ok(());
            }
            lead.confirmations.unasked.push(waiter);
        }
        self.schedule();
        confirmed.await.map_err(|_| NotLeader)
    }
}

impl<R: Runtime> Replica<R> {
    pub(super) fn ask_confirmation(&mut self) {
        let Some(confirmations) = self.lead.as_mut().map(|lead| &mut lead.confirmations) else { return };
        if confirmations.asked.is_empty() && !confirmations.unasked.is_empty() {
            confirmations.asked = mem::take(&mut confirmations.unasked);
            confirmations.round += 1;
            self.node.read_index(confirmations.context());
            self.wake();
        }
    }

    pub(super) fn answer_confirmations(&mut self) {
        let Some(lead) = &mut self.lead else { return };
        while let Some((_, waiters)) = lead.confirmations.confirmed.pop_front_if(|(index, _)| *index <= self.applied) {
            waiters.into_iter().for_each(|waiter| waiter.send(()).unwrap_or(()));
        }
        self.ask_confirmation();
    }
}
