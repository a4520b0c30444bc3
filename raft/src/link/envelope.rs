//! A Raft message as it travels. raft-rs panics on much that it does not expect, so none of that gets past here.

use std::io;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use quoll_core::ids::{GroupId, LogIndex, Offset, ReplicaId, Slot, Term};
use quoll_io::store::{Kind, NewEntry};
use quoll_wire::batch;
use raft::eraftpb::{Message, MessageType};

use super::malformed;
use crate::membership::Membership;
use crate::storage::{from_raft, to_raft};

/// No term or index gets this far, and sums of smaller ones cannot overflow.
pub(crate) const MAX_NUMBER: u64 = 1 << 62;
/// A frame from this size on was read into a buffer of its own, which its batches may keep.
const OWN_BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) enum Topic {
    Append,
    AppendAnswer,
    Heartbeat,
    HeartbeatAnswer,
    PreVote,
    PreVoteAnswer,
    Vote,
    VoteAnswer,
    TakeOver,
    /// A heartbeat that wants no answer, and after which the leader falls silent.
    Sleep,
    /// Asks a leader that may be asleep to show itself. Never reaches raft-rs.
    Nudge,
    /// The sender is offline until its node restarts. Never reaches raft-rs.
    Farewell,
}

const TYPES: [(Topic, MessageType); 10] = [
    (Topic::Append, MessageType::MsgAppend),
    (Topic::AppendAnswer, MessageType::MsgAppendResponse),
    (Topic::Heartbeat, MessageType::MsgHeartbeat),
    (Topic::HeartbeatAnswer, MessageType::MsgHeartbeatResponse),
    (Topic::PreVote, MessageType::MsgRequestPreVote),
    (Topic::PreVoteAnswer, MessageType::MsgRequestPreVoteResponse),
    (Topic::Vote, MessageType::MsgRequestVote),
    (Topic::VoteAnswer, MessageType::MsgRequestVoteResponse),
    (Topic::TakeOver, MessageType::MsgTimeoutNow),
    (Topic::Sleep, MessageType::MsgHeartbeat),
];

impl Topic {
    pub(crate) fn of(message: &Message) -> Option<Self> {
        TYPES.iter().find(|(_, known)| *known == message.msg_type).map(|(topic, _)| *topic)
    }
}

/// The sender's node and folder are those of the link.
#[derive(Clone, Copy, Debug, BorshSerialize, BorshDeserialize)]
pub(crate) struct Label {
    pub(crate) group: GroupId,
    pub(crate) from: ReplicaId,
    pub(crate) from_slot: Slot,
    pub(crate) to: ReplicaId,
    pub(crate) term: Term,
}

