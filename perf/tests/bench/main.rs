//! Whole runs against brokers that behave, and against brokers that do not.

mod broker;
mod reading;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::SystemTime;

use anyhow::Result;
use clap::Parser;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use quoll_io::runtime::Native;
use quoll_net::client::{Address, Security};
use quoll_perf::{Client, HdrLog, Report, Workload};

use self::broker::{Fault, State};

#[derive(Parser)]
#[command(args_override_self = true)]
struct Line {
    #[arg(short, long, value_delimiter = ',')]
    bootstrap: Vec<Address>,
    #[command(flatten)]
    workload: Workload,
}

struct Ran {
    outcome: Result<Report>,
    broker: State,
    hdr_log: Vec<u8>,
}

fn bench_on(prepare: impl FnOnce(&mut State), fault: Option<Fault>, options: &str) -> Ran {
    bench_until(|_| false, prepare, fault, options)
}

/// Interrupts the run once the broker `has_seen_enough`, which is asked every second.
fn bench_until(
    has_seen_enough: impl Fn(&State) -> bool,
    prepare: impl FnOnce(&mut State),
    fault: Option<Fault>,
    options: &str,
) -> Ran {
    let ran = async || {
        let broker = broker::start(fault);
        prepare(&mut broker.borrow_mut());
        let line = format!("bench -b {} --warm-up 0 --duration 0.3 {options}", broker.borrow().addresses[0]);
        let (Line { bootstrap, workload }, mut hdr_log) = (Line::parse_from(line.split_whitespace()), Vec::new());
        let client = Client { bootstrap, id: "quoll".into(), security: Security::default() };
        let mut log = HdrLog::new(&mut hdr_log, SystemTime::UNIX_EPOCH).unwrap();
        let is_interrupted = AtomicBool::new(false);
        let watch = |tick: &_| {
            is_interrupted.fetch_or(has_seen_enough(&broker.borrow()), SeqCst);
            log.write(tick)
        };
        let outcome = quoll_perf::run::<Native>(&client, &workload, &is_interrupted, watch).await;
        Ran { outcome, broker: broker.take(), hdr_log }
    };
    Native::run(None, ran).unwrap()
}

fn bench(fault: Option<Fault>, options: &str) -> Ran {
    bench_on(|_| {}, fault, options)
}

fn stored(broker: &State) -> u64 {
    broker.topic.iter().flatten().flatten().map(broker::count).sum::<i64>() as u64
}

#[test]
fn every_record_that_the_broker_stored_is_timed_and_checked() {
    for options in [
        "--rate 2000 --producers 3 --consumers 2 --threads 2",
        "--rate 2000 --keys 50 --linger-ms 20 --compression ZSTD --acks 1",
        "--rate 2000 --acks 0 --record-size 24",
        "--duration 60 --max-bytes 100000 --record-size 100 --buffer-bytes 20000 --producers 2",
    ] {
        let Ran { outcome, broker, .. } = bench(None, &format!("--keep-topic {options}"));
        let report = outcome.unwrap();
        assert!(stored(&broker) >= 600 - report.unsent_records, "{options}");
        assert_eq!(report.checked_records, stored(&broker), "{options}");
        assert_eq!(report.produce_latency_ms.unwrap().count, stored(&broker), "{options}");
        assert_eq!(report.end_to_end_latency_ms.unwrap().count, stored(&broker), "{options}");
    }
}

#[test]
fn batches_have_the_shape_that_was_asked_for() {
    let single = bench(None, "--no-batching --consumers 0 --duration 60 --max-bytes 100000").broker.requests;
    assert!(!single.is_empty() && single.iter().all(|request| request == &[1]));
    let full = bench(None, "--consumers 0 --duration 60 --max-bytes 100000").broker.requests;
    assert!(full.iter().any(|request| request.len() == 4));
    assert!(full.iter().flatten().all(|&records| records == 15));
    let lingered = bench(None, "--rate 100 --linger-ms 60000 --batch-bytes 1000000").broker.requests;
    assert_eq!(lingered.len(), 1);
}

