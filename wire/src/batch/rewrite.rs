//! Rewrites a batch: with fewer records for compaction, or in another codec. Offsets and sequences stay as they are.

use std::ops::ControlFlow;

use bytes::Bytes;
use zerocopy::IntoBytes;

use super::header::{self, PREFIX_BYTES};
use super::{Compression, HEADER_BYTES, Header, MAX_DECOMPRESSED_BYTES, Record, Rejection, record};
use crate::compression::Fault;

/// The batch with only the records that `keep` wants, which may be none.
///
/// A batch that keeps a tombstone or a marker gets `horizon_ms` as the time from which that may go, unless it has one
/// (KIP-534).
pub fn retain(batch: &Bytes, horizon_ms: i64, mut keep: impl FnMut(&Record<'_>) -> bool) -> Result<Bytes, Rejection> {
    let (old, payload) = record::open(batch)?;
    let (mut kept, mut has_tombstone, mut timestamps) = (Vec::new(), false, None);
    record::walk(old, payload, |record| {
        let is_kept = keep(&record);
        if is_kept {
            has_tombstone |= record.value.is_none() || old.is_control();
            let (_, max) = timestamps.get_or_insert((record.timestamp, record.timestamp));
            *max = record.timestamp.max(*max);
        }
        kept.push(is_kept);
        ControlFlow::Continue(())
    })?;
    let horizon_ms = has_tombstone.then(|| old.delete_horizon_ms().unwrap_or(horizon_ms));
    if !kept.contains(&false) && horizon_ms == old.delete_horizon_ms() {
        return Ok(batch.clone());
    }

    let mut new = old.clone();
    new.set_has_horizon(horizon_ms.is_some());
    new.record_count.set(kept.iter().copied().map(i32::from).sum());
    let Some((first, max)) = timestamps else {
        new.base_timestamp.set(-1);
        return Ok(assemble(new, Compression::None, None, &[]));
    };
    if !old.has_log_append_time() {
        new.max_timestamp.set(max);
    }
    let compression = old.compression().unwrap_or_default();
    new.base_timestamp.set(horizon_ms.unwrap_or(first));
    let mut plain = encode(old, payload, &kept, new.base_timestamp())?;
    if !is_readable(compression, &plain) {
        // Timestamps grow with their distance from the base, and from the old one they did fit. Tombstones then stay.
        new.base_timestamp = old.base_timestamp;
        new.set_has_horizon(has_tombstone && old.delete_horizon_ms().is_some());
        plain = encode(old, payload, &kept, old.base_timestamp())?;
    }
    Ok(assemble(new, compression, None, &plain))
}

pub(super) fn recompress(
    header: &Header,
    payload: &[u8],
    compression: Compression,
    level: Option<i32>,
) -> Result<Bytes, Rejection> {
    let rewrite = |plain: &[u8]| {
        is_readable(compression, plain)
            .then(|| assemble(header.clone(), compression, level, plain))
            .ok_or(Fault::TooLarge)
    };
    let rewritten = header.compression().unwrap_or_default().with_decompressed(payload, rewrite);
    rewritten.flatten().map_err(Rejection::of_decompression)
}

/// A stored batch that we refuse to decompress would stop compaction and searches by time for good.
fn is_readable(compression: Compression, plain: &[u8]) -> bool {
    compression == Compression::None || plain.len() <= MAX_DECOMPRESSED_BYTES
}

fn encode(header: &Header, payload: &[u8], kept: &[bool], base_timestamp: i64) -> Result<Vec<u8>, Rejection> {
    let (mut plain, mut kept) = (Vec::new(), kept.iter());
    record::walk(header, payload, |record| {
        if kept.next() == Some(&true) {
            record.write(header.base_offset(), base_timestamp, &mut plain);
        }
        ControlFlow::Continue(())
    })?;
    Ok(plain)
}

fn assemble(mut header: Header, compression: Compression, level: Option<i32>, plain: &[u8]) -> Bytes {
    let mut batch = vec![0; HEADER_BYTES];
    compression.compress_at(level, plain, &mut batch);
    header.set_compression(compression);
    header.length.set(i32::try_from(batch.len() - PREFIX_BYTES).expect("a batch is under 2 GiB"));
    batch[..HEADER_BYTES].copy_from_slice(header.as_bytes());
    header::seal(&mut batch);
    batch.into()
}
