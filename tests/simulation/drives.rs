//! Nodes with several data folders, of which some fail, go missing and come back.

use std::path::Path;

use quoll_io::runtime::sim::{Sim, World};
use quoll_io::store::Folder;
use quoll_wire::ResponseError::{KafkaStorageError, NotLeaderOrFollower};
use quoll_wire::messages::DescribeLogDirsRequest;
use quoll_wire::messages::describe_log_dirs_response::DescribeLogDirsResult;

use crate::doubt::{RECORDS, journaled};
use crate::nodes::Host;
use crate::nodes::Roles::{Both, Broker, Controller};
use crate::scenario::{Scenario, patiently};
use crate::seeds::for_each_seed;
use crate::trio::{ALL, Trio, eventually, wait};
use crate::{dice, faults, leaders, moves, nodes, witness};

const END: i64 = RECORDS as i64;

/// Each broker has the partition in `/a`, and has since been given `/b`.
async fn on_two_drives(world: &World, factor: usize) -> Trio {
    let mut hosts = Host::cluster(world, &[Broker, Broker, Broker, Controller]);
    for host in &mut hosts {
        host.set("metadata.log.dir", "/metadata");
        host.log_dirs.set("/a");
    }
    let trio = journaled(hosts, factor).await;
    (1..=3).for_each(|id| restart(trio.host(id), "/b,/a"));
    wait(5).await;
    trio.until_led_by(1, factor).await;
    trio
}

fn restart(host: &Host, log_dirs: &'static str) {
    host.machine.cut_power();
    host.log_dirs.set(log_dirs);
    host.boot();
}

/// Each folder, its error's code, and how many partitions it has.
async fn folders(trio: &Trio, id: usize) -> Vec<(String, i16, usize)> {
    let describe = |folder: DescribeLogDirsResult| {
        (folder.log_dir.to_string(), folder.error_code, folder.topics.iter().map(|it| it.partitions.len()).sum())
    };
    let request = DescribeLogDirsRequest::default().with_topics(None);
    trio.ask(id, &request, 4).await.results.into_iter().map(describe).collect()
}

/// Each takes the replica in `/a` away from a node that then restarts.
const LOSSES: [fn(&Host); 3] = [
    |host| restart(host, "/b"),
    |host| {
        host.machine.break_drive("/a", true);
        restart(host, "/a,/b");
    },
    |host| restart(host, "/empty,/b"),
];

fn put_back(host: &Host) {
    host.machine.break_drive("/a", false);
    restart(host, "/a,/b");
}

