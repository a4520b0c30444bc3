//! Frames arrive as they were sent, and damaged or impossible ones do no harm.

use bytes::Bytes;
use quoll_core::ids::Offset;
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Sim, World};
use quoll_io::store::Kind;
use quoll_wire::crc32c;
use raft::eraftpb::{Entry, Message};

use crate::link::Topic::{self, *};
use crate::link::fuzzing::rig::{MOMENT, Rig, append, append_of_every_kind, batch, frame, members, read};
use crate::link::{Frame, MAX_NUMBER};
use crate::storage::to_raft;

const TOPICS: [Topic; 11] = [
    Append,
    AppendAnswer,
    Heartbeat,
    HeartbeatAnswer,
    PreVote,
    PreVoteAnswer,
    Vote,
    VoteAnswer,
    TakeOver,
    Sleep,
    Nudge,
];

fn below(limit: usize) -> usize {
    (Sim::random() % limit as u64) as usize
}

/// Mostly the right number or a neighbour, since those get furthest.
fn near(right: u64) -> u64 {
    match below(40) {
        0 => [0, 1, MAX_NUMBER, u64::MAX][below(4)],
        1..8 => right.saturating_sub(1 + below(3) as u64),
        8..12 => right + 1,
        _ => right,
    }
}

fn any_frame(rig: &Rig, from: u64) -> Bytes {
    let (log, topic) = (rig.group.log(), if below(3) == 0 { Append } else { TOPICS[below(TOPICS.len())] });
    let (last, term, mut offset) = (log.last_index(), near(rig.group.term().0), log.end_offset().0 as u64);
    let last_term = log.term(last).unwrap().0;
    let any_entry = |_| {
        let (kind, payload) = match below(12) {
            0 => (Kind::Noop, Bytes::new()),
            1 => (Kind::Command, Bytes::from_static(b"do")),
            2 => {
                let (voters, others): (Vec<_>, _) = (1..5).partition(|_| below(3) > 0);
                (Kind::Membership, members(&voters, &others[..below(others.len() + 1)]))
            }
            _ => (Kind::Batch, batch(Offset(near(offset) as i64), below(6000))),
        };
        offset += 1;
        Entry { term: if below(8) == 0 { near(last_term) } else { term }, ..to_raft(kind, payload) }
    };
    let message = Message {
        from,
        term,
        index: near(last.0),
        log_term: near(last_term),
        commit: near(last.0.saturating_sub(below(3) as u64 + 1)).min(if below(50) == 0 { u64::MAX } else { last.0 }),
        commit_term: near(last_term),
        reject: below(4) == 0,
        reject_hint: near(last.0),
        context: if below(4) == 0 { Bytes::from_static(b"CampaignTransfer") } else { Bytes::new() },
        entries: (0..if topic == Append { below(4) } else { 0 }).map(any_entry).collect(),
        ..Message::default()
    };
    frame(topic, message)
}

/// Changes one bit, and corrects the checksum if the frame still has a known layout.
fn mutate(frame: &[u8]) -> Bytes {
    let mut frame = frame.to_vec();
    let position = below(frame.len().min(200));
    frame[position] ^= 1 << below(8);
    let mut rest = &frame[4..];
    if <Frame as borsh::BorshDeserialize>::deserialize(&mut rest).is_ok() {
        let crc = crc32c(0, &frame[4..frame.len() - rest.len()]);
        frame[..4].copy_from_slice(&crc.to_le_bytes());
    }
    frame.into()
}

#[test]
fn a_message_arrives_as_it_was_sent() {
    for batch_bytes in [0, 5000, 100_000] {
        let message = append_of_every_kind(batch_bytes);
        assert_eq!(read(frame(Append, message.clone())).unwrap(), Some((Append, message)));
    }
    for topic in &TOPICS[1..] {
        let context = Bytes::from_static(b"round");
        let sent = Message { commit: 5, commit_term: 6, reject: true, reject_hint: 7, context, ..append([]) };
        let (arrived_topic, arrived) = read(frame(*topic, sent.clone())).unwrap().unwrap();
        let expected = match topic {
            Sleep => Some(Heartbeat),
            Nudge => None,
            _ => Some(*topic),
        };
        assert_eq!((arrived_topic, Topic::of(&arrived)), (*topic, expected));
        assert_eq!(arrived, Message { msg_type: arrived.msg_type, ..sent });
    }
}

#[test]
fn a_frame_with_any_bit_changed_or_cut_short_is_refused() {
    let whole = frame(Append, append_of_every_kind(10));
    for position in 0..whole.len() {
        assert!(read(whole.slice(..position)).is_err(), "cut at {position}");
        for bit in 0..8 {
            let mut damaged = whole.to_vec();
            damaged[position] ^= 1 << bit;
            assert!(read(damaged.into()).is_err(), "bit {bit} of byte {position}");
        }
    }
}

#[test]
fn an_impossible_message_closes_its_link_and_changes_nothing() {
    let batches = |offsets: [i64; 2]| append(offsets.map(|offset| (Kind::Batch, batch(Offset(offset), 10))));
    let cases = [
        (Append, Message { term: 0, ..batches([0, 1]) }),
        (Append, Message { term: 1, ..batches([0, 1]) }),
        (Append, Message { from: 1, ..batches([0, 1]) }),
        (Append, Message { log_term: 0, index: 9, ..batches([0, 1]) }),
        (Append, Message { index: u64::MAX, ..batches([0, 1]) }),
        (Append, batches([1, 0])),
        (Append, batches([-1, 0])),
        (Append, append([(Kind::Membership, members(&[], &[1]))])),
        (Append, append([(Kind::Membership, members(&[1, 2], &[2]))])),
        (Heartbeat, batches([0, 1])),
    ];
    World::run(1, async |_| {
        let rig = Rig::new().await;
        let outcome = async |topic, message| {
            let link = rig.link_from(2);
            link.push(frame(topic, message));
            Sim::sleep(MOMENT).await;
            (link.is_closed.get(), rig.group.term().0, rig.group.last_index().0)
        };
        for (number, (topic, message)) in cases.into_iter().enumerate() {
            assert_eq!(outcome(topic, message).await, (true, 1, 1), "case {number}");
        }
        assert_eq!(outcome(Append, batches([0, 1])).await, (false, 2, 3));
    });
}

#[test]
fn no_frame_panics_a_replica_or_puts_its_offsets_out_of_order() {
    let applies_batches = |seed: &u64| {
        World::run(*seed, async |_| {
            let rig = if seed.is_multiple_of(2) { Rig::leading().await } else { Rig::new().await };
            for _ in 0..150 {
                let from = 2 + below(2) as u64;
                let frame = any_frame(&rig, from);
                rig.link_from(from).push(if below(8) == 0 { mutate(&frame) } else { frame });
                match below(8) {
                    0 => rig.agree(&[2, 3]).await,
                    1 => Sim::sleep(MOMENT * below(100) as u32).await,
                    2..5 => Sim::sleep(MOMENT / 50).await,
                    _ => {}
                }
            }
            rig.reader.end.get() > Offset(0)
        })
    };
    let count = (0..400).filter(applies_batches).count();
    assert!(count > 200, "frames got through in only {count} runs");
}
