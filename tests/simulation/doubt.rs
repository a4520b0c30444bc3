//! A replica that may have lost a promise returns as a learner.

use std::path::Path;

use futures_util::future::join_all;
use quoll_io::runtime::sim::World;
use quoll_io::store::Limits;
use quoll_wire::ResponseError::NotLeaderOrFollower;

use crate::nodes::Host;
use crate::nodes::Roles::{Both, Broker, Controller};
use crate::seeds::for_each_seed;
use crate::trio::{ALL, Trio, eventually, wait};
use crate::{rot, witness};

pub(crate) const RECORDS: i32 = 6;

/// Each record has a commit of its own in each journal, and is nowhere else.
pub(crate) async fn journaled(mut hosts: Vec<Host>, factor: usize) -> Trio {
    hosts.iter_mut().for_each(|host| host.limits = Limits::within(16 << 20));
    let trio = Trio::with_factor(hosts, factor).await;
    for sequence in 0..RECORDS {
        trio.fill(1, sequence..sequence + 1).await;
        wait(1).await;
    }
    trio
}

/// The controller has a node of its own, and so outlasts the others.
pub(crate) async fn apart_from_controller(world: &World, factor: usize) -> Trio {
    journaled(Host::cluster(world, &[Broker, Broker, Broker, Controller]), factor).await
}

#[test]
fn a_node_with_a_damaged_journal_keeps_its_records_and_votes_again() {
    for_each_seed(10, async |world| {
        let trio = journaled(Host::cluster(&world, &[Both; 3]), 3).await;
        trio.host(2).machine.cut_power();
        rot::flip_record(&trio.host(2).machine, "journal", 4);
        trio.host(2).boot();
        eventually("it is renewed", async || witness::count("renewed") == 1).await;
        trio.until_led_by(1, 3).await;
        assert!(witness::has_warned("events-0 may have lost records from offset 4 on"));
        assert_eq!(witness::count("snapshot"), 0);

        wait(10).await;
        trio.host(1).machine.kill();
        trio.until_led_by(2, 2).await;
        trio.fill(2, RECORDS..RECORDS + 2).await;
        trio.until_serves(2, 0..i64::from(RECORDS) + 2).await;
    });
}

#[test]
fn it_cannot_vote_away_what_it_has_lost() {
    for_each_seed(10, async |world| {
        let trio = apart_from_controller(&world, 3).await;
        trio.host(3).machine.kill();
        trio.fill(1, RECORDS..RECORDS + 1).await;
        wait(1).await;
        [1, 2].into_iter().for_each(|id| trio.host(id).machine.cut_power());
        rot::flip_record(&trio.host(2).machine, "journal", RECORDS as u8);
        [2, 3].into_iter().for_each(|id| trio.host(id).boot());
        wait(20).await;
        for id in [2, 3] {
            assert_eq!(trio.produce_as(7, id, ALL, 0).await, Err(NotLeaderOrFollower.code()));
        }
        trio.host(1).boot();
        trio.until_led_by(1, 3).await;
        for id in 1..=3 {
            trio.until_serves(id, 0..i64::from(RECORDS) + 1).await;
        }
    });
}

#[test]
fn replicas_that_are_all_in_doubt_drop_nothing_until_the_best_is_elected() {
    for_each_seed(5, async |world| {
        let trio = apart_from_controller(&world, 3).await;
        for (id, offset) in [(1, 2), (2, 5), (3, 3)] {
            trio.host(id).machine.cut_power();
            rot::flip_record(&trio.host(id).machine, "journal", offset);
        }
        trio.hosts.iter().for_each(Host::boot);
        wait(30).await;
        assert_eq!((witness::count("doubt"), witness::count("renewed")), (3, 0));
        assert_eq!(trio.elect_uncleanly(1).await, 0);
        trio.until_serves(1, 0..5).await;
    });
}

/// Returns what restarts the node on the copy.
fn copy_folder(host: &Host) -> impl FnOnce() {
    let machine = &host.machine;
    let copy = Vec::from_iter(machine.files().into_iter().map(|path| (machine.read(&path), path)));
    move || {
        machine.cut_power();
        machine.wipe();
        copy.iter().for_each(|(bytes, path)| machine.overwrite(path, 0, bytes));
        host.boot();
    }
}