#[test]
fn a_leaders_failed_drive_costs_only_its_replica_which_returns_with_the_drive() {
    for_each_seed(10, async |world| {
        let trio = on_two_drives(&world, 3).await;
        trio.host(1).machine.break_drive("/a", true);
        assert_eq!(trio.produce(1, ALL, RECORDS).await, Err(NotLeaderOrFollower.code()));
        wait(2).await;
        trio.fill(2, RECORDS..RECORDS + 2).await;
        assert!(witness::has_warned(r#"the data folder "/a" has failed"#));
        assert_eq!(trio.grow_to(1, 3).await, 0);

        for _ in 0..2 {
            wait(10).await;
            let failed = ("/a".into(), KafkaStorageError.code(), 0);
            assert_eq!(folders(&trio, 1).await, [("/b".into(), 0, 2), failed]);
            trio.until_led_by(2, 2).await;
            restart(trio.host(1), "/b,/a");
        }
        put_back(trio.host(1));
        trio.until_led_by(1, 3).await;
        trio.until_serves(1, 0..END + 2).await;
        assert_eq!(folders(&trio, 1).await, [("/a".into(), 0, 1), ("/b".into(), 0, 2)]);
        assert_eq!((witness::count("snapshot"), witness::count("doubt")), (0, 0));
    });
}

#[test]
fn a_follower_on_a_failed_drive_is_out_of_sync_at_once_and_lets_its_group_sleep() {
    for_each_seed(5, async |world| {
        let trio = on_two_drives(&world, 3).await;
        trio.host(2).machine.break_drive("/a", true);
        trio.fill(1, RECORDS..RECORDS + 1).await;
        wait(1).await;
        let told = leaders::describe(&nodes::client(&[trio.host(2)]), trio.host(2)).await.unwrap();
        assert_eq!(Vec::from_iter(told[0].isr_nodes.iter().map(|node| node.0)), [1, 3]);

        for _ in 0..2 {
            wait(15).await;
            let messages = witness::count("message");
            wait(10).await;
            assert_eq!(witness::count("message"), messages);
            restart(trio.host(2), "/a,/b");
        }
    });
}

#[test]
fn a_replica_whose_folder_is_away_cannot_vote_away_what_it_had() {
    for lose in LOSSES {
        for_each_seed(3, async |world| {
            let trio = on_two_drives(&world, 3).await;
            trio.host(3).machine.kill();
            trio.fill(1, RECORDS..RECORDS + 1).await;
            trio.host(1).machine.kill();
            trio.host(3).boot();
            // By its second start, the node may have forgotten the folder.
            for _ in 0..2 {
                lose(trio.host(2));
                wait(15).await;
                for id in [2, 3] {
                    assert_eq!(trio.produce_as(7, id, ALL, 0).await, Err(NotLeaderOrFollower.code()));
                }
            }
            put_back(trio.host(2));
            wait(5).await;
            trio.until_serves(3, 0..END + 1).await;
        });
    }
}

#[test]
fn an_only_copy_is_offline_while_its_folder_is_away() {
    for lose in LOSSES {
        for_each_seed(3, async |world| {
            let trio = on_two_drives(&world, 1).await;
            for _ in 0..2 {
                for _ in 0..2 {
                    lose(trio.host(1));
                    wait(10).await;
                    assert_eq!(trio.produce_as(7, 1, ALL, 0).await, Err(NotLeaderOrFollower.code()));
                }
                put_back(trio.host(1));
                trio.until_led_by(1, 1).await;
                trio.until_serves(1, 0..END).await;
            }
        });
    }
}

#[test]
fn an_only_copy_that_was_given_up_does_not_return() {
    for_each_seed(5, async |world| {
        let trio = on_two_drives(&world, 1).await;
        restart(trio.host(1), "/b");
        wait(10).await;
        assert_eq!(trio.elect_uncleanly(2).await, 0);
        trio.fill(1, 0..2).await;

        // Not even to the replica that took its place, while that one's folder is away.
        restart(trio.host(1), "/a");
        wait(10).await;
        assert_eq!(trio.produce_as(7, 1, ALL, 0).await, Err(NotLeaderOrFollower.code()));
        put_back(trio.host(1));
        trio.until_led_by(1, 1).await;
        trio.until_serves(1, 0..2).await;
    });
}

#[test]
fn a_replaced_drive_is_refilled_and_its_old_logs_go_if_it_returns() {
    for_each_seed(10, async |world| {
        let trio = on_two_drives(&world, 3).await;
        let host = trio.host(2);
        host.machine.cut_power();
        host.machine.delete("/a");
        restart(host, "/a");
        eventually("it is renewed", async || witness::count("renewed") == 1).await;
        trio.until_serves(2, 0..END).await;

        restart(host, "/b");
        eventually("it is renewed again", async || witness::count("renewed") == 2).await;
        trio.fill(1, RECORDS..RECORDS + 2).await;
        trio.until_serves(2, 0..END + 2).await;
        wait(5).await;

        let has_old_log = || host.machine.files().iter().any(|path| path.starts_with(Path::new("/a/logs")));
        assert!(has_old_log());
        put_back(host);
        eventually("the old log is deleted", async || !has_old_log()).await;
        trio.until_led_by(1, 3).await;
        trio.until_serves(2, 0..END + 2).await;
        assert_eq!(witness::count("renewed"), 2);
    });
}

#[test]
fn a_node_stops_without_its_metadata_or_without_any_other_folder() {
    for (broken, reason) in [(&["/metadata"][..], "with this node's metadata"), (&["/a", "/b"], "every folder")] {
        for_each_seed(3, async |world| {
            let trio = on_two_drives(&world, 3).await;
            let host = trio.host(2);
            host.refusal.set(Some(reason));
            restart(host, "/a,/b");
            trio.until_led_by(1, 3).await;
            wait(5).await;
            broken.iter().for_each(|folder| host.machine.break_drive(folder, true));
            trio.fill(1, RECORDS..RECORDS + 1).await;
            assert_eq!(trio.grow_to(1, 2).await, 0);
            eventually("the node stops", async || !host.machine.is_up()).await;
        });
    }
}

#[test]
fn the_other_folders_keep_their_records_when_the_one_with_the_metadata_is_lost() {
    for factor in [1, 3] {
        for_each_seed(3, async |world| {
            let trio = on_two_drives(&world, factor).await;
            let host = trio.host(1);
            host.machine.cut_power();
            host.machine.delete("/metadata");
            host.refusal.set(Some("`quoll inspect release`"));
            host.boot();
            wait(5).await;
            assert!(!host.machine.is_up());

            for folder in ["/a", "/b"] {
                host.machine.run(async move || Folder::<Sim>::release(folder.as_ref()).await).await.unwrap().unwrap();
            }
            host.boot();
            eventually("it is renewed", async || witness::count("renewed") == 1).await;
            if factor == 1 {
                wait(2).await;
                assert_eq!(trio.elect_uncleanly(2).await, 0);
            }
            trio.until_led_by(1, factor).await;
            trio.until_serves(1, 0..END).await;
            assert_eq!(witness::count("snapshot"), 0);
        });
    }
}

#[test]
fn so_does_an_only_replica_that_is_being_moved_away() {
    for_each_seed(3, async |world| {
        let trio = on_two_drives(&world, 1).await;
        let (host, client) = (trio.host(1), moves::client_of(trio.host(2)));
        client.limit_moves(Some(1), patiently()).await.unwrap();
        moves::move_to(&client, 0, Some(&[2])).await.unwrap();
        wait(2).await;
        host.machine.cut_power();
        host.machine.delete("/metadata");
        for folder in ["/a", "/b"] {
            host.machine.run(async move || Folder::<Sim>::release(folder.as_ref()).await).await.unwrap().unwrap();
        }
        host.boot();
        wait(10).await;
        assert_eq!(trio.elect_uncleanly(2).await, 0);
        client.limit_moves(None, patiently()).await.unwrap();
        trio.until_led_by(2, 1).await;
        trio.until_serves(2, 0..END).await;
    });
}

fn on_three_drives(world: World) -> Scenario {
    let hosts = Host::cluster(&world, &[Both; 3]);
    hosts.iter().for_each(|host| host.log_dirs.set("/data,/a,/b"));
    Scenario::new(world, hosts, 3).with_partitions(4)
}

#[test]
fn the_promises_hold_while_drives_fail_vanish_and_return() {
    for_each_seed(40, async |world| {
        let scenario = on_three_drives(world);
        let faults = async {
            scenario.hosts.iter().for_each(Host::boot);
            wait(3).await;
            // Only one node ever loses its data, since the loss of a majority's is final.
            let unlucky = dice::one_of(&scenario.hosts);
            for _ in 0..15 {
                let (host, drive) = (dice::one_of(&scenario.hosts), *dice::one_of(&["/a", "/b"]));
                let lists = ["/data", "/a,/data", "/data,/b", "/b,/a,/data", "/c,/data,/a"];
                match dice::within(0..7) {
                    0 | 1 => host.machine.break_drive(drive, true),
                    2 => host.machine.cut_power_after_io(dice::scaled(200) as u64),
                    3 => mend(host),
                    _ => restart(unlucky, dice::one_of::<&str>(&lists)),
                }
                dice::pause(8000).await;
                scenario.hosts.iter().for_each(Host::boot);
            }
            scenario.hosts.iter().for_each(mend);
        };
        scenario.run(faults).await;
        assert_eq!(witness::count("lost writes"), 0, "a replica was made anew under its old id");
    });
}

#[test]
fn the_promises_hold_through_other_faults_on_several_drives() {
    for_each_seed(20, async |world| {
        let scenario = on_three_drives(world);
        let faults = async {
            faults::strike_at_random(&scenario).await;
            // A disk error may have left a drive offline.
            scenario.hosts.iter().for_each(mend);
        };
        scenario.run(faults).await;
    });
}

fn mend(host: &Host) {
    ["/a", "/b"].into_iter().for_each(|drive| host.machine.break_drive(drive, false));
    restart(host, host.log_dirs.get());
}
