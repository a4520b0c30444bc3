//! Takes a peer's message in, once it is known to fit this replica's log.

use std::io;

use quoll_core::ids::{LogIndex, Offset};
use quoll_io::runtime::Runtime;
use quoll_io::store::Kind;
use quoll_wire::batch::Header;
use raft::eraftpb::{Entry, Message, MessageType};

use crate::group::Replica;
use crate::link::{Label, Remote, Topic, malformed};
use crate::storage::kind_of;

impl<R: Runtime> Replica<R> {
    pub(crate) fn receive(&mut self, remote: &Remote, label: &Label, topic: Topic, message: Message) -> io::Result<()> {
        self.is_canvassed |= self.is_stopped && topic == Topic::PreVote && label.to == self.me.replica;
        if !self.admit(remote, label) || !self.fits(topic, &message)? {
            return Ok(());
        }
        if topic == Topic::Farewell {
            self.on_farewell(remote, message.from);
            return Ok(());
        }
        if topic == Topic::AppendAnswer && self.takes_back_acknowledgement(&message) {
            // raft-rs would refill it without a word. A heartbeat that arrives first tells it what it has lost.
            self.node.ping();
        }
        let (from, sent_before) = (message.from, self.node.raft.msgs.len());
        if topic != Topic::Nudge {
            // It refuses only answers from replicas that are no longer members.
            self.node.step(message).ok();
        }
        self.note_role();
        let answer = self.node.raft.msgs[sent_before..].last();
        let (answer_type, is_refused) = (answer.map(|answer| answer.msg_type), answer.map(|answer| answer.reject));
        if topic == Topic::Sleep && answer_type == Some(MessageType::MsgHeartbeatResponse) {
            self.node.raft.msgs.pop();
        }
        if self.lead.is_some() {
            self.on_message_as_leader(topic, from, label.term);
        } else {
            self.on_message_as_follower(topic, label, is_refused);
        }
        Ok(())
    }

    fn fits(&mut self, topic: Topic, message: &Message) -> io::Result<bool> {
        let raft = &self.node.raft;
        let log = &raft.raft_log;
        match topic {
            _ if message.term < raft.term => Ok(true),
            Topic::Append if !self.continues_log(message) => Err(malformed("entries that do not continue the log")),
            Topic::AppendAnswer
                if message.term == raft.term && self.lead.is_some() && message.index > log.last_index() =>
            {
                Err(malformed("an answer about entries that were never sent"))
            }
            Topic::Heartbeat | Topic::Sleep if self.has_lost_acknowledged(message) => {
                let (name, acknowledged) = (self.log().descriptor().name, message.index);
                tracing::error!(
                    name: "lost writes",
                    "the log of {name} lacks entry {acknowledged}, which this node had acknowledged, so the disk has lost writes"
                );
                self.fall_under_doubt();
                Ok(false)
            }
            Topic::TakeOver => Ok(self.is_flushed() && !self.host.is_retiring.get()),
            _ => Ok(true),
        }
    }

    /// A log that has lost an overwrite is long enough, but has an older entry in that place.
    fn has_lost_acknowledged(&self, heartbeat: &Message) -> bool {
        let log = &self.node.raft.raft_log;
        let can_compare = heartbeat.log_term != 0 && heartbeat.index > log.committed;
        heartbeat.index.max(heartbeat.commit) > log.last_index()
            || (can_compare && !log.match_term(heartbeat.index, heartbeat.log_term))
    }

    fn takes_back_acknowledgement(&self, answer: &Message) -> bool {
        let progress = self.node.raft.prs().get(answer.from).filter(|_| self.lead.is_some());
        answer.reject && progress.is_some_and(|progress| answer.reject_hint < progress.matched)
    }

    /// Whether the entries that raft-rs would take from this message leave the offsets in order.
    fn continues_log(&self, append: &Message) -> bool {
        let log = &self.node.raft.raft_log;
        if append.index < log.committed || !log.match_term(append.index, append.log_term) {
            return true;
        }
        let known = append.entries.iter().take_while(|entry| log.match_term(entry.index, entry.term)).count();
        let mut end = self.offset_after(append.index + known as u64);
        append
            .entries
            .iter()
            .skip(known)
            .filter_map(batch_of)
            .all(|batch| std::mem::replace(&mut end, end_of(batch)) <= Offset(batch.base_offset()))
    }

    fn offset_after(&self, index: u64) -> Offset {
        let unstable = &self.node.raft.raft_log.unstable;
        let unwritten = unstable.entries.iter().rev().filter(|entry| entry.index <= index).find_map(batch_of);
        unwritten.map_or_else(|| self.log().offset_after(LogIndex(index.min(unstable.offset - 1))), end_of)
    }
}

fn batch_of(entry: &Entry) -> Option<&Header> {
    Header::of(&entry.data).filter(|_| kind_of(entry) == Kind::Batch)
}

fn end_of(batch: &Header) -> Offset {
    Offset(batch.base_offset() + i64::from(batch.last_offset_delta()) + 1)
}
