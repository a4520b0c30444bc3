//! The simulated network fails as TCP does.

use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::pin::pin;

use bytes::BytesMut;
use quoll_io::runtime::sim::{Machine, Sim, World};
use quoll_io::runtime::{Listener, Runtime, Stream};

use crate::support::{connected_pair, ms, outcomes, receive, send};

type SimStream = <Sim as Runtime>::Stream;

const PORT: u16 = 7;

/// More than any connection buffers.
static FLOOD: [u8; 3 << 20] = [0; _];

/// Sends each connection's bytes back.
async fn echo() {
    let listener = Sim::listen((Ipv6Addr::UNSPECIFIED, PORT).into()).unwrap();
    loop {
        let stream = Sim::attach(listener.accept().await.unwrap().0);
        Sim::spawn(async move {
            let mut bytes = BytesMut::with_capacity(64 << 10);
            while matches!(poll_fn(|context| stream.poll_read(context, &mut bytes)).await, Ok(1..))
                && send(&stream, &bytes).await.is_ok()
            {
                bytes.clear();
            }
        });
    }
}

async fn dial() -> io::Result<SimStream> {
    Sim::connect(Sim::resolve("server", PORT).await?[0]).await
}

async fn ping(stream: &SimStream) -> io::Result<()> {
    send(stream, b"ping").await?;
    assert_eq!(receive(stream, 4).await?, b"ping"[..]);
    Ok(())
}

async fn hangs(work: impl Future) -> bool {
    Sim::before(Sim::now() + ms(60_000), work).await.is_none()
}

/// Runs `test` for many seeds, with the client's machine, an echo server's, and a connection between them.
fn with_echo(test: impl AsyncFn(&World, &Machine, &Machine, SimStream)) {
    for seed in 0..30 {
        World::run(seed, async |world| {
            let server = world.machine("server");
            server.boot(echo);
            Sim::sleep(ms(10)).await;
            let stream = dial().await.unwrap();
            ping(&stream).await.unwrap();
            test(&world, &world.machine("scenario"), &server, stream).await;
        });
    }
}

#[test]
fn a_cut_either_way_stalls_bytes_and_new_connections_until_it_heals() {
    with_echo(async |world, client, server, stream| {
        for (from, to) in [(client, server), (server, client)] {
            world.cut(from, to);
            let (mut pinging, mut dialling) = (pin!(ping(&stream)), pin!(dial()));
            assert!(hangs(&mut pinging).await && hangs(&mut dialling).await);
            world.heal(from, to);
            pinging.await.unwrap();
            ping(&dialling.await.unwrap()).await.unwrap();
        }
    });
}

#[test]
fn bytes_flow_against_a_cut_until_the_buffer_is_full() {
    with_echo(async |world, client, server, stream| {
        send(&stream, b"ping").await.unwrap();
        server.freeze(true);
        Sim::sleep(ms(10)).await;
        world.cut(client, server);
        server.freeze(false);
        assert_eq!(receive(&stream, 4).await.unwrap(), b"ping"[..]);
        assert!(hangs(send(&stream, &FLOOD)).await);
    });
}

#[test]
fn a_delay_holds_one_way_until_all_is_healed() {
    with_echo(async |world, client, server, stream| {
        let round_trip = async || {
            let start = Sim::now();
            ping(&stream).await.unwrap();
            Sim::now() - start
        };
        world.set_delay(client, server, ms(500));
        assert!((ms(500)..ms(600)).contains(&round_trip().await));
        world.cut(server, client);
        world.heal_all();
        assert!(round_trip().await < ms(100));
    });
}

#[test]
fn a_reset_fails_a_connection_but_not_the_next() {
    with_echo(async |world, client, server, stream| {
        world.reset_connections(server, client);
        assert_eq!(receive(&stream, 1).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
        assert_eq!(send(&stream, b"x").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
        ping(&dial().await.unwrap()).await.unwrap();
    });
}

#[test]
fn a_kill_closes_connections_and_ports() {
    with_echo(async |_, _, server, stream| {
        server.kill();
        assert!(receive(&stream, 1).await.unwrap().is_empty());
        assert_eq!(dial().await.err().unwrap().kind(), ErrorKind::ConnectionRefused);
    });
}

#[test]
fn a_peer_learns_of_a_power_cut_only_by_sending_to_the_rebooted_machine() {
    with_echo(async |_, _, server, stream| {
        server.cut_power();
        assert!(hangs(dial()).await);
        server.boot(echo);
        assert!(hangs(receive(&stream, 1)).await);
        assert!(ping(&stream).await.is_err());
        ping(&dial().await.unwrap()).await.unwrap();
    });
}

#[test]
fn a_peer_that_waits_to_write_or_to_connect_learns_of_a_reboot() {
    with_echo(async |world, client, server, stream| {
        server.freeze(true);
        world.cut(server, client);
        let (mut sending, mut dialling) = (pin!(send(&stream, &FLOOD)), pin!(dial()));
        assert!(hangs(&mut sending).await && hangs(&mut dialling).await);
        server.cut_power();
        world.heal_all();
        assert!(hangs(&mut sending).await);
        server.boot(echo);
        assert!(sending.await.is_err() && dialling.await.is_err());
    });
}

#[test]
fn a_frozen_process_is_connected_to_but_answers_only_once_it_thaws() {
    with_echo(async |_, _, server, _| {
        server.freeze(true);
        let stream = dial().await.unwrap();
        let mut pinging = pin!(ping(&stream));
        assert!(hangs(&mut pinging).await);
        server.freeze(false);
        pinging.await.unwrap();
    });
}

#[test]
fn a_name_can_stop_resolving_and_can_move() {
    with_echo(async |_, _, server, stream| {
        server.set_resolvable(false);
        assert!(Sim::resolve("server", PORT).await.is_err());
        server.set_resolvable(true);
        let old_ip = server.ip();
        server.change_address();
        assert!(hangs(ping(&stream)).await);
        assert_eq!(Sim::connect((old_ip, PORT).into()).await.err().unwrap().kind(), ErrorKind::HostUnreachable);
        assert_eq!(Sim::listen((old_ip, 0).into()).err().unwrap().kind(), ErrorKind::AddrNotAvailable);
        ping(&dial().await.unwrap()).await.unwrap();
    });
}

#[test]
fn the_seed_picks_ipv4_or_ipv6_and_an_ipv4_listener_takes_no_ipv6() {
    let results = outcomes(async |world| {
        let _listener = Sim::listen((Ipv4Addr::UNSPECIFIED, PORT).into()).unwrap();
        let ip = world.machine("scenario").ip();
        (ip.is_ipv4(), Sim::connect((ip, PORT).into()).await.is_ok())
    });
    assert_eq!(results, [(false, false), (true, true)]);
}

#[test]
fn reads_and_writes_are_sometimes_short() {
    let results = outcomes(async |_| {
        let (client, server) = connected_pair::<Sim>().await;
        let written = poll_fn(|context| client.poll_write(context, &[IoSlice::new(&[0; 100])])).await.unwrap();
        let mut buffer = BytesMut::with_capacity(100);
        let read = poll_fn(|context| server.poll_read(context, &mut buffer)).await.unwrap();
        (written < 100, read < written)
    });
    assert!([(false, false), (false, true), (true, false)].iter().all(|result| results.contains(result)));
}
