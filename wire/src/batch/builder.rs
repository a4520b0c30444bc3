//! Builds a batch as a producer sends it.

use bytes::Bytes;
use zerocopy::IntoBytes;

use super::header::{self, CONTROL, MAGIC, PREFIX_BYTES, TRANSACTIONAL};
use super::{Compression, HEADER_BYTES, Header, Record, varint};

#[derive(Clone, Debug)]
pub struct Builder {
    compression: Compression,
    flags: u16,
    /// Room for the header, then the records, not yet compressed.
    plain: Vec<u8>,
    record_count: i32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl Builder {
    pub fn new(compression: Compression) -> Self {
        Self::with_capacity(compression, HEADER_BYTES)
    }

    /// A builder that does not reallocate until `len_bytes` passes `bytes`.
    pub fn with_capacity(compression: Compression, bytes: usize) -> Self {
        let mut plain = Vec::with_capacity(bytes);
        plain.resize(HEADER_BYTES, 0);
        Self { compression, flags: 0, plain, record_count: 0, base_timestamp: -1, max_timestamp: -1 }
    }

    pub fn transactional(self) -> Self {
        Self { flags: self.flags | TRANSACTIONAL, ..self }
    }

    pub(super) fn control(self) -> Self {
        Self { flags: self.flags | CONTROL, ..self }
    }

    pub fn push(&mut self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) {
        if self.is_empty() {
            self.base_timestamp = timestamp;
        }
        Record::new(self.record_count.into(), timestamp, key, value).write(0, self.base_timestamp, &mut self.plain);
        self.record_count += 1;
        self.max_timestamp = self.max_timestamp.max(timestamp);
    }

    /// Like [`Self::push`] with the value `head` and then `tail`, which spares the caller a copy to join them.
    pub fn push_joined(&mut self, timestamp: i64, key: Option<&[u8]>, head: &[u8], tail: &[u8]) {
        const ATTRIBUTES: u8 = 0;
        const NO_HEADERS: u8 = 0;
        if self.is_empty() {
            self.base_timestamp = timestamp;
        }
        let (timestamp_delta, offset_delta) = (timestamp.wrapping_sub(self.base_timestamp), self.record_count.into());
        let value_bytes = head.len() + tail.len();
        let length = [ATTRIBUTES, NO_HEADERS].len()
            + varint::size(timestamp_delta)
            + varint::size(offset_delta)
            + varint::field_size(key)
            + varint::size(value_bytes as i64)
            + value_bytes;

        let out = &mut self.plain;
        out.reserve(varint::size(length as i64) + length);
        varint::write(out, length as i64);
        out.push(ATTRIBUTES);
        varint::write(out, timestamp_delta);
        varint::write(out, offset_delta);
        match key {
            Some(_) => varint::write_field(out, key),
            None => varint::write(out, -1),
        }
        varint::write(out, value_bytes as i64);
        out.extend_from_slice(head);
        out.extend_from_slice(tail);
        out.push(NO_HEADERS);
        self.record_count += 1;
        self.max_timestamp = self.max_timestamp.max(timestamp);
    }

    pub fn record_count(&self) -> i32 {
        self.record_count
    }

    /// The size of the batch so far, with its header and before compression.
    pub fn len_bytes(&self) -> usize {
        self.plain.len()
    }

    pub fn is_empty(&self) -> bool {
        self.record_count == 0
    }

    /// `producer` is the id, epoch and base sequence of an idempotent producer.
    ///
    /// # Panics
    /// If the batch exceeds the format's 2 GiB.
    pub fn finish(self, producer: Option<(i64, i16, i32)>) -> Bytes {
        let mut batch = self.plain;
        if self.compression != Compression::None {
            let mut compressed = vec![0; HEADER_BYTES];
            self.compression.compress(&batch[HEADER_BYTES..], &mut compressed);
            batch = compressed;
        }
        let (producer_id, producer_epoch, base_sequence) = producer.unwrap_or((-1, -1, -1));
        let header = Header {
            base_offset: 0.into(),
            length: i32::try_from(batch.len() - PREFIX_BYTES).expect("a batch is under 2 GiB").into(),
            leader_epoch: (-1).into(),
            magic: MAGIC,
            crc: 0.into(),
            attributes: (self.compression as u16 | self.flags).into(),
            last_offset_delta: (self.record_count - 1).into(),
            base_timestamp: self.base_timestamp.into(),
            max_timestamp: self.max_timestamp.into(),
            producer_id: producer_id.into(),
            producer_epoch: producer_epoch.into(),
            base_sequence: base_sequence.into(),
            record_count: self.record_count.into(),
        };
        batch[..HEADER_BYTES].copy_from_slice(header.as_bytes());
        header::seal(&mut batch);
        batch.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_in_two_parts_makes_the_same_batch() {
        let (mut whole, mut joined) = (Builder::new(Compression::None), Builder::new(Compression::None));
        for size in 0..200 {
            let value: Vec<u8> = (0..size).collect();
            let (head, tail) = value.split_at(value.len() / 3);
            let (timestamp, key) = (i64::from(size ^ 100) * 9, (size % 2 == 1).then_some(tail));
            whole.push(timestamp, key, Some(&value));
            joined.push_joined(timestamp, key, head, tail);
        }
        assert_eq!(joined.finish(None), whole.finish(None));
    }
}
