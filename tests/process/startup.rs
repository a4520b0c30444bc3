//! What starts a node, and what it says then.

use std::fs;
use std::io;
use std::net::TcpStream;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, mkfifoat};
use rustix::process::Signal;

use crate::client::first_use;
use crate::node::{Node, Port, backend, wait_for};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/core/tests/settings/fixtures");

fn assert_says(node: &Node, text: &str) {
    assert!(node.log().contains(text), "the log lacks {text:?}");
}

#[test]
fn the_first_lines_give_addresses_shards_folder_and_io_mode() {
    let mut node = Node::new();
    node.set("quoll.shards", 3)
        .set("log.dirs", "here")
        .set("advertised.listeners", "PLAINTEXT://localhost:1234")
        .start();
    assert_says(&node, &format!("listening on {} for PLAINTEXT, advertised as localhost:1234", node.address()));
    let folder = node.path("here").canonicalize().unwrap();
    assert_says(&node, &format!("with 3 shard(s), data in {folder:?}, {} with ", backend()));

    let probe = rustix::fs::open(node.path("probe"), OFlags::CREATE | OFlags::RDWR | OFlags::DIRECT, Mode::RWXU);
    let is_tmpfs = rustix::fs::statfs(&folder).unwrap().f_type == libc::TMPFS_MAGIC as rustix::fs::FsWord;
    assert_says(&node, if probe.is_ok() && !is_tmpfs { "with direct I/O" } else { "no O_DIRECT" });
}

#[tokio::test]
async fn a_node_on_tmpfs_works_and_says_that_it_has_no_direct_io() {
    let mut node = Node::under(Path::new("/dev/shm"));
    node.set("quoll.shards", 1).start();
    assert_says(&node, "this file system has no O_DIRECT");
    first_use(node.address()).await;
}

#[tokio::test]
async fn kafkas_own_server_properties_starts_a_node() {
    let (mut node, controller) = (Node::new(), Port::reserve());
    let listeners = format!("PLAINTEXT://{},CONTROLLER://{}", node.address(), controller.address());
    node.set("listeners", &listeners).set("advertised.listeners", &listeners);
    node.set("controller.quorum.bootstrap.servers", controller.address());
    node.start_with(|command| _ = command.arg(format!("{FIXTURES}/server.properties")));
    assert_says(&node, "num.io.threads");
    assert_says(&node, &format!("listening on {} for CONTROLLER", controller.address()));
    first_use(node.address()).await;
}

#[tokio::test]
async fn the_variables_of_compose_files_start_a_node() {
    for (file, id, outer, inner) in
        [("apache.env", 2, "PLAINTEXT_HOST", "PLAINTEXT"), ("confluent.env", 3, "EXTERNAL", "INTERNAL")]
    {
        let (mut node, internal, controller) = (Node::new(), Port::reserve(), Port::reserve());
        let advertised = format!("{outer}://{},{inner}://{}", node.address(), internal.address());
        node.set("listeners", format!("{advertised},CONTROLLER://{}", controller.address()));
        node.set("advertised.listeners", advertised);
        node.set("controller.quorum.voters", format!("{id}@{}", controller.address()));
        let variables = fs::read_to_string(format!("{FIXTURES}/{file}")).unwrap();
        let variables = variables.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
        node.start_with(|command| _ = command.envs(variables));
        assert_says(&node, &format!("node {id} of cluster \"cXVvbGwta2Fma2EtdGVzdA\" is ready"));
        first_use(node.address()).await;
    }
}

#[test]
fn sigterm_ends_a_start_that_is_stuck() {
    let mut node = Node::new();
    let settings = node.path("server.properties");
    mkfifoat(CWD, &settings, Mode::RWXU).unwrap();
    node.spawn(|command| _ = command.arg(&settings));
    let open = || rustix::fs::open(&settings, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok();
    let _never_written = wait_for("the node to read its settings", open);
    assert!(node.stop(Signal::TERM).success());
}

#[tokio::test]
async fn a_node_outlives_the_reader_of_its_log() {
    let (mut node, (reader, unread)) = (Node::new(), io::pipe().unwrap());
    drop(reader);
    node.spawn(|command| _ = command.stderr(unread));
    wait_for("the node to listen", || TcpStream::connect(node.address()).ok());
    first_use(node.address()).await;
    assert!(node.stop(Signal::TERM).success());
}
