//! The records of `__consumer_offsets`, in Kafka's format. `docs/storage-format.md` lists the fields.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use quoll_wire::protocol::StrBytes;

use super::Committed;
use super::classic::{Classic, Member, State, millis};
use crate::ids::TopicId;

const OFFSET_KEY: i16 = 1;
const OFFSET_VERSION: i16 = 4;
const MEMBERS_KEY: i16 = 2;
const MEMBERS_VERSION: i16 = 3;

const TOPIC_ID_TAG: usize = 0;
/// Our own, which Kafka's readers pass over. Kafka falls back to a version that has no topic id instead.
const EXPIRY_TAG: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub key: Vec<u8>,
    /// `None` deletes the key.
    pub value: Option<Vec<u8>>,
}

pub(super) enum Stored {
    Offset(StrBytes, i32, Option<Committed>),
    Members(Option<Box<Classic>>),
}

pub(super) fn offset(group: &str, topic: &str, partition: i32, committed: Option<&Committed>) -> Record {
    let mut key = OFFSET_KEY.to_be_bytes().to_vec();
    put_text(&mut key, Some(group));
    put_text(&mut key, Some(topic));
    key.put_i32(partition);
    Record { key, value: committed.map(offset_value) }
}

fn offset_value(committed: &Committed) -> Vec<u8> {
    let mut out = OFFSET_VERSION.to_be_bytes().to_vec();
    out.put_i64(committed.offset);
    out.put_i32(committed.leader_epoch);
    put_varint(&mut out, committed.metadata.len() + 1);
    out.put_slice(committed.metadata.as_bytes());
    out.put_i64(committed.committed_ms);
    put_varint(&mut out, 1 + usize::from(committed.expires_ms.is_some()));
    let mut put_tagged = |tag, field: &[u8]| {
        put_varint(&mut out, tag);
        put_varint(&mut out, field.len());
        out.put_slice(field);
    };
    put_tagged(TOPIC_ID_TAG, committed.topic_id.as_bytes());
    committed.expires_ms.inspect(|expires_ms| put_tagged(EXPIRY_TAG, &expires_ms.to_be_bytes()));
    out
}

pub(super) fn members(id: &str, group: Option<&Classic>) -> Record {
    let mut key = MEMBERS_KEY.to_be_bytes().to_vec();
    put_text(&mut key, Some(id));
    Record { key, value: group.map(members_value) }
}

fn members_value(group: &Classic) -> Vec<u8> {
    let mut out = MEMBERS_VERSION.to_be_bytes().to_vec();
    put_text(&mut out, Some(&group.protocol_type));
    out.put_i32(group.generation);
    put_text(&mut out, group.protocol.as_deref());
    put_text(&mut out, group.leader.as_deref());
    out.put_i64(group.changed_ms);
    out.put_i32(group.members.len() as i32);
    for (id, member) in &group.members {
        for text in [Some(id), member.instance_id.as_ref(), Some(&member.client_id), Some(&member.client_host)] {
            put_text(&mut out, text.map(StrBytes::as_str));
        }
        for timeout in [member.rebalance_timeout, member.session_timeout] {
            out.put_i32(timeout.as_millis() as i32);
        }
        for bytes in [&member.metadata(group.protocol.as_ref()), &member.assignment] {
            out.put_i32(bytes.len() as i32);
            out.put_slice(bytes);
        }
    }
    out
}

fn put_text(out: &mut Vec<u8>, text: Option<&str>) {
    out.put_i16(text.map_or(-1, |text| i16::try_from(text.len()).expect("longer texts are refused")));
    out.put_slice(text.unwrap_or_default().as_bytes());
}

fn put_varint(out: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The group's name, and what the record says of it.
pub(super) fn read(key: &[u8], value: Option<&[u8]>) -> Option<(StrBytes, Stored)> {
    let (mut key, value) = (Reader(key), value.map(Reader));
    let (kind, id) = (key.0.try_get_i16().ok()?, key.text()??);
    let stored = match (kind, value) {
        (OFFSET_KEY, None) => Stored::Offset(key.text()??, key.i32()?, None),
        (OFFSET_KEY, Some(value)) => Stored::Offset(key.text()??, key.i32()?, Some(value.committed()?)),
        (MEMBERS_KEY, None) => Stored::Members(None),
        (MEMBERS_KEY, Some(value)) => Stored::Members(Some(value.members(id.clone())?.into())),
        _ => return None,
    };
    Some((id, stored))
}

/// The topics in the metadata of a member of type `consumer`. All its versions start alike.
pub(super) fn subscription(metadata: &[u8]) -> Option<BTreeSet<StrBytes>> {
    let mut reader = Reader(metadata);
    reader.0.try_get_i16().ok()?;
    (0..reader.i32()?).map(|_| reader.text()?).collect()
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn committed(mut self) -> Option<Committed> {
        self.version(OFFSET_VERSION)?;
        let (offset, leader_epoch, metadata_len) = (self.i64()?, self.i32()?, self.varint()?.checked_sub(1)?);
        let (metadata, committed_ms) = (self.utf8(metadata_len)?, self.i64()?);
        let (mut topic_id, mut expires_ms) = (None, None);
        for _ in 0..self.varint()? {
            let (tag, len) = (self.varint()?, self.varint()?);
            match (tag, self.take(len)?) {
                (TOPIC_ID_TAG, field) => topic_id = TopicId::from_slice(field).ok(),
                (EXPIRY_TAG, field) => expires_ms = Reader(field).i64(),
                _ => {}
            }
        }
        Some(Committed { offset, leader_epoch, metadata, topic_id: topic_id?, committed_ms, expires_ms })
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

    fn version(&mut self, known: i16) -> Option<()> {
        (self.0.try_get_i16() == Ok(known)).then_some(())
    }

    fn i32(&mut self) -> Option<i32> {
        self.0.try_get_i32().ok()
    }

    fn i64(&mut self) -> Option<i64> {
        self.0.try_get_i64().ok()
    }

    fn timeout(&mut self) -> Option<Duration> {
        self.i32().map(millis)
    }

    fn varint(&mut self) -> Option<usize> {
        let len = self.0.iter().take(4).position(|byte| *byte < 0x80)? + 1;
        Some(self.take(len)?.iter().rfold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
    }

    /// The inner `None` is null.
    fn text(&mut self) -> Option<Option<StrBytes>> {
        usize::try_from(self.0.try_get_i16().ok()?).map_or(Some(None), |len| self.utf8(len).map(Some))
    }

    fn utf8(&mut self, len: usize) -> Option<StrBytes> {
        StrBytes::from_utf8(Bytes::copy_from_slice(self.take(len)?)).ok()
    }

    fn bytes(&mut self) -> Option<Bytes> {
        let len = usize::try_from(self.i32()?).ok()?;
        self.take(len).map(Bytes::copy_from_slice)
    }

    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }
}
