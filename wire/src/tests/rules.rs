//! Each rule that a producer's batch has to meet, and the code that it gets otherwise.

use bytes::Bytes;

use super::{NOW, RULES, at, batch_around, batch_at, edited, overwritten, verdict};
use crate::ResponseError::{
    CorruptMessage, InvalidRecord, InvalidTimestamp, MessageTooLarge, RecordListTooLarge, UnsupportedCompressionType,
};
use crate::batch::{self, Builder, Compression, MAX_RECORD_ERRORS, Rules};

fn good() -> Bytes {
    batch_at(Compression::None, &[NOW; 3])
}

fn indexes_at_fault(batch: Bytes, rules: &Rules) -> Vec<i32> {
    batch::check(batch, rules).unwrap_err().records.into_iter().map(|(index, _)| index).collect()
}

#[test]
fn there_is_exactly_one_whole_batch() {
    assert_eq!(verdict(good(), &RULES), Ok(()));
    assert_eq!(verdict([good(), good()].concat(), &RULES), Err(InvalidRecord));
    for length in 0..good().len() {
        assert_eq!(verdict(good().slice(..length), &RULES), Err(InvalidRecord), "{length} bytes");
    }
}

#[test]
fn the_start_of_a_second_batch_is_dropped() {
    let checked = batch::check([good(), good().slice(..70)].concat().into(), &RULES).unwrap();
    assert_eq!(checked.stamp(0, -1, None), good());
}

#[test]
fn only_format_2_is_accepted() {
    for (magic, error) in [(0, InvalidRecord), (1, InvalidRecord), (3, CorruptMessage), (0xff, CorruptMessage)] {
        assert_eq!(verdict(edited(&good(), at::MAGIC, &[magic]), &RULES), Err(error), "format {magic}");
    }
}

#[test]
fn a_bad_crc_or_an_impossible_length_is_corruption() {
    assert_eq!(verdict(overwritten(&good(), 70, b"!"), &RULES), Err(CorruptMessage));
    for length in [i32::MIN, -1, 0, 13, 14, 48] {
        let batch = overwritten(&good(), at::LENGTH, &length.to_be_bytes());
        assert_eq!(verdict(batch[..12 + length.max(14) as usize].to_vec(), &RULES), Err(CorruptMessage), "{length}");
    }
}

#[test]
fn zstd_needs_version_7_and_codecs_must_be_known() {
    let zstd = batch_at(Compression::Zstd, &[NOW]);
    assert_eq!(verdict(zstd.clone(), &Rules { produce_version: 6, ..RULES }), Err(UnsupportedCompressionType));
    assert_eq!(verdict(zstd, &Rules { produce_version: 7, ..RULES }), Ok(()));
    assert_eq!(verdict(edited(&good(), at::ATTRIBUTES, &[0, 5]), &RULES), Err(UnsupportedCompressionType));
}

#[test]
fn size_limits_apply_to_the_batch_as_stored() {
    let batch = batch_at(Compression::Gzip, &[NOW; 1000]);
    let size = batch.len();
    let with =
        |max_batch_bytes, segment_bytes| verdict(batch.clone(), &Rules { max_batch_bytes, segment_bytes, ..RULES });
    assert_eq!(with(size, size), Ok(()));
    assert_eq!(with(size - 1, size - 1), Err(MessageTooLarge));
    assert_eq!(with(size, size - 1), Err(RecordListTooLarge));
}

#[test]
fn offsets_start_at_zero_and_match_the_count() {
    assert_eq!(verdict(edited(&good(), at::BASE_OFFSET, &1i64.to_be_bytes()), &RULES), Err(InvalidRecord));
    for (count, last_delta) in [(3, 1), (3, 3), (2, 1), (4, 3), (0, -1), (i32::MIN, i32::MAX), (i32::MAX, i32::MAX - 1)]
    {
        let batch = overwritten(&good(), at::RECORD_COUNT, &count.to_be_bytes());
        let batch = edited(&batch, at::LAST_OFFSET_DELTA, &last_delta.to_be_bytes());
        assert_eq!(verdict(batch, &RULES), Err(InvalidRecord), "{count} records, last delta {last_delta}");
    }
    assert_eq!(verdict(Builder::new(Compression::None).finish(None), &RULES), Err(InvalidRecord));
}

