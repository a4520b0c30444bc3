//! The data folders that a release has written must open in every later one.
//!
//! `released/` has an archive for each release, which is never changed once that is out. This writes the current one's:
//! `cargo test --workspace --test process write_the_folders -- --ignored`

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use quoll_wire::ResponseError;
use quoll_wire::batch::{Builder, Compression};
use quoll_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use quoll_wire::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use quoll_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use quoll_wire::messages::{
    AddPartitionsToTxnRequest, AlterClientQuotasRequest, DescribeClientQuotasRequest, EndTxnRequest,
    FindCoordinatorRequest, InitProducerIdRequest, ProduceRequest, TopicName,
};
use quoll_wire::protocol::{Request, StrBytes};
use rustix::process::Signal;

use crate::node::{Node, Port, quoll, wait_for};
use crate::raw::ask;
use crate::shell::Shell;

const FOLDERS: [&str; 2] = ["first", "second"];
const TRANSACTIONAL_ID: StrBytes = StrBytes::from_static_str("teller");
const LEDGER: TopicName = TopicName(StrBytes::from_static_str("ledger"));
const RATE: (&str, f64) = ("producer_byte_rate", 123_456.0);
const COMPACTED: &str = "b:2\na:3\n";
/// The last line is in a segment that is still open, and so is not compacted.
const UNCOMPACTED: &str = "c:4\n";

fn archives() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/process/released")
}

/// No record or offset in its folders expires, however old they get. Users log in at the port.
fn node() -> (Node, Port) {
    let (mut node, port) = (Node::new(), Port::reserve());
    node.set("listeners", format!("PLAINTEXT://{},SASL_PLAINTEXT://{}", node.address(), port.address()))
        .set("log.dirs", FOLDERS.join(","))
        .set("sasl.enabled.mechanisms", "SCRAM-SHA-256")
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("super.users", "User:ANONYMOUS")
        .set("offsets.topic.num.partitions", 2)
        .set("transaction.state.log.num.partitions", 2)
        .set("offsets.retention.minutes", i32::MAX)
        .set("log.retention.ms", -1);
    (node, port)
}

/// Each is large enough to go straight to its segment.
fn large_lines() -> String {
    ["x", "y"].map(|letter| letter.repeat(150_000) + "\n").concat()
}

fn tar(node: &Node, action: &str, archive: &Path) {
    let mut tar = Command::new("tar");
    tar.args([action, "--gzip", "--owner=0", "--group=0", "--no-same-owner", "--file"]).arg(archive).args(FOLDERS);
    assert!(tar.current_dir(node.path("")).status().unwrap().success());
}

/// Coordinators answer only once they have loaded, and once the last transaction has ended.
fn ask_patiently<T: Request>(node: &Node, version: i16, request: &T, code: fn(&T::Response) -> i16) -> T::Response {
    let is_passing = |error: ResponseError| error.is_retriable() || error == ResponseError::ConcurrentTransactions;
    let is_final = |response: &T::Response| !ResponseError::try_from_code(code(response)).is_some_and(is_passing);
    let response = wait_for("a final answer", || Some(ask(node, version, request)).filter(is_final));
    assert_eq!(code(&response), 0);
    response
}

fn transact(node: &Node, value: &str, commits: bool) {
    let find = FindCoordinatorRequest::default().with_key_type(1).with_key(TRANSACTIONAL_ID);
    ask_patiently(node, 3, &find, |found| found.error_code);
    let init = InitProducerIdRequest::default().with_transactional_id(Some(TRANSACTIONAL_ID.into()));
    let told = ask_patiently(node, 4, &init.with_transaction_timeout_ms(60_000), |told| told.error_code);
    let (id, epoch) = (told.producer_id, told.producer_epoch);

    let add = AddPartitionsToTxnRequest::default()
        .with_v3_and_below_transactional_id(TRANSACTIONAL_ID.into())
        .with_v3_and_below_producer_id(id)
        .with_v3_and_below_producer_epoch(epoch)
        .with_v3_and_below_topics(vec![AddPartitionsToTxnTopic::default().with_name(LEDGER).with_partitions(vec![0])]);
    ask_patiently(node, 3, &add, |it| it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code);

    let mut builder = Builder::new(Compression::None).transactional();
    builder.push(0, None, Some(value.as_bytes()));
    let partition = PartitionProduceData::default().with_records(Some(builder.finish(Some((id.0, epoch, 0)))));
    let produce = ProduceRequest::default()
        .with_transactional_id(Some(TRANSACTIONAL_ID.into()))
        .with_acks(-1)
        .with_timeout_ms(60_000)
        .with_topic_data(vec![TopicProduceData::default().with_name(LEDGER).with_partition_data(vec![partition])]);
    ask_patiently(node, 9, &produce, |told| told.responses[0].partition_responses[0].error_code);

    let end = EndTxnRequest::default().with_transactional_id(TRANSACTIONAL_ID.into()).with_committed(commits);
    ask_patiently(node, 3, &end.with_producer_id(id).with_producer_epoch(epoch), |told| told.error_code);
}

