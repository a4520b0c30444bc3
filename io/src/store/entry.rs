//! A log entry, and the frame that holds it in the journal and in segments.

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use quoll_core::ids::{GroupId, LogIndex, Offset, Term};
use quoll_wire::{batch, crc32c};
use zerocopy::little_endian::{I64, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::bounds::Bounded;

const VERSION: u8 = 1;
const CRC_BYTES: usize = 4;
pub(super) const HEADER_BYTES: usize = size_of::<Header>();
/// A batch's own CRC, which ends here, covers the rest of it. So record bytes are not hashed again when written.
const BATCH_CRC_END: usize = 21;
/// Enough for a batch's header and a transaction marker's record.
const STUB_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Kind {
    /// What a new leader appends first.
    Noop,
    /// One Kafka record batch. The only kind that uses up offsets.
    Batch,
    /// The group's next members.
    Membership,
    /// An order to the group's state machine.
    Command,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub index: LogIndex,
    pub term: Term,
    pub kind: Kind,
    /// A batch's base offset. For other kinds, the offset that the log had reached.
    pub offset: Offset,
    pub payload: Bytes,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    crc: U32,
    version: u8,
    kind: u8,
    /// 1 if padding follows, up to the next block.
    ends_extent: u8,
    reserved: u8,
    payload_len: U32,
    index: U64,
    term: U64,
    offset: I64,
}

impl Header {
    /// Seeded with the group, so that a write which lands in another partition's file is not taken for its own.
    fn checksum(&self, group: GroupId, payload: &[u8]) -> u32 {
        let covered = if self.kind == Kind::Batch as u8 { payload.len().min(BATCH_CRC_END) } else { payload.len() };
        crc32c(crc32c(group.0 as u32, &self.as_bytes()[CRC_BYTES..]), &payload[..covered])
    }
}

pub(super) enum Frame {
    Whole {
        entry: Entry,
        ends_extent: bool,
    },
    /// The frame is this long, and the bytes given are fewer.
    Cut(usize),
    Damaged,
}

impl Entry {
    /// Stands in for an entry that is lost.
    pub(super) fn filler(index: LogIndex, term: Term, offset: Offset) -> Self {
        Self { index, term, kind: Kind::Noop, offset, payload: Bytes::new() }
    }

    pub fn batch(&self) -> Option<&batch::Header> {
        (self.kind == Kind::Batch).then(|| batch::Header::of(&self.payload)).flatten()
    }

    /// The offset after this entry's last record.
    pub fn end_offset(&self) -> Offset {
        Offset(self.offset.0.saturating_add(self.batch().map_or(0, |batch| i64::from(batch.last_offset_delta()) + 1)))
    }

    /// False for a batch of which only the start is held. That is enough to apply it, but not to send it.
    pub fn is_whole(&self) -> bool {
        self.batch().is_none_or(|batch| batch.total_bytes() == self.payload.len())
    }

    pub(super) fn max_timestamp(&self) -> i64 {
        self.batch().map_or(-1, batch::Header::max_timestamp)
    }

    /// A copy that pins no read buffer, and holds only what applying needs.
    pub(super) fn stub(&self) -> Self {
        let len = if self.kind == Kind::Batch { self.payload.len().min(STUB_BYTES) } else { self.payload.len() };
        Self { payload: Bytes::copy_from_slice(&self.payload[..len]), ..*self }
    }

    pub(super) fn frame_bytes(&self) -> usize {
        HEADER_BYTES + self.payload.len()
    }

    pub(super) fn memory_bytes(&self) -> usize {
        2 * size_of::<Self>() + self.payload.len()
    }

    /// What precedes the payload.
    pub(super) fn frame_header(&self, group: GroupId, ends_extent: bool) -> [u8; HEADER_BYTES] {
        let mut header = Header {
            crc: U32::ZERO,
            version: VERSION,
            kind: self.kind as u8,
            ends_extent: ends_extent.into(),
            reserved: 0,
            payload_len: u32::try_from(self.payload.len()).expect("a request is below 2 GiB").into(),
            index: self.index.0.into(),
            term: self.term.0.into(),
            offset: self.offset.0.into(),
        };
        header.crc = header.checksum(group, &self.payload).into();
        zerocopy::transmute!(header)
    }

    /// Checks every byte of the frame that `bytes` starts with. The payload is a slice of them.
    pub(super) fn read_frame(group: GroupId, bytes: &Bytes) -> Frame {
        let Ok((header, rest)) = Header::ref_from_prefix(bytes) else { return Frame::Cut(HEADER_BYTES) };
        let (VERSION, Ok(kind)) = (header.version, borsh::from_slice(&[header.kind])) else { return Frame::Damaged };
        let len = header.payload_len.get() as usize;
        let Some(payload) = rest.get(..len) else { return Frame::Cut(HEADER_BYTES + len) };
        if header.crc != header.checksum(group, payload) || (kind == Kind::Batch && !batch::is_intact(payload)) {
            return Frame::Damaged;
        }
        let entry = Self {
            index: LogIndex(header.index.get()),
            term: Term(header.term.get()),
            kind,
            offset: Offset(header.offset.get()),
            payload: bytes.slice_ref(payload),
        };
        if entry.is_sound() { Frame::Whole { entry, ends_extent: header.ends_extent == 1 } } else { Frame::Damaged }
    }

    fn is_sound(&self) -> bool {
        (self.index.is_in_bounds() && self.term.is_in_bounds() && self.offset.is_in_bounds())
            && self.batch().is_none_or(|batch| batch.base_offset() == self.offset.0 && self.offset <= self.end_offset())
    }
}
