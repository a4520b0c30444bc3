//! Reading, building and stamping batches.

use bytes::Bytes;

use super::allocator::measure;
use super::{JAVA_BATCHES, RULES, at, batch_at, edited, map_records, overwritten, resealed};
use crate::ResponseError;
use crate::batch::{self, Builder, Compression, HEADER_BYTES, Header};

fn stamped(batch: Bytes, log_append_time: Option<i64>) -> Bytes {
    let stamped = batch::check(batch, &RULES).unwrap().stamp(100, 4, log_append_time);
    assert!(batch::is_intact(&stamped));
    stamped
}

#[test]
fn a_header_is_read_without_its_records() {
    for (batch, compression) in JAVA_BATCHES.into_iter().zip(Compression::ALL) {
        let header = Header::of(&batch[..HEADER_BYTES]).unwrap();
        assert_eq!((header.total_bytes(), header.compression()), (batch.len(), Some(compression)));
        assert_eq!((header.base_offset(), header.leader_epoch()), (0, -1));
        assert_eq!((header.record_count(), header.last_offset_delta()), (3, 2));
        assert_eq!((header.base_timestamp(), header.max_timestamp()), (1000, 1100));
        assert_eq!((header.producer_id(), header.producer_epoch()), (7, 2));
        assert_eq!((header.base_sequence(), header.last_sequence()), (40, 42));
        assert!(Header::of(&batch[..HEADER_BYTES - 1]).is_none());
    }
}

#[test]
fn each_attribute_has_its_bit() {
    let flags = |attributes| {
        let batch = edited(JAVA_BATCHES[0], at::ATTRIBUTES, &[0, attributes]);
        let header = Header::of(&batch).unwrap();
        [header.has_log_append_time(), header.is_transactional(), header.is_control()]
    };
    assert_eq!([8, 16, 32].map(flags), [[true, false, false], [false, true, false], [false, false, true]]);
}

#[test]
fn sequences_wrap_to_zero() {
    let last_of_three = |producer| {
        let mut builder = Builder::new(Compression::None);
        (0..3).for_each(|_| builder.push(0, None, None));
        Header::of(&builder.finish(producer)).unwrap().last_sequence()
    };
    assert_eq!(last_of_three(Some((1, 0, i32::MAX - 2))), i32::MAX);
    assert_eq!(last_of_three(Some((1, 0, i32::MAX - 1))), 0);
    assert_eq!(last_of_three(None), -1);
}

#[test]
fn javas_records_are_read_in_every_codec() {
    let owned = |field: Option<&[u8]>| field.map(<[u8]>::to_vec);
    for batch in JAVA_BATCHES {
        let batch = stamped(batch.into(), None);
        assert_eq!(
            map_records(&batch, |record| (record.offset, record.timestamp, owned(record.key), owned(record.value))),
            [
                (100, 1000, Some(b"key".to_vec()), Some(b"value ".repeat(20))),
                (101, 900, None, Some(Vec::new())),
                (102, 1100, Some(Vec::new()), None),
            ]
        );
        let headers = map_records(&batch, |record| {
            record.headers().map(|(key, value)| (key.to_vec(), owned(value))).collect::<Vec<_>>()
        });
        let first = vec![(b"h".to_vec(), Some(b"1".to_vec())), (b"h".to_vec(), None), (Vec::new(), Some(Vec::new()))];
        assert_eq!(headers, [first, Vec::new(), Vec::new()]);
    }
}

#[test]
fn what_is_built_is_read_back() {
    let value = |n: i64| (n % 7 != 0).then(|| vec![n as u8; n as usize % 300]);
    for compression in Compression::ALL {
        let mut builder = Builder::new(compression);
        assert!(builder.is_empty());
        (0..3000).for_each(|n| builder.push(n * (n % 3 - 1), Some(&n.to_be_bytes()), value(n).as_deref()));
        assert_eq!(builder.record_count(), 3000);
        let plain_bytes = builder.len_bytes();
        let batch = builder.finish(Some((7, 2, 40)));
        assert!(if compression == Compression::None { batch.len() == plain_bytes } else { batch.len() < plain_bytes });
        assert_eq!(Header::of(&batch).unwrap().max_timestamp(), 2999);

        let offsets = map_records(&stamped(batch, None), |record| {
            let n = record.offset - 100;
            assert_eq!((record.timestamp, record.key), (n * (n % 3 - 1), Some(&n.to_be_bytes()[..])));
            assert_eq!(record.value, value(n).as_deref());
            n
        });
        assert!(offsets.into_iter().eq(0..3000));
    }
}

