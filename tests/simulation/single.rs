//! One node.

use std::time::Duration;

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Sim, World};

use crate::faults;
use crate::nodes::{Host, Roles};
use crate::scenario::Scenario;
use crate::seeds::for_each_seed;

const POLL: Duration = Duration::from_millis(10);

fn one_node(world: World) -> Scenario {
    let hosts = Host::cluster(&world, &[Roles::Both]);
    Scenario::new(world, hosts, 1)
}

#[test]
fn nothing_acknowledged_is_lost_to_random_faults() {
    for_each_seed(100, async |world| {
        let scenario = one_node(world);
        scenario.run(faults::strike_at_random(&scenario)).await;
    });
}

/// One seed does the same up to the cut each time, so this tries every operation of one history, from the first start.
#[test]
fn nothing_acknowledged_is_lost_to_a_power_cut_at_any_io() {
    const OPERATIONS: u64 = 400;
    let cut_at = |operation| {
        World::run(1, async |world| {
            let scenario = one_node(world);
            let host = &scenario.hosts[0];
            let mut records_before = 0;
            let cut = async {
                host.machine.cut_power_after_io(operation);
                host.boot();
                while host.machine.is_up() {
                    Sim::sleep(POLL).await;
                }
                records_before = scenario.progress();
                host.boot();
            };
            scenario.run(cut).await;
            records_before
        })
    };
    let most_records = (1..=OPERATIONS).map(cut_at).max().unwrap();
    assert!(most_records > 100, "only {most_records} records were at stake");
}
