//! Writes a frame's own fields into one buffer, and notes where the records go between them.

use bytes::{BufMut, Bytes};
use uuid::Uuid;

use crate::frame::PREFIX_BYTES;

pub(super) struct Writer {
    is_flexible: bool,
    fields: Vec<u8>,
    /// Each chunk of records, with the length of `fields` before it.
    records: Vec<(usize, Bytes)>,
}

impl Writer {
    pub(super) fn new(is_flexible: bool, capacity: usize) -> Self {
        let mut fields = Vec::with_capacity(capacity);
        fields.resize(PREFIX_BYTES, 0);
        Self { is_flexible, fields, records: Vec::new() }
    }

    pub(super) fn i16(&mut self, value: i16) {
        self.fields.extend_from_slice(&value.to_be_bytes());
    }

    pub(super) fn i32(&mut self, value: i32) {
        self.fields.extend_from_slice(&value.to_be_bytes());
    }

    pub(super) fn i64(&mut self, value: i64) {
        self.fields.extend_from_slice(&value.to_be_bytes());
    }

    pub(super) fn uuid(&mut self, value: Uuid) {
        self.fields.extend_from_slice(value.as_bytes());
    }

    /// The length of an array or of bytes. `None` is null.
    pub(super) fn length(&mut self, length: Option<usize>) {
        if self.is_flexible {
            self.varint(length.map_or(0, |length| length + 1));
        } else {
            self.i32(length.map_or(-1, |length| length as i32));
        }
    }

    /// Cuts `text` to the protocol's longest string, which only a client's made-up topic name can exceed.
    pub(super) fn string(&mut self, text: Option<&str>) {
        let text = text.map(|text| &text[..text.floor_char_boundary(i16::MAX as usize)]);
        if self.is_flexible {
            self.length(text.map(str::len));
        } else {
            self.i16(text.map_or(-1, |text| text.len() as i16));
        }
        self.fields.extend_from_slice(text.unwrap_or_default().as_bytes());
    }

    pub(super) fn records(&mut self, chunks: Vec<Bytes>) {
        self.length(Some(chunks.iter().map(Bytes::len).sum()));
        let place = self.fields.len();
        self.records.extend(chunks.into_iter().filter(|chunk| !chunk.is_empty()).map(|chunk| (place, chunk)));
    }

    /// Opens the tagged fields that end each struct in a flexible version.
    pub(super) fn tag_count(&mut self, count: usize) {
        if self.is_flexible {
            self.varint(count);
        }
    }

    /// A tagged field, whose value holds no records.
    pub(super) fn tagged(&mut self, tag: usize, write: impl FnOnce(&mut Self)) {
        if self.is_flexible {
            self.varint(tag);
            let start = self.fields.len();
            write(self);
            // The size goes before the value, but is known only after it.
            let size = self.fields.len() - start;
            self.varint(size);
            self.fields[start..].rotate_left(size);
        }
    }

    pub(super) fn finish(mut self) -> Vec<Bytes> {
        let size = self.fields.len() - PREFIX_BYTES + self.records.iter().map(|(_, chunk)| chunk.len()).sum::<usize>();
        self.fields.as_mut_slice().put_i32(i32::try_from(size).expect("a Fetch response is under 2 GiB"));

        let mut fields = Bytes::from(self.fields);
        let mut chunks = Vec::with_capacity(2 * self.records.len() + 1);
        let mut sent = 0;
        for (place, chunk) in self.records {
            if place > sent {
                chunks.push(fields.split_to(place - sent));
                sent = place;
            }
            chunks.push(chunk);
        }
        if !fields.is_empty() {
            chunks.push(fields);
        }
        chunks
    }

    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.fields.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.fields.push(value as u8);
    }
}
