//! `quoll inspect`.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::client::{Partition, create_topic, record};
use crate::node::{Node, quoll};

const RECORDS: usize = 4;
/// So large that each is checked by itself.
const VALUE_BYTES: usize = 300_000;

/// The status, the output and the error.
fn inspect(command: &str, folder: &Path, more: &[&str]) -> (i32, String, String) {
    let output = quoll().args(["inspect", command]).arg(folder).args(more).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn first_in(folder: &Path, prefix: &str) -> PathBuf {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(prefix)).min().unwrap()
}

fn flip(path: &Path, position: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[position] ^= 1;
    fs::write(path, bytes).unwrap();
}

async fn used_node() -> Node {
    let mut node = Node::new();
    node.set("quoll.shards", 1).start();
    create_topic(node.address(), 1).await;
    let partition = Partition::open(node.address(), 0).await;
    for number in 0..RECORDS {
        partition.write(&record(number, VALUE_BYTES)).await.unwrap();
    }
    node
}

#[tokio::test]
async fn a_folder_is_listed_dumped_and_verified_once_its_node_is_down() {
    let mut node = used_node().await;
    let data = node.data();
    let (status, _, error) = inspect("list", &data, &[]);
    assert!(status == 1 && error.contains("stop its node first"), "{error}");
    node.stop(Signal::KILL);

    let list = json_lines(&inspect("list", &data, &["--json"]).1).remove(0);
    let logs =
        list["logs"].as_array().unwrap().iter().map(|log| (log["log"].as_str().unwrap(), log["end_offset"].as_i64()));
    assert_eq!(Vec::from_iter(logs), [("controller", Some(0)), ("orders-0", Some(RECORDS as i64))]);
    assert!(inspect("list", &data, &[]).1.contains("END-OFFSET"));
    assert_eq!(inspect("verify", &data, &[]).0, 0);

    let entries = json_lines(&inspect("dump", &data, &["orders-0", "--records"]).1);
    let keys = entries.iter().filter_map(|entry| entry["records"][0]["key"].as_str());
    assert_eq!((entries[0]["kind"].as_str(), Vec::from_iter(keys)), (Some("noop"), vec!["0", "1", "2", "3"]));
    for (command, folder, more, complaint) in [
        ("dump", &data, &["orders-1"][..], "there is no log"),
        ("list", &node.path("missing"), &[], "there is no folder"),
        ("verify", &data.join("logs"), &[], "name the folder that log.dirs names"),
    ] {
        let (status, output, error) = inspect(command, folder, more);
        assert!(status == 1 && output.is_empty() && error.contains(complaint), "{error}");
    }
}

#[tokio::test]
async fn damage_is_reported_with_its_offsets_and_can_be_read_around() {
    let mut node = used_node().await;
    node.stop(Signal::TERM);
    let data = node.data();
    flip(&first_in(&first_in(&data.join("logs"), "orders-0"), "0"), VALUE_BYTES * 3 / 2);

    let (status, output, _) = inspect("verify", &data, &["--json"]);
    let report = json_lines(&output).remove(0);
    let (count, damage) = (report["damaged"].as_i64(), &report["damage"][0]);
    assert_eq!((status, count, damage["log"].as_str()), (1, Some(1), Some("orders-0")));
    assert_eq!((damage["from_offset"].as_i64(), damage["before_offset"].as_i64()), (Some(1), Some(2)));
    let dumped = |from| {
        let (status, output, _) = inspect("dump", &data, &["orders-0", "--from", from]);
        (status, Vec::from_iter(json_lines(&output).iter().map(|entry| entry["offset"].as_i64().unwrap())))
    };
    assert_eq!([dumped("0"), dumped("2")], [(1, vec![0]), (0, vec![2, 3])]);

    let journal = ["journals", "1", "0", "0"].iter().fold(data.clone(), |folder, name| first_in(&folder, name));
    flip(&journal, 10);
    let (status, output, _) = inspect("verify", &data, &[]);
    assert!(status == 1 && output.contains("is damaged at byte 0"), "{output}");
    assert_eq!(inspect("list", &data, &[]).0, 1);
}

#[tokio::test]
async fn a_salvage_changes_nothing_without_its_flag_and_then_lets_the_partition_go_on() {
    let mut node = used_node().await;
    node.stop(Signal::TERM);
    let data = node.data();
    flip(&first_in(&first_in(&data.join("logs"), "orders-0"), "0"), VALUE_BYTES * 3 / 2);
    node.spawn(|_| {});
    node.await_log("orders-0 may have lost records from offset 1 on");
    node.stop(Signal::KILL);

    let (status, output, _) = inspect("salvage", &data, &[]);
    assert!(status == 0 && output.starts_with("Nothing was changed") && output.contains("orders-0"), "{output}");
    assert_eq!(inspect("verify", &data, &[]).0, 1);
    let report = json_lines(&inspect("salvage", &data, &["--give-up", "--json"]).1).remove(0);
    let lost = json!({ "log": "orders-0", "from_offset": 1, "before_offset": 2, "what": "these records" });
    assert_eq!(report, json!({ "given_up": true, "losses": [lost] }));
    assert_eq!(inspect("verify", &data, &[]).0, 0);

    node.start();
    let partition = Partition::open(node.address(), 0).await;
    assert_eq!(partition.write(&record(0, 10)).await.unwrap(), RECORDS);
    let (fetched, _) = partition.0.fetch_records(1, 0..4 << 20, 0).await.unwrap();
    assert!(fetched[0].offset == 2 && fetched[0].record == record(2, VALUE_BYTES));
}
