//! The records of `__consumer_offsets`, in Kafka's format. `docs/storage-format.md` lists the fields.

pub(super) mod consumer;
pub(super) mod embedded;

use bytes::BufMut;
use quoll_wire::protocol::StrBytes;

use super::Committed;
use super::classic::{Classic, Member, State};
use crate::coordination::{OWN_TAG, Put, Reader, Record, key};
use crate::ids::TopicId;

const OFFSET_KEY: i16 = 1;
/// Kafka 4.0's. Lag monitors such as Burrow read no later one.
const OFFSET_VERSION: i16 = 3;
const MEMBERS_KEY: i16 = 2;
const MEMBERS_VERSION: i16 = 3;

const TOPIC_ID_TAG: usize = 0;

pub(super) enum Stored {
    Offset(StrBytes, i32, Option<Committed>),
    Members(Option<Box<Classic>>),
    Consumer(consumer::Stored),
}

impl Record {
    /// Whether the two must be committed together or not at all, since both are about the members of one group.
    pub fn belongs_with(&self, other: &Self) -> bool {
        self.group_of_members().is_some_and(|group| other.group_of_members() == Some(group))
    }

    fn group_of_members(&self) -> Option<&[u8]> {
        let mut key = Reader(&self.key);
        let (kind, len) = (key.i16()?, key.i16()?);
        key.take(len as usize).filter(|_| kind != OFFSET_KEY)
    }
}

pub(super) fn offset(group: &str, topic: &str, partition: i32, committed: Option<&Committed>) -> Record {
    let mut key = key(OFFSET_KEY, &[group, topic]);
    key.put_i32(partition);
    Record { key, value: committed.map(offset_value) }
}

fn offset_value(committed: &Committed) -> Vec<u8> {
    let mut out = OFFSET_VERSION.to_be_bytes().to_vec();
    out.put_i64(committed.offset);
    out.put_i32(committed.leader_epoch);
    out.put_text(Some(&committed.metadata));
    out.put_i64(committed.committed_ms);
    // This version has no tagged fields, and its readers stop before them.
    let expiry = committed.expires_ms.map(i64::to_be_bytes);
    out.put_tags(&[(TOPIC_ID_TAG, Some(committed.topic_id.as_bytes())), (OWN_TAG, expiry.as_ref().map(|it| &it[..]))]);
    out
}

pub(super) fn members(id: &str, group: Option<&Classic>) -> Record {
    Record { key: key(MEMBERS_KEY, &[id]), value: group.map(members_value) }
}

fn members_value(group: &Classic) -> Vec<u8> {
    let mut out = MEMBERS_VERSION.to_be_bytes().to_vec();
    out.put_text(Some(&group.protocol_type));
    out.put_i32(group.generation);
    out.put_text(group.protocol.as_deref());
    out.put_text(group.leader.as_deref().filter(|_| group.state == State::Stable));
    out.put_i64(group.changed_ms);
    out.put_i32(group.members.len() as i32);
    for (id, member) in &group.members {
        for text in [Some(id), member.instance_id.as_ref(), Some(&member.client_id), Some(&member.client_host)] {
            out.put_text(text.map(StrBytes::as_str));
        }
        out.put_timeout(member.rebalance_timeout);
        out.put_timeout(member.session_timeout);
        for bytes in [&member.metadata(group.protocol.as_ref()), &member.assignment] {
            out.put_i32(bytes.len() as i32);
            out.put_slice(bytes);
        }
    }
    out
}

/// The group's name, and what the record says of it.
pub(super) fn read(key: &[u8], value: Option<&[u8]>) -> Option<(StrBytes, Stored)> {
    let (mut key, value) = (Reader(key), value.map(Reader));
    let (kind, id) = (key.i16()?, key.text()??);
    let stored = match (kind, value) {
        (OFFSET_KEY, None) => Stored::Offset(key.text()??, key.i32()?, None),
        (OFFSET_KEY, Some(value)) => Stored::Offset(key.text()??, key.i32()?, Some(value.committed()?)),
        (MEMBERS_KEY, None) => Stored::Members(None),
        (MEMBERS_KEY, Some(value)) => Stored::Members(Some(value.members(id.clone())?.into())),
        (kind, value) => Stored::Consumer(consumer::read(kind, key, value)?),
    };
    Some((id, stored))
}

impl Reader<'_> {
    fn committed(mut self) -> Option<Committed> {
        self.version(OFFSET_VERSION)?;
        let (offset, leader_epoch, metadata) = (self.i64()?, self.i32()?, self.text()??);
        let (committed_ms, [topic_id, expiry]) = (self.i64()?, self.tags([TOPIC_ID_TAG, OWN_TAG])?);
        let (topic_id, expires_ms) = (TopicId::from_slice(topic_id?.0).ok()?, expiry.and_then(|mut it| it.i64()));
        Some(Committed { offset, leader_epoch, metadata, topic_id, committed_ms, expires_ms })
    }

    fn members(mut self, id: StrBytes) -> Option<Classic> {
        self.version(MEMBERS_VERSION)?;
        let mut group = Classic::new(id);
        (group.protocol_type, group.generation) = (self.text()??, self.i32()?);
        (group.protocol, group.leader, group.changed_ms) = (self.text()?, self.text()?, self.i64()?);
        for _ in 0..self.i32()? {
            let id = self.text()??;
            let member = Member {
                instance_id: self.text()?,
                client_id: self.text()??,
                client_host: self.text()??,
                rebalance_timeout: self.timeout()?,
                session_timeout: self.timeout()?,
                protocols: vec![(group.protocol.clone()?, self.bytes()?)],
                assignment: self.bytes()?,
                ..Member::default()
            };
            group.insert(id, member);
            group.state = State::Stable;
        }
        Some(group)
    }
}
