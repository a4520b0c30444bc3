//! Which cores receive and send for each queue of a network card.

use crate::cpus::{self, CpuSet};
use crate::plan::{Step, Steps, any};
use crate::root::Root;

const INTERFACES: &str = "sys/class/net";

pub(super) struct Card {
    interface: String,
    /// The folder of its PCI device.
    pub(super) device: String,
}

/// Those that are not down. Loopback, bridges, bonds and the like have no device.
pub(super) fn cards(root: &Root) -> Vec<Card> {
    let card = |name: String| {
        let interface = format!("{INTERFACES}/{name}");
        let real = root.find(&format!("{interface}/device")).ok()?;
        // A virtio device sits below the PCI one that has its interrupts.
        let up = if real.file_name()?.to_string_lossy().starts_with("virtio") { "/.." } else { "" };
        let is_down = root.value(&format!("{interface}/operstate")).is_some_and(|state| state == "down");
        (!is_down).then(|| Card { device: format!("{interface}/device{up}"), interface })
    };
    root.list(INTERFACES, "").into_iter().filter_map(card).collect()
}

pub(super) fn receive_steering(root: &Root) -> Steps {
    let steps = steer(root, "rx-", "rps_cpus", |queues, cpus| queues < cpus);
    any(steps, "no network card has fewer queues than CPUs")
}

pub(super) fn transmit_steering(root: &Root) -> Steps {
    let steps = steer(root, "tx-", "xps_cpus", |queues, cpus| queues > 1 && cpus > 0);
    any(steps, "no network card has several send queues")
}

/// Deals the CPUs out to each card's queues in the order that its interrupts get them, if `is_useful` for that many.
fn steer(root: &Root, prefix: &str, setting: &str, is_useful: fn(usize, usize) -> bool) -> Vec<Step> {
    let mut steps = Vec::new();
    for Card { interface, device } in cards(root) {
        let (queues, cpus) = (root.list(&format!("{interface}/queues"), prefix), cpus::best_for(root, &device));
        if !is_useful(queues.len(), cpus.len()) {
            continue;
        }
        for (turn, queue) in queues.iter().enumerate() {
            let path = format!("{interface}/queues/{queue}/{setting}");
            let wanted = CpuSet(cpus.iter().copied().skip(turn).step_by(queues.len()).collect());
            if let Some(current) = root.value(&path).and_then(|mask| CpuSet::from_mask(&mask)) {
                steps.push(Step::set_as(path, current.to_string(), wanted.to_string(), wanted.mask()));
            }
        }
    }
    steps
}
