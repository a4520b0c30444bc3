//! Walks the records of a batch. The walk itself allocates nothing.

use std::ops::ControlFlow;

use super::{HEADER_BYTES, Header, Rejection, varint};
use crate::ResponseError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    headers: &'a [u8],
}

impl<'a> Record<'a> {
    /// The keys and values of the record's headers, in order and with duplicates.
    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        let mut rest = self.headers;
        std::iter::from_fn(move || read_header(&mut rest))
    }

    /// A record without headers.
    pub(super) fn new(offset: i64, timestamp: i64, key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Self {
        Self { offset, timestamp, key, value, headers: &[] }
    }

    #[inline]
    pub(super) fn write(&self, base_offset: i64, base_timestamp: i64, out: &mut Vec<u8>) {
        const ATTRIBUTES: u8 = 0;
        let (timestamp_delta, offset_delta) = (self.timestamp.wrapping_sub(base_timestamp), self.offset - base_offset);
        let header_count = self.headers().count() as i64;
        let length = size_of_val(&ATTRIBUTES)
            + varint::size(timestamp_delta)
            + varint::size(offset_delta)
            + varint::field_size(self.key)
            + varint::field_size(self.value)
            + varint::size(header_count)
            + self.headers.len();

        out.reserve(varint::size(length as i64) + length);
        varint::write(out, length as i64);
        out.push(ATTRIBUTES);
        varint::write(out, timestamp_delta);
        varint::write(out, offset_delta);
        varint::write_field(out, self.key);
        varint::write_field(out, self.value);
        varint::write(out, header_count);
        out.extend_from_slice(self.headers);
    }

    #[inline]
    fn read(input: &mut &'a [u8], batch: &Header) -> Option<Self> {
        let body = &mut varint::read_field(input)??;
        let _attributes = body.split_off_first()?;
        // Producers subtract with wrapping, so this gives back any timestamp.
        let timestamp = batch.base_timestamp().wrapping_add(varint::read_i64(body)?);
        let offset = batch.base_offset().checked_add(varint::read_i32(body)?.into())?;
        let key = varint::read_field(body)?;
        let value = varint::read_field(body)?;
        let header_count = u32::try_from(varint::read_i32(body)?).ok()?;
        let headers = *body;
        for _ in 0..header_count {
            read_header(body)?;
        }
        body.is_empty().then_some(Self { offset, timestamp, key, value, headers })
    }
}

fn read_header<'a>(input: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((varint::read_field(input)??, varint::read_field(input)?))
}

/// Shows `visit` the records of the batch that `batch` starts with, as a consumer sees them. The CRC is not checked.
pub fn for_each_record(batch: &[u8], mut visit: impl FnMut(Record<'_>) -> ControlFlow<()>) -> Result<(), Rejection> {
    let (header, payload) = open(batch)?;
    let log_append_time = header.has_log_append_time().then(|| header.max_timestamp());
    walk(header, payload, |record| visit(Record { timestamp: log_append_time.unwrap_or(record.timestamp), ..record }))
}

/// The offset and timestamp of the first record that is neither before `timestamp` nor before `from_offset`.
pub fn first_at_or_after(batch: &[u8], timestamp: i64, from_offset: i64) -> Result<Option<(i64, i64)>, Rejection> {
    let mut found = None;
    for_each_record(batch, |record| {
        if record.offset < from_offset || record.timestamp < timestamp {
            return ControlFlow::Continue(());
        }
        found = Some((record.offset, record.timestamp));
        ControlFlow::Break(())
    })?;
    Ok(found)
}

/// A batch's header, and its records as they are stored.
pub(super) fn open(batch: &[u8]) -> Result<(&Header, &[u8]), Rejection> {
    Header::of(batch)
        .and_then(|header| Some((header, batch.get(HEADER_BYTES..header.total_bytes())?)))
        .ok_or_else(|| Rejection::corrupt("The batch is cut short or has a damaged header"))
}

/// Shows `visit` each record with the timestamp that its producer gave it.
pub(super) fn walk(
    header: &Header,
    payload: &[u8],
    mut visit: impl FnMut(Record<'_>) -> ControlFlow<()>,
) -> Result<(), Rejection> {
    let count = header.record_count();
    if count == 0 && payload.is_empty() {
        // Compaction leaves such batches, whatever their codec.
        return Ok(());
    }
    let compression = header.compression().ok_or_else(|| {
        Rejection::new(ResponseError::UnsupportedCompressionType, "The batch names an unknown compression codec")
    })?;
    let read = |mut records: &[u8]| {
        for index in 0..count {
            let record = Record::read(&mut records, header)
                .ok_or_else(|| Rejection::invalid(format!("Record {index} of {count} is malformed or missing")))?;
            if visit(record).is_break() {
                return Ok(());
            }
        }
        match records.len() {
            0 => Ok(()),
            extra => Err(Rejection::invalid(format!("{extra} bytes follow the batch's {count} records"))),
        }
    };
    compression.with_decompressed(payload, read).map_err(Rejection::of_decompression)?
}
