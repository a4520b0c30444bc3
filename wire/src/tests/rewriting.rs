//! Batches with fewer records, or in another codec.

use bytes::Bytes;

use super::{JAVA_BATCHES, NOW, RULES, at, batch_at, edited, map_records};
use crate::ResponseError::{InvalidRecord, MessageTooLarge};
use crate::batch::{self, Builder, Compression, HEADER_BYTES, Header, MAX_DECOMPRESSED_BYTES, Rejection};

const HORIZON: i64 = 1 << 40;

fn header(batch: &[u8]) -> &Header {
    assert!(batch::is_intact(batch));
    Header::of(batch).unwrap()
}

/// All that a consumer sees of each record.
fn contents(batch: &[u8]) -> Vec<String> {
    map_records(batch, |record| format!("{record:?}"))
}

fn retain(batch: &Bytes, horizon_ms: i64, offsets: &[i64]) -> Bytes {
    batch::retain(batch, horizon_ms, |record| offsets.contains(&record.offset)).unwrap()
}

fn recompress(batch: &Bytes, compression: Compression, level: Option<i32>) -> Result<Bytes, Rejection> {
    Ok(batch::check(batch.clone(), &RULES)?.recompress(compression, level, usize::MAX)?.stamp(0, 0, None))
}

/// Offsets 10 to 13, of which 11 is a tombstone and 12 has an empty value.
fn stored(compression: Compression, log_append_time: Option<i64>) -> Bytes {
    let mut builder = Builder::new(compression);
    for (timestamp, value) in [(500, Some("a")), (-1, None), (900, Some("")), (700, Some("b"))] {
        builder.push(timestamp, Some(b"key"), value.map(str::as_bytes));
    }
    batch::check(builder.finish(Some((7, 3, 40))), &RULES).unwrap().stamp(10, 5, log_append_time)
}

#[test]
fn any_choice_of_records_is_kept_as_it_was_in_a_batch_that_spans_the_same_offsets_and_sequences() {
    let ours = Compression::ALL.into_iter().flat_map(|codec| [stored(codec, None), stored(codec, Some(NOW))]);
    let identity = |it: &Header| {
        let producer = (it.producer_id(), it.producer_epoch(), it.base_sequence());
        (it.base_offset(), it.last_offset_delta(), it.leader_epoch(), it.has_log_append_time(), producer)
    };
    for old in ours.chain(JAVA_BATCHES.map(Bytes::from_static)) {
        let records = map_records(&old, |it| (it.offset, it.timestamp, it.value.is_none(), format!("{it:?}")));
        for (choice, horizon_ms) in (0..1 << records.len()).flat_map(|choice| [(choice, HORIZON), (choice, i64::MAX)]) {
            let kept = || (0..).zip(&records).filter(|(place, _)| choice >> place & 1 == 1).map(|(_, record)| record);
            let new = retain(&old, horizon_ms, &Vec::from_iter(kept().map(|record| record.0)));
            assert_eq!(contents(&new), Vec::from_iter(kept().map(|record| record.3.clone())));

            let (old, new) = (header(&old), header(&new));
            assert_eq!(identity(new), identity(old));
            assert_eq!(new.max_timestamp(), kept().map(|record| record.1).max().unwrap_or(old.max_timestamp()));
            assert_eq!(new.delete_horizon_ms(), kept().any(|record| record.2).then_some(horizon_ms));
            assert_eq!(new.compression(), if choice == 0 { Some(Compression::None) } else { old.compression() });
        }
    }
}

#[test]
fn a_horizon_is_set_once_and_goes_with_the_last_tombstone() {
    let stamped = retain(&stored(Compression::Lz4, None), HORIZON, &[10, 11, 12, 13]);
    let horizon_with = |offsets: &[i64]| header(&retain(&stamped, HORIZON + 1, offsets)).delete_horizon_ms();
    assert_eq!([&[11][..], &[10, 12], &[]].map(horizon_with), [Some(HORIZON), None, None]);
}

#[test]
fn a_batch_that_loses_nothing_is_not_copied() {
    for offsets in [&[10, 13][..], &[11], &[]] {
        let once = retain(&stored(Compression::Gzip, None), HORIZON, offsets);
        assert_eq!(retain(&once, HORIZON + 1, offsets).as_ptr(), once.as_ptr());
    }
}

#[test]
fn a_batch_that_miscounts_its_records_is_refused() {
    for count in [-1, 0, 3, 5, i32::MAX] {
        let odd = edited(&stored(Compression::None, None), at::RECORD_COUNT, &count.to_be_bytes());
        assert_eq!(batch::retain(&odd, HORIZON, |_| true).unwrap_err().error, InvalidRecord, "{count}");
    }
}

/// A value and a tombstone, which together take this much before compression.
fn huge(compression: Compression, bytes: usize) -> Bytes {
    let mut builder = Builder::new(compression);
    builder.push(NOW, Some(b"a"), Some(&vec![0; bytes - 22]));
    builder.push(NOW, Some(b"b"), None);
    assert_eq!(builder.len_bytes(), HEADER_BYTES + bytes);
    builder.finish(None)
}

#[test]
fn no_rewrite_gives_a_batch_that_is_too_large_to_decompress() {
    let full = retain(&huge(Compression::Zstd, MAX_DECOMPRESSED_BYTES), HORIZON, &[0, 1]);
    assert_eq!(map_records(&full, |record| record.timestamp), [NOW; 2]);
    assert_eq!(header(&full).delete_horizon_ms(), None);

    let plain = huge(Compression::None, MAX_DECOMPRESSED_BYTES + 1);
    assert_eq!(recompress(&plain, Compression::Zstd, None).unwrap_err().error, MessageTooLarge);
}

#[test]
fn records_are_the_same_in_any_other_codec() {
    for (from, to) in Compression::ALL.into_iter().flat_map(|from| Compression::ALL.map(|to| (from, to))) {
        let old = batch_at(from, &[5, 9, 7]);
        let new = recompress(&old, to, None).unwrap();
        assert_eq!((contents(&new), header(&new).compression()), (contents(&old), Some(to)));
    }
}

#[test]
fn a_higher_level_gives_a_smaller_batch() {
    let mut builder = Builder::new(Compression::None);
    for number in 0..2000_u64 {
        builder.push(NOW, None, Some(format!("order {} for customer {}", number.pow(3) % 977, number % 89).as_bytes()));
    }
    let old = builder.finish(None);
    let size = |compression, level| {
        let new = recompress(&old, compression, level).unwrap();
        assert_eq!(contents(&new), contents(&old));
        new.len()
    };
    let (gzip, zstd) = (|level| size(Compression::Gzip, level), |level| size(Compression::Zstd, level));
    assert!(gzip(Some(9)) < gzip(Some(1)));
    assert_eq!(gzip(Some(-1)), gzip(None));
    assert!(zstd(Some(12)) < zstd(Some(-5)) && zstd(Some(-5)) < zstd(Some(-131_072)));
    assert_eq!(zstd(Some(22)), zstd(Some(12)));
}