#[test]
fn a_log_that_has_lost_an_overwrite_is_found_out_though_it_is_long_enough() {
    for_each_seed(10, async |world| {
        let mut hosts = Host::cluster(&world, &[Broker, Broker, Broker, Controller]);
        hosts.iter_mut().for_each(|host| host.set("auto.leader.rebalance.enable", "false"));
        let trio = journaled(hosts, 3).await;
        for other in [2, 3] {
            world.cut(&trio.host(1).machine, &trio.host(other).machine);
            world.cut(&trio.host(other).machine, &trio.host(1).machine);
        }
        let outcomes = join_all((10..15).map(|producer| trio.produce_as(producer, 1, ALL, 0))).await;
        assert!(outcomes.iter().all(Result::is_err));
        let put_back = copy_folder(trio.host(1));
        wait(5).await;
        world.heal_all();
        let takes_write = async |id| trio.produce(id, ALL, RECORDS).await == Ok(RECORDS.into());
        eventually("another node leads", async || takes_write(2).await || takes_write(3).await).await;
        trio.until_serves(1, 0..i64::from(RECORDS) + 1).await;

        put_back();
        eventually("it is found out", async || witness::has_warned("the log of events-0 lacks entry")).await;
        trio.until_serves(1, 0..i64::from(RECORDS) + 1).await;
    });
}

#[test]
fn a_folder_that_is_put_back_from_a_copy_is_found_out_and_refilled() {
    for_each_seed(10, async |world| {
        let trio = apart_from_controller(&world, 3).await;
        let put_back = copy_folder(trio.host(2));
        trio.fill(1, RECORDS..2 * RECORDS).await;
        assert_eq!(trio.grow_to(1, 2).await, 0);
        wait(1).await;
        put_back();
        // Each log is found out when its own leader next speaks.
        for log in ["controller", "events-0"] {
            let warning = format!("the log of {log} lacks entry");
            eventually(&format!("{log} is found out"), async || witness::has_warned(&warning)).await;
        }
        eventually("it is renewed", async || witness::count("renewed") > 0).await;
        assert!(!witness::has_warned("it has no other replica"));
        trio.until_led_by(1, 3).await;
        trio.until_serves(2, 0..2 * i64::from(RECORDS)).await;
    });
}

#[test]
fn of_two_replicas_the_intact_one_goes_on_by_itself() {
    let faults: [fn(&Host); 2] = [|host| host.machine.wipe(), |host| rot::flip_record(&host.machine, "journal", 4)];
    for (fault, snapshots) in faults.into_iter().zip([1, 0]) {
        for_each_seed(5, async |world| {
            let trio = apart_from_controller(&world, 2).await;
            trio.host(1).machine.cut_power();
            fault(trio.host(1));
            trio.host(1).boot();
            eventually("it is founded anew", async || witness::count("refounded") == 1).await;
            trio.until_led_by(1, 2).await;
            trio.fill(1, RECORDS..RECORDS + 2).await;
            trio.until_serves(1, 0..i64::from(RECORDS) + 2).await;
            assert_eq!(witness::count("snapshot"), snapshots);
        });
    }
}

#[test]
fn the_folder_of_a_forgotten_log_goes_only_once_other_replicas_have_the_partition() {
    for (factor, expected) in [(3, &["other-0.99"][..]), (1, &["events-0.99", "other-0.99"])] {
        for_each_seed(3, async |world| {
            let trio = apart_from_controller(&world, factor).await;
            let machine = &trio.host(1).machine;
            let file = |folder: &str| Path::new("/data/logs").join(folder).join("0000000000.segment");
            let folders = ["events-0.99", "other-0.99"];
            machine.cut_power();
            folders.iter().for_each(|folder| machine.overwrite(file(folder), 0, b"records"));
            trio.host(1).boot();
            wait(80).await;
            assert!(witness::has_warned("belong to no replica"));
            let left = folders.into_iter().filter(|folder| machine.files().contains(&file(folder)));
            assert_eq!(Vec::from_iter(left), expected);
            trio.until_serves(1, 0..RECORDS.into()).await;
        });
    }
}
