//! Nodes that meet others which do not belong with them.

use std::collections::VecDeque;

use bytes::Bytes;
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_net::frames::{FrameReader, write_chunks};

use crate::nodes::Roles::{Both, Broker, Controller};
use crate::nodes::{self, CONTROLLER_PORT, Host};
use crate::scenario::TOPIC;
use crate::seeds::for_each_seed;
use crate::trio::{Trio, wait};
use crate::witness;

/// A cluster of one takes the machine of a seed.
fn replace_with_stray(host: &mut Host, id: usize) {
    host.machine.cut_power();
    host.machine.wipe();
    witness::note_stray(host.machine.name());
    host.set("node.id", &id.to_string());
    host.set_seeds(&format!("{id}@{}:{CONTROLLER_PORT}", host.machine.name()));
    host.boot();
}

#[test]
fn a_stray_seed_of_another_cluster_stops_no_sound_node_even_with_its_id() {
    for stray_id in [3, 1] {
        for_each_seed(5, async |world| {
            let mut trio = Trio::start(Host::cluster(&world, &[Both; 3])).await;
            trio.fill(1, 0..3).await;
            replace_with_stray(&mut trio.hosts[2], stray_id);
            trio.hosts[..2].iter().for_each(|host| host.machine.kill());
            // Alone, it goes on asking the seeds.
            trio.host(1).boot();
            wait(20).await;
            trio.host(2).boot();
            trio.until_led_by(1, 2).await;
            trio.fill(1, 3..6).await;
        });
    }
}

#[test]
fn a_stray_seed_does_not_capture_a_new_controller_while_the_others_are_down() {
    for_each_seed(5, async |world| {
        let mut trio = Trio::start(Host::cluster(&world, &[Both; 3])).await;
        trio.hosts[..2].iter().for_each(|host| host.machine.cut_power());
        replace_with_stray(&mut trio.hosts[2], 3);
        trio.host(2).machine.wipe();
        trio.host(2).boot();
        wait(20).await;
        assert!(witness::has_warned("waiting for the controller at node-1"));
        assert!(!witness::has_warned("this controller has no vote"));
    });
}

#[test]
fn a_new_folder_joins_the_cluster_of_most_seeds() {
    for_each_seed(5, async |world| {
        let mut hosts = Host::cluster(&world, &[Both, Both, Both, Broker]);
        hosts[3].set_seeds(&[3, 1, 2].map(|id| format!("{id}@node-{id}:{CONTROLLER_PORT}")).join(","));
        let mut trio = Trio::start(hosts).await;
        replace_with_stray(&mut trio.hosts[2], 3);
        trio.host(4).machine.cut_power();
        trio.host(4).machine.wipe();
        wait(5).await;
        trio.host(4).boot();
        wait(20).await;
        assert!(nodes::client(&[trio.host(4)]).refresh(TOPIC).await.is_ok());
    });
}

#[test]
fn a_secured_broker_joins_through_any_one_controller() {
    for_each_seed(5, async |world| {
        let mut hosts = Host::cluster(&world, &[Broker, Broker, Broker, Controller, Controller, Controller]);
        hosts.iter_mut().for_each(Host::secure);
        (4..)
            .zip(&mut hosts[..3])
            .for_each(|(id, broker)| broker.set_seeds(&format!("{id}@node-{id}:{CONTROLLER_PORT}")));
        Trio::start(hosts).await.fill(1, 0..3).await;
    });
}

#[test]
fn brokers_link_while_they_disagree_on_the_inter_broker_listener() {
    for_each_seed(5, async |world| {
        let mut hosts = Host::cluster(&world, &[Broker, Broker, Broker, Controller]);
        hosts.iter_mut().for_each(Host::secure);
        for broker in &mut hosts[..3] {
            let name = broker.machine.name();
            broker.set("listeners", "PLAINTEXT://:9092,NEW://:9094");
            broker.set("advertised.listeners", &format!("PLAINTEXT://{name}:9092,NEW://{name}:9094"));
            broker.set(
                "listener.security.protocol.map",
                "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT,NEW:SASL_PLAINTEXT",
            );
            broker.set("listener.name.new.plain.sasl.jaas.config", nodes::LOGIN);
        }
        hosts[2].set("inter.broker.listener.name", "NEW");
        hosts[2].set("sasl.mechanism.inter.broker.protocol", "PLAIN");
        let trio = Trio::start(hosts).await;
        trio.host(2).machine.kill();
        trio.fill(1, 0..3).await;
    });
}

#[test]
fn a_release_with_no_version_in_common_is_told_ours_and_hung_up_on() {
    let framed = |body: &[u8]| Bytes::from([&(body.len() as u32).to_be_bytes(), body].concat());
    let versions = |oldest: u16, newest: u16| {
        let body = quoll_io::encode(&(oldest, newest, Vec::<u8>::new()));
        [&quoll_wire::crc32c(0, &body).to_le_bytes(), &body[..]].concat()
    };
    for_each_seed(3, async |world| {
        let trio = Trio::start(Host::cluster(&world, &[Both; 3])).await;
        let stream = Sim::connect((trio.host(1).machine.ip(), CONTROLLER_PORT).into()).await.unwrap();
        write_chunks(&stream, &mut VecDeque::from([framed(b"QUOL\0\0"), framed(&versions(2, 3))])).await.unwrap();
        let mut frames = FrameReader::default();
        assert_eq!(frames.next(&stream, 100).await.unwrap(), versions(1, 1));
        assert!(frames.next(&stream, 100).await.is_err());
        assert!(witness::has_warned("versions 2..=3 of the peer protocol"));
        trio.fill(1, 0..1).await;
    });
}
