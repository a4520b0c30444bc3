//! Damaged segments are healed from other replicas, and never served.

use quoll_io::runtime::sim::World;
use quoll_wire::ResponseError::KafkaStorageError;

use crate::nodes::{Host, Roles};
use crate::seeds::for_each_seed;
use crate::trio::{Trio, eventually, wait};
use crate::{rot, witness};

const RECORDS: i32 = 40;

async fn filled(world: &World, scrub_bytes_per_second: &str) -> Trio {
    let mut hosts = Host::cluster(world, &[Roles::Both; 3]);
    for host in &mut hosts {
        host.set("quoll.scrub.bytes.per.second", scrub_bytes_per_second);
        host.set("quoll.scrub.interval.ms", "1000");
    }
    let trio = Trio::start(hosts).await;
    trio.fill(1, 0..RECORDS).await;
    wait(2).await;
    trio
}

fn flip_record(host: &Host, offset: u8) {
    rot::flip_record(&host.machine, "segment", offset);
}

#[test]
fn replicas_that_are_all_damaged_in_different_places_heal_each_other() {
    for_each_seed(10, async |world| {
        let trio = filled(&world, "0").await;
        (1..).zip(&trio.hosts).for_each(|(id, host)| flip_record(host, 8 * id));
        for id in 1..=3 {
            trio.until_serves(id, 0..RECORDS.into()).await;
        }
        assert_eq!(witness::count("repair"), 3);

        trio.fill(1, RECORDS..RECORDS + 5).await;
        trio.hosts.iter().for_each(|host| host.machine.cut_power());
        trio.hosts.iter().for_each(Host::boot);
        trio.until_led_by(1, 3).await;
        for id in 1..=3 {
            trio.until_serves(id, 0..i64::from(RECORDS) + 5).await;
        }
        assert_eq!(witness::count("damage"), 3);
    });
}

#[test]
fn the_scrub_finds_damage_that_nobody_reads() {
    for_each_seed(10, async |world| {
        let trio = filled(&world, "1000000").await;
        assert!(witness::count("scrub") > 0 && witness::count("damage") == 0);
        flip_record(trio.host(3), 5);
        eventually("it is repaired", async || witness::count("repair") == 1).await;
        assert_eq!(trio.fetch(3, 5).await.error_code, 0);
    });
}

#[test]
fn a_lost_segment_that_was_still_being_written_is_replaced() {
    for_each_seed(10, async |world| {
        let trio = filled(&world, "0").await;
        let machine = &trio.host(2).machine;
        // By then the node has closed the file.
        wait(12).await;
        let segments = rot::files(machine, &["segment"]);
        machine.delete(segments.iter().find(|path| path.to_str().unwrap().contains("events")).unwrap());
        trio.fill(1, RECORDS..2 * RECORDS).await;
        eventually("it is repaired", async || witness::count("repair") == 1).await;
        trio.until_serves(2, 0..2 * i64::from(RECORDS)).await;
    });
}

#[test]
fn without_a_good_copy_only_that_range_fails_until_there_is_one() {
    for_each_seed(5, async |world| {
        let trio = filled(&world, "0").await;
        trio.hosts.iter().for_each(|host| flip_record(host, 5));
        for pause in [0, 20] {
            wait(pause).await;
            for id in 1..=3 {
                let codes = [trio.fetch(id, 4).await, trio.fetch(id, 5).await, trio.fetch(id, 6).await];
                assert_eq!(codes.map(|fetched| fetched.error_code), [0, KafkaStorageError.code(), 0]);
            }
        }
        assert!(witness::has_warned("events-0 cannot be read from offset 5 to before 6"));
        assert!(witness::has_warned("no replica that can be reached has a good copy"));
        trio.fill(1, RECORDS..RECORDS + 5).await;

        flip_record(trio.host(2), 5);
        for id in 1..=3 {
            trio.until_serves(id, 0..i64::from(RECORDS) + 5).await;
        }
    });
}
