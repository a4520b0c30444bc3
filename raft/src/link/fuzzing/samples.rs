//! Scripts of sound peers. Between them they have every kind of frame.

use std::ops::RangeInclusive;

use borsh::BorshSerialize;
use bytes::Bytes;
use quoll_core::ids::{LogIndex, NodeId, Offset, ReplicaId, Slot, Term};
use quoll_io::store::{Applied, Epoch, Kind, Room};
use raft::eraftpb::Message;

use super::rig::{GROUP, append, append_of_every_kind, batch, frame, member};
use super::script::{AT_ONCE, Action, Parcel, SOON};
use crate::Leadership;
use crate::group::Saved;
use crate::link::{Frame, Label, Payload, Topic};
use crate::membership::Membership;

pub(crate) type Step = Vec<u8>;

pub(crate) fn step(action: Action, content: &impl BorshSerialize) -> Step {
    quoll_io::encode(&(action as u8, content))
}

pub(crate) fn tell(topic: Topic, message: Message) -> Step {
    let action = if message.from == 2 { Action::LinkFrom2 } else { Action::LinkFrom3 };
    [&[action as u8], &frame(topic, message)[size_of::<u32>()..]].concat()
}

/// With [`AT_ONCE`] or [`SOON`].
pub(crate) fn hurried(pace: u8, mut step: Step) -> Step {
    step[0] |= pace;
    step
}

/// In the samples' logs, entries from 2 on are batches of one record.
fn batch_at(index: u64) -> (Kind, Bytes) {
    (Kind::Batch, batch(Offset(index as i64 - 2), 3))
}

/// Of entries in term 2.
pub(crate) fn parcel(action: Action, indexes: impl IntoIterator<Item = u64>) -> Step {
    let mut batches = Vec::new();
    let pack = |index| {
        let (kind, payload) = batch_at(index);
        (LogIndex(index), Term(2), Offset(index as i64 - 2), Payload::pack(kind, payload, &mut batches))
    };
    let parcel: Parcel = Some(indexes.into_iter().map(pack).collect());
    [step(action, &parcel), batches.concat()].concat()
}

/// From replica 2 in term 2, which commits them.
pub(crate) fn committed(indexes: RangeInclusive<u64>) -> Step {
    let (index, commit) = (indexes.start() - 1, *indexes.end());
    tell(Topic::Append, Message { index, log_term: index.min(2), commit, ..append(indexes.map(batch_at)) })
}

/// From replica 2, in the last of the `epochs`, each of which is a term, an index and an offset.
pub(crate) fn offer(epochs: &[(u64, u64, i64)], floor: u64, last: u64, end_offset: i64) -> Step {
    let epoch = |&(term, index, offset)| Epoch { term: Term(term), index: LogIndex(index), offset: Offset(offset) };
    let epochs = Vec::from_iter(epochs.iter().map(epoch));
    let term = epochs.last().map_or(Term(2), |last| last.term);
    let label = Label { group: GROUP, from: ReplicaId(2), from_slot: Slot(0), to: ReplicaId(1), term };
    let membership = Membership { voters: [1, 2, 3].map(member).into(), ..Membership::default() };
    let state = quoll_io::encode(&Saved::V1 { membership, machine: vec![1] });
    step(Action::Snapshot, &(label, floor, epochs, Applied { index: LogIndex(last), state }, end_offset))
}

pub(crate) fn following() -> Vec<Step> {
    let news = vec![(GROUP, Leadership { term: Term(2), leader: Some(NodeId(2)), in_sync: vec![NodeId(2)] })];
    vec![
        hurried(SOON, tell(Topic::Append, append_of_every_kind(3))),
        tell(Topic::Heartbeat, Message { commit: 5, ..append([]) }),
        step(Action::LinkFrom2, &Frame::News(news)),
        hurried(AT_ONCE, step(Action::LinkFrom2, &Frame::Pulse)),
        step(Action::Echo, &Frame::Echo(Room::default())),
        tell(Topic::Sleep, Message { commit: 6, ..append([]) }),
        tell(Topic::Farewell, append([])),
    ]
}

/// Replica 3 wins, replaces an entry, and hands over.
pub(crate) fn voting() -> Vec<Step> {
    let from_3 = || Message { from: 3, term: 3, index: 2, log_term: 2, commit_term: 1, ..append([]) };
    let mut replacement = Message { entries: append([batch_at(2)]).entries, index: 1, log_term: 1, ..from_3() };
    replacement.entries[0].term = 3;
    vec![
        tell(Topic::Append, append([batch_at(2)])),
        tell(Topic::Nudge, append([])),
        tell(Topic::PreVote, from_3()),
        tell(Topic::Vote, from_3()),
        tell(Topic::Append, replacement),
        tell(Topic::TakeOver, from_3()),
        tell(Topic::VoteAnswer, Message { term: 4, ..append([]) }),
    ]
}

pub(crate) fn leading() -> Vec<Step> {
    let (agree, answer) = (|| step(Action::Agree, &0u8), |index| Message { index, ..append([]) });
    vec![
        tell(Topic::PreVoteAnswer, answer(0)),
        tell(Topic::VoteAnswer, answer(0)),
        agree(),
        step(Action::Propose, &1u8),
        step(Action::Propose, &200u8),
        tell(Topic::AppendAnswer, Message { reject: true, reject_hint: 2, log_term: 2, ..answer(3) }),
        tell(Topic::AppendAnswer, answer(4)),
        step(Action::Confirm, &()),
        tell(Topic::HeartbeatAnswer, Message { context: quoll_io::encode(&(2u64, 1u64)).into(), ..answer(0) }),
        step(Action::Place, &2u8),
        agree(),
        step(Action::Wait, &15u8),
        agree(),
    ]
}

pub(crate) fn installing() -> Vec<Step> {
    vec![
        committed(2..=2),
        offer(&[(1, 1, 0), (2, 2, 0)], 4, 6, 5),
        parcel(Action::SnapshotParcel, [3, 5]),
        parcel(Action::SnapshotParcel, [6]),
        parcel(Action::SnapshotParcel, []),
        committed(7..=7),
    ]
}

pub(crate) fn lending() -> Vec<Step> {
    vec![
        committed(2..=3),
        step(Action::Clean, &0u8),
        committed(4..=4),
        step(Action::Clean, &0u8),
        step(Action::Clean, &2u8),
        step(Action::Loan, &(GROUP, ReplicaId(1))),
        step(Action::LoanRead, &4u64),
    ]
}

fn damaged() -> Vec<Step> {
    vec![committed(2..=4), step(Action::Clean, &0u8), step(Action::Damage, &50u8)]
}

/// The replica asks once to see that it can borrow, and once more to copy.
pub(crate) fn borrowing() -> Vec<Step> {
    let loan = || vec![step(Action::LenderRange, &(1u64, 4u64)), parcel(Action::LenderParcel, 2..=4)];
    [damaged(), loan(), loan()].concat()
}

/// Both lenders have compacted entry 2 away.
pub(crate) fn borrowing_cleaned() -> Vec<Step> {
    let ranges = vec![step(Action::LenderRange, &(4u64, 4u64)); 3];
    [damaged(), ranges, vec![parcel(Action::LenderParcel, 3..=4)]].concat()
}
