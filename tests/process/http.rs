//! The HTTP listener: its probes, and what it does with bad requests.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use crate::cluster::{BOTH, Cluster, LOOPBACK};
use crate::node::{Node, PATIENCE, wait_for};

pub(crate) const LISTENER: &str = "quoll.http.listener";
pub(crate) const ANY_PORT: &str = "127.0.0.1:0";

pub(crate) fn address_of(node: &Node) -> SocketAddr {
    let find = || node.log().split_once("/ready at http://")?.1.split_once('\n')?.0.parse().ok();
    wait_for("the node to log its HTTP address", find)
}

/// The status and the body.
pub(crate) fn get(address: SocketAddr, path: &str) -> (u16, String) {
    let (status, head, body) = send(address, format!("GET {path} HTTP/1.1\r\nHost: node\r\n\r\n").as_bytes());
    assert!(head.contains(&format!("\r\nContent-Length: {}\r\n", body.len())), "{head}");
    (status, body)
}

fn send(address: SocketAddr, request: &[u8]) -> (u16, String, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(request).unwrap();
    receive(stream)
}

fn receive(mut stream: TcpStream) -> (u16, String, String) {
    let mut response = String::new();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.strip_prefix("HTTP/1.1 ").unwrap()[..3].parse().unwrap(), head.into(), body.into())
}

fn started() -> (Node, SocketAddr) {
    let mut node = Node::new();
    node.set(LISTENER, ANY_PORT).start();
    let address = address_of(&node);
    (node, address)
}

#[test]
fn a_node_that_waits_for_its_cluster_is_healthy_and_not_ready() {
    let mut cluster = Cluster::new(LOOPBACK, &[BOTH; 2]);
    cluster.nodes[0].set(LISTENER, ANY_PORT).spawn(|_| {});
    let address = address_of(&cluster.nodes[0]);
    assert_eq!(
        [get(address, "/health"), get(address, "/ready")],
        [(200, "healthy\n".into()), (503, "joining\n".into())]
    );
    let page = get(address, "/metrics").1;
    assert!(page.contains("\nquoll_ready 0\n") && page.contains("\nquoll_controller_has_leader 0\n"), "{page}");

    cluster.nodes[1].start();
    cluster.nodes[0].await_ready();
    assert_eq!(get(address, "/ready?verbose"), (200, "ready\n".into()));
    assert!(!cluster.nodes[1].log().contains("http://"));
}

#[test]
fn each_kind_of_request_gets_its_status() {
    let (_node, address) = started();
    let endless = format!("{:a<1$}", "GET /", 16 << 10);
    let crowded = format!("GET /ready HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(101));
    for (request, status) in [
        (&b"GET /ready HTTP/1.0\n\n"[..], 200),
        (b"GET / HTTP/1.1\r\n\r\n", 404),
        (b"GET /metrics/more HTTP/1.1\r\n\r\n", 404),
        (b"POST /metrics HTTP/1.1\r\n\r\n", 405),
        (b"GET /metrics HTTP/2\r\n\r\n", 400),
        (b"\x16\x03\x01\x02\x00\x01", 400),
        (b"\0\0\0\x0a\0\x12\0\0\0\0\0\x01\0\0", 400),
        (endless.as_bytes(), 431),
        (crowded.as_bytes(), 431),
    ] {
        assert_eq!(send(address, request).0, status, "{:.40}", String::from_utf8_lossy(request));
    }
    let (status, head, body) = send(address, b"HEAD /metrics HTTP/1.1\r\n\r\n");
    assert!(status == 200 && head.contains("text/plain; version=0.0.4") && body.is_empty(), "{head}");

    let mut slow = TcpStream::connect(address).unwrap();
    slow.write_all(b"GET /hea").unwrap();
    assert_eq!(get(address, "/ready").0, 200);
    slow.write_all(b"lth HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(receive(slow).2, "healthy\n");
}

#[test]
fn silent_connections_are_bounded_and_closed_and_lock_no_probe_out() {
    let (mut node, address) = started();
    let before = node.open_sockets();
    let silent = Vec::from_iter((0..200).map(|_| TcpStream::connect(address).unwrap()));
    assert_eq!(get(address, "/health").0, 200);
    assert!(node.open_sockets() <= before + 64);
    for mut stream in silent {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn scrapes_at_once_all_get_a_page_though_some_give_up() {
    let (_node, address) = started();
    let mut streams = Vec::from_iter((0..40).map(|_| TcpStream::connect(address).unwrap()));
    streams.iter_mut().for_each(|stream| stream.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap());
    for stream in streams.into_iter().step_by(2) {
        assert!(receive(stream).2.contains("\nquoll_nodes_live 1\n"));
    }
}

#[test]
fn a_port_in_use_is_refused_by_the_name_of_its_setting() {
    let (mut node, other) = (Node::new(), TcpListener::bind(ANY_PORT).unwrap());
    node.set(LISTENER, other.local_addr().unwrap()).spawn(|_| {});
    assert_eq!((node.wait().code(), node.log().lines().count()), (Some(1), 1));
    assert!(node.log().contains("or set quoll.http.listener to another") && !node.data().exists());
}
