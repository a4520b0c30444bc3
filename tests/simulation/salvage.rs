//! Going on, by an operator's word, from the folder of a node that is down.

use quoll_core::ids::Offset;
use quoll_io::runtime::sim::Sim;
use quoll_net::{Loss, Salvage};
use quoll_wire::batch::Header;

use crate::doubt::{RECORDS, journaled};
use crate::nodes::Host;
use crate::nodes::Roles::Both;
use crate::rot;
use crate::seeds::for_each_seed;
use crate::trio::{ALL, Trio, wait};

async fn salvage(host: &Host, salvage: Salvage) -> Result<Vec<(String, Loss)>, String> {
    let run = async move || salvage.run::<Sim>(&["/data".into()]).await.map_err(|error| error.to_string());
    host.machine.run(run).await.unwrap()
}

fn giving_up(gives_up: bool) -> Salvage {
    Salvage { gives_up, ..Salvage::default() }
}

/// The offset of the batch that a read from each offset gets.
async fn served(trio: &Trio, id: usize) -> Vec<i64> {
    let mut offsets = Vec::new();
    for offset in 0..RECORDS {
        offsets.push(Header::of(&trio.fetch(id, offset.into()).await.records.unwrap()).unwrap().base_offset());
    }
    offsets
}

#[test]
fn a_lone_node_with_a_damaged_journal_gives_up_only_what_it_names() {
    for_each_seed(10, async |world| {
        let mut hosts = Host::cluster(&world, &[Both]);
        hosts[0].shard_counts = &[1];
        let trio = journaled(hosts, 1).await;
        let host = trio.host(1);
        host.machine.cut_power();
        rot::flip_record(&host.machine, "journal", 4);
        host.refusal.set(Some("`quoll inspect salvage"));
        host.boot();
        wait(10).await;
        assert!(!host.machine.is_up());

        let losses = [("events-0".into(), Loss::Offsets(Offset(4)..Offset(5))), ("controller".into(), Loss::Changes)];
        for gives_up in [false, true] {
            assert_eq!(salvage(host, giving_up(gives_up)).await.unwrap(), losses);
        }
        host.machine.cut_power();
        assert_eq!(salvage(host, giving_up(false)).await.unwrap(), []);
        host.boot();
        trio.until_led_by(1, 1).await;
        assert_eq!(served(&trio, 1).await, [0, 1, 2, 3, 5, 5]);
        trio.fill(1, RECORDS..RECORDS + 2).await;
    });
}

#[test]
fn a_replicated_log_is_left_alone_unless_it_is_named() {
    for_each_seed(5, async |world| {
        let trio = Trio::start(Host::cluster(&world, &[Both; 3])).await;
        let host = trio.host(1);
        trio.fill(1, 0..60).await;
        wait(1).await;
        host.machine.cut_power();
        rot::flip_record(&host.machine, "segment", 2);
        assert_eq!(salvage(host, giving_up(true)).await.unwrap(), []);
        let named = |name: &str| Salvage { replicated: vec![name.into()], ..giving_up(true) };
        assert!(salvage(host, named("events-1")).await.unwrap_err().contains("there is no log"));
        let losses = salvage(host, named("events-0")).await.unwrap();
        assert_eq!(losses, [("events-0".into(), Loss::Offsets(Offset(2)..Offset(3)))]);
        host.boot();
        wait(10).await;
        trio.until_led_by(1, 3).await;
        assert_eq!(served(&trio, 1).await, [0, 1, 3, 3, 4, 5]);
    });
}

#[test]
fn a_cluster_comes_back_from_one_voter_of_the_controller() {
    for_each_seed(10, async |world| {
        let trio = Trio::start(Host::cluster(&world, &[Both; 3])).await;
        trio.fill(1, 0..RECORDS).await;
        wait(1).await;
        trio.hosts.iter().for_each(|host| host.machine.cut_power());
        [1, 2].into_iter().for_each(|id| trio.host(id).machine.wipe());
        let losses = salvage(trio.host(3), Salvage { refounds_controller: true, ..giving_up(true) }).await;
        assert_eq!(losses.unwrap(), [("controller".into(), Loss::Changes)]);
        trio.hosts.iter().for_each(Host::boot);
        wait(15).await;
        assert_eq!(trio.elect_uncleanly(1).await, 0);
        trio.until_led_by(1, 3).await;
        wait(5).await;

        trio.host(3).machine.kill();
        assert_eq!(trio.grow_to(1, 2).await, 0);
        assert_eq!(trio.produce(1, ALL, RECORDS).await, Ok(RECORDS.into()));
        trio.until_serves(2, 0..i64::from(RECORDS) + 1).await;
    });
}
