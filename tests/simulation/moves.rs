//! Replicas and votes move between nodes, and nodes leave and come back.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::select;
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Sim, World};
use quoll_net::client::{Cluster, Error};
use quoll_wire::ResponseError::{
    ElectionNotNeeded, EligibleLeadersNotAvailable, InvalidReplicaAssignment, InvalidRequest, NotLeaderOrFollower,
    PolicyViolation,
};

use crate::nodes::Roles::{self, Both, Broker, Controller};
use crate::nodes::{self, Host, REQUEST_TIMEOUT};
use crate::scenario::{Scenario, TOPIC, patiently};
use crate::seeds::for_each_seed;
use crate::trio::{ALL, Trio, eventually, wait};
use crate::{dice, faults};

const RECORDS: i32 = 20;
/// Those take about 61,000 bytes.
const RATE: u64 = 2000;

pub(crate) fn client_of(host: &Host) -> Cluster<Sim> {
    Cluster::new(vec![host.address()], Duration::from_secs(20))
}

pub(crate) async fn move_to(client: &Cluster<Sim>, partition: usize, nodes: Option<&[i32]>) -> Result<(), Error> {
    let wanted = ((TOPIC.to_owned(), partition), nodes.map(<[i32]>::to_vec));
    client.reassign(&[wanted], Sim::now() + 5 * REQUEST_TIMEOUT).await
}

async fn is_moving(client: &Cluster<Sim>) -> bool {
    !client.moves(patiently()).await.unwrap().is_empty()
}

async fn until_moved(client: &Cluster<Sim>) {
    eventually("the moves are over", async || !is_moving(client).await).await;
}

async fn filled(world: &World, roles: &[Roles], factor: usize) -> Trio {
    let trio = Trio::with_factor(Host::cluster(world, roles), factor).await;
    trio.fill(1, 0..RECORDS).await;
    trio
}

async fn meddle_forever(scenario: &Scenario) {
    let client = scenario.client();
    loop {
        dice::pause(3000).await;
        let deadline = Sim::now() + REQUEST_TIMEOUT;
        let Ok(overview) = client.overview(deadline).await else { continue };
        let mut nodes = Vec::from_iter(1..=5);
        nodes = Vec::from_iter((0..dice::within(3..6)).map(|_| nodes.remove(dice::within(0..nodes.len()))));
        let (id, partition) = (nodes[0], dice::within(0..3));
        let Some(node) = overview.nodes.get(&id) else { continue };
        // The loss of one node's data must not take a majority.
        let has_spare_votes = overview.nodes.values().filter(|node| node.is_voter).count() == 5;
        let outcome = match dice::within(0..8) {
            0..4 => move_to(&client, partition, Some(&nodes)).await,
            4 => move_to(&client, partition, None).await,
            5 => client.limit_moves(Some(dice::scaled(100_000) as u64 + 1), deadline).await,
            _ if node.is_voter && has_spare_votes => client.remove_voter(id, node, deadline).await,
            _ => client.add_voter(id, node, deadline).await,
        };
        if let Err(error) = outcome {
            let is_refused = matches!(error.code(), Some(InvalidReplicaAssignment | InvalidRequest));
            assert!(error.is_retriable() || is_refused, "{error}");
        }
    }
}

#[test]
fn the_promises_hold_while_replicas_and_votes_move() {
    for_each_seed(40, async |world| {
        let scenario = Scenario::new(world.clone(), Host::cluster(&world, &[Both; 5]), 3);
        let faults = async {
            select(pin!(faults::strike_at_random(&scenario)), pin!(meddle_forever(&scenario))).await;
            for _ in 0..15 {
                wait(1).await;
                scenario.hosts.iter().for_each(Host::boot);
            }
            let client = scenario.client();
            client.limit_moves(None, patiently()).await.unwrap();
            for partition in 0..3 {
                move_to(&client, partition, Some(&[5, 1, 3])).await.unwrap();
            }
            until_moved(&client).await;
        };
        scenario.run(faults).await;
    });
}

