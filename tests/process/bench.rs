//! `quoll bench` against a node, and what it says when it cannot run.

use std::net::TcpListener;

use crate::client::connect;
use crate::node::{Node, quoll};

#[tokio::test]
async fn it_measures_a_node_in_both_modes_and_removes_its_topic() {
    let node = Node::started();
    for options in ["--rate 500 --no-batching", "--max-bytes 20000000 --compression lz4"] {
        let common = format!("bench -b {} --json --warm-up 0 --duration 1 {options}", node.address());
        let output = quoll().args(common.split(' ')).output().unwrap();
        assert!(output.status.success(), "{options}: {}", String::from_utf8_lossy(&output.stderr));
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let count = |name: &str| report[name].as_u64().unwrap();
        assert!(count("checked_records") >= count("records").max(1), "{report}");
    }
    assert!(connect(node.address()).await.list_topics().await.unwrap().is_empty());
}

#[test]
fn groups_go_with_their_topic_and_a_kept_topic_can_be_read_again() {
    let node = Node::started();
    let run = |line: &str| {
        let output = quoll().args(line.split(' ')).args(["-b", &node.address().to_string()]).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let checked = |options: &str| {
        let report = run(&format!("bench --json --warm-up 0 --duration 0.3 {options}"));
        serde_json::from_str::<serde_json::Value>(&report).unwrap()["checked_records"].as_u64().unwrap()
    };
    checked("--rate 500 --groups 2 --topic gone");
    let by_two_groups = checked("--rate 500 --groups 2 --behind 0.1 --topic kept --keep-topic");
    let groups = run("group list");
    assert!(groups.contains("kept-group-1") && !groups.contains("gone"), "{groups}");
    for _ in 0..2 {
        assert_eq!(2 * checked("--read-only --topic kept"), by_two_groups);
    }
}

#[test]
fn each_mistake_gets_one_line_that_names_it() {
    // It never answers, and holds the port so that no run reaches anything else.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    for (options, status, complaint) in [
        ("--rate 0", 2, "'0' for '--rate <N>'"),
        ("--record-size 5", 2, "5 is not in 24..="),
        ("--duration -1", 2, "expected a number of seconds"),
        ("--duration nan", 2, "expected a number of seconds"),
        ("--compression brotli", 2, "none, gzip, snappy, lz4, zstd"),
        ("--topic-config retention.ms", 2, "expected KEY=VALUE"),
        ("--bootstrap broker", 2, "expected HOST:PORT"),
        ("--no-batching --linger-ms 5", 2, "cannot be used with"),
        ("--producer 2", 2, "--producers"),
        ("--consumers 9", 1, "--consumers 9 would leave some idle"),
        ("--groups 0", 2, "'0' for '--groups <N>'"),
        ("--behind soon", 2, "expected a number of seconds"),
        ("--read-only", 2, "--topic <NAME>"),
        ("--read-only --topic t --rate 5", 2, "cannot be used with"),
        ("--read-only --topic t --behind 5", 2, "cannot be used with"),
        ("--read-only --topic t --hdr-log /dev/null", 2, "cannot be used with"),
        ("--read-only --topic t --groups 2", 1, "--read-only cannot be used with --groups 2"),
        ("--read-only --topic t --consumers 0", 1, "--read-only cannot be used with --consumers 0"),
        ("--groups 2 --consumers 0", 1, "--groups cannot be used with --consumers 0"),
        ("--behind 1 --consumers 0", 1, "--behind cannot be used with --consumers 0"),
        ("--groups 1000 --partitions 5000", 1, "times --groups must be at most"),
        ("--broker-pid 4294967295", 1, "there is no process"),
        ("--hdr-log /dev/null/a\x1b\nb", 1, "cannot create /dev/null/a b"),
        ("--acks -1 --request-timeout-ms 50", 1, &format!("{address} did not answer in time")),
    ] {
        let output = quoll().args(["bench", "-b", &address]).args(options.split(' ')).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(error.starts_with("error: ") && error.contains(complaint), "{options}: {error}");
        assert_eq!((error.lines().count(), output.status.code()), (1, Some(status)), "{options}: {error}");
        assert!(output.stdout.is_empty());
    }
}
