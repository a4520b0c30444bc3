use super::*;

const NOW: i64 = 1000;
const COMPACTION: Compaction =
    Compaction { tombstone_ms: 0, min_lag_ms: 0, max_lag_ms: i64::MAX, min_dirty_ratio: 0.5 };

/// Segments of 10 entries, 10 offsets and 100 bytes, with these times. The last one is open.
fn spans(times: &[i64]) -> Vec<Span> {
    let span = |(number, time): (usize, &i64)| Span {
        last_index: LogIndex(10 * number as u64),
        end_offset: Offset(10 * number as i64),
        bytes: 100,
        newest_ms: *time,
        created_ms: *time,
        is_sealed: number < times.len(),
    };
    (1..).zip(times).map(span).collect()
}

fn new_start(policy: Policy, times: &[i64], start: i64, high_watermark: i64) -> Option<i64> {
    policy.new_start(&spans(times), Offset(start), Offset(high_watermark), NOW).map(|start| start.0)
}

#[test]
fn time_takes_whole_segments_from_the_front() {
    let policy = Policy { retention_ms: Some(100), ..Policy::default() };
    assert_eq!(new_start(policy, &[0, 899, 900, 0], 0, 40), Some(20));
    assert_eq!(new_start(policy, &[950, 0], 0, 20), None);
    assert_eq!(new_start(policy, &[950, 0], 10, 20), Some(20));
    assert_eq!(new_start(policy, &[0, 0], 0, 19), Some(10));
    assert_eq!(new_start(Policy { retention_ms: Some(i64::MAX), ..policy }, &[i64::MIN], 0, 10), None);
}

#[test]
fn size_never_leaves_less_than_the_limit() {
    let start = |limit| new_start(Policy { retention_bytes: Some(limit), ..Policy::default() }, &[NOW; 4], 0, 40);
    assert_eq!([301, 300, 201, 200, 0].map(start), [None, Some(10), Some(10), Some(20), Some(40)]);
}

#[test]
fn compaction_waits_for_enough_that_is_sealed_and_old() {
    let reach = |compaction: Compaction, clean, limit| {
        compaction.reach(&spans(&[100, 200, 300, 400, 500]), LogIndex(clean), LogIndex(limit), NOW).map(|last| last.0)
    };
    assert_eq!(reach(COMPACTION, 0, 99), Some(40));
    assert_eq!(reach(COMPACTION, 0, 39), Some(30));
    assert_eq!(reach(COMPACTION, 20, 99), Some(40));
    assert_eq!(reach(COMPACTION, 30, 99), None);
    assert_eq!(reach(Compaction { max_lag_ms: 600, ..COMPACTION }, 30, 99), Some(40));
    assert_eq!(reach(Compaction { min_lag_ms: 750, ..COMPACTION }, 0, 99), Some(20));
}

#[test]
fn small_segments_are_merged_unless_that_would_put_off_their_expiry() {
    let runs = |segment_bytes, retention_ms, last| {
        let policy = Policy { segment_bytes, retention_ms, ..Policy::default() };
        Vec::from_iter(policy.runs(&spans(&[100, 200, 300, 400, 500, 600]), LogIndex(last)).iter().map(|end| end.0))
    };
    assert_eq!(runs(1000, None, 99), [50]);
    assert_eq!(runs(200, None, 99), [20, 40, 50]);
    assert_eq!(runs(200, None, 21), [20, 30]);
    assert_eq!(runs(1000, Some(250), 99), [20, 40, 50]);
}

#[test]
fn jitter_and_the_largest_lag_shorten_a_segments_life() {
    let policy = Policy { segment_ms: 100, segment_jitter_ms: 500, ..Policy::default() };
    assert_eq!([0, 30, 199].map(|luck| policy.open_ms(luck)), [100, 70, 1]);
    assert_eq!(Policy { compaction: Some(Compaction { max_lag_ms: 5, ..COMPACTION }), ..policy }.open_ms(0), 5);
}

#[test]
fn a_full_map_knows_each_keys_latest_offset() {
    let mut latest = LatestOffsets::new(1000, (1, 2));
    for offset in 0..2000_i64 {
        latest.put(&(offset % 1000).to_le_bytes(), Offset(offset));
    }
    assert_eq!(latest.room(), 0);
    for offset in 0..2000_i64 {
        assert_eq!(latest.is_superseded(&(offset % 1000).to_le_bytes(), Offset(offset)), offset < 1000);
    }
    assert!(!latest.is_superseded(b"unknown", Offset(0)));
}
