//! The Ready loop: takes what raft-rs wants done, starts the writes, and applies what has committed.
//!
//! Nothing here waits for the disk. raft-rs is told of each write when the store reports it, and only then counts this
//! replica towards a majority or hands the entries out to be applied. A leader's entries leave for its followers at
//! once. Every other message promises something, and waits for the writes before it.

use std::{io, mem};

use quoll_core::ids::{LogIndex, ReplicaId, Term};
use quoll_io::runtime::{Bug, Runtime};
use quoll_io::store::{Entry, Kind, Vote};
use raft::eraftpb::{Message, MessageType};

use crate::backlog::Unflushed;
use crate::group::{Group, Machine, Replica, Unreadable};
use crate::membership::Membership;
use crate::storage::{from_raft, kind_of};

/// What an entry costs in memory beyond its bytes.
const ENTRY_OVERHEAD_BYTES: usize = 256;

/// A write in flight.
pub(crate) struct Write<R: Runtime> {
    ticket: u64,
    /// The last Ready that is durable once this write is.
    last_ready: u64,
    held: Vec<Message>,
    /// Even a leader must not send before its term is durable, or it could use that term twice.
    changes_vote: bool,
    snapshot: Option<LogIndex>,
    _unflushed: Unflushed<R>,
}

impl<R: Runtime> Group<R> {
    pub(crate) fn take_turn(&self) -> Result<(), Unreadable> {
        self.is_due.set(false);
        let Some(machine) = self.machine() else { return Ok(()) };
        if self.replica.borrow().is_stopped {
            if self.log.doubt().is_some() && !self.log.is_removed() {
                machine.on_doubt();
            }
            return Ok(());
        }
        let committed = self.replica.borrow_mut().advance();
        // Before applying: another leader's entries may have taken the indexes of our proposals.
        if self.replica.borrow_mut().resign() {
            machine.on_lead(None);
        }
        if let Some(committed) = committed {
            self.apply(&*machine, committed).map_err(|cause| self.unreadable(cause))?;
        }
        if self.replica.borrow().lead.is_some() {
            self.finish_leaders_turn(&*machine);
        }
        let replica = self.replica.borrow();
        if replica.node.has_ready() {
            self.schedule();
        } else if let Some(time) = replica.next_alarm() {
            self.host.alarms.set(self.id, &self.alarm, time);
        }
        Ok(())
    }

    fn apply(&self, machine: &dyn Machine, through: LogIndex) -> io::Result<()> {
        let mut replica = self.replica.borrow_mut();
        let entries = self.log.unapplied(replica.applied.next()..through.next(), usize::MAX);
        let mut changes = entries.iter().filter(|entry| entry.kind == Kind::Membership).peekable();
        let has_changes = changes.peek().is_some();
        changes.try_for_each(|entry| replica.apply_membership(entry))?;
        replica.applied = through;
        replica.node.advance_apply_to(through.0);
        drop(replica);
        self.log.set_applied(through);
        machine.apply(&entries)?;
        if has_changes {
            // After a restart the replica must not count votes by members that are long gone.
            self.log.remember_applied();
            self.schedule();
        }
        Ok(())
    }
}

impl<R: Runtime> Replica<R> {
    pub(crate) fn submit_proposals(&mut self) {
        if !self.proposals.is_empty() {
            let entries = mem::take(&mut self.proposals).into();
            let message = Message { msg_type: MessageType::MsgPropose, entries, ..Message::default() };
            self.node.raft.step(message).expect("nothing has changed since the proposals were accepted");
            self.wake();
        }
    }

    pub(crate) fn is_flushed(&self) -> bool {
        self.writes.is_empty() && self.node.raft.raft_log.unstable_entries().is_empty()
    }