#[test]
fn clients_write_no_control_batches() {
    assert_eq!(verdict(edited(&good(), at::ATTRIBUTES, &[0, 0x30]), &RULES), Err(InvalidRecord));
}

#[test]
fn a_producer_id_comes_with_a_sequence() {
    for (sequence, expected) in [(0, Ok(())), (-1, Err(InvalidRecord))] {
        let mut builder = Builder::new(Compression::None);
        builder.push(NOW, None, None);
        assert_eq!(verdict(builder.finish(Some((0, 0, sequence))), &RULES), expected);
    }
}

#[test]
fn malformed_records_are_refused_in_every_codec() {
    // Length, attributes, timestamp delta, offset delta, key, value, header count, headers. All but one are zigzag.
    let cases: [(&str, &[u8]); 11] = [
        ("none", &[12, 0, 0, 0, 1, 1, 0]),
        ("offset delta of 1", &[12, 0, 0, 2, 1, 1, 0]),
        ("null record", &[1]),
        ("length beyond the batch", &[14, 0, 0, 0, 1, 1, 0]),
        ("byte after the headers", &[14, 0, 0, 0, 1, 1, 0, 0]),
        ("byte after the records", &[12, 0, 0, 0, 1, 1, 0, 0]),
        ("key length of -2", &[12, 0, 0, 0, 3, 1, 0]),
        ("value beyond the record", &[12, 0, 0, 0, 1, 4, 0]),
        ("negative header count", &[12, 0, 0, 0, 1, 1, 1]),
        ("huge header count", &[20, 0, 0, 0, 1, 1, 0xfe, 0xff, 0xff, 0xff, 0x0f]),
        ("null header key", &[16, 0, 0, 0, 1, 1, 2, 1, 1]),
    ];
    for compression in Compression::ALL {
        for (fault, record) in cases {
            let mut payload = Vec::new();
            compression.compress(record, &mut payload);
            let expected = if fault == "none" { Ok(()) } else { Err(InvalidRecord) };
            assert_eq!(verdict(batch_around(compression, &payload), &RULES), expected, "{fault}, {compression:?}");
        }
    }
}

#[test]
fn a_compacted_topic_takes_empty_keys_but_no_null_ones() {
    let mut builder = Builder::new(Compression::Snappy);
    [Some(&b""[..]), None, Some(b"key"), None].into_iter().for_each(|key| builder.push(NOW, key, None));
    let (batch, compacted) = (builder.finish(None), Rules { require_keys: true, ..RULES });
    assert_eq!(verdict(batch.clone(), &RULES), Ok(()));
    assert_eq!(verdict(batch.clone(), &compacted), Err(InvalidRecord));
    assert_eq!(indexes_at_fault(batch, &compacted), [1, 3]);
}

#[test]
fn timestamps_are_near_the_clock_or_absent() {
    let strict = Rules { timestamp_before_max_ms: 10, timestamp_after_max_ms: 20, ..RULES };
    let batch = batch_at(Compression::None, &[NOW - 10, NOW - 11, NOW + 20, NOW + 21, -1, i64::MIN, i64::MAX]);
    assert_eq!(verdict(batch.clone(), &strict), Err(InvalidTimestamp));
    assert_eq!(indexes_at_fault(batch.clone(), &strict), [1, 3, 5, 6]);
    assert_eq!(verdict(batch, &Rules { log_append_time: true, ..strict }), Ok(()));
}

#[test]
fn a_bad_timestamp_decides_the_code_and_the_list_is_bounded() {
    let mut builder = Builder::new(Compression::None);
    (0..2 * MAX_RECORD_ERRORS).for_each(|_| builder.push(NOW, None, None));
    builder.push(NOW + 1, Some(b"key"), None);
    let rules = Rules { require_keys: true, timestamp_after_max_ms: 0, ..RULES };
    let rejection = batch::check(builder.finish(None), &rules).unwrap_err();
    assert_eq!((rejection.error, rejection.records.len()), (InvalidTimestamp, MAX_RECORD_ERRORS));
}

#[test]
fn a_producer_cannot_claim_log_append_time() {
    let claimed = edited(&good(), at::ATTRIBUTES, &[0, 8]);
    assert_eq!(verdict(claimed, &Rules { log_append_time: true, ..RULES }), Err(InvalidTimestamp));
}
