//! The fixed fields at the start of a batch.

use std::mem::offset_of;

use zerocopy::big_endian::{I16, I32, I64, U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Compression;
use crate::crc32c;

pub const HEADER_BYTES: usize = size_of::<Header>();
const _: () = assert!(HEADER_BYTES == 61);

/// The base offset and the length, which the length does not count.
pub(super) const PREFIX_BYTES: usize = offset_of!(Header, leader_epoch);
pub(super) const MAGIC: i8 = 2;

const COMPRESSION: u16 = 0b111;
const LOG_APPEND_TIME: u16 = 1 << 3;
pub(super) const TRANSACTIONAL: u16 = 1 << 4;
pub(super) const CONTROL: u16 = 1 << 5;
const DELETE_HORIZON: u16 = 1 << 6;

#[derive(Clone, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Header {
    pub(super) base_offset: I64,
    pub(super) length: I32,
    pub(super) leader_epoch: I32,
    pub(super) magic: i8,
    pub(super) crc: U32,
    pub(super) attributes: U16,
    pub(super) last_offset_delta: I32,
    pub(super) base_timestamp: I64,
    pub(super) max_timestamp: I64,
    pub(super) producer_id: I64,
    pub(super) producer_epoch: I16,
    pub(super) base_sequence: I32,
    pub(super) record_count: I32,
}

impl Header {
    /// The header that `bytes` start with; the rest of the batch may be missing. `None` if they are too few, are in
    /// another format, or claim a batch that is shorter than its header.
    pub fn of(bytes: &[u8]) -> Option<&Self> {
        let (header, _) = Self::ref_from_prefix(bytes).ok()?;
        (header.magic == MAGIC && header.length.get() >= (HEADER_BYTES - PREFIX_BYTES) as i32).then_some(header)
    }

    pub fn base_offset(&self) -> i64 {
        self.base_offset.get()
    }

    /// The size of the whole batch, this header included.
    pub fn total_bytes(&self) -> usize {
        PREFIX_BYTES + self.length.get().cast_unsigned() as usize
    }

    pub fn leader_epoch(&self) -> i32 {
        self.leader_epoch.get()
    }

    pub fn last_offset_delta(&self) -> i32 {
        self.last_offset_delta.get()
    }

    pub fn record_count(&self) -> i32 {
        self.record_count.get()
    }

    pub fn base_timestamp(&self) -> i64 {
        self.base_timestamp.get()
    }

    pub fn max_timestamp(&self) -> i64 {
        self.max_timestamp.get()
    }

    pub fn producer_id(&self) -> i64 {
        self.producer_id.get()
    }

    pub fn producer_epoch(&self) -> i16 {
        self.producer_epoch.get()
    }

    pub fn base_sequence(&self) -> i32 {
        self.base_sequence.get()
    }

    /// The sequence of the last record, which wraps from `i32::MAX` to 0. It is -1 in a batch without sequences.
    pub fn last_sequence(&self) -> i32 {
        match self.base_sequence() {
            ..0 => -1,
            base => base.wrapping_add(self.last_offset_delta()) & i32::MAX,
        }
    }

    /// `None` if the id of the codec is unknown.
    pub fn compression(&self) -> Option<Compression> {
        Compression::ALL.get(usize::from(self.attributes.get() & COMPRESSION)).copied()
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes.get() & TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes.get() & CONTROL != 0
    }

    /// Whether the max timestamp is the broker's clock, and stands for the timestamp of every record.
    pub fn has_log_append_time(&self) -> bool {
        self.attributes.get() & LOG_APPEND_TIME != 0
    }

    /// From when compaction may drop the batch's tombstones. It stands in the place of the base timestamp.
    pub fn delete_horizon_ms(&self) -> Option<i64> {
        (self.attributes.get() & DELETE_HORIZON != 0).then(|| self.base_timestamp())
    }

    /// Whether the base timestamp is a delete horizon.
    pub(super) fn set_has_horizon(&mut self, has_horizon: bool) {
        self.attributes.set(self.attributes.get() & !DELETE_HORIZON | if has_horizon { DELETE_HORIZON } else { 0 });
    }

    pub(super) fn set_compression(&mut self, compression: Compression) {
        self.attributes.set(self.attributes.get() & !COMPRESSION | compression as u16);
    }

    pub(super) fn set_max_timestamp(&mut self, timestamp: i64, is_log_append_time: bool) {
        let timestamp_type = if is_log_append_time { LOG_APPEND_TIME } else { 0 };
        self.attributes.set(self.attributes.get() & !LOG_APPEND_TIME | timestamp_type);
        self.max_timestamp.set(timestamp);
    }
}

/// The part of a batch that its CRC covers. The base offset and the leader epoch lie outside it.
pub(super) fn checksummed(batch: &[u8]) -> &[u8] {
    &batch[offset_of!(Header, attributes)..]
}

pub(super) fn checksum(batch: &[u8]) -> u32 {
    crc32c(0, checksummed(batch))
}

/// Gives `batch` the CRC of its present bytes.
pub(super) fn seal(batch: &mut [u8]) {
    let crc = checksum(batch);
    batch[offset_of!(Header, crc)..offset_of!(Header, attributes)].copy_from_slice(&crc.to_be_bytes());
}
