//! The Ready loop: takes what raft-rs wants done, starts the writes, and applies what has committed.
//!
//! Nothing here waits for the disk. raft-rs is told of each write when the store reports it, and only then counts this
//! replica towards a majority or hands the entries out to be applied.

use std::mem;

use quoll_core::ids::{LogIndex, ReplicaId, Term};
use quoll_io::runtime::Runtime;
use quoll_io::store::{Log, Vote};
use raft::eraftpb::{Message, MessageType};

use crate::group::{Group, Machine, Replica, Unreadable};
use crate::storage::from_raft;

impl<R: Runtime> Group<R> {
    pub(crate) fn take_turn(&self) -> Result<(), Unreadable> {
        self.is_due.set(false);
        let Some(machine) = self.machine().filter(|_| !self.replica.borrow().is_removed) else { return Ok(()) };
        let committed = self.replica.borrow_mut().handle_ready(&self.log);
        // Before applying: another leader's entries may have taken the indexes of our proposals.
        if self.replica.borrow_mut().has_lost_lead() {
            machine.on_lead(None);
        }
        if let Some(committed) = committed {
            self.apply(&*machine, committed)?;
        }
        let won = self.replica.borrow_mut().has_won_lead();
        if won.is_some() {
            machine.on_lead(won);
        }
        Ok(())
    }

    fn apply(&self, machine: &dyn Machine, through: LogIndex) -> Result<(), Unreadable> {
        let mut replica = self.replica.borrow_mut();
        let entries = self.log.unapplied(replica.applied.next()..through.next(), usize::MAX);
        replica.applied = through;
        replica.node.advance_apply_to(through.0);
        drop(replica);
        self.log.set_applied(through);
        machine.apply(&entries).map_err(|cause| self.unreadable(cause))
    }
}

impl<R: Runtime> Replica<R> {
    pub(crate) fn submit_proposals(&mut self) {
        if !self.proposals.is_empty() {
            let entries = mem::take(&mut self.proposals).into();
            let message = Message { msg_type: MessageType::MsgPropose, entries, ..Message::default() };
            self.node.raft.step(message).expect("nothing has changed since the proposals were accepted");
        }
    }

    pub(crate) fn on_durable(&mut self, ticket: u64) {
        while let Some(number) = self.writes.pop_front_if(|number| *number <= ticket) {
            self.node.on_persist_ready(number);
        }
    }

    /// Returns the last entry that is to be applied.
    fn handle_ready(&mut self, log: &Log<R>) -> Option<LogIndex> {
        self.submit_proposals();
        if !self.node.has_ready() {
            return None;
        }
        let mut ready = self.node.ready();
        let number = ready.number();
        let committed = ready.committed_entries().last().map(|entry| LogIndex(entry.index));
        if ready.must_sync() {
            let raft = &self.node.raft;
            let vote = Vote {
                term: Term(raft.term),
                candidate: ReplicaId(raft.vote),
                commit: LogIndex(raft.raft_log.committed),
            };
            let stored = log.vote();
            let is_new = (vote.term, vote.candidate) != (stored.term, stored.candidate);
            log.write(is_new.then_some(vote), ready.take_entries().into_iter().map(from_raft), number);
            self.writes.push_back(number);
        }
        self.node.advance_append_async(ready);
        if self.writes.is_empty() {
            self.node.on_persist_ready(number);
        }
        committed
    }

    fn has_lost_lead(&mut self) -> bool {
        let term = self.term_as_leader();
        self.leading.take_if(|leading| Some(*leading) != term).is_some()
    }

    fn has_won_lead(&mut self) -> Option<Term> {
        if self.leading.is_some() {
            return None;
        }
        self.leading = self.term_as_leader().filter(|_| self.node.raft.apply_to_current_term());
        self.leading
    }
}
