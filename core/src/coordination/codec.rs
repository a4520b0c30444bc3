//! Kafka's encodings of numbers, texts, lists and tagged fields.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use quoll_wire::protocol::StrBytes;

use super::millis;

pub(crate) trait Put: BufMut {
    fn put_text(&mut self, text: Option<&str>) {
        self.put_i16(text.map_or(-1, |text| i16::try_from(text.len()).expect("longer texts are refused")));
        self.put_slice(text.unwrap_or_default().as_bytes());
    }

    fn put_varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.put_u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.put_u8(value as u8);
    }

    fn put_timeout(&mut self, timeout: Duration) {
        self.put_i32(timeout.as_millis() as i32);
    }

    fn put_compact(&mut self, bytes: Option<&[u8]>) {
        self.put_varint(bytes.map_or(0, |bytes| bytes.len() + 1));
        self.put_slice(bytes.unwrap_or_default());
    }

    fn put_compact_text(&mut self, text: Option<&str>) {
        self.put_compact(text.map(str::as_bytes));
    }

    fn put_list<T>(&mut self, items: impl ExactSizeIterator<Item = T>, mut put: impl FnMut(&mut Self, T)) {
        self.put_varint(items.len() + 1);
        items.for_each(|item| put(self, item));
    }

    /// Ends a struct. Fields that are `None` are left out.
    fn put_tags(&mut self, fields: &[(usize, Option<&[u8]>)]) {
        let present = fields.iter().filter_map(|(tag, field)| Some((*tag, (*field)?)));
        self.put_varint(present.clone().count());
        for (tag, field) in present {
            self.put_varint(tag);
            self.put_varint(field.len());
            self.put_slice(field);
        }
    }
}

impl Put for Vec<u8> {}

/// Each method gives `None` if the bytes are malformed. An inner `None` is null, or absent.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn version(&mut self, known: i16) -> Option<()> {
        (self.i16()? == known).then_some(())
    }

    pub(crate) fn i16(&mut self) -> Option<i16> {
        self.0.try_get_i16().ok()
    }

    pub(crate) fn i32(&mut self) -> Option<i32> {
        self.0.try_get_i32().ok()
    }

    pub(crate) fn i64(&mut self) -> Option<i64> {
        self.0.try_get_i64().ok()
    }

    pub(crate) fn timeout(&mut self) -> Option<Duration> {
        self.i32().map(millis)
    }

    pub(crate) fn text(&mut self) -> Option<Option<StrBytes>> {
        usize::try_from(self.i16()?).map_or(Some(None), |len| utf8(self.take(len)?).map(Some))
    }

    pub(crate) fn bytes(&mut self) -> Option<Bytes> {
        let len = usize::try_from(self.i32()?).ok()?;
        self.take(len).map(Bytes::copy_from_slice)
    }

    pub(crate) fn compact(&mut self) -> Option<Option<&'a [u8]>> {
        self.varint()?.checked_sub(1).map_or(Some(None), |len| self.take(len).map(Some))
    }

    pub(crate) fn compact_text(&mut self) -> Option<Option<StrBytes>> {
        self.compact()?.map_or(Some(None), |bytes| utf8(bytes).map(Some))
    }

    pub(crate) fn list<T, C: FromIterator<T>>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<C> {
        (1..self.varint()?).map(|_| read(self)).collect()
    }

    /// Ends a struct, and gives the fields that have these tags.
    pub(crate) fn tags<const N: usize>(&mut self, wanted: [usize; N]) -> Option<[Option<Self>; N]> {
        let mut found = [const { None }; N];
        for _ in 0..self.varint()? {
            let (tag, len) = (self.varint()?, self.varint()?);
            let field = self.take(len)?;
            wanted.iter().position(|it| *it == tag).inspect(|place| found[*place] = Some(Reader(field)));
        }
        Some(found)
    }

    pub(crate) fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn varint(&mut self) -> Option<usize> {
        let len = self.0.iter().take(4).position(|byte| *byte < 0x80)? + 1;
        Some(self.take(len)?.iter().rfold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
    }
}

fn utf8(bytes: &[u8]) -> Option<StrBytes> {
    StrBytes::from_utf8(Bytes::copy_from_slice(bytes)).ok()
}
