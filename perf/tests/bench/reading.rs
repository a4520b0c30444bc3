//! Many groups, a group that is behind, and runs that only read.

use crate::broker::{Fault, State};
use crate::{Ran, bench, bench_on, bench_until, stored};

const SHAPE: &str = "--topic kept --producers 2 --partitions 3 --record-size 100";

/// Reads a topic that a first run has written, and `change` has had its way with.
fn read_back(change: impl FnOnce(&mut State), fault: Option<Fault>, options: &str) -> Ran {
    let written = bench(None, &format!("{SHAPE} --keep-topic --rate 1000 --no-batching")).broker.topic;
    let prepare = |broker: &mut State| {
        broker.topic = written;
        change(broker);
    };
    bench_on(prepare, fault, &format!("{SHAPE} --read-only {options}"))
}

#[test]
fn each_group_checks_everything_and_only_those_that_keep_up_are_timed() {
    for (options, groups, timed) in [
        ("--groups 3 --consumers 2 --threads 2", 3, 3),
        ("--groups 3 --behind 0.1", 3, 2),
        ("--groups 2 --behind 3600", 2, 1),
    ] {
        let Ran { outcome, broker, .. } = bench(None, &format!("--keep-topic --rate 2000 {options}"));
        let report = outcome.unwrap();
        assert_eq!(report.checked_records, groups * stored(&broker), "{options}");
        assert_eq!(report.end_to_end_latency_ms.unwrap().count, timed * stored(&broker), "{options}");
        assert_eq!(broker.commits.len() as u64, groups, "{options}");
    }
}

#[test]
fn a_group_that_is_far_behind_reads_only_after_the_stop() {
    let Ran { outcome, broker, .. } = bench(None, "--keep-topic --rate 2000 --behind 3600");
    let report = outcome.unwrap();
    assert_eq!((report.records_read_per_second, report.checked_records), (0.0, stored(&broker)));
    assert!(report.end_to_end_latency_ms.is_none() && broker.commits.is_empty());
}

#[test]
fn a_group_that_is_behind_is_checked_too() {
    let error =
        bench(Some(Fault::Alter), "--partitions 1 --no-batching --rate 1000 --behind 3600").outcome.unwrap_err();
    assert!(error.to_string().contains("offset 4: this record was never written"), "{error}");
}

#[test]
fn groups_commit_what_they_have_read_and_go_with_the_topic() {
    let has_moved = |broker: &State| {
        let moved = |group| broker.commits[group].iter().flatten().any(|&offset| offset > 0);
        moved("t-group-0") && moved("t-group-1")
    };
    let options = "--topic t --groups 2 --rate 100 --duration 120";
    let Ran { outcome, broker, .. } = bench_until(has_moved, |_| {}, None, options);
    assert!(outcome.unwrap().warnings.iter().any(|warning| warning == "the run ended early"));
    assert!(broker.topic.is_none() && broker.commits.is_empty());
}

#[test]
fn a_kept_topic_is_read_whole_and_left_as_it_was() {
    let Ran { outcome, broker, .. } = read_back(|_| {}, None, "--consumers 2 --threads 2");
    let report = outcome.unwrap();
    assert!(stored(&broker) > 0 && broker.requests.is_empty());
    assert_eq!((report.records, report.checked_records), (0, stored(&broker)));
    assert_eq!((report.records_read_per_second * report.seconds).round() as u64, stored(&broker));
    assert!(report.end_to_end_latency_ms.is_none());
}

#[test]
fn a_topic_that_is_not_as_described_is_refused_and_stays() {
    let unchanged: fn(&mut State) = |_| {};
    for (change, fault, options, complaint) in [
        (unchanged, None, "--partitions 2", "needs --partitions 3, not 2"),
        (unchanged, None, "--record-size 101", "never written (--record-size and --producers must be"),
        (unchanged, None, "--producers 1", "never written (--record-size and --producers must be"),
        (unchanged, Some(Fault::Withhold), "--timeout 1", "records were written, but 4 were read"),
        (|broker| broker.start_offset = 7, None, "", "the first 7 records of partition 0 have been deleted"),
        (|broker| drop(broker.topic.as_mut().unwrap()[1].remove(0)), None, "", "is lost or out of order"),
    ] {
        let Ran { outcome, broker, .. } = read_back(change, fault, options);
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(complaint) && broker.topic.is_some(), "{options}: {error}");
    }
}

#[test]
fn reading_makes_no_topic() {
    let Ran { outcome, broker, .. } = bench(None, "--read-only --topic absent");
    assert!(outcome.unwrap_err().to_string().contains("there is no topic \"absent\""));
    assert!(broker.topic.is_none());
}
