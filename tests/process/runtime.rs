//! Where io_uring is refused, as in a container, everything works on epoll.

use std::fs::{self, File};
use std::process::Command;

use rustix::process::{Resource, Signal};

use crate::client::{Acknowledged, Partition, assert_all_there, create_topic, first_use, mixed_record};
use crate::node::{Node, REFUSE, backend, filter_io_uring, limit, quoll};
use crate::refusals::assert_refuses;

const FALLBACK: &str = "falling back to the slower epoll";

fn block(command: &mut Command) {
    filter_io_uring(command.env_remove("KAFKA_QUOLL_RUNTIME"), REFUSE);
}

fn lower_memlock(command: &mut Command) {
    limit(command.env_remove("KAFKA_QUOLL_RUNTIME"), Resource::Memlock, 64 << 10);
}

fn assert_fell_back(node: &Node, cause: &str) {
    let log = node.log();
    let notices = Vec::from_iter(log.lines().filter(|line| line.contains("slower epoll")));
    assert!(matches!(notices[..], [line] if line.contains(FALLBACK) && line.contains(cause)));
    assert!(log.contains(", epoll with "));
}

#[tokio::test]
async fn a_blocked_node_falls_back_and_loses_nothing_to_kill_9_or_a_change_of_backend() {
    let mut node = Node::new();
    node.start_with(block);
    assert_fell_back(&node, "io_uring is blocked for this process: allow io_uring_setup");
    create_topic(node.address(), 2).await;
    let mut acknowledged = Vec::new();
    let next_lives: [fn(&mut Command); 3] = [block, |_| {}, block];
    for next_life in next_lives {
        for partition in 0..2 {
            let writer = Partition::open(node.address(), partition).await;
            for _ in 0..20 {
                let record = mixed_record(acknowledged.len());
                acknowledged.push(Acknowledged { partition, offset: writer.write(&record).await.unwrap(), record });
            }
        }
        node.stop(Signal::KILL);
        node.start_with(next_life);
        assert_all_there(node.address(), 2, &acknowledged).await;
    }
    assert!(node.stop(Signal::TERM).success());
}

#[tokio::test]
async fn a_low_memlock_limit_makes_a_node_fall_back() {
    let mut node = Node::new();
    node.start_with(lower_memlock);
    assert_fell_back(&node, "limit of 64 KiB is too low");
    first_use(node.address()).await;
}

#[test]
fn a_node_that_must_have_io_uring_says_how_to_get_it() {
    let mut node = Node::new();
    node.set("quoll.runtime", "io_uring");
    assert_refuses(&mut node, block, &["io_uring is blocked", "seccomp profile", "quoll.runtime=auto"]);
    assert_refuses(&mut node, lower_memlock, &["64 KiB", "ulimit -l", "quoll.runtime=auto"]);
    assert!(!node.data().exists());
}

#[tokio::test]
async fn a_node_that_is_set_to_epoll_makes_no_io_uring_call() {
    let mut node = Node::new();
    node.set("quoll.runtime", "epoll").start_with(|command| filter_io_uring(command, libc::SECCOMP_RET_KILL_PROCESS));
    first_use(node.address()).await.assert_round_trip(500_000).await;
    assert!(node.stop(Signal::TERM).success());
    assert!(node.log().contains(", epoll with ") && !node.log().contains("io_uring"));
}

#[test]
fn the_other_commands_fall_back_without_a_word() {
    let mut node = Node::new();
    node.set("offsets.topic.num.partitions", 2).start();
    assert!(node.log().contains(&format!(", {} with ", backend())) && !node.log().contains(FALLBACK));
    let (address, data, input) = (node.address().to_string(), node.data(), node.path("input"));
    fs::write(&input, "first\nsecond\n").unwrap();
    let run = |words: &str, last: &str| {
        let mut command = quoll();
        block(command.args(words.split(' ')).arg(last).stdin(File::open(&input).unwrap()));
        let output = command.output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !error.contains("epoll"), "{words}: {error}");
        String::from_utf8(output.stdout).unwrap()
    };
    run("topic create orders -p 1 -b", &address);
    run("topic produce orders -b", &address);
    assert_eq!(run("topic consume orders -b", &address), "first\nsecond\n");
    run("group reset readers -t orders --to earliest -b", &address);
    assert!(run("group list -b", &address).contains("readers"));
    let report = run("bench --json --warm-up 0 --duration 0.3 --rate 500 -b", &address);
    assert!(serde_json::from_str::<serde_json::Value>(&report).unwrap()["checked_records"].as_u64() > Some(0));
    node.stop(Signal::KILL);
    assert!(run("inspect list", data.to_str().unwrap()).contains("orders-0"));
    run("inspect verify", data.to_str().unwrap());
}
