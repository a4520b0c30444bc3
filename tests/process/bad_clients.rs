//! Clients that send nonsense, stall, vanish or crowd in harm only themselves.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join, join_all};
use quoll_wire::client::encode_request;
use quoll_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use quoll_wire::messages::metadata_request::MetadataRequestTopic;
use quoll_wire::messages::{ApiVersionsRequest, FetchRequest, MetadataRequest, TopicName};
use rustix::process::{Resource, Signal};
use socket2::{Domain, Socket, Type};

use crate::client::{Partition, TIMEOUT_MS, TOPIC, create_topic, first_use, in_time, record};
use crate::node::{Node, PATIENCE, limit, wait_for};

/// So many that waiting until they are all closed would take longer than a test does.
const CROWD: usize = 150;

/// One shard with the least memory, so that a few clients can use up any share of it.
fn small_node() -> Node {
    let mut node = Node::new();
    node.set("quoll.shards", 1).set("quoll.memory.bytes", 16 << 20).start();
    node
}

fn send(node: &Node, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(node.address()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(bytes).unwrap();
    stream
}

/// Returns once the first of these clients has been closed.
fn never_read(node: &Node, request: &[u8]) -> Vec<TcpStream> {
    let connect = |_| {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        // With loopback's own segments, the kernel would hold megabytes for each.
        socket.set_tcp_mss(1460).unwrap();
        socket.connect(&node.address().into()).unwrap();
        let mut stream = TcpStream::from(socket);
        stream.write_all(&[&api_versions()[..], &request.repeat(100)].concat()).unwrap();
        stream
    };
    let deaf = (0..CROWD).map(connect).collect();
    wait_for("one to be closed", || node.log().contains("stalled in the middle of a reply").then_some(()));
    deaf
}

fn is_closed_unanswered(mut stream: &TcpStream) -> bool {
    stream.read(&mut [0]).map_or_else(|error| error.kind() == ErrorKind::ConnectionReset, |bytes| bytes == 0)
}

fn api_versions() -> Bytes {
    encode_request(1, "test", 0, &ApiVersionsRequest::default()).unwrap()
}

fn fetch(offset: i64, max_wait_ms: i32) -> Bytes {
    let partition = FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(i32::MAX);
    let topic = FetchTopic::default().with_topic(TopicName(TOPIC.into())).with_partitions(vec![partition]);
    let request = FetchRequest::default().with_max_wait_ms(max_wait_ms).with_min_bytes(1).with_topics(vec![topic]);
    encode_request(1, "test", 4, &request).unwrap()
}

#[tokio::test]
async fn a_bad_frame_closes_only_its_own_connection() {
    let node = Node::started();
    let partition = first_use(node.address()).await;
    for (what, frame) in [
        ("oversized", &((100 << 20) + 1_i32).to_be_bytes()[..]),
        ("negative length", b"\xff\xff\xff\xff"),
        ("empty", b"\0\0\0\0"),
        ("cut header", b"\0\0\0\x03\0\x03\0"),
        ("unknown API", b"\0\0\0\x0a\x7f\0\0\0\0\0\0\x01\0\0"),
        ("two billion topics", b"\0\0\0\x0e\0\x03\0\x01\0\0\0\x01\0\0\x7f\xff\xff\xff"),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n"),
    ] {
        assert!(is_closed_unanswered(&send(&node, frame)), "{what}");
        partition.assert_round_trip(100).await;
    }
}

#[tokio::test]
async fn clients_that_stall_in_a_request_make_way() {
    let node = small_node();
    let partition = first_use(node.address()).await;
    let stall = |(len, count): (i32, usize)| Vec::from_iter((0..count).map(|_| send(&node, &len.to_be_bytes())));

    let stalled = [(30_000, 40), (1 << 20, CROWD), (100 << 20, 2)].map(stall);
    // The node reads connections as they come, so it has seen the stalled ones when this one is answered.
    Partition::open(node.address(), 0).await.assert_round_trip(100).await;
    for bytes in [20_000, 500_000] {
        partition.assert_round_trip(bytes).await;
    }
    assert!(is_closed_unanswered(&stalled[0][0]) && is_closed_unanswered(&stalled[2][0]));
}

#[tokio::test]
async fn clients_that_never_read_their_fetches_make_way() {
    let node = small_node();
    let partition = first_use(node.address()).await;
    partition.write(&record(0, 900_000)).await.unwrap();

    let _deaf = never_read(&node, &fetch(1, 0));
    partition.assert_round_trip(500_000).await;
}

#[tokio::test]
async fn clients_that_never_read_their_metadata_make_way() {
    let node = small_node();
    create_topic(node.address(), 1000).await;
    let partition = Partition::open(node.address(), 0).await;

    let topic = MetadataRequestTopic::default().with_name(Some(TopicName(TOPIC.into())));
    let request = MetadataRequest::default().with_topics(Some(vec![topic; 100]));
    let _deaf = never_read(&node, &encode_request(1, "test", 0, &request).unwrap());
    partition.assert_round_trip(500_000).await;
    Partition::open(node.address(), 1).await.assert_round_trip(100).await;
}

#[tokio::test]
async fn a_long_poll_ends_with_its_client() {
    let mut node = Node::started();
    let unused = node.open_sockets();
    drop(first_use(node.address()).await);
    // The client closes its connections from tasks of its own.
    in_time(async {
        while node.open_sockets() > unused {
            tokio::task::yield_now().await;
        }
    })
    .await;

    let polls: Vec<_> = (0..20).map(|_| send(&node, &fetch(1, 10 * TIMEOUT_MS))).collect();
    wait_for("the polls to be accepted", || (node.open_sockets() == unused + polls.len()).then_some(()));
    drop(polls);
    wait_for("the sockets to be closed", || (node.open_sockets() == unused).then_some(()));
}

#[tokio::test]
async fn a_client_that_has_only_stopped_sending_is_answered() {
    let node = Node::started();
    first_use(node.address()).await;
    let stream = send(&node, &fetch(1, 50));
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!((&stream).read(&mut [0]).unwrap(), 1);
}

#[tokio::test]
async fn connections_cannot_use_up_the_open_files() {
    const FILES: usize = 128;
    let mut node = Node::new();
    node.set("quoll.shards", 1).start_with(|command| limit(command, Resource::Nofile, FILES as u64));
    let partition = first_use(node.address()).await;

    let crowd: Vec<_> = (0..FILES).map(|_| send(&node, &api_versions())).collect();
    assert!(is_closed_unanswered(&crowd[FILES - 1]));
    wait_for("the warning", || node.log().contains("`ulimit -n`").then_some(()));
    // These are large enough to need a segment, which is not open yet.
    join_all((0..4).map(|_| partition.assert_round_trip(500_000))).await;

    drop(crowd);
    wait_for("room for a new client", || (!is_closed_unanswered(&send(&node, &api_versions()))).then_some(()));
    assert!(node.stop(Signal::TERM).success());
}

#[tokio::test]
async fn a_node_that_has_no_open_files_left_waits_for_some() {
    let mut node = small_node();
    let partition = first_use(node.address()).await;
    node.limit_open_files(Some(3));
    let relent = async {
        while !node.log().contains("waiting to") {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        node.limit_open_files(None);
    };
    join(partition.assert_round_trip(500_000), in_time(relent)).await;
    assert!(node.stop(Signal::TERM).success());
}

#[test]
fn each_address_has_its_own_limit_on_connections() {
    let mut node = Node::new();
    node.set("max.connections.per.ip", 1).set("max.connections.per.ip.overrides", "127.0.0.3:2").start();
    let connect_from = |host: u8| {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from(([127, 0, 0, host], 0)).into()).unwrap();
        socket.connect(&node.address().into()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut stream = TcpStream::from(socket);
        stream.write_all(&api_versions()).unwrap();
        (!is_closed_unanswered(&stream)).then_some(stream)
    };
    let streams = [2, 2, 3, 3, 3, 4].map(connect_from);
    assert_eq!(streams.each_ref().map(Option::is_some), [true, false, true, true, false, true]);
    drop(streams);
    wait_for("room for a new connection", || connect_from(2));
}
