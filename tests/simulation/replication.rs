//! What it costs to be idle, and to have a follower that is slow or far behind.

use std::time::Duration;

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Machine, Sim, World};

use crate::nodes::{Host, Roles};
use crate::seeds::for_each_seed;
use crate::trio::{ALL, Trio, wait};
use crate::witness;

async fn three_nodes(world: &World) -> Trio {
    Trio::start(Host::cluster(world, &[Roles::Both; 3])).await
}

#[test]
fn an_idle_cluster_sends_no_raft_message_and_leaves_its_disks_alone() {
    for_each_seed(10, async |world| {
        let trio = three_nodes(&world).await;
        trio.fill(1, 0..10).await;
        wait(20).await;
        let work = || (witness::count("message"), [1, 2, 3].map(|id| trio.host(id).machine.io_count()));
        let before = work();
        wait(120).await;
        assert_eq!(work(), before);
        trio.fill(1, 10..11).await;
        assert!(work().0 > before.0);
    });
}

#[test]
fn a_slow_or_frozen_follower_delays_no_producer_and_catches_up_from_disk() {
    const RECORDS: i32 = 300;
    let faults: [fn(&Machine, bool); 2] =
        [Machine::freeze, |machine, is_on| machine.set_disk_delay(Duration::from_secs(is_on.into()))];
    for fault in faults {
        for_each_seed(5, async |world| {
            let trio = three_nodes(&world).await;
            let time = async |sequences| {
                let start = Sim::now();
                trio.fill(1, sequences).await;
                Sim::now() - start
            };
            let usual = time(0..RECORDS).await;
            fault(&trio.host(3).machine, true);
            let (hindered, reads) = (time(RECORDS..2 * RECORDS).await, witness::count("catch-up"));
            // With one follower left, a write no longer gets the quicker of two.
            assert!(hindered < usual.mul_f64(1.5), "{hindered:?} instead of {usual:?}");
            wait(3).await;
            fault(&trio.host(3).machine, false);
            trio.until_serves(3, 0..2 * i64::from(RECORDS)).await;
            trio.until_led_by(1, 3).await;
            assert!(witness::count("catch-up") > reads && witness::count("snapshot") == 0);
        });
    }
}

#[test]
fn a_follower_behind_the_log_start_gets_a_snapshot_and_as_leader_knows_a_retry() {
    for_each_seed(10, async |world| {
        let trio = three_nodes(&world).await;
        trio.host(2).machine.kill();
        trio.fill(1, 0..40).await;
        wait(1).await;
        trio.delete_before(1, 40).await;
        trio.host(2).boot();
        trio.until_led_by(1, 3).await;
        assert_eq!(witness::count("snapshot"), 1);

        wait(1).await;
        trio.host(1).stop();
        trio.until_led_by(2, 2).await;
        assert_eq!(trio.produce(2, ALL, 38).await, Ok(38));
        trio.fill(2, 40..42).await;
        trio.until_serves(3, 40..42).await;
    });
}
