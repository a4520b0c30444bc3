//! `quoll topic` and `quoll group`, in pipes. The interop tests have the terminal, live groups and Kafka.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Output;

use rustix::process::Signal;
use serde_json::json;

use crate::client::{Partition, TOPIC};
use crate::cluster::{Cluster, PARTITIONS};
use crate::node::{Node, Port, quoll, wait_for};
use crate::shell::Shell;

fn node_with_topic(options: &str) -> (Node, Shell) {
    let mut node = Node::new();
    node.set("offsets.topic.num.partitions", 2).start();
    let shell = Shell::new(node.address());
    shell.text(&format!("topic create {TOPIC} {options}"));
    (node, shell)
}

fn numbered_lines(count: usize) -> String {
    (0..count).map(|number| format!("{number}:value\n")).collect()
}

#[tokio::test]
async fn lines_are_stored_as_clean_ones_and_a_pipe_gets_their_bytes() {
    let (node, shell) = node_with_topic("-p 1");
    shell.feed("topic produce orders -k ::", b"\xef\xbb\xbfa::1\r\n::\r\nb::\x1b\xff::2");
    let stored = Partition::open(node.address(), 0).await.read_all().await;
    let stored: Vec<_> = stored.into_iter().map(|record| [record.key.unwrap(), record.value.unwrap()]).collect();
    assert_eq!(stored, [[&b"a"[..], b"1"], [b"", b""], [b"b", b"\x1b\xff::2"]]);
    assert_eq!(shell.feed("topic consume orders -k =", b""), b"a=1\n=\nb=\x1b\xff::2\n");
    let line = shell.text("topic consume orders --from 2 --json");
    assert!(line.starts_with(r#"{"headers":[],"key":"b","offset":2,"partition":0,"#), "{line}");
    assert!(line.ends_with("\"value\":{\"base64\":\"G/86OjI=\"}}\n"), "{line}");

    let complaint = "after 1 line(s) were stored in topic \"orders\": line 2: it has no key separator";
    shell.assert_refused("topic produce orders -k :", b"c:3\n4\nd:5\n", 1, complaint);
    shell.assert_refused("topic produce orders", &vec![b'x'; 33 << 20], 1, "line 1: it is longer than");
    assert_eq!(shell.text("topic consume orders --from 3"), "3\n");
}

#[test]
fn batches_fit_the_topic_and_a_record_that_cannot_is_named() {
    let (_node, shell) = node_with_topic("-c max.message.bytes=4000");
    let lines = numbered_lines(1000);
    shell.feed("topic produce orders", lines.as_bytes());
    shell.assert_refused("topic produce orders", &[b'x'; 4000], 1, "max.message.bytes");
    assert_eq!(shell.text("topic consume orders"), lines);
}

#[test]
fn a_follower_sees_each_line_at_once_and_ends_with_its_reader() {
    let (_node, shell) = node_with_topic("-p 1");
    let (mut producer, mut follower) = (shell.spawn("topic produce orders"), shell.spawn("topic consume orders -f"));
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    producer.stdin.as_ref().unwrap().write_all(b"first\nhalf").unwrap();
    assert_eq!(lines.next().unwrap().unwrap(), "first");
    assert!(producer.wait().unwrap().success());
    assert_eq!(lines.next().unwrap().unwrap(), "half");
    shell.text("topic alter orders -p 2");
    shell.feed("topic produce orders -p 1", b"in a new partition");
    assert_eq!(lines.next().unwrap().unwrap(), "in a new partition");
    drop(lines);
    wait_for("the follower to end", || follower.try_wait().unwrap());

    // These are more than a pipe holds, so the reader leaves in the middle of a write.
    shell.feed("topic produce orders", numbered_lines(50_000).as_bytes());
    let mut busy = shell.spawn("topic consume orders");
    BufReader::new(busy.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    for output in [follower, busy].map(|child| child.wait_with_output().unwrap()) {
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
    }
}

#[test]
fn names_neither_steer_a_terminal_nor_break_a_table() {
    let (_node, shell) = node_with_topic("-p 1");
    let hostile = "a\x1b[2J\n\u{9b}\u{202e}";
    for group in [hostile, "注文"] {
        shell.text(&format!("group reset {group} -t orders --to earliest"));
    }
    let expected = [
        r"GROUP                       TYPE     STATE  PROTOCOL-TYPE",
        r"a\u{1b}[2J\n\u{9b}\u{202e}  classic  Empty  -",
        r"注文                        classic  Empty  -",
    ];
    assert_eq!(Vec::from_iter(shell.text("group list").lines()), expected);
    assert_eq!(shell.json("group list")[0]["group"], hostile);
    for words in ["group describe ?", "group describe ? --json", "group delete ?", "group delete ?", "topic create ?"] {
        let Output { stdout, stderr, .. } = shell.run(&words.replace('?', hostile), b"");
        let text = String::from_utf8([stdout, stderr].concat()).unwrap();
        assert!(text.contains("[2J") && text.is_ascii() && !text.contains(['\x1b']), "{words}: {text:?}");
    }
}

#[test]
fn each_mistake_gets_one_line_that_names_it_and_changes_nothing() {
    let (_node, shell) = node_with_topic("-p 2");
    let before = shell.json("topic describe orders");
    for (words, status, complaint) in [
        ("topic create orders", 1, "already exists"),
        ("topic create new -p 0", 2, "--partitions"),
        ("topic create new -r 2", 1, "the cluster has 1 broker"),
        ("topic create new -c retention.ms", 2, "expected KEY=VALUE"),
        ("topic describe new", 1, "there is no topic \"new\""),
        ("topic produce new", 1, "there is no topic \"new\""),
        ("topic delete orders new", 1, "there is no topic \"new\""),
        ("topic alter orders", 2, "--partitions"),
        ("topic alter orders -p 1 -c retention.ms=1", 1, "cannot shrink"),
        ("topic alter orders -p 3 -c retention.ms=soon", 1, "retention.ms is \"soon\""),
        ("topic alter orders -p 99999 -c retention.ms=1", 1, "up to 10000"),
        ("topic produce orders -p 2", 1, "has no partition 2"),
        ("topic produce orders --compression brotli", 2, "gzip, snappy"),
        ("topic consume orders --from 2026-01-31T08:00:00", 2, "with its zone"),
        ("group describe new", 1, "there is no such group"),
        ("group delete new", 1, "there is no such group"),
        ("group reset new", 2, "--to"),
        ("group reset new --to 1 --shift 1", 2, "cannot be used with"),
        ("group reset new --to latest", 1, "name a --topic"),
        ("group reset new --shift -1 -t orders", 1, "no offset to shift"),
        ("group reset new --to latest -t orders -t orders:2", 1, "has no partition 2"),
        ("group reset new --to latest -t orders:x", 2, "partition numbers"),
    ] {
        shell.assert_refused(words, b"", status, complaint);
    }
    assert_eq!(shell.json("topic describe orders"), before);
    assert_eq!(shell.text("topic list"), "TOPIC   PARTITIONS  REPLICATION-FACTOR\norders  2           1\n");
    assert_eq!(shell.json("group list"), json!([]));
    let closed = Port::reserve();
    Shell::new(closed.address()).assert_refused("topic list", b"", 1, &format!("cannot reach {}", closed.address()));
}

#[test]
fn client_properties_are_read_as_users_save_them() {
    let (node, _) = node_with_topic("-p 1");
    let file = node.path("client.properties");
    let words = format!("topic list --command-config {}", file.display());
    let saved = format!("\u{feff}Bootstrap.Servers = {} \r\n\r\nsecurity.protocol: plaintext\r\n", node.address());
    fs::write(&file, saved + "# C:\\users\r\nssl.key.password=secret\r\nMIGHAgEAMBMGByqG==").unwrap();
    let output = quoll().args(words.split(' ')).output().unwrap();
    let stray = "1 line(s) that are not a property with a value";
    let warning = format!("warning: {}: no effect here: ssl.key.password, {stray}\n", file.display());
    assert_eq!(String::from_utf8(output.stderr).unwrap(), warning);
    assert!(String::from_utf8(output.stdout).unwrap().contains(TOPIC));

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let shell = Shell::new(silent.local_addr().unwrap());
    for (text, complaint) in [
        ("security.protocol=TLS", "security.protocol must be PLAINTEXT, SSL"),
        ("bootstrap.servers=", "expected HOST:PORT"),
        ("request.timeout.ms=5s", "expected milliseconds"),
        ("request.timeout.ms=50", "did not answer in time"),
        ("a\0=\0", "save it as UTF-8"),
    ] {
        fs::write(&file, text).unwrap();
        shell.assert_refused(&words, b"", 1, complaint);
    }
    fs::remove_file(&file).unwrap();
    shell.assert_refused(&words, b"", 1, "cannot read");
}

#[tokio::test]
async fn the_commands_find_each_leader_and_outlast_one() {
    let mut cluster = Cluster::in_use().await;
    let shell = Shell::new(cluster.nodes[0].address());
    let groups = ["a", "b", "c", "d"];
    groups.iter().for_each(|group| _ = shell.text(&format!("group reset {group} -t orders --to latest")));

    let (lines, mut producer) = (numbered_lines(600), shell.spawn("topic produce orders -k :"));
    let (early, late) = lines.as_bytes().split_at(lines.len() / 2);
    producer.stdin.as_ref().unwrap().write_all(early).unwrap();
    wait_for("the first lines", || (shell.json("group describe a")["lag"] != 0).then_some(()));
    cluster.nodes[2].stop(Signal::KILL);
    producer.stdin.as_ref().unwrap().write_all(late).unwrap();
    assert!(producer.wait().unwrap().success());

    let sorted = |text: &str| {
        let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
        lines.sort();
        lines
    };
    assert_eq!(sorted(&shell.text("topic consume orders --from 1 -k :")), sorted(&lines));
    let described = shell.json("group describe d");
    assert_eq!(
        (&described["lag"], described["partitions"].as_array().unwrap().len()),
        (&json!(600), PARTITIONS as usize)
    );
    // A coordinator lists its groups only once it has loaded them, which describing one waits for.
    groups.iter().for_each(|group| _ = shell.text(&format!("group describe {group}")));
    assert_eq!(shell.text("group list").lines().count(), 1 + groups.len());
}
