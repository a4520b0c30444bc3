//! How fast cores run, how deeply they sleep, and how they tell the time.

use crate::cpus::CPUS;
use crate::plan::{Step, Steps, any};
use crate::root::Root;

/// Spares the light states, which lend a core's power and cycles to its neighbours.
const MAX_WAKE_MICROSECONDS: u64 = 10;
const CLOCK: &str = "sys/devices/system/clocksource/clocksource0";
/// These are read without a system call. The kernel stops offering one that it finds unstable.
const FAST_CLOCKS: [&str; 4] = ["tsc", "arch_sys_counter", "kvm-clock", "hyperv_clocksource_tsc_page"];

pub(super) fn governor(root: &Root) -> Steps {
    let step = |policy: String| {
        let folder = format!("{CPUS}/cpufreq/{policy}");
        let good = offered(root, &format!("{folder}/scaling_available_governors"), &["performance"]);
        Step::one_of(root, format!("{folder}/scaling_governor"), &good)
    };
    let policies = root.list(&format!("{CPUS}/cpufreq"), "policy");
    any(policies.into_iter().filter_map(step), "this kernel does not set the CPUs' speed")
}

pub(super) fn idle_states(root: &Root) -> Steps {
    let states = root.list(CPUS, "cpu").into_iter().flat_map(|cpu| {
        let folder = format!("{CPUS}/{cpu}/cpuidle");
        // The first is what a core falls back on.
        root.list(&folder, "state").into_iter().skip(1).map(move |state| format!("{folder}/{state}"))
    });
    let step = |state: String| {
        root.value(&format!("{state}/latency"))?.parse::<u64>().ok().filter(|wake| *wake > MAX_WAKE_MICROSECONDS)?;
        let (path, name) = (format!("{state}/disable"), root.value(&format!("{state}/name"))?);
        let current = if root.value(&path)? == "0" { "on" } else { "off" };
        Some(Step::set_as(path, format!("{name} {current}"), format!("{name} off"), "1".to_owned()))
    };
    any(states.filter_map(step), "this kernel uses no deep idle state")
}

pub(super) fn clock_source(root: &Root) -> Steps {
    let good = offered(root, &format!("{CLOCK}/available_clocksource"), &FAST_CLOCKS);
    any(Step::one_of(root, format!("{CLOCK}/current_clocksource"), &good), "this kernel offers no fast clock")
}

/// Those of `good` that the file lists.
fn offered<'a>(root: &Root, path: &str, good: &[&'a str]) -> Vec<&'a str> {
    let listed = root.value(path).unwrap_or_default();
    good.iter().copied().filter(|choice| listed.split(' ').any(|offer| offer == *choice)).collect()
}