impl Label {
    pub(crate) fn is_sound(&self) -> bool {
        self.from.0 != 0 && self.from != self.to && (1..MAX_NUMBER).contains(&self.term.0)
    }
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(crate) struct Envelope {
    pub(crate) label: Label,
    pub(crate) topic: Topic,
    index: u64,
    log_term: u64,
    commit: u64,
    commit_term: u64,
    reject_hint: Option<u64>,
    context: Vec<u8>,
    entries: Vec<(Term, Payload)>,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(crate) enum Payload {
    Noop,
    /// The next batch after the structure. Its own CRC leaves these two fields out.
    Batch(Offset, i32),
    Membership(Vec<u8>),
    Command(Vec<u8>),
}

impl Payload {
    pub(crate) fn pack(kind: Kind, payload: Bytes, batches: &mut Vec<Bytes>) -> Self {
        match kind {
            Kind::Noop => Self::Noop,
            Kind::Membership => Self::Membership(payload.into()),
            Kind::Command => Self::Command(payload.into()),
            Kind::Batch => {
                let header = batch::Header::of(&payload).expect("a batch in a log was checked");
                let packed = Self::Batch(Offset(header.base_offset()), header.leader_epoch());
                batches.push(payload);
                packed
            }
        }
    }

    pub(crate) fn unpack(self, batches: &mut impl Iterator<Item = Bytes>) -> io::Result<(Kind, Bytes)> {
        match self {
            Self::Noop => Ok((Kind::Noop, Bytes::new())),
            Self::Command(command) => Ok((Kind::Command, command.into())),
            Self::Membership(members) if borsh::from_slice(&members).is_ok_and(|read| Membership::is_sound(&read)) => {
                Ok((Kind::Membership, members.into()))
            }
            Self::Membership(_) => Err(malformed("an impossible membership")),
            Self::Batch(offset, epoch) => {
                let is_as_told = |header: &batch::Header| {
                    (header.base_offset(), header.leader_epoch()) == (offset.0, epoch)
                        && (0..MAX_NUMBER as i64).contains(&offset.0)
                        && header.last_offset_delta() >= 0
                };
                let is_whole = |next: &Bytes| batch::is_intact(next) && batch::Header::of(next).is_some_and(is_as_told);
                Ok((Kind::Batch, batches.next().filter(is_whole).ok_or_else(|| malformed("a damaged batch"))?))
            }
        }
    }
}

impl Envelope {
    /// Also returns the batches that follow it in the frame.
    pub(crate) fn pack(label: Label, topic: Topic, mut message: Message) -> (Self, Vec<Bytes>) {
        let mut batches = Vec::new();
        let pack = |NewEntry { term, kind, payload, .. }| (term, Payload::pack(kind, payload, &mut batches));
        let envelope = Self {
            label,
            topic,
            entries: message.take_entries().into_iter().map(from_raft).map(pack).collect(),
            index: message.index,
            log_term: message.log_term,
            commit: message.commit,
            commit_term: message.commit_term,
            reject_hint: message.reject.then_some(message.reject_hint),
            context: message.context.into(),
        };
        (envelope, batches)
    }

    pub(crate) fn unpack(self, batches: Bytes) -> io::Result<Message> {
        if !self.is_sound() {
            return Err(malformed("an impossible Raft message"));
        }
        let may_share = batches.len() >= OWN_BUFFER_BYTES;
        let keep = |batch: Bytes| if may_share { batch } else { Bytes::copy_from_slice(&batch) };
        let mut batches = batch::split(batches).map(keep);
        let entries = (LogIndex(self.index).next().0..).zip(self.entries).map(|(index, (term, payload))| {
            let (kind, payload) = payload.unpack(&mut batches)?;
            Ok(raft::eraftpb::Entry { index, term: term.0, ..to_raft(kind, payload) })
        });
        let msg_type = TYPES.iter().find(|(topic, _)| *topic == self.topic).map(|(_, known)| *known);
        Ok(Message {
            msg_type: msg_type.unwrap_or_default(),
            from: self.label.from.0,
            to: self.label.to.0,
            term: self.label.term.0,
            index: self.index,
            log_term: self.log_term,
            commit: self.commit,
            commit_term: self.commit_term,
            reject: self.reject_hint.is_some(),
            reject_hint: self.reject_hint.unwrap_or(0),
            context: self.context.into(),
            entries: entries.collect::<io::Result<Vec<_>>>()?.into(),
            ..Message::default()
        })
    }

    fn is_sound(&self) -> bool {
        let terms = self.entries.iter().map(|(term, _)| term.0);
        let has_sound_entries = match self.topic {
            // raft-rs gives term 0 for any index that it lacks, so that would match them all.
            Topic::Append => [1, self.log_term].into_iter().chain(terms).chain([self.label.term.0]).is_sorted(),
            _ => self.entries.is_empty(),
        };
        let numbers = [self.index, self.log_term, self.commit, self.commit_term, self.reject_hint.unwrap_or(0)];
        self.label.is_sound() && has_sound_entries && numbers.iter().all(|number| *number < MAX_NUMBER)
    }
}
