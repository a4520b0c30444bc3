//! An unclean election founds a partition anew from its best survivor, and only when an operator asks.

use quoll_wire::ResponseError::{ElectionNotNeeded, EligibleLeadersNotAvailable, NotLeaderOrFollower};

use crate::doubt::{RECORDS, apart_from_controller};
use crate::nodes::Host;
use crate::seeds::for_each_seed;
use crate::trio::{ALL, wait};

fn replace_disk(host: &Host) {
    host.machine.cut_power();
    host.machine.wipe();
    host.boot();
}

#[test]
fn the_replica_with_the_most_takes_over_once_asked() {
    for_each_seed(10, async |world| {
        let trio = apart_from_controller(&world, 3).await;
        assert_eq!(trio.elect_uncleanly(2).await, ElectionNotNeeded.code());
        [1, 2].into_iter().for_each(|id| replace_disk(trio.host(id)));
        wait(30).await;
        assert_eq!(trio.produce(3, ALL, RECORDS).await, Err(NotLeaderOrFollower.code()));

        assert_eq!(trio.elect_uncleanly(1).await, 0);
        trio.until_led_by(1, 3).await;
        assert_eq!(trio.produce(1, ALL, RECORDS - 1).await, Ok(i64::from(RECORDS) - 1));
        trio.fill(1, RECORDS..RECORDS + 2).await;
        trio.hosts.iter().for_each(|host| host.machine.cut_power());
        trio.hosts.iter().for_each(Host::boot);
        trio.until_led_by(1, 3).await;
        for id in 1..=3 {
            trio.until_serves(id, 0..i64::from(RECORDS) + 2).await;
        }
    });
}

#[test]
fn a_majority_that_was_given_up_and_returns_follows_the_survivor() {
    for_each_seed(10, async |world| {
        let trio = apart_from_controller(&world, 3).await;
        trio.host(3).machine.kill();
        for sequence in 0..5 {
            assert!(trio.produce_as(7, 1, ALL, sequence).await.is_ok());
        }
        [1, 2].into_iter().for_each(|id| trio.host(id).machine.kill());
        trio.host(3).boot();
        wait(5).await;
        assert_eq!(trio.elect_uncleanly(3).await, 0);
        trio.fill(3, RECORDS..RECORDS + 2).await;

        trio.hosts.iter().for_each(Host::boot);
        wait(10).await;
        trio.until_led_by(1, 3).await;
        for id in 1..=3 {
            trio.until_serves(id, 0..i64::from(RECORDS) + 2).await;
        }
    });
}

#[test]
fn an_only_replica_that_is_lost_starts_empty_but_not_while_its_node_is_down() {
    for_each_seed(5, async |world| {
        let trio = apart_from_controller(&world, 1).await;
        trio.host(1).machine.kill();
        wait(2).await;
        assert_eq!(trio.elect_uncleanly(2).await, EligibleLeadersNotAvailable.code());
        replace_disk(trio.host(1));
        wait(10).await;
        assert_eq!(trio.elect_uncleanly(2).await, 0);
        trio.fill(1, 0..2).await;
    });
}