#[test]
fn a_throttled_move_takes_its_time_and_writes_go_on() {
    for_each_seed(4, async |world| {
        let trio = filled(&world, &[Both, Both, Both, Broker], 1).await;
        let client = client_of(trio.host(2));
        client.limit_moves(Some(RATE), patiently()).await.unwrap();
        let began = Sim::now();
        move_to(&client, 0, Some(&[4])).await.unwrap();
        wait(20).await;
        trio.fill(1, RECORDS..RECORDS + 1).await;
        until_moved(&client).await;
        let seconds = (Sim::now() - began).as_secs();
        assert!((29..38).contains(&seconds), "{seconds}");
        trio.until_serves(4, 0..i64::from(RECORDS) + 1).await;
        assert_eq!(trio.fetch(1, 0).await.error_code, NotLeaderOrFollower.code());
    });
}

#[test]
fn a_move_can_be_taken_back_or_hurried() {
    for_each_seed(4, async |world| {
        let trio = filled(&world, &[Both, Both, Both, Broker, Broker], 3).await;
        let client = client_of(trio.host(2));
        client.limit_moves(Some(1), patiently()).await.unwrap();
        for is_taken_back in [true, false] {
            move_to(&client, 0, Some(&[5, 4, 3])).await.unwrap();
            wait(15).await;
            assert!(is_moving(&client).await);
            if is_taken_back {
                move_to(&client, 0, None).await.unwrap();
                wait(3).await;
                trio.until_led_by(1, 3).await;
                assert_eq!(trio.fetch(4, 0).await.error_code, NotLeaderOrFollower.code());
            }
        }
        client.limit_moves(None, patiently()).await.unwrap();
        until_moved(&client).await;
        trio.until_led_by(5, 3).await;
        trio.until_serves(4, 0..RECORDS.into()).await;
    });
}

#[test]
fn a_replica_that_was_given_up_in_mid_copy_can_be_wanted_again() {
    for_each_seed(3, async |world| {
        let trio = filled(&world, &[Both, Both, Both, Broker, Broker], 3).await;
        let client = client_of(trio.host(2));
        client.limit_moves(Some(1), patiently()).await.unwrap();
        for new in [4, 5, 4] {
            move_to(&client, 0, Some(&[1, 2, new])).await.unwrap();
            wait(5).await;
        }
        client.limit_moves(None, patiently()).await.unwrap();
        until_moved(&client).await;
        trio.until_serves(4, 0..RECORDS.into()).await;
    });
}

#[test]
fn an_unclean_election_in_mid_move_keeps_what_the_old_replicas_have() {
    for_each_seed(6, async |world| {
        let trio = filled(&world, &[Broker, Broker, Broker, Broker, Controller], 3).await;
        let client = client_of(trio.host(3));
        client.limit_moves(Some(1), patiently()).await.unwrap();
        move_to(&client, 0, Some(&[4])).await.unwrap();
        wait(2).await;
        assert_eq!(trio.elect_uncleanly(4).await, ElectionNotNeeded.code());
        [1, 2].into_iter().for_each(|id| trio.host(id).machine.kill());
        wait(5).await;
        assert_eq!(trio.elect_uncleanly(4).await, 0);
        client.limit_moves(None, patiently()).await.unwrap();
        until_moved(&client).await;
        trio.until_serves(4, 0..RECORDS.into()).await;
    });
}

