//! What probes and metrics say in states that a real process cannot be held in.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::time::Duration;

use bytes::BytesMut;
use quoll_io::runtime::sim::{Sim, World};
use quoll_io::runtime::{Runtime, Stream};
use quoll_net::frames::write_chunks;

use crate::doubt::journaled;
use crate::nodes::{self, Host, Roles};
use crate::rot;
use crate::scenario::TOPIC;
use crate::seeds::for_each_seed;
use crate::trio::{Trio, eventually, wait};

const PORT: u16 = 9644;
const HANGS: Duration = Duration::from_secs(3600);

fn hosts(world: &World) -> Vec<Host> {
    let mut hosts = Host::cluster(world, &[Roles::Both; 3]);
    for host in &mut hosts {
        host.set("quoll.http.listener", &format!(":{PORT}"));
        host.set("offsets.topic.num.partitions", "3");
    }
    hosts
}

/// The status, a space, and the body.
async fn get(host: &Host, path: &str) -> String {
    let stream = Sim::connect((host.machine.ip(), PORT).into()).await.unwrap();
    write_chunks(&stream, &mut [format!("GET {path} HTTP/1.1\r\n\r\n").into()].into()).await.unwrap();
    let mut response = BytesMut::with_capacity(1 << 20);
    while poll_fn(|context| stream.poll_read(context, &mut response)).await.unwrap() > 0 {}
    let (head, body) = str::from_utf8(&response).unwrap().split_once("\r\n\r\n").unwrap();
    format!("{} {body}", head.split(' ').nth(1).unwrap())
}

async fn probes(host: &Host) -> [String; 2] {
    [get(host, "/health").await, get(host, "/ready").await]
}

async fn shows(host: &Host, samples: &[&str]) -> bool {
    let page = get(host, "/metrics").await;
    samples.iter().all(|sample| page.lines().any(|line| line == *sample))
}

#[test]
fn probes_are_answered_while_a_node_recovers_and_while_it_stops() {
    for_each_seed(3, async |world| {
        let trio = Trio::start(hosts(&world)).await;
        let host = trio.host(1);
        assert_eq!(probes(host).await, ["200 healthy\n", "200 ready\n"]);
        host.machine.set_disk_delay(HANGS);
        host.stop();
        wait(1).await;
        assert_eq!(probes(host).await, ["200 healthy\n", "503 stopping\n"]);

        host.machine.cut_power();
        host.boot();
        wait(60).await;
        assert_eq!(probes(host).await, ["200 healthy\n", "503 recovering\n"]);
        assert!(shows(host, &["quoll_ready 0"]).await);
        host.machine.set_disk_delay(Duration::ZERO);
        eventually("it is ready", async || get(host, "/ready").await == "200 ready\n").await;
    });
}

#[test]
fn a_stalled_disk_shows() {
    for_each_seed(3, async |world| {
        let trio = Trio::start(hosts(&world)).await;
        let slow = trio.host(3);
        assert!(shows(slow, &["quoll_disk_stalled 0"]).await);
        slow.machine.set_disk_delay(HANGS);
        trio.fill(1, 0..1).await;
        eventually("it says so", async || shows(slow, &["quoll_disk_stalled 1"]).await).await;
        let samples = ["quoll_partitions_under_replicated 1", "quoll_nodes_live 2"];
        eventually("the leader misses it", async || shows(trio.host(1), &samples).await).await;
        slow.machine.set_disk_delay(Duration::ZERO);
        eventually("it is over", async || shows(slow, &["quoll_disk_stalled 0"]).await).await;
    });
}

#[test]
fn a_replica_counts_as_damaged_until_it_is_repaired() {
    for_each_seed(3, async |world| {
        let trio = Trio::start(hosts(&world)).await;
        trio.fill(1, 0..40).await;
        wait(2).await;
        let has = async |samples: [&str; 2]| shows(trio.host(1), &samples).await;
        trio.hosts.iter().for_each(|host| rot::flip_record(&host.machine, "segment", 5));
        assert!(has(["quoll_replicas_damaged 0", "quoll_repairs_total 0"]).await);
        trio.fetch(1, 5).await;
        wait(5).await;
        assert!(has(["quoll_replicas_damaged 1", "quoll_repairs_total 0"]).await);
        rot::flip_record(&trio.host(2).machine, "segment", 5);
        eventually("it is repaired", async || has(["quoll_replicas_damaged 0", "quoll_repairs_total 1"]).await).await;
    });
}

#[test]
fn a_replica_in_doubt_counts_as_damaged() {
    for_each_seed(3, async |world| {
        let trio = journaled(hosts(&world), 1).await;
        let host = trio.host(1);
        host.machine.cut_power();
        rot::flip_record(&host.machine, "journal", 4);
        host.boot();
        wait(20).await;
        assert!(shows(host, &["quoll_replicas_damaged 1", "quoll_partitions_leaderless 1"]).await);
    });
}

#[test]
fn a_frozen_leader_leaves_the_lag_as_it_was_last_heard() {
    for_each_seed(3, async |world| {
        let trio = Trio::with_factor(hosts(&world), 1).await;
        trio.fill(1, 0..7).await;
        let (client, offsets) = (nodes::client(&[trio.host(1)]), BTreeMap::from([(TOPIC.into(), [(0, 2)].into())]));
        // One for each coordinator.
        for group in ["a", "b", "c"] {
            client.commit_offsets(group, &offsets, Sim::now() + Duration::from_secs(30)).await.unwrap();
        }
        let has_lag = async || get(trio.host(2), "/metrics").await.contains(&format!(",topic=\"{TOPIC}\"}} 5\n"));
        eventually("node 2 reports a lag", has_lag).await;
        trio.host(1).machine.freeze(true);
        for _ in 0..10 {
            assert!(has_lag().await);
            wait(1).await;
        }
        assert!(shows(trio.host(2), &["quoll_partitions_leaderless 1"]).await);
    });
}
