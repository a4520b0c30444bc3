//! A node with several data folders.

use std::fs;
use std::os::unix::fs::symlink;

use quoll_wire::ResponseError::KafkaStorageError;
use quoll_wire::messages::DescribeLogDirsRequest;
use rustix::process::Signal;

use crate::client::{Acknowledged, Partition, assert_all_there, create_topic, record};
use crate::node::{Node, quoll};
use crate::raw::ask;

const PARTITIONS: i32 = 6;
/// Such a record goes straight to its segment.
const LARGE: usize = 200_000;

fn list(node: &mut Node, names: &str) {
    let paths = Vec::from_iter(names.split(' ').map(|name| node.path(name).display().to_string()));
    node.set("log.dirs", paths.join(", "));
}

/// The folder's error code, and its partitions.
fn describe(node: &Node, name: &str) -> (i16, Vec<i32>) {
    let folders = ask(node, 4, &DescribeLogDirsRequest::default().with_topics(None)).results;
    let folder = folders.into_iter().find(|folder| node.path(name).as_os_str() == folder.log_dir.as_str()).unwrap();
    assert_eq!(folder.total_bytes > 0, folder.error_code == 0);
    let partitions = folder.topics.iter().flat_map(|topic| &topic.partitions);
    (folder.error_code, partitions.map(|partition| partition.partition_index).collect())
}

async fn write(node: &Node, partitions: impl IntoIterator<Item = i32>, bytes: usize, all: &mut Vec<Acknowledged>) {
    for partition in partitions {
        let record = record(all.len(), bytes);
        let offset = Partition::open(node.address(), partition).await.write(&record).await.unwrap();
        all.push(Acknowledged { partition, offset, record });
    }
}

async fn on_three_drives() -> (Node, Vec<Acknowledged>) {
    let (mut node, mut acknowledged) = (Node::new(), Vec::new());
    list(&mut node, "a b c");
    node.start();
    create_topic(node.address(), PARTITIONS).await;
    write(&node, 0..PARTITIONS, 100, &mut acknowledged).await;
    (node, acknowledged)
}

#[tokio::test]
async fn replicas_are_spread_and_are_found_in_any_order_by_any_number_of_shards() {
    let (mut node, mut acknowledged) = on_three_drives().await;
    let spread = ["a", "b", "c"].map(|name| describe(&node, name));
    assert!(spread.iter().all(|(_, partitions)| partitions.len() == 2), "{spread:?}");
    for (names, shards) in [("c a b", 3), ("d b c a", 1)] {
        write(&node, 0..PARTITIONS, LARGE, &mut acknowledged).await;
        node.stop(Signal::KILL);
        list(&mut node, names);
        node.set("quoll.shards", shards).start();
        assert_eq!(["a", "b", "c"].map(|name| describe(&node, name)), spread);
        assert_all_there(node.address(), PARTITIONS, &acknowledged).await;
    }
}

#[tokio::test]
async fn a_folder_that_fails_takes_only_its_own_partitions_down_until_it_is_back() {
    let (mut node, mut acknowledged) = on_three_drives().await;
    let (_, lost) = describe(&node, "b");
    let others = || (0..PARTITIONS).filter(|partition| !lost.contains(partition));
    let doomed = Partition::open(node.address(), lost[0]).await;
    fs::rename(node.path("b"), node.path("away")).unwrap();
    fs::write(node.path("b"), "in the way").unwrap();
    assert!(doomed.write(&record(0, LARGE)).await.is_err());

    for shards in [1, 3] {
        node.await_log("has failed, and its replicas are offline");
        assert_eq!(describe(&node, "b"), (KafkaStorageError.code(), Vec::new()));
        write(&node, others(), LARGE, &mut acknowledged).await;
        assert!(node.stop(Signal::TERM).success());
        node.set("quoll.shards", shards).start();
    }
    node.stop(Signal::KILL);
    fs::remove_file(node.path("b")).unwrap();
    fs::rename(node.path("away"), node.path("b")).unwrap();
    node.start();
    assert_eq!(describe(&node, "b"), (0, lost));
    assert_all_there(node.address(), PARTITIONS, &acknowledged).await;
}

#[tokio::test]
async fn a_start_and_a_salvage_say_what_is_wrong_with_a_list_of_folders() {
    let (mut node, _) = on_three_drives().await;
    node.stop(Signal::TERM);
    symlink(node.path("b"), node.path("link")).unwrap();
    for (names, phrase) in [("a b b", "twice"), ("a b link", "each listed once"), ("b c", "quoll inspect release")] {
        list(&mut node, names);
        node.spawn(|_| {});
        assert!(node.wait().code() == Some(1) && node.log().contains(phrase), "wanted {phrase:?}");
    }
    for (words, status, phrase) in [
        ("salvage c a b", 0, "no record would be given up"),
        ("salvage a b", 1, "has 1 more folder(s)"),
        ("salvage a b --partial", 0, "no record would be given up"),
        ("salvage b c", 1, "does not have its node's metadata"),
        ("release a", 1, "is the one with its node's metadata"),
        ("release b", 0, "Released"),
    ] {
        let output = quoll().arg("inspect").args(words.split(' ')).current_dir(node.path("")).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(status) && text.contains(phrase), "{words}: {text}");
    }
}