#[test]
fn all_founders_can_be_replaced() {
    for_each_seed(6, async |world| {
        let mut hosts = Host::cluster(&world, &[Both; 6]);
        let newcomers = hosts.split_off(3);
        hosts.iter_mut().for_each(|host| host.set_seeds("1@node-1:9093,2@node-2:9093,3@node-3:9093"));
        let mut trio = Trio::start(hosts).await;
        trio.fill(1, 0..RECORDS).await;
        trio.hosts.extend(newcomers);
        trio.hosts.iter().for_each(Host::boot);
        wait(5).await;
        let client = client_of(trio.host(4));
        let nodes = client.overview(patiently()).await.unwrap().nodes;
        move_to(&client, 0, Some(&[4, 5, 6])).await.unwrap();
        until_moved(&client).await;
        for id in 1..=3 {
            client.add_voter(id + 3, &nodes[&(id + 3)], patiently()).await.unwrap();
            client.remove_voter(id, &nodes[&id], patiently()).await.unwrap();
            assert_eq!(client.unregister(id, patiently()).await.unwrap_err().code(), Some(PolicyViolation));
            trio.host(id as usize).machine.kill();
            wait(3).await;
            client.unregister(id, patiently()).await.unwrap();
        }
        trio.hosts[3..].iter().for_each(|host| host.machine.cut_power());
        trio.hosts[4..].iter().for_each(Host::boot);
        wait(10).await;
        assert_eq!(trio.grow_to(5, 2).await, 0);
        trio.until_serves(6, 0..RECORDS.into()).await;
    });
}

#[test]
fn a_node_that_was_removed_while_away_comes_back_empty() {
    for_each_seed(8, async |world| {
        let trio = filled(&world, &[Broker, Broker, Broker, Broker, Controller], 3).await;
        let (client, away) = (client_of(trio.host(2)), trio.host(1));
        if dice::one_in(2) {
            away.machine.kill()
        } else {
            away.machine.freeze(true)
        }
        wait(3).await;
        move_to(&client, 0, Some(&[2, 3, 4])).await.unwrap();
        until_moved(&client).await;
        client.unregister(1, patiently()).await.unwrap();
        trio.until_led_by(2, 3).await;
        trio.fill(2, RECORDS..RECORDS + 2).await;

        away.machine.freeze(false);
        away.boot();
        wait(20).await;
        assert_eq!(trio.fetch(1, 0).await.error_code, NotLeaderOrFollower.code());
        move_to(&nodes::client(&[away]), 0, Some(&[1])).await.unwrap();
        until_moved(&client).await;
        assert_eq!(trio.produce(1, ALL, RECORDS + 1).await, Ok(i64::from(RECORDS) + 1));
        trio.until_serves(1, 0..i64::from(RECORDS) + 2).await;
    });
}

#[test]
fn an_empty_new_replica_is_not_elected_over_the_only_copy() {
    for_each_seed(3, async |world| {
        let trio = filled(&world, &[Broker, Broker, Controller], 1).await;
        let client = client_of(trio.host(2));
        client.limit_moves(Some(1), patiently()).await.unwrap();
        move_to(&client, 0, Some(&[2])).await.unwrap();
        wait(2).await;
        trio.host(1).machine.kill();
        wait(3).await;
        assert_eq!(trio.elect_uncleanly(2).await, EligibleLeadersNotAvailable.code());
        trio.host(1).boot();
        client.limit_moves(None, patiently()).await.unwrap();
        until_moved(&client).await;
        trio.until_serves(2, 0..RECORDS.into()).await;
    });
}

#[test]
fn a_pair_in_mid_move_heals_itself_from_the_replica_that_is_to_leave() {
    for_each_seed(6, async |world| {
        let trio = filled(&world, &[Broker, Broker, Broker, Controller], 2).await;
        let client = client_of(trio.host(1));
        client.limit_moves(Some(1), patiently()).await.unwrap();
        move_to(&client, 0, Some(&[3, 2])).await.unwrap();
        wait(3).await;
        trio.host(2).machine.cut_power();
        trio.host(2).machine.wipe();
        trio.host(2).boot();
        wait(10).await;
        client.limit_moves(None, patiently()).await.unwrap();
        until_moved(&client).await;
        trio.until_serves(2, 0..RECORDS.into()).await;
    });
}