    pub(crate) fn on_durable(&mut self, ticket: u64) {
        while let Some(write) = self.writes.pop_front_if(|write| write.ticket <= ticket) {
            self.node.on_persist_ready(write.last_ready);
            // An earlier snapshot may have been overtaken by a later one.
            if let Some(index) = write.snapshot.filter(|index| *index == self.applied) {
                self.node.advance_apply_to(index.0);
            }
            write.held.into_iter().for_each(|message| self.send(message));
        }
    }

    /// Returns the last entry that is to be applied.
    fn advance(&mut self) -> Option<LogIndex> {
        self.submit_proposals();
        if self.lead.is_some() {
            self.tend_lead();
        } else {
            self.tend_candidacy();
        }
        self.submit_proposals();
        self.note_role();
        self.handle_ready()
    }

    pub(crate) fn handle_ready(&mut self) -> Option<LogIndex> {
        if !self.node.has_ready() {
            return None;
        }
        let mut ready = self.node.ready();
        let number = ready.number();
        let committed = ready.committed_entries().last().map(|entry| LogIndex(entry.index));
        let (urgent, promises, reads) =
            (ready.take_messages(), ready.take_persisted_messages(), ready.take_read_states());
        if ready.must_sync() {
            let snapshot = (!ready.snapshot().is_empty()).then(|| LogIndex(ready.snapshot().get_metadata().index));
            self.write(number, ready.take_entries(), snapshot);
        }
        self.node.advance_append_async(ready);

        match self.writes.back_mut() {
            Some(write) => write.last_ready = number,
            None => self.node.on_persist_ready(number),
        }
        self.send_after(self.writes.iter().rposition(|write| write.changes_vote), urgent);
        self.send_after(self.writes.len().checked_sub(1), promises);
        self.lead.iter_mut().for_each(|lead| lead.confirmations.on_confirmed(&reads));
        if R::has_planted(Bug::AcknowledgeUnflushed) {
            self.on_durable(number);
        }
        committed
    }

    fn write(&mut self, ticket: u64, entries: Vec<raft::eraftpb::Entry>, snapshot: Option<LogIndex>) {
        let (vote, stored) = (self.vote(), self.log().vote());
        let changes_vote = (vote.term, vote.candidate) != (stored.term, stored.candidate);
        // Members change when that is applied. So with each change, it must be durable that the one before committed.
        let changes_members = entries.iter().any(|entry| kind_of(entry) == Kind::Membership);
        let sizes = entries.iter().map(|entry| entry.data.len() + ENTRY_OVERHEAD_BYTES);
        let bytes = if self.lead.is_some() { 0 } else { sizes.sum() };
        let _unflushed = self.host.backlog.add(self.log().store().drive(), bytes);
        let vote = (changes_vote || changes_members).then_some(vote);
        self.log().write(vote, entries.into_iter().map(from_raft), ticket);
        self.writes.push_back(Write {
            ticket,
            last_ready: ticket,
            held: Vec::new(),
            changes_vote,
            snapshot,
            _unflushed,
        });
    }

    pub(crate) fn vote(&self) -> Vote {
        let raft = &self.node.raft;
        Vote { term: Term(raft.term), candidate: ReplicaId(raft.vote), commit: LogIndex(raft.raft_log.committed) }
    }

    fn send_after(&mut self, write: Option<usize>, messages: Vec<Message>) {
        match write {
            Some(position) => self.writes[position].held.extend(messages),
            None => messages.into_iter().for_each(|message| self.send(message)),
        }
    }

    fn apply_membership(&mut self, entry: &Entry) -> io::Result<()> {
        let next: Membership = borsh::from_slice(&entry.payload)?;
        // It is from before this replica founded the group anew.
        if next.revision < self.membership.revision {
            return Ok(());
        }
        for change in self.membership.changes_to(&next) {
            self.node.apply_conf_change(&change).map_err(io::Error::other)?;
        }
        self.membership = next;
        // An earlier leader proposed our removal. raft-rs would lead on, and panic at the next flush.
        if self.node.raft.state != raft::StateRole::Follower && !self.node.raft.promotable() {
            self.forget_leader();
        }
        self.list_peers();
        Ok(())
    }
}
