//! Rewrites a batch: with fewer records for compaction, or in another codec. Offsets and sequences stay as they are.

use std::ops::ControlFlow;

use bytes::Bytes;
use zerocopy::IntoBytes;

use super::header::{self, PREFIX_BYTES};
use super::{Compression, HEADER_BYTES, Header, Record, Rejection, record};

/// The batch with only the records that `keep` wants, which may be none.
///
/// A batch that keeps a tombstone gets `horizon_ms` as the time from which that may go, unless it has one (KIP-534).
pub fn retain(batch: &Bytes, horizon_ms: i64, mut keep: impl FnMut(&Record<'_>) -> bool) -> Result<Bytes, Rejection> {
    let (old, payload) = record::open(batch)?;
    let (mut kept, mut has_tombstone) = (Vec::new(), false);
    record::walk(old, payload, |record| {
        let is_kept = keep(&record);
        has_tombstone |= is_kept && record.value.is_none();
        kept.push(is_kept);
        ControlFlow::Continue(())
    })?;
    let horizon_ms = has_tombstone.then(|| old.delete_horizon_ms().unwrap_or(horizon_ms));
    if !kept.contains(&false) && horizon_ms == old.delete_horizon_ms() {
        return Ok(batch.clone());
    }

    let mut new = old.clone();
    new.set_has_horizon(horizon_ms.is_some());
    let (mut plain, mut timestamps, mut kept) = (Vec::new(), None, kept.into_iter());
    new.record_count.set(0);
    record::walk(old, payload, |record| {
        if kept.next() == Some(true) {
            let (base, max) = timestamps.get_or_insert((horizon_ms.unwrap_or(record.timestamp), record.timestamp));
            *max = record.timestamp.max(*max);
            record.write(old.base_offset(), *base, &mut plain);
            new.record_count += 1;
        }
        ControlFlow::Continue(())
    })?;
    let Some((base, max)) = timestamps else {
        new.base_timestamp.set(-1);
        return Ok(assemble(new, Compression::None, &[]));
    };
    new.base_timestamp.set(base);
    if !old.has_log_append_time() {
        new.max_timestamp.set(max);
    }
    Ok(assemble(new, old.compression().unwrap_or_default(), &plain))
}

pub(super) fn recompress(header: &Header, payload: &[u8], compression: Compression) -> Result<Bytes, Rejection> {
    let rewrite = |plain: &[u8]| assemble(header.clone(), compression, plain);
    header.compression().unwrap_or_default().with_decompressed(payload, rewrite).map_err(Rejection::of_decompression)
}

fn assemble(mut header: Header, compression: Compression, plain: &[u8]) -> Bytes {
    let mut batch = vec![0; HEADER_BYTES];
    compression.compress(plain, &mut batch);
    header.set_compression(compression);
    header.length.set(i32::try_from(batch.len() - PREFIX_BYTES).expect("a batch is under 2 GiB"));
    batch[..HEADER_BYTES].copy_from_slice(header.as_bytes());
    header::seal(&mut batch);
    batch.into()
}
