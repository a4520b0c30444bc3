//! A replica that may have lost a promise returns as a learner.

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

#[test]
fn a_folder_that_is_put_back_from_a_copy_is_found_out_and_refilled() {
    for_each_seed(10, async |world| {
        let trio = apart_from_controller(&world, 3).await;
        let machine = &trio.host(2).machine;
        let copy = Vec::from_iter(machine.files().into_iter().map(|path| (machine.read(&path), path)));
        trio.fill(1, RECORDS..2 * RECORDS).await;
        assert_eq!(trio.grow_to(1, 2).await, 0);
        wait(1).await;
        machine.cut_power();
        machine.wipe();
        copy.iter().for_each(|(bytes, path)| machine.overwrite(path, 0, bytes));
        trio.host(2).boot();
        // Each log is found out when its own leader next speaks.
        for log in ["controller", "events-0"] {
            let warning = format!("the log of {log} ends at");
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
