//! The crate's tests. They share one binary, and with it an allocator that measures them.

mod allocator;
mod batches;
mod compression;
mod fetch;
mod frames;
mod layouts;
mod mutation;
mod rewriting;
mod rules;

use std::ops::ControlFlow;

use bytes::Bytes;

use crate::batch::{self, Builder, Compression, HEADER_BYTES, Rules};
use crate::fuzzing::{api, every_version, recode_request, recode_response, sample, without_prefix};
use crate::{ResponseError, crc32c};

const NOW: i64 = 1000;

const RULES: Rules = Rules {
    produce_version: 13,
    max_batch_bytes: usize::MAX,
    segment_bytes: usize::MAX,
    require_keys: false,
    log_append_time: false,
    now_ms: NOW,
    timestamp_before_max_ms: i64::MAX,
    timestamp_after_max_ms: i64::MAX,
};

/// Where the fields of a batch header start, stated apart from the struct under test.
mod at {
    pub(super) const BASE_OFFSET: usize = 0;
    pub(super) const LENGTH: usize = 8;
    pub(super) const MAGIC: usize = 16;
    pub(super) const CRC: usize = 17;
    pub(super) const ATTRIBUTES: usize = 21;
    pub(super) const LAST_OFFSET_DELTA: usize = 23;
    pub(super) const MAX_TIMESTAMP: usize = 35;
    pub(super) const RECORD_COUNT: usize = 57;
}

/// The same three records in each codec, as the Java client of Kafka 4.4.0 writes them.
const JAVA_BATCHES: [&[u8]; 5] = [
    include_bytes!("java/none.batch"),
    include_bytes!("java/gzip.batch"),
    include_bytes!("java/snappy.batch"),
    include_bytes!("java/lz4.batch"),
    include_bytes!("java/zstd.batch"),
];

fn batch_at(compression: Compression, timestamps: &[i64]) -> Bytes {
    let mut builder = Builder::new(compression);
    timestamps.iter().for_each(|&timestamp| builder.push(timestamp, Some(b"key"), Some(b"value")));
    builder.finish(None)
}

/// Gives a batch the right length and CRC.
fn resealed(mut batch: Vec<u8>) -> Bytes {
    let length = batch.len() as i32 - 12;
    batch[at::LENGTH..][..4].copy_from_slice(&length.to_be_bytes());
    let crc = crc32c(0, &batch[at::ATTRIBUTES..]);
    batch[at::CRC..][..4].copy_from_slice(&crc.to_be_bytes());
    batch.into()
}

fn overwritten(batch: &[u8], place: usize, field: &[u8]) -> Vec<u8> {
    let mut batch = batch.to_vec();
    batch[place..][..field.len()].copy_from_slice(field);
    batch
}

fn edited(batch: &[u8], place: usize, field: &[u8]) -> Bytes {
    resealed(overwritten(batch, place, field))
}

/// A batch that claims one record, and has `payload` after its header.
fn batch_around(compression: Compression, payload: &[u8]) -> Bytes {
    resealed([&batch_at(compression, &[NOW])[..HEADER_BYTES], payload].concat())
}

fn verdict(records: impl Into<Bytes>, rules: &Rules) -> Result<(), ResponseError> {
    batch::check(records.into(), rules).map(drop).map_err(|rejection| rejection.error)
}

fn map_records<T>(batch: &[u8], mut map: impl FnMut(batch::Record<'_>) -> T) -> Vec<T> {
    let mut mapped = Vec::new();
    let visit = |record: batch::Record<'_>| {
        mapped.push(map(record));
        ControlFlow::Continue(())
    };
    batch::for_each_record(batch, visit).unwrap();
    mapped
}
