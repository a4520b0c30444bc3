//! A node that does not belong is refused in one line that names both sides, and the others keep running.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;

use crate::cluster::{BOTH, Cluster, LOOPBACK, VOTERS, assert_works, first_use, metadata, read_frame};
use crate::node::{Node, PATIENCE, wait_for};

/// Returns the reason.
fn refusal_of(node: &mut Node) -> String {
    node.spawn(|_| {});
    let (status, log) = (node.wait(), node.log());
    let errors: Vec<_> = log.lines().filter(|line| line.starts_with("error: ")).collect();
    assert_eq!((status.code(), &errors[..]), (Some(1), log.lines().last().as_slice()));
    errors[0].to_owned()
}

#[track_caller]
fn assert_names(reason: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| reason.contains(phrase)), "wanted {phrases:?} in {reason}");
}

#[tokio::test]
async fn a_node_from_another_cluster() {
    let (ours, mut theirs) = (Cluster::in_use().await, Cluster::in_use().await);
    let ids = [&ours, &theirs].map(|cluster| metadata(cluster.nodes[0].address()).cluster_id.unwrap());
    let stranger = &mut theirs.nodes[2];
    assert!(stranger.stop(Signal::TERM).success());
    let reason = refusal_of(stranger.set(VOTERS, ours.voters(1..=3)));
    assert_names(&reason, &[&ids[0], &ids[1], &stranger.address().to_string()]);
    assert_works(ours.nodes[0].address(), &[1, 2, 3]).await;

    // Its data is untouched, so it can go home.
    let voters = theirs.voters(1..=3);
    theirs.nodes[2].set(VOTERS, voters).start();
    assert_works(theirs.nodes[2].address(), &[1, 2, 3]).await;
}

#[tokio::test]
async fn a_duplicate_node_id() {
    let mut cluster = Cluster::new(LOOPBACK, &[BOTH, BOTH, BOTH, "broker", BOTH, "broker"]);
    let voters = cluster.voters(1..=3);
    cluster.nodes.iter_mut().for_each(|node| _ = node.set(VOTERS, &voters));
    let twins = cluster.nodes.split_off(4);
    cluster.start();
    first_use(cluster.nodes[0].address(), &[1, 2, 3, 4]).await;
    for (id, mut twin) in [3, 4].into_iter().zip(twins) {
        let reason = refusal_of(twin.set("node.id", id));
        let (first, second) = (cluster.nodes[id - 1].address().to_string(), twin.address().to_string());
        assert_names(&reason, &[&first, &second, "the same node.id"]);
        assert_works(cluster.nodes[0].address(), &[1, 2, 3, 4]).await;
    }
}

#[tokio::test]
async fn a_differing_seed_list() {
    let mut cluster = Cluster::new(LOOPBACK, &[BOTH; 3]);
    let (right, wrong) = (cluster.voters(1..=3), cluster.voters([1, 3]));
    for node in &mut cluster.nodes[..2] {
        node.spawn(|_| {});
        node.await_log("listening on");
    }
    let reason = refusal_of(cluster.nodes[2].set(VOTERS, &wrong));
    assert_names(&reason, &["node 3 at", r#"["1", "3"]"#, "node 1 at", r#"["1", "2", "3"]"#]);

    cluster.nodes[2].set(VOTERS, &right).start();
    first_use(cluster.nodes[0].address(), &[1, 2, 3]).await;
    assert!(cluster.nodes[2].stop(Signal::TERM).success());
    // Voters change, so from then on a list only says where to look.
    cluster.nodes[2].set(VOTERS, &wrong).start();
    assert_works(cluster.nodes[0].address(), &[1, 2, 3]).await;
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

#[tokio::test]
async fn a_malformed_peer_frame_closes_only_its_own_connection() {
    let mut cluster = Cluster::in_use().await;

    // With only node 1 left to call it, a listener in node 3's place hears how a link really begins.
    cluster.nodes[1..].iter_mut().for_each(|node| _ = node.stop(Signal::KILL));
    let (call, _) =
        wait_for("the port to be released", || TcpListener::bind(cluster.nodes[2].address()).ok()).accept().unwrap();
    let [switch, hello] = [(); 2].map(|()| framed(&read_frame(&call).unwrap()));
    drop(call);
    cluster.nodes[1..].iter_mut().for_each(Node::start);
    assert_works(cluster.nodes[0].address(), &[1, 2, 3]).await;

    let (node, garbage) = (&mut cluster.nodes[2], framed(&[0xff; 64]));
    let logged_bytes = node.log().len();
    for (what, frames) in [
        ("on a link", [&hello[..], &garbage]),
        ("oversized on a link", [&hello, &i32::MAX.to_be_bytes()]),
        ("empty on a link", [&hello, &framed(&[])]),
        ("in the handshake", [&garbage, &[]]),
        ("a cut handshake", [&framed(&hello[4..hello.len() / 2]), &[]]),
    ] {
        let mut stream = TcpStream::connect(node.address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(&[&switch, frames[0], frames[1]].concat()).unwrap();
        let end = stream.read_to_end(&mut Vec::new());
        assert!(end.map_or_else(|error| error.kind() == ErrorKind::ConnectionReset, |_| true), "{what}");
    }
    node.await_log("closed the connection from the node at 127.0.0.1");
    assert!(!node.log()[logged_bytes..].contains("is down"));
    assert_works(node.address(), &[1, 2, 3]).await;
}
