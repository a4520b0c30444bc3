//! Leaders end under load, and what was acknowledged is still there.

use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use futures_util::future::join_all;
use quoll_wire::messages::metadata_response::MetadataResponsePartition;
use rustix::process::Signal;

use crate::client::{Acknowledged, Partition, assert_all_there, create_replicated_topic, mixed_record};
use crate::cluster::{BOTH, Cluster, LOOPBACK, PARTITIONS, await_brokers, await_settled, partitions};
use crate::node::wait_for;

const ALL: [i32; 3] = [1, 2, 3];
const WRITES_PER_STEP: usize = 20;
const PAUSE: Duration = Duration::from_millis(5);

/// Each node in turn ends by `signal` and returns, while every partition is written to.
async fn roll(signal: Signal) {
    let mut cluster = Cluster::new(LOOPBACK, &[BOTH; 3]);
    cluster.start();
    let addresses: Vec<_> = cluster.nodes.iter().map(|node| node.address()).collect();
    await_brokers(addresses[0], &ALL);
    create_replicated_topic(addresses[0], PARTITIONS, 3).await;

    let counts: [AtomicUsize; PARTITIONS as usize] = Default::default();
    let await_writes = || {
        for count in &counts {
            let wanted = count.load(Relaxed) + WRITES_PER_STEP;
            wait_for("writes to go on", || (count.load(Relaxed) >= wanted).then_some(()));
        }
    };
    let faults = || {
        for id in ALL {
            let index = id as usize - 1;
            await_settled(addresses[index], &ALL);
            await_writes();
            assert_eq!(cluster.nodes[index].stop(signal).code(), (signal != Signal::KILL).then_some(0));
            await_writes();
            cluster.nodes[index].start();
        }
        await_settled(addresses[0], &ALL);
    };
    let acknowledged = thread::scope(|scope| {
        let faults = scope.spawn(faults);
        let load = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let writers =
                (0..).zip(&counts).map(|(index, count)| write(&addresses, index, count, || faults.is_finished()));
            runtime.block_on(join_all(writers))
        };
        thread::scope(|scope| scope.spawn(load).join().unwrap())
    });
    let acknowledged: Vec<_> = acknowledged.into_iter().flatten().collect();
    assert_all_there(addresses[0], PARTITIONS, &acknowledged).await;

    cluster.nodes.iter_mut().for_each(|node| _ = node.stop(signal));
    cluster.start();
    await_settled(addresses[0], &ALL);
    assert_all_there(addresses[0], PARTITIONS, &acknowledged).await;
}

/// After a failure, looks for the leader through the next node and goes on with a new record.
async fn write(
    addresses: &[SocketAddr],
    index: i32,
    count: &AtomicUsize,
    is_over: impl Fn() -> bool,
) -> Vec<Acknowledged> {
    let (mut acknowledged, mut records) = (Vec::new(), (0..).map(mixed_record));
    for address in addresses.iter().cycle().take_while(|_| !is_over()) {
        if let Ok(partition) = Partition::try_open(*address, index).await {
            for record in records.by_ref().take_while(|_| !is_over()) {
                let Ok(offset) = partition.write(&record).await else { break };
                acknowledged.push(Acknowledged { partition: index, offset, record });
                count.fetch_add(1, Relaxed);
                tokio::time::sleep(PAUSE).await;
            }
        }
        tokio::time::sleep(PAUSE).await;
    }
    acknowledged
}

#[tokio::test]
async fn kill_9_of_leaders_under_load_loses_nothing() {
    roll(Signal::KILL).await;
}

#[tokio::test]
async fn sigterm_under_load_gives_status_0_and_loses_nothing() {
    roll(Signal::TERM).await;
}

/// A group of two cannot elect anyone once either is gone, so only a handover gives it a new epoch.
#[tokio::test]
async fn sigterm_hands_the_lead_over() {
    let mut cluster = Cluster::new(LOOPBACK, &[BOTH; 3]);
    cluster.start();
    let witness = cluster.nodes[1].address();
    await_brokers(witness, &ALL);
    create_replicated_topic(witness, PARTITIONS, 2).await;
    let before = wait_for("all replicas to be in sync", || {
        let partitions = partitions(witness);
        let is_settled = |partition: &&MetadataResponsePartition| {
            partition.isr_nodes.len() == 2 && partition.leader_id == partition.replica_nodes[0]
        };
        (partitions.iter().filter(is_settled).count() == PARTITIONS as usize).then_some(partitions)
    });
    assert!(cluster.nodes[0].stop(Signal::TERM).success());
    let led: Vec<_> = before.iter().filter(|partition| partition.leader_id.0 == 1).collect();
    assert!(!led.is_empty());
    for before in led {
        let epoch = || partitions(witness)[before.partition_index as usize].leader_epoch;
        wait_for("a new epoch", || (epoch() > before.leader_epoch).then_some(()));
    }
}
