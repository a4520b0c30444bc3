//! Checks a producer's batch. The rules run in Kafka's order, so a batch with several faults gets Kafka's code.

use std::mem::offset_of;
use std::ops::{ControlFlow, RangeInclusive};

use bytes::Bytes;
use zerocopy::IntoBytes;

use super::header::{self, MAGIC, PREFIX_BYTES};
use super::{Builder, Compression, HEADER_BYTES, Header, MAX_RECORD_ERRORS, Record, Rejection, record, rewrite};
use crate::ResponseError;

const FIRST_VERSION_WITH_ZSTD: i16 = 7;
const NO_TIMESTAMP: i64 = -1;
/// The length of the shortest message in Kafka's oldest format.
const SHORTEST_LENGTH: i32 = 14;

/// What the request and the topic's settings ask of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub produce_version: i16,
    pub max_batch_bytes: usize,
    pub segment_bytes: usize,
    /// The topic is compacted.
    pub require_keys: bool,
    /// The broker's clock replaces the records' timestamps, so those may be anything.
    pub log_append_time: bool,
    pub now_ms: i64,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
}

/// A batch that may be stored. It still points into the request's frame.
#[derive(Clone, Debug)]
pub struct Checked {
    header: Header,
    batch: Bytes,
}

impl Checked {
    /// A batch that the broker has built itself, perhaps in the name of a producer's id and epoch. It has no sequences.
    pub fn own(builder: Builder, producer: Option<(i64, i16)>) -> Self {
        let batch = builder.finish(producer.map(|(id, epoch)| (id, epoch, -1)));
        Self { header: Header::of(&batch).expect("a built batch has a header").clone(), batch }
    }

    /// The producer's header, with the max timestamp that the records really have.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The same records in the codec that their topic wants. They too must fit `max_batch_bytes`.
    pub fn recompress(
        self,
        compression: Compression,
        level: Option<i32>,
        max_batch_bytes: usize,
    ) -> Result<Self, Rejection> {
        if self.header.compression() == Some(compression) {
            return Ok(self);
        }
        let batch = rewrite::recompress(&self.header, &self.batch[HEADER_BYTES..], compression, level)?;
        if batch.len() > max_batch_bytes {
            let message = format!(
                "In the topic's compression.type the batch has {} bytes, more than {max_batch_bytes}",
                batch.len()
            );
            return Err(Rejection::new(ResponseError::MessageTooLarge, message));
        }
        Ok(Self { header: record::open(&batch)?.0.clone(), batch })
    }

    /// The batch as it is stored, in an allocation of its own and of its exact size.
    pub fn stamp(&self, base_offset: i64, leader_epoch: i32, log_append_time: Option<i64>) -> Bytes {
        let mut header = self.header.clone();
        header.base_offset.set(base_offset);
        header.leader_epoch.set(leader_epoch);
        if let Some(now_ms) = log_append_time {
            header.set_max_timestamp(now_ms, true);
        }
        let (sent_header, payload) = self.batch.split_at(HEADER_BYTES);
        let mut stamped = [header.as_bytes(), payload].concat();
        if header::checksummed(header.as_bytes()) != header::checksummed(sent_header) {
            header::seal(&mut stamped);
        }
        stamped.into()
    }
}

/// Checks the records that a Produce request holds for one partition.
pub fn check(mut records: Bytes, rules: &Rules) -> Result<Checked, Rejection> {
    let size = only_batch_size(&records)?;
    records.truncate(size);
    let (header, payload) = record::open(&records)?;
    check_envelope(header, &records, rules)?;
    check_header(header).map_err(Rejection::of_contents)?;
    let max_timestamp = check_records(header, payload, rules).map_err(Rejection::of_contents)?;
    if size > rules.segment_bytes {
        let message = format!("The batch has {size} bytes, more than segment.bytes ({})", rules.segment_bytes);
        return Err(Rejection::new(ResponseError::RecordListTooLarge, message));
    }
    let mut header = header.clone();
    header.set_max_timestamp(max_timestamp, false);
    // Only compaction may say when a tombstone goes.
    header.set_has_horizon(false);
    Ok(Checked { header, batch: records })
}

/// Like Kafka, this passes over bytes after the batch that do not make up another one.
fn only_batch_size(records: &[u8]) -> Result<usize, Rejection> {
    let (size, magic) = next_batch(records)?.ok_or_else(|| Rejection::invalid("The records hold no whole batch"))?;
    if magic != MAGIC {
        return Err(Rejection::invalid(format!("The batch is in format {magic}; only format {MAGIC} is accepted")));
    }
    if next_batch(&records[size..])?.is_some() {
        return Err(Rejection::invalid("The records hold more than one batch"));
    }
    Ok(size)
}

