//! What goes wrong, and when.

use std::time::Duration;

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;

use crate::nodes::Host;
use crate::scenario::Scenario;
use crate::{dice, rot, witness};

const FAULTS: usize = 12;

pub(crate) async fn strike_at_random(scenario: &Scenario) {
    for host in &scenario.hosts {
        host.machine.set_resolvable(!dice::one_in(8));
        host.boot();
        dice::pause(200).await;
    }
    // Only one node ever loses its data, since the loss of a majority's is final.
    let unlucky = dice::one_of(&scenario.hosts);
    for _ in 0..FAULTS {
        dice::pause(2000).await;
        let host = dice::one_of(&scenario.hosts);
        let fault = match dice::within(0..13) {
            _ if scenario.hosts.len() == 1 => strike_node(scenario, host),
            0..4 => strike_node(scenario, host),
            4..8 => strike_network(scenario, host),
            8..10 if witness::count("new topic") > 0 => strike_data(unlucky),
            _ => strike_cluster(scenario, host).await,
        };
        tracing::info!("FAULT at {}: {fault}", host.machine.name());
        Sim::sleep(if dice::one_in(3) { Duration::from_secs(3) } else { dice::span(4000) }).await;
        scenario.hosts.iter().filter(|_| !dice::one_in(4)).for_each(mend);
        if !dice::one_in(3) {
            scenario.world.heal_all();
        }
    }
    end(scenario);
}

/// One node's files rot while it runs, and nothing else goes wrong.
pub(crate) async fn rot_one_node(scenario: &Scenario) {
    scenario.hosts.iter().for_each(Host::boot);
    let unlucky = dice::one_of(&scenario.hosts);
    for _ in 0..5 * FAULTS {
        dice::pause(3000).await;
        rot::strike(&unlucky.machine);
    }
}

/// Leaves no fault lying in wait.
fn end(scenario: &Scenario) {
    scenario.world.heal_all();
    for host in &scenario.hosts {
        host.machine.cut_power_after_io(u64::MAX / 2);
        host.machine.fail_io_after(u64::MAX / 2);
        mend(host);
    }
    tracing::info!("the faults have ended");
}

fn strike_node(scenario: &Scenario, host: &Host) -> &'static str {
    let machine = &host.machine;
    let (fault, ()) = match dice::within(0..12) {
        0 => ("a kill", machine.kill()),
        1 => ("a power cut", machine.cut_power()),
        2..5 => ("a power cut during I/O", machine.cut_power_after_io(dice::scaled(200) as u64)),
        5 => ("a disk error", host.fail_io_after(dice::scaled(200) as u64)),
        6 => ("a freeze", machine.freeze(true)),
        7 => ("a slow disk", machine.set_disk_delay(dice::span(8000))),
        8 => ("a clock jump", machine.jump_clock(dice::within(0..7_200_000) as i64 - 3_600_000)),
        9 => ("a clean stop", host.stop()),
        10 => ("a full disk", machine.leave_free(Some(dice::scaled(1 << 20) as u64))),
        _ => ("lost clients", scenario.world.reset_connections(machine, &scenario.world.machine("scenario"))),
    };
    fault
}

fn strike_network(scenario: &Scenario, host: &Host) -> &'static str {
    let (world, machine) = (&scenario.world, &host.machine);
    let others = || scenario.hosts.iter().map(|host| &host.machine).filter(|other| *other != machine);
    let some = || others().filter(|_| dice::one_in(2));
    let part = |other| [(machine, other), (other, machine)].into_iter().for_each(|(from, to)| world.cut(from, to));
    let (fault, ()) = match dice::within(0..7) {
        0 => ("cut off", others().for_each(part)),
        1 => ("cut off from some", some().for_each(part)),
        2 => ("not heard", others().for_each(|other| world.cut(machine, other))),
        3 => ("deaf to some", some().for_each(|other| world.cut(other, machine))),
        4 => ("delays", others().for_each(|other| world.set_delay(machine, other, dice::span(1500)))),
        5 => ("a new address", machine.change_address()),
        _ => ("reset links", some().for_each(|other| world.reset_connections(machine, other))),
    };
    fault
}

fn strike_data(host: &Host) -> &'static str {
    host.machine.cut_power();
    tracing::info!(name: "data fault", "{} loses data", host.machine.name());
    let (fault, ()) = match dice::within(0..4) {
        0 => ("a lost disk", host.machine.wipe()),
        1 => ("another folder", host.swap_folder()),
        _ => ("damaged files", host.damage_files()),
    };
    fault
}

async fn strike_cluster(scenario: &Scenario, host: &Host) -> &'static str {
    match dice::within(0..3) {
        0 => {
            // Slow disks leave more that is not flushed.
            scenario.hosts.iter().for_each(|host| host.machine.set_disk_delay(dice::span(1000)));
            dice::pause(2000).await;
            scenario.hosts.iter().for_each(|host| host.machine.cut_power());
            "a power cut on all nodes"
        }
        1 => {
            let is_left: Vec<_> = scenario.hosts.iter().map(|_| dice::one_in(2)).collect();
            let side = |left| {
                scenario.hosts.iter().zip(&is_left).filter(move |(_, is)| **is == left).map(|(host, _)| &host.machine)
            };
            for (left, right) in side(true).flat_map(|left| side(false).map(move |right| (left, right))) {
                scenario.world.cut(left, right);
                scenario.world.cut(right, left);
            }
            "a split"
        }
        _ => {
            host.machine.kill();
            if let Some(voter) = Sim::before(Sim::now() + Duration::from_secs(2), witness::next_voter()).await {
                scenario.host(voter).machine.cut_power();
                scenario.host(voter).boot();
            }
            "a kill, and a restart of the next node to vote"
        }
    }
}

fn mend(host: &Host) {
    host.machine.freeze(false);
    host.machine.set_disk_delay(Duration::ZERO);
    host.machine.leave_free(None);
    host.machine.set_resolvable(true);
    host.boot();
}
