//! Gives each interrupt of the NVMe drives and network cards a CPU, and keeps irqbalance away from them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::network;
use crate::cpus::{self, CpuSet};
use crate::plan::{OwnFile, Step, Steps, any};
use crate::root::Root;
use crate::systemd::{self, Unit};

const NVME: &str = "sys/class/nvme";

/// It waits for the restart, so that the old irqbalance moves nothing afterwards. It may itself be run by a unit, and
/// must not wait for that one.
const RESTART: &[&str] = &["daemon-reload", "--job-mode=ignore-dependencies try-restart irqbalance.service"];

pub(super) const BANS: OwnFile = OwnFile {
    path: "run/systemd/system/irqbalance.service.d/50-quoll-tune.conf",
    after_adding: RESTART,
    after_removing: RESTART,
};

struct Interrupt {
    number: u32,
    /// Such as `nvme0q3` or `virtio2-input.0`.
    name: String,
    cpus: CpuSet,
}

/// A step for each interrupt, by its number.
#[derive(Default)]
pub(super) struct Placement(BTreeMap<u32, Step>);

/// For drives, and for network cards.
pub(super) fn deal_out(root: &Root) -> (Placement, Placement) {
    let (mut drives, mut cards, mut dealer) = (Placement::default(), Placement::default(), Dealer::default());
    for device in root.list(NVME, "nvme").iter().map(|drive| format!("{NVME}/{drive}/device")) {
        // Queue 0 is for administration.
        let queues: Vec<_> = of_device(root, &device).filter(|interrupt| !interrupt.name.ends_with("q0")).collect();
        // The kernel usually spreads these itself, and then refuses to move them. Only newer ones show that.
        let mut taken = BTreeSet::new();
        if queues.iter().flat_map(|queue| &queue.cpus.0).all(|cpu| taken.insert(*cpu)) {
            drives.0.extend(queues.iter().map(Interrupt::keep));
        } else {
            dealer.deal(root, &device, &queues, &mut drives);
        }
    }
    for card in network::cards(root) {
        // The ports of one card may share its interrupts.
        let new: Vec<_> = of_device(root, &card.device).filter(|it| !cards.0.contains_key(&it.number)).collect();
        dealer.deal(root, &card.device, &new, &mut cards);
    }
    (drives, cards)
}

fn of_device(root: &Root, device: &str) -> impl Iterator<Item = Interrupt> {
    root.list(&format!("{device}/msi_irqs"), "").into_iter().filter_map(|number| {
        let number = number.parse().ok()?;
        let (cpus, folder) = (CpuSet::from_list(&root.value(&affinity(number))?)?, format!("proc/irq/{number}"));
        // Each handler has a folder. Of a drive's two that share an interrupt, the last is not for administration.
        let is_handler = |name: &String| root.find(&format!("{folder}/{name}")).is_ok_and(|path| path.is_dir());
        Some(Interrupt { number, name: root.list(&folder, "").into_iter().rfind(is_handler)?, cpus })
    })
}

fn affinity(number: u32) -> String {
    format!("proc/irq/{number}/smp_affinity_list")
}

impl Interrupt {
    fn keep(&self) -> (u32, Step) {
        (self.number, Step::keep(affinity(self.number), self.cpus.to_string()))
    }

    fn is_managed_by_kernel(&self, root: &Root) -> bool {
        root.find(&affinity(self.number)).and_then(fs::metadata).is_ok_and(|file| file.permissions().readonly())
    }
}

/// Counts what each CPU has been dealt of each kind: a name without its digits. With one count for all, a card whose
/// interrupts take turns at receiving and sending would receive on every other CPU only.
#[derive(Default)]
struct Dealer(BTreeMap<String, BTreeMap<usize, usize>>);

impl Dealer {
    fn deal(&mut self, root: &Root, device: &str, interrupts: &[Interrupt], placement: &mut Placement) {
        let cpus = cpus::best_for(root, device);
        for interrupt in interrupts.iter().filter(|interrupt| !interrupt.is_managed_by_kernel(root)) {
            let counts = self.0.entry(interrupt.name.replace(|letter: char| letter.is_ascii_digit(), "")).or_default();
            let Some(&cpu) = cpus.iter().min_by_key(|cpu| counts.get(*cpu).copied()) else { return };
            *counts.entry(cpu).or_default() += 1;
            let (current, wanted) = (interrupt.cpus.to_string(), CpuSet([cpu].into()).to_string());
            let step = Step::set_as(affinity(interrupt.number), current, wanted, cpu.to_string());
            placement.0.insert(interrupt.number, step);
        }
    }
}

impl Placement {
    pub(super) fn steps(self, reason_if_none: &'static str) -> Steps {
        any(self.0.into_values(), reason_if_none)
    }
}

/// irqbalance goes on looking after all other interrupts.
pub(super) fn bans(root: &Root, placements: [&Placement; 2]) -> Steps {
    let unit = Unit::read(root, "irqbalance.service").filter(|_| systemd::is_running(root));
    let command = unit.as_ref().and_then(|unit| unit.get("ExecStart")).ok_or("there is no irqbalance.service")?;
    let numbers = placements.iter().flat_map(|placement| placement.0.keys());
    let bans: Vec<_> = numbers.map(|number| format!("--banirq={number}")).collect();
    if bans.is_empty() {
        return Err("there are no interrupts to keep it from");
    }
    let body = format!("[Service]\nExecStart=\nExecStart={command} {}\n", bans.join(" "));
    BANS.step(root, &body, "no bans", &format!("{} banned", bans.len()))
}
