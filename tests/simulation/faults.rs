//! What goes wrong, and when.

use std::time::Duration;

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;

use crate::dice;
use crate::nodes::Host;
use crate::scenario::Scenario;

const FAULTS: usize = 12;

pub(crate) async fn strike_at_random(scenario: &Scenario) {
    scenario.hosts.iter().for_each(Host::boot);
    for _ in 0..FAULTS {
        dice::pause(2000).await;
        strike(scenario, dice::one_of(&scenario.hosts));
        dice::pause(2000).await;
        scenario.hosts.iter().filter(|_| !dice::one_in(4)).for_each(mend);
    }
    end(scenario).await;
}

/// Leaves every node up, with no fault lying in wait.
pub(crate) async fn end(scenario: &Scenario) {
    scenario.world.heal_all();
    for host in &scenario.hosts {
        host.machine.cut_power_after_io(u64::MAX / 2);
        host.machine.fail_io_after(u64::MAX / 2);
        mend(host);
    }
    // A node whose disk has just failed is still on its way down.
    Sim::sleep(Duration::from_secs(1)).await;
    scenario.hosts.iter().for_each(Host::boot);
}

fn strike(scenario: &Scenario, host: &Host) {
    let machine = &host.machine;
    let (fault, strike): (_, &dyn Fn()) = match dice::within(0..10) {
        0 => ("a kill", &|| machine.kill()),
        1 => ("a power cut", &|| machine.cut_power()),
        2..5 => ("a power cut during I/O", &|| machine.cut_power_after_io(dice::scaled(200) as u64)),
        5 => ("a disk error", &|| host.fail_io_after(dice::scaled(200) as u64)),
        6 => ("a freeze", &|| machine.freeze(true)),
        7 => ("a slow disk", &|| machine.set_disk_delay(dice::span(2000))),
        8 => ("a clock jump", &|| machine.jump_clock(dice::within(0..7_200_000) as i64 - 3_600_000)),
        _ => ("lost clients", &|| scenario.world.reset_connections(machine, &scenario.world.machine("scenario"))),
    };
    tracing::info!("{:?}: {} suffers {fault}", Sim::now(), machine.name());
    strike();
}

fn mend(host: &Host) {
    host.machine.freeze(false);
    host.machine.set_disk_delay(Duration::ZERO);
    host.boot();
}
