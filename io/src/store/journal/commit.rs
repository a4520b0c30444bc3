//! The header that starts each commit, on a block boundary.

use quoll_wire::crc32c;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

const MAGIC: [u8; 2] = *b"QJ";
const VERSION: u16 = 1;
const CRC_BYTES: usize = 4;
pub(super) const HEADER_BYTES: usize = size_of::<Header>();

/// Where a commit belongs. It is part of the header's CRC, so the leftovers in a recycled file are invalid.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) salt: u64,
    pub(super) shard: usize,
    pub(super) file: u64,
    pub(super) position: u64,
}

/// What the next commit must carry to continue the chain.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Link {
    pub(super) sequence: u64,
    previous_crc: u32,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Header {
    crc: U32,
    magic: [u8; 2],
    version: U16,
    sequence: U64,
    /// Recovery needs no file before this one.
    pub(super) oldest_file: U64,
    /// The place's file number and position, mixed with the salt.
    stamp: U64,
    body_len: U64,
    body_crc: U32,
    previous_crc: U32,
}

impl Header {
    pub(super) fn new(place: Place, link: Link, oldest_file: u64, body: &[u8]) -> Self {
        let mut header = Self {
            crc: U32::ZERO,
            magic: MAGIC,
            version: VERSION.into(),
            sequence: link.sequence.into(),
            oldest_file: oldest_file.into(),
            stamp: place.stamp().into(),
            body_len: (body.len() as u64).into(),
            body_crc: crc32c(0, body).into(),
            previous_crc: link.previous_crc.into(),
        };
        header.crc = header.checksum(place).into();
        header
    }

    /// The header that was written at `place` for this use of the file, if `bytes` start with one.
    pub(super) fn at(place: Place, bytes: &[u8]) -> Option<&Self> {
        let (header, _) = Self::ref_from_prefix(bytes).ok()?;
        let is_ours = header.magic == MAGIC && header.version == VERSION && header.stamp == place.stamp();
        (is_ours && header.crc == header.checksum(place)).then_some(header)
    }

    /// The body, if the `bytes` that start with this header hold all of it intact.
    pub(super) fn body<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let body = bytes.get(HEADER_BYTES..)?.get(..usize::try_from(self.body_len.get()).ok()?)?;
        (self.body_crc == crc32c(0, body)).then_some(body)
    }

    pub(super) fn link(&self) -> Link {
        Link { sequence: self.sequence.get(), previous_crc: self.previous_crc.get() }
    }

    pub(super) fn next_link(&self) -> Link {
        Link { sequence: self.sequence.get().wrapping_add(1), previous_crc: self.crc.get() }
    }

    fn checksum(&self, place: Place) -> u32 {
        let seed = [place.shard as u64, place.file, place.position].map(U64::new);
        crc32c(crc32c(0, seed.as_bytes()), &self.as_bytes()[CRC_BYTES..])
    }
}

impl Place {
    fn stamp(self) -> u64 {
        self.salt ^ self.file.rotate_left(32) ^ self.position
    }
}
