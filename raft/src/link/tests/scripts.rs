//! The fuzz target's samples get as far as they are meant to, and what it has found does no harm.

use crate::link::fuzzing::samples::*;
use crate::link::fuzzing::script::{Action, Outcome, play};

fn outcome(term: u64, floor: u64, entries: &[u64]) -> Outcome {
    Outcome { term, floor, entries: entries.into() }
}

#[test]
fn the_samples_reach_the_log() {
    assert_eq!(play(&following()), outcome(2, 1, &[2, 3, 4, 5, 6]));
    assert_eq!(play(&voting()), outcome(4, 1, &[2, 3]));
    assert_eq!(play(&leading()), outcome(2, 1, &[2, 3, 4, 5, 6]));
    assert_eq!(play(&installing()), outcome(2, 4, &[3, 5, 6, 7]));
    assert_eq!(play(&lending()), outcome(2, 3, &[4]));
    assert_eq!(play(&borrowing()), outcome(2, 1, &[2, 3, 4]));
    assert_eq!(play(&borrowing_cleaned()), outcome(2, 4, &[3, 4]));
}

#[test]
fn a_snapshot_with_offsets_that_no_log_has_is_refused() {
    let install = |first_offset, end_offset| {
        play(&[offer(&[(2, 2, first_offset)], 6, 6, end_offset), parcel(Action::SnapshotParcel, [])]).floor
    };
    assert_eq!([install(0, 5), install(-9, 5), install(-9, -5), install(0, i64::MAX)], [6, 1, 1, 1]);
}
