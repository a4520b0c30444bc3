//! Record batches in Kafka's format 2: reading, checking, stamping and building them.

mod builder;
mod check;
mod header;
mod marker;
mod record;
mod rejection;
mod rewrite;
mod varint;

use bytes::Bytes;

pub use crate::compression::{Compression, MAX_DECOMPRESSED_BYTES};
pub use builder::Builder;
pub use check::{Checked, Rules, check};
pub use header::{HEADER_BYTES, Header};
pub use marker::read_marker;
pub use record::{Record, first_at_or_after, for_each_record};
pub use rejection::{MAX_RECORD_ERRORS, Rejection};
pub use rewrite::retain;

/// Whether `bytes` are exactly one batch, with the right length, format and CRC.
pub fn is_intact(bytes: &[u8]) -> bool {
    Header::of(bytes)
        .is_some_and(|header| header.total_bytes() == bytes.len() && header.crc.get() == header::checksum(bytes))
}

/// The whole batches at the start of `bytes`. Brokers may cut the last batch of a fetch short; that one is left out.
pub fn split(mut bytes: Bytes) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        let length = Header::of(&bytes)?.total_bytes();
        (length <= bytes.len()).then(|| bytes.split_to(length))
    })
}
