//! Clusters of three and five.

use quoll_io::runtime::Bug;
use quoll_io::runtime::sim::World;

use crate::nodes::{Host, Roles};
use crate::scenario::Scenario;
use crate::seeds::{for_each_seed, is_caught, run_seed};
use crate::{dice, faults, witness};

fn any_cluster(world: World) -> Scenario {
    use Roles::{Both, Broker, Controller};
    let (roles, factor): (&[Roles], _) = match dice::within(0..6) {
        0..4 => (&[Both; 3], 3),
        4 => (&[Both; 5], *dice::one_of(&[3, 5])),
        _ => (&[Controller, Both, Both, Broker, Broker], *dice::one_of(&[3, 4])),
    };
    let hosts = Host::cluster(&world, roles);
    Scenario::new(world, hosts, factor)
}

async fn random_faults(world: World) -> u64 {
    let scenario = any_cluster(world);
    scenario.run(faults::strike_at_random(&scenario)).await;
    assert!(witness::count("data fault") > 0 || witness::count("lost writes") == 0, "a sound disk was doubted");
    scenario.world.trace_hash()
}

#[test]
fn the_promises_hold_through_random_faults() {
    for_each_seed(150, async |world| {
        random_faults(world).await;
    });
}

#[test]
fn the_promises_hold_where_controllers_cannot_call_the_brokers() {
    use Roles::{Both, Broker, Controller};
    for_each_seed(20, async |world| {
        let layouts: [&[Roles]; 2] =
            [&[Controller, Both, Both, Broker, Broker], &[Controller, Controller, Controller, Broker, Broker, Broker]];
        let mut hosts = Host::cluster(&world, layouts[usize::from(dice::one_in(2))]);
        hosts.iter_mut().for_each(Host::secure);
        let scenario = Scenario::new(world, hosts, 3);
        scenario.run(faults::strike_at_random(&scenario)).await;
    });
}

#[test]
fn random_faults_reach_the_rare_paths() {
    let mut missing = vec!["snapshot", "controller snapshot", "full link", "catch-up", "handover", "repair", "renewed"];
    for seed in 0..50 {
        run_seed(seed, random_faults);
        missing.retain(|event| witness::count(event) == 0);
        if missing.is_empty() {
            return;
        }
    }
    panic!("no seed has reached {missing:?}");
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(run_seed(7, random_faults), run_seed(7, random_faults));
}

fn is_caught_when_planted(bug: Bug, signs: &[&str]) -> bool {
    is_caught(200, signs, async |world| {
        world.plant(bug);
        random_faults(world).await;
    })
}

#[test]
fn acknowledging_before_the_flush_is_caught() {
    let signs = ["has had two records", "has had two offsets", "went back", "is not out of range"];
    assert!(is_caught_when_planted(Bug::AcknowledgeUnflushed, &signs));
}

#[test]
fn forgetting_a_vote_is_caught() {
    assert!(is_caught_when_planted(Bug::ForgetVotes, &["has voted twice", "two leaders"]));
}