#[test]
fn the_check_fails_for_each_way_of_betraying_a_write() {
    for (fault, options, complaint) in [
        (Fault::Lose, "", "offset 4: record 4 of producer 0 is lost or out of order: 5 came"),
        (Fault::Double, "", "offset 5: record 4 of producer 0 is a duplicate"),
        (Fault::Swap, "", "record 3 of producer 0 is"),
        (Fault::Alter, "", "offset 4: this record was never written"),
        (Fault::Damage, "", "offset 4: the batch is damaged"),
        (Fault::Forget, "", "acknowledged records are lost"),
        (Fault::Withhold, "--timeout 1", "records were written, but 4 were read"),
        (Fault::Lose, "--consumers 0", "records were written, but took up"),
        (Fault::Double, "--consumers 0", "records were written, but took up"),
    ] {
        let Ran { outcome, broker, .. } =
            bench(Some(fault), &format!("--partitions 1 --no-batching --rate 1000 {options}"));
        let error = outcome.unwrap_err().to_string();
        assert!(error.starts_with("check failed: partition 0") && error.contains(complaint), "{fault:?}: {error}");
        assert!(broker.topic.is_none());
    }
}

#[test]
fn producers_wait_for_consumers_that_lag() {
    let options = "--keep-topic --partitions 1 --no-batching --max-lag-bytes 10240";
    let starved = bench(Some(Fault::Withhold), &format!("{options} --timeout 1"));
    // Four are read, eleven may lag, five are in flight, and sixteen wait in the buffer.
    assert!(starved.outcome.is_err() && stored(&starved.broker) <= 4 + 11 + 5 + 16, "{}", stored(&starved.broker));
    let served = bench(None, &format!("{options} --duration 60 --max-bytes 100000"));
    assert!(served.outcome.unwrap().checked_records >= 98);
}

#[test]
fn retries_through_leader_changes_lose_and_double_nothing() {
    for options in ["--no-batching --partitions 2", "--keys 100 --batch-bytes 3000"] {
        let options = format!("--keep-topic --rate 2000 --duration 1 --producers 3 --threads 2 {options}");
        let Ran { outcome, broker, .. } = bench(Some(Fault::Churn), &options);
        let report = outcome.unwrap();
        assert!(report.retried_batches > 0);
        assert_eq!(report.checked_records, stored(&broker));
    }
}

#[test]
fn a_stall_is_timed_and_what_does_not_fit_the_buffer_is_never_made() {
    let Ran { outcome, broker, .. } =
        bench(Some(Fault::Stall), "--keep-topic --partitions 1 --no-batching --rate 1000");
    let (report, stall_ms) = (outcome.unwrap(), broker::STALL.as_secs_f64() * 1000.0);
    assert!(report.longest_pause_ms > stall_ms / 2.0 && report.produce_latency_ms.unwrap().p50 > stall_ms / 2.0);
    // Four before the stall, five in flight and sixteen in the buffer.
    assert_eq!((stored(&broker), report.unsent_records), (25, 275));
}

#[test]
fn a_write_that_cannot_succeed_ends_the_run_with_the_reason() {
    for (fault, reason) in [(Fault::Refuse, "MessageTooLarge"), (Fault::Outage, "NotEnoughReplicas")] {
        let error = bench(Some(fault), "--rate 1000 --no-batching --timeout 1").outcome.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn an_existing_topic_is_left_alone() {
    let Ran { outcome, broker, .. } = bench_on(|broker| broker.topic = Some(vec![Vec::new()]), None, "--topic orders");
    assert!(outcome.unwrap_err().to_string().contains("\"orders\" exists already"));
    assert!(broker.topic.is_some() && broker.requests.is_empty());
}

#[test]
fn the_interval_log_leaves_the_warm_up_out_and_the_topic_is_removed() {
    let Ran { outcome, broker, hdr_log } = bench(None, "--rate 1000 --warm-up 0.2");
    outcome.unwrap();
    assert!(broker.topic.is_none());
    let intervals = IntervalLogIterator::new(&hdr_log).filter_map(|entry| match entry.unwrap() {
        LogEntry::Interval(interval) => Some((interval.tag().unwrap().as_str(), interval.start_timestamp())),
        _ => None,
    });
    let (tags, starts): (Vec<_>, Vec<_>) = intervals.unzip();
    assert_eq!(tags, ["produce", "end-to-end", "produce", "end-to-end"]);
    assert!(starts[0].as_millis() >= 200);
}