/// The size and format of the whole batch that `bytes` start with. All formats keep both in the same places.
fn next_batch(bytes: &[u8]) -> Result<Option<(usize, i8)>, Rejection> {
    let Some(&[.., a, b, c, d]) = bytes.first_chunk::<PREFIX_BYTES>() else { return Ok(None) };
    let length = i32::from_be_bytes([a, b, c, d]);
    if length < SHORTEST_LENGTH {
        return Err(Rejection::corrupt(format!("A batch cannot have a length of {length}")));
    }
    let size = PREFIX_BYTES + length as usize;
    match bytes.get(offset_of!(Header, magic)).map(|magic| magic.cast_signed()) {
        Some(magic @ 0..=MAGIC) => Ok((size <= bytes.len()).then_some((size, magic))),
        Some(magic) => Err(Rejection::corrupt(format!("There is no batch format {magic}"))),
        None => Ok(None),
    }
}

fn check_envelope(header: &Header, batch: &[u8], rules: &Rules) -> Result<(), Rejection> {
    if header.compression() == Some(Compression::Zstd) && rules.produce_version < FIRST_VERSION_WITH_ZSTD {
        let message = format!("zstd needs Produce version {FIRST_VERSION_WITH_ZSTD} or later");
        Err(Rejection::new(ResponseError::UnsupportedCompressionType, message))
    } else if header.base_offset() != 0 {
        Err(Rejection::invalid(format!("The batch's base offset is {}, not 0", header.base_offset())).of_contents())
    } else if batch.len() > rules.max_batch_bytes {
        let (size, limit) = (batch.len(), rules.max_batch_bytes);
        let message = format!("The batch has {size} bytes, more than max.message.bytes ({limit})");
        Err(Rejection::new(ResponseError::MessageTooLarge, message))
    } else if header.crc.get() != header::checksum(batch) {
        Err(Rejection::corrupt("The batch does not match its CRC"))
    } else {
        Ok(())
    }
}

fn check_header(header: &Header) -> Result<(), Rejection> {
    let (count, last_delta) = (header.record_count(), header.last_offset_delta());
    if count < 1 || last_delta != count - 1 {
        Err(Rejection::invalid(format!("The batch claims {count} records and a last offset delta of {last_delta}")))
    } else if header.is_control() {
        Err(Rejection::invalid("Clients may not write control batches"))
    } else if header.producer_id() >= 0 && header.base_sequence() < 0 {
        Err(Rejection::invalid(format!("The batch has a producer id and the sequence {}", header.base_sequence())))
    } else {
        Ok(())
    }
}

/// Returns the largest timestamp. The header's is not to be trusted: older releases of sarama leave it unset.
fn check_records(header: &Header, payload: &[u8], rules: &Rules) -> Result<i64, Rejection> {
    let timestamps = rules.allowed_timestamps();
    let mut max_timestamp = NO_TIMESTAMP;
    let mut rejection = None;
    let mut index = 0;
    record::walk(header, payload, |record| {
        max_timestamp = max_timestamp.max(record.timestamp);
        let flaw = if record.offset != i64::from(index) {
            Some(Flaw::Offset)
        } else if rules.require_keys && record.key.is_none() {
            Some(Flaw::NoKey)
        } else if rules.log_append_time || record.timestamp == NO_TIMESTAMP {
            header.has_log_append_time().then_some(Flaw::TimestampType)
        } else {
            (!timestamps.contains(&record.timestamp)).then_some(Flaw::Timestamp)
        };
        if let Some(flaw) = flaw {
            flaw.report(index, &record, rules, &mut rejection);
        }
        index += 1;
        ControlFlow::Continue(())
    })?;
    rejection.map_or(Ok(max_timestamp), Err)
}

impl Rules {
    fn allowed_timestamps(&self) -> RangeInclusive<i64> {
        self.now_ms.saturating_sub(self.timestamp_before_max_ms)
            ..=self.now_ms.saturating_add(self.timestamp_after_max_ms)
    }
}

/// What can be wrong with a well-formed record.
#[derive(Clone, Copy)]
enum Flaw {
    Offset,
    NoKey,
    Timestamp,
    TimestampType,
}

impl Flaw {
    #[cold]
    fn report(self, index: i32, record: &Record<'_>, rules: &Rules, rejection: &mut Option<Rejection>) {
        let reason = || self.describe(record, rules);
        let rejection = rejection.get_or_insert_with(|| Rejection::invalid(format!("Record {index}: {}", reason())));
        if matches!(self, Self::Timestamp | Self::TimestampType) {
            rejection.error = ResponseError::InvalidTimestamp;
        }
        if rejection.records.len() < MAX_RECORD_ERRORS {
            rejection.records.push((index, reason()));
        }
    }

    fn describe(self, record: &Record<'_>, rules: &Rules) -> String {
        match self {
            Self::Offset => format!("The offset delta {} is not the record's place in the batch", record.offset),
            Self::NoKey => "A compacted topic takes no record without a key".into(),
            Self::Timestamp => {
                let (earliest, latest) = rules.allowed_timestamps().into_inner();
                format!("The timestamp {} is not between {earliest} and {latest}", record.timestamp)
            }
            Self::TimestampType => "Only a broker may set the timestamp type to LogAppendTime".into(),
        }
    }
}
