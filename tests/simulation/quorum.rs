//! What clients get when too few replicas or controllers are left.

use quoll_wire::ResponseError::{NotEnoughReplicas, NotEnoughReplicasAfterAppend, NotLeaderOrFollower};

use crate::nodes::Host;
use crate::nodes::Roles::{Both, Broker, Controller};
use crate::seeds::for_each_seed;
use crate::trio::{ALL, Trio, wait};

#[test]
fn a_minority_acknowledges_nothing_and_says_to_try_elsewhere() {
    for_each_seed(10, async |world| {
        let trio = Trio::start(Host::cluster(&world, &[Both; 3])).await;
        trio.fill(1, 0..3).await;
        for other in [2, 3].map(|id| &trio.host(id).machine) {
            world.cut(&trio.host(1).machine, other);
            world.cut(other, &trio.host(1).machine);
        }
        // The first is in flight when the leader finds out.
        for acks in [1, ALL, 1] {
            assert_eq!(trio.produce(1, acks, 3).await, Err(NotLeaderOrFollower.code()));
            wait(5).await;
        }
        world.heal_all();
        trio.until_led_by(1, 3).await;
        trio.until_serves(1, 0..3).await;
    });
}

#[test]
fn produce_fetch_and_failover_work_while_the_controller_has_no_majority() {
    for_each_seed(10, async |world| {
        let roles = [Broker, Broker, Broker, Controller, Controller, Controller];
        let trio = Trio::start(Host::cluster(&world, &roles)).await;
        trio.hosts[3..5].iter().for_each(|controller| controller.machine.cut_power());
        wait(10).await;
        trio.fill(1, 0..5).await;
        wait(1).await;
        trio.host(1).machine.kill();
        trio.until_led_by(2, 2).await;
        trio.fill(2, 5..10).await;
        trio.host(1).boot();
        trio.until_led_by(1, 3).await;
        trio.until_serves(1, 0..10).await;
    });
}

#[test]
fn min_insync_replicas_may_ask_for_more_than_a_majority() {
    for_each_seed(10, async |world| {
        let mut hosts = Host::cluster(&world, &[Both; 3]);
        hosts.iter_mut().for_each(|host| host.set("min.insync.replicas", "3"));
        let trio = Trio::start(hosts).await;
        trio.fill(1, 0..1).await;
        trio.host(3).machine.freeze(true);
        assert_eq!(trio.produce(1, ALL, 1).await, Err(NotEnoughReplicasAfterAppend.code()));
        assert_eq!(trio.produce(1, ALL, 2).await, Err(NotEnoughReplicas.code()));
        assert_eq!(trio.produce(1, 1, 2).await, Ok(2));
        trio.host(3).machine.freeze(false);
        trio.until_led_by(1, 3).await;
        trio.fill(1, 1..4).await;
        trio.until_serves(3, 0..4).await;
    });
}
