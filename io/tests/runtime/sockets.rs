//! The contract on names, listeners and connections.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::Path;
use std::pin::pin;

use futures_util::future::{join, join3};
use quoll_io::runtime::{Listener, Runtime, Stream};

use crate::support::{connected_pair, listen_on_loopback, ms, pattern, receive, send};

contract! {
    names_and_literals_resolve,
    a_port_has_one_listener_and_is_free_once_that_is_dropped,
    an_abandoned_accept_loses_no_connection,
    bytes_flow_both_ways_at_once,
    a_writer_waits_for_a_slow_reader,
    both_ends_know_what_has_arrived,
    closing_delivers_what_was_sent_and_then_fails_the_writes_of_the_peer,
    a_close_that_comes_with_the_last_bytes_is_seen,
    shutdown_ends_reads_and_writes_that_wait,
    a_connection_moves_to_another_shard_with_its_unread_bytes,
}

const FLOOD: &[u8] = &[0; 64 << 10];

async fn flood(stream: &impl Stream) {
    while send(stream, FLOOD).await.is_ok() {}
}

async fn names_and_literals_resolve<R: Runtime>(_: &Path) {
    assert_eq!(R::resolve("::1", 7).await.unwrap(), ["[::1]:7".parse::<SocketAddr>().unwrap()]);
    assert!(R::resolve("localhost", 7).await.unwrap().contains(&([127, 0, 0, 1], 7).into()));
    assert!(R::resolve("no\0name", 7).await.is_err());
}

async fn a_port_has_one_listener_and_is_free_once_that_is_dropped<R: Runtime>(_: &Path) {
    // An address of its own, so that no other test can draw the port while it is free.
    let listener = R::listen(([127, 0, 0, 2], 0).into()).unwrap();
    let address = listener.local_addr();
    assert_eq!(R::listen(address).err().unwrap().kind(), ErrorKind::AddrInUse);
    assert!(R::before(R::now() + ms(1), listener.accept()).await.is_none());
    drop(listener);
    drop(R::listen(address).unwrap());
    assert_eq!(R::connect(address).await.err().unwrap().kind(), ErrorKind::ConnectionRefused);
}

async fn an_abandoned_accept_loses_no_connection<R: Runtime>(_: &Path) {
    let listener = listen_on_loopback::<R>();
    let mut abandoned = Box::pin(listener.accept());
    assert!(R::before(R::now(), &mut abandoned).await.is_none());
    let client = R::connect(listener.local_addr()).await.unwrap();
    send(&client, b"hello").await.unwrap();
    drop(abandoned);
    let (socket, peer) = listener.accept().await.unwrap();
    assert_eq!(peer.ip(), listener.local_addr().ip());
    assert_eq!(receive(&R::attach(socket), 5).await.unwrap(), b"hello"[..]);
}

async fn bytes_flow_both_ways_at_once<R: Runtime>(_: &Path) {
    let (client, server) = connected_pair::<R>().await;
    let bytes = pattern(5 << 20);
    let exchange = async |stream: &R::Stream| {
        let (sent, received) = join(send(stream, &bytes), receive(stream, bytes.len())).await;
        sent.unwrap();
        assert!(received.unwrap() == bytes);
    };
    join(exchange(&client), exchange(&server)).await;
}

async fn a_writer_waits_for_a_slow_reader<R: Runtime>(_: &Path) {
    let (client, server) = connected_pair::<R>().await;
    let mut sent_bytes = 0;
    loop {
        let mut sending = pin!(send(&client, FLOOD));
        sent_bytes += FLOOD.len();
        assert!(sent_bytes < 256 << 20, "the buffers have no bound");
        if R::before(R::now() + ms(20), &mut sending).await.is_none() {
            let (sent, received) = join(sending, receive(&server, sent_bytes)).await;
            sent.unwrap();
            return assert_eq!(received.unwrap().len(), sent_bytes);
        }
    }
}

async fn closing_delivers_what_was_sent_and_then_fails_the_writes_of_the_peer<R: Runtime>(_: &Path) {
    let (client, server) = connected_pair::<R>().await;
    send(&server, b"bye").await.unwrap();
    drop(server);
    assert_eq!(receive(&client, 100).await.unwrap(), b"bye"[..]);
    flood(&client).await;
}

async fn a_close_that_comes_with_the_last_bytes_is_seen<R: Runtime>(_: &Path) {
    let (client, server) = connected_pair::<R>().await;
    let close = async move {
        R::sleep(ms(1)).await;
        send(&server, b"bye").await.unwrap();
        drop(server);
    };
    assert_eq!(join(receive(&client, 100), close).await.0.unwrap(), b"bye"[..]);
}

async fn shutdown_ends_reads_and_writes_that_wait<R: Runtime>(_: &Path) {
    let (client, _server) = connected_pair::<R>().await;
    let shut_down = async {
        R::sleep(ms(20)).await;
        client.shutdown();
    };
    let (received, ..) = join3(receive(&client, 1), flood(&client), shut_down).await;
    assert!(received.unwrap().is_empty());
}

async fn a_connection_moves_to_another_shard_with_its_unread_bytes<R: Runtime>(_: &Path) {
    let (client, server) = connected_pair::<R>().await;
    assert!(R::before(R::now() + ms(1), receive(&server, 1)).await.is_none());
    send(&client, b"first second").await.unwrap();
    assert_eq!(receive(&server, 6).await.unwrap(), b"first "[..]);
    let socket = server.detach();
    let echo = move || async move {
        let server = R::attach(socket);
        send(&server, &receive(&server, 12).await.unwrap()).await.unwrap();
    };
    R::start_shard("echo".into(), None, echo).await.unwrap();
    send(&client, b" third").await.unwrap();
    assert_eq!(receive(&client, 100).await.unwrap(), b"second third"[..]);
}

async fn both_ends_know_what_has_arrived<R: Runtime>(_: &Path) {
    let (client, server) = connected_pair::<R>().await;
    send(&client, b"hello").await.unwrap();
    while !server.has_received(5) {
        R::sleep(ms(1)).await;
    }
    assert!(!server.has_received(6));
    assert_eq!(receive(&server, 5).await.unwrap(), b"hello"[..]);
    while client.undelivered_bytes() > 0 {
        R::sleep(ms(1)).await;
    }
    R::before(R::now() + ms(50), flood(&client)).await;
    assert!(client.undelivered_bytes() > 0);
}
