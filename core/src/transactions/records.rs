//! The records of `__transaction_state`, in Kafka's format. `docs/storage-format.md` lists the fields.

use bytes::BufMut;
use quoll_wire::protocol::StrBytes;

use super::{State, Transaction};
use crate::coordination::{OWN_TAG, Put, Reader, Record, key};
use crate::ids::{Producer, TopicId};

const KEY: i16 = 0;
const VERSION: i16 = 1;
const NEXT_ID_TAG: usize = 1;

pub(super) fn write(id: &str, transaction: Option<&Transaction>) -> Record {
    Record { key: key(KEY, &[id]), value: transaction.map(value) }
}

fn value(transaction: &Transaction) -> Vec<u8> {
    let encode = |producer: Producer| [&producer.id.to_be_bytes()[..], &producer.epoch.to_be_bytes()].concat();
    let mut out = [&VERSION.to_be_bytes()[..], &encode(transaction.producer)].concat();
    out.put_i32(transaction.timeout_ms);
    out.put_u8(transaction.state.number() as u8);
    out.put_list(transaction.topics.iter(), |out, (id, (name, partitions))| {
        out.put_compact_text(Some(name));
        out.put_list(partitions.iter(), |out, index| out.put_i32(*index));
        out.put_tags(&[(OWN_TAG, Some(id.as_bytes()))]);
    });
    out.put_i64(transaction.changed_ms);
    out.put_i64(transaction.started_ms);
    let (next_id, previous) = (transaction.next_id.map(i64::to_be_bytes), transaction.previous.map(encode));
    out.put_tags(&[(NEXT_ID_TAG, next_id.as_ref().map(|it| &it[..])), (OWN_TAG, previous.as_deref())]);
    out
}

pub(super) fn read(key: &[u8], value: Option<&[u8]>) -> Option<(StrBytes, Option<Transaction>)> {
    let mut key = Reader(key);
    key.version(KEY)?;
    let id = key.text()??;
    value.map_or(Some(None), |value| Reader(value).transaction().map(Some)).map(|transaction| (id, transaction))
}

impl Reader<'_> {
    fn producer(&mut self) -> Option<Producer> {
        Some(Producer { id: self.i64()?, epoch: self.i16()? })
    }

    fn transaction(mut self) -> Option<Transaction> {
        self.version(VERSION)?;
        let (producer, timeout_ms) = (self.producer()?, self.i32()?);
        let (state, _) = *State::ALL.get(usize::from(self.take(1)?[0]))?;
        let topics = self.list(|topic| {
            let (name, partitions, [id]) = (topic.compact_text()??, topic.list(Self::i32)?, topic.tags([OWN_TAG])?);
            Some((TopicId::from_slice(id?.0).ok()?, (name, partitions)))
        })?;
        let (changed_ms, started_ms, [next_id, previous]) =
            (self.i64()?, self.i64()?, self.tags([NEXT_ID_TAG, OWN_TAG])?);
        let (next_id, previous) = (next_id.and_then(|mut it| it.i64()), previous.and_then(|mut it| it.producer()));
        Some(Transaction {
            producer,
            previous,
            next_id,
            timeout_ms,
            state,
            topics,
            started_ms,
            changed_ms,
            deadline: None,
        })
    }
}
