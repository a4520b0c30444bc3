//! A node that cannot start says why, and what to do, in one line.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use rustix::process::Signal;

use crate::client::first_use;
use crate::node::Node;

pub(crate) fn assert_refuses(node: &mut Node, adjust: impl FnOnce(&mut Command), phrases: &[&str]) {
    node.spawn(adjust);
    let (status, log) = (node.wait(), node.log());
    assert_eq!((status.code(), log.lines().count()), (Some(1), 1));
    assert!(log.starts_with("error: ") && phrases.iter().all(|phrase| log.contains(phrase)), "wanted {phrases:?}");
}

#[test]
fn a_port_in_use() {
    let mut node = Node::new();
    let (_other, address) = (TcpListener::bind(node.address()).unwrap(), node.address().to_string());
    assert_refuses(&mut node, |_| {}, &[&address, "in use", "set listeners to another"]);
    assert!(!node.data().exists());
}

#[tokio::test]
async fn a_folder_that_a_running_node_has_locked() {
    let first = Node::started();
    let phrases = ["in use by another process", "set log.dirs"];
    assert_refuses(Node::new().set("log.dirs", first.data().display()), |_| {}, &phrases);
    first_use(first.address()).await;
}

#[test]
fn a_folder_of_another_node() {
    let mut node = Node::started();
    assert!(node.stop(Signal::TERM).success());
    assert_refuses(node.set("node.id", 7), |_| {}, &["belongs to node 1, not 7", "set node.id=1"]);
}

#[test]
fn a_folder_of_another_program_which_stays_untouched() {
    for (file, reason) in [("meta.properties", "belongs to Apache Kafka"), ("thesis.txt", "holds \"thesis.txt\"")] {
        let mut node = Node::new();
        fs::create_dir(node.data()).unwrap();
        fs::write(node.data().join(file), "version=1\n").unwrap();
        assert_refuses(&mut node, |_| {}, &[reason, "set log.dirs to an empty folder"]);
        assert_eq!(fs::read_dir(node.data()).unwrap().count(), 1);
    }
}

#[test]
fn a_bad_setting() {
    let mut node = Node::new();
    fs::write(node.path("server.properties"), "node.id=1\r\nnum.partitions=many\r\n").unwrap();
    let phrases = ["server.properties", "num.partitions", "many", "integer"];
    assert_refuses(&mut node, |command| _ = command.arg("server.properties"), &phrases);
    assert_refuses(&mut node, |command| _ = command.arg("missing.properties"), &["missing.properties"]);
    assert_refuses(
        node.set("quoll.shards", 1).set("quoll.cpus", 1023),
        |_| {},
        &["quoll.cpus names CPU 1023", "may use only"],
    );
}