#[test]
fn a_batch_is_intact_only_if_whole_alone_and_unchanged() {
    let batch = JAVA_BATCHES[0];
    assert!(batch::is_intact(batch));
    assert!(!batch::is_intact(&batch[..batch.len() - 1]));
    assert!(!batch::is_intact(&[batch, &[0]].concat()));
    for place in (at::LENGTH..at::LENGTH + 4).chain(at::MAGIC..batch.len()) {
        assert!(!batch::is_intact(&overwritten(batch, place, &[batch[place] ^ 0x80])), "byte {place}");
    }
}

#[test]
fn splitting_leaves_out_a_cut_batch() {
    let all = Bytes::from(JAVA_BATCHES.concat());
    assert!(batch::split(all.clone()).eq(JAVA_BATCHES));
    for cut in 1..=JAVA_BATCHES[4].len() {
        assert!(batch::split(all.slice(..all.len() - cut)).eq(JAVA_BATCHES[..4].iter().copied()));
    }
    for length in [i32::MIN, -12, 0, 48] {
        assert_eq!(batch::split(overwritten(&all, at::LENGTH, &length.to_be_bytes()).into()).count(), 0);
    }
}

#[test]
fn checking_allocates_nothing_and_stamping_only_the_copy() {
    let sent = batch_at(Compression::None, &[1, 2, 3]);
    let shared = sent.clone();
    let (checked, usage) = measure(|| batch::check(shared, &RULES).unwrap());
    assert_eq!(usage.allocations, 0);
    let (stored, usage) = measure(|| checked.stamp(100, 4, None));
    assert_eq!((usage.allocations, usage.peak_bytes), (1, sent.len() as isize));

    let header = Header::of(&stored).unwrap();
    assert_eq!((header.base_offset(), header.leader_epoch()), (100, 4));
    assert_eq!(stored[at::MAGIC..], sent[at::MAGIC..]);
}

#[test]
fn a_wrong_max_timestamp_or_timestamp_type_is_put_right() {
    for compression in Compression::ALL {
        let right = batch_at(compression, &[5, 9, 7]);
        for wrong in [-1i64, 8, 10].map(|max| edited(&right, at::MAX_TIMESTAMP, &max.to_be_bytes())) {
            assert_eq!(batch::check(wrong.clone(), &RULES).unwrap().header().max_timestamp(), 9);
            assert_eq!(stamped(wrong, None), stamped(right.clone(), None));
        }
        let flagged = edited(&right, at::ATTRIBUTES, &[0, 8 | compression as u8]);
        assert_eq!(stamped(flagged, None), stamped(right, None));
    }
}

#[test]
fn log_append_time_is_every_records_timestamp() {
    let batch = stamped(batch_at(Compression::Lz4, &[5, 9]), Some(50));
    assert!(Header::of(&batch).unwrap().has_log_append_time());
    assert_eq!(map_records(&batch, |record| record.timestamp), [50, 50]);
    assert_eq!(batch::first_at_or_after(&batch, 20, 0), Ok(Some((100, 50))));
}

#[test]
fn a_time_lookup_finds_the_lowest_offset_among_unsorted_timestamps() {
    for compression in Compression::ALL {
        let batch = stamped(batch_at(compression, &[10, 30, 20, 40]), None);
        let find = |timestamp, from_offset| batch::first_at_or_after(&batch, timestamp, from_offset).unwrap();
        assert_eq!(find(10, 0), Some((100, 10)));
        assert_eq!(find(20, 0), Some((101, 30)));
        assert_eq!(find(20, 102), Some((102, 20)));
        assert_eq!(find(41, 0), None);
        assert_eq!(find(0, 104), None);
    }
}

#[test]
fn a_batch_emptied_by_compaction_has_no_records() {
    for batch in JAVA_BATCHES {
        let emptied = resealed(overwritten(&batch[..HEADER_BYTES], at::RECORD_COUNT, &[0; 4]));
        assert_eq!(batch::first_at_or_after(&emptied, 0, 0), Ok(None));
    }
}

#[test]
fn a_cut_batch_or_an_overflowing_offset_is_an_error() {
    let error = |batch: &[u8]| batch::first_at_or_after(batch, i64::MAX, 0).unwrap_err().error;
    assert_eq!(error(&JAVA_BATCHES[0][..100]), ResponseError::CorruptMessage);
    assert_eq!(error(&edited(JAVA_BATCHES[0], at::BASE_OFFSET, &i64::MAX.to_be_bytes())), ResponseError::InvalidRecord);
}
