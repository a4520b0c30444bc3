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