fn until_shows(shell: &Shell, words: &str, expected: &str) {
    wait_for(&format!("`{words}` to show {expected:?}"), || (shell.text(words) == expected).then_some(()));
}

fn write(archive: &Path) {
    let (mut node, _port) = node();
    node.set("log.cleaner.backoff.ms", 100).set("log.retention.check.interval.ms", 100).start();
    let shell = Shell::new(node.address());
    shell.text("topic create orders -p 2 -c max.message.bytes=500000");
    for partition in 0..2 {
        shell.feed(&format!("topic produce orders -p {partition}"), large_lines().as_bytes());
    }
    shell.text("topic create stock -c cleanup.policy=compact -c segment.ms=100 -c min.cleanable.dirty.ratio=0");
    shell.feed("topic produce stock -k :", format!("a:1\n{COMPACTED}").as_bytes());
    until_shows(&shell, "topic consume stock -k :", COMPACTED);
    shell.text("topic alter stock --delete-config segment.ms");
    shell.feed("topic produce stock -k :", UNCOMPACTED.as_bytes());

    shell.text("topic create ledger");
    transact(&node, "aborted", false);
    transact(&node, "committed", true);
    until_shows(&shell, "topic consume ledger --committed", "committed\n");
    shell.text("group reset billing -t orders:1 --to 1");
    shell.feed("user create alice -m scram-sha-256", b"secret");
    shell.text("acl create --allow alice -o read -t ledger");
    let user = EntityData::default().with_entity_type("user".into()).with_entity_name(Some("alice".into()));
    let rate = OpData::default().with_key(RATE.0.into()).with_value(RATE.1);
    let quota = EntryData::default().with_entity(vec![user]).with_ops(vec![rate]);
    let quotas = AlterClientQuotasRequest::default().with_entries(vec![quota]);
    assert_eq!(ask(&node, 1, &quotas).entries[0].error_code, 0);

    for partition in 0..2 {
        shell.feed(&format!("topic produce orders -p {partition}"), b"in the journal");
    }
    assert!(node.stop(Signal::TERM).success());
    tar(&node, "--create", archive);
}

fn check(archive: &Path) {
    let (mut node, port) = node();
    tar(&node, "--extract", archive);
    for folder in FOLDERS {
        assert!(quoll().args(["inspect", "verify"]).arg(node.path(folder)).output().unwrap().status.success());
    }
    node.start();
    let shell = Shell::new(node.address());
    for partition in 0..2 {
        let lines = shell.text(&format!("topic consume orders --partition {partition}"));
        assert!(lines == large_lines() + "in the journal\n", "partition {partition} has other records");
    }
    assert_eq!(shell.text("topic consume stock -k :"), [COMPACTED, UNCOMPACTED].concat());
    assert_eq!(shell.text("topic consume ledger"), "aborted\ncommitted\n");
    assert_eq!(shell.text("topic consume ledger --committed"), "committed\n");

    let shows = |words: &str, row: &str| {
        let text = shell.text(words);
        let has_row = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ").starts_with(row);
        assert!(text.lines().any(has_row), "`{words}` lacks {row:?}:\n{text}");
    };
    shows("topic describe orders", "max.message.bytes 500000");
    shows("topic describe stock", "cleanup.policy compact");
    shows("group describe billing", "orders 1 1 3 2");
    let quota = ask(&node, 1, &DescribeClientQuotasRequest::default()).entries.unwrap().remove(0);
    assert_eq!(quota.entity[0].entity_name.as_deref(), Some("alice"));
    assert_eq!((quota.values[0].key.as_str(), quota.values[0].value), RATE);

    let login =
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\nsasl.username=alice\nsasl.password=secret";
    fs::write(node.path("alice"), login).unwrap();
    let alice = Shell::new(port.address()).with_config(node.path("alice"));
    assert_eq!(alice.text("topic consume ledger --committed"), "committed\n");
    alice.assert_refused("topic consume orders", b"", 1, "TopicAuthorizationFailed");

    transact(&node, "later", true);
    until_shows(&shell, "topic consume ledger --committed", "committed\nlater\n");
}

#[test]
fn the_folders_of_every_release_open_with_all_that_they_held() {
    let archives = Vec::from_iter(fs::read_dir(archives()).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!archives.is_empty());
    archives.iter().for_each(|archive| check(archive));
}

#[test]
#[ignore = "changes the source tree, and is run for a release"]
fn write_the_folders_of_this_release() {
    let archive = archives().join(concat!(env!("CARGO_PKG_VERSION"), ".tar.gz"));
    write(&archive);
    check(&archive);
}
