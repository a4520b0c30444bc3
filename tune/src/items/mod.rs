//! Everything that is tuned, and why. `docs/tuning.md` gives the wanted values.

mod cpu;
mod drives;
mod interrupts;
mod limits;
mod network;

use crate::plan::{Item, OwnFile, Step, Steps, any};
use crate::root::Root;

pub(crate) const OWN_FILES: [&OwnFile; 4] =
    [&drives::TRIM_TIMER, &interrupts::BANS, &limits::OF_SERVICE, &limits::OF_LOGINS];

const NO_SUCH_SETTING: &str = "this kernel has no such setting";
const BACKLOG: u64 = 16_384;
const SOCKET_BUFFER_BYTES: u64 = 16 << 20;

/// Reads the machine, and changes nothing. The items are in the order in which they must be applied.
pub fn survey(root: &Root) -> Vec<Item> {
    let (nvme, nics) = interrupts::deal_out(root);
    let raise = |name, least: u64| sysctl(root, name, |value| value.max(least));
    let huge_pages = |name: &str, good: &[&str]| {
        any(Step::one_of(root, format!("sys/kernel/mm/transparent_hugepage/{name}"), good), NO_SUCH_SETTING)
    };
    vec![
        item("cpu-governor", "a slowed core is late for a burst", cpu::governor(root)),
        item("idle-states", "deep sleep delays each wake-up", cpu::idle_states(root)),
        item("clock-source", "shards read the clock all the time", cpu::clock_source(root)),
        item("nvme-scheduler", "a flush should not wait in a queue", drives::queues(root, "scheduler", "none")),
        item("nvme-merges", "writes are batched already", drives::queues(root, "nomerges", "2")),
        item("trim", "a drive that lacks free blocks writes slowly", drives::trim(root)),
        item("irqbalance", "it would move the interrupts again", interrupts::bans(root, [&nvme, &nics])),
        item("nvme-interrupts", "no core should take them all", nvme.steps("no NVMe drive has interrupts to place")),
        item("nic-interrupts", "no core should take them all", nics.steps("no network card has interrupts to place")),
        item("rps", "cores without a queue share in receiving", network::receive_steering(root)),
        item("xps", "cores should not contend for a send queue", network::transmit_steering(root)),
        item("listen-backlog", "clients all reconnect at once", raise("net/core/somaxconn", BACKLOG)),
        item("syn-backlog", "clients all reconnect at once", raise("net/ipv4/tcp_max_syn_backlog", BACKLOG)),
        item("packet-backlog", "a dropped packet stalls its link", raise("net/core/netdev_max_backlog", BACKLOG)),
        item("receive-buffers", "distant peers need wide windows", raise("net/ipv4/tcp_rmem", SOCKET_BUFFER_BYTES)),
        item("send-buffers", "distant peers need wide windows", raise("net/ipv4/tcp_wmem", SOCKET_BUFFER_BYTES)),
        item("swappiness", "a swapped page stalls a whole shard", sysctl(root, "vm/swappiness", |value| value.min(1))),
        item("huge-pages", "caches take fewer page faults", huge_pages("enabled", &["madvise", "always"])),
        item("huge-page-defrag", "a shard should not wait for one", huge_pages("defrag", &["defer", "never"])),
        item("system-files", "each connection is an open file", raise("fs/file-max", 2 * limits::OPEN_FILES)),
        item("process-files", "it caps every limit on open files", raise("fs/nr_open", limits::OPEN_FILES)),
        item("service-limits", "connections are files, and rings lock memory", limits::of_service(root)),
        item("login-limits", "the same, for a node started by hand", limits::of_logins(root)),
    ]
}

fn item(name: &'static str, why: &'static str, steps: Steps) -> Item {
    match steps {
        Ok(steps) => Item { name, why, steps },
        Err(why) => Item { name, why, steps: Vec::new() },
    }
}

/// Of several numbers, such as a buffer's least, first and greatest size, only the last is adjusted.
fn sysctl(root: &Root, name: &str, adjust: impl Fn(u64) -> u64) -> Steps {
    let path = format!("proc/sys/{name}");
    let current = root.value(&path).ok_or(NO_SUCH_SETTING)?;
    let (others, last) = current.split_at(current.rfind(' ').map_or(0, |space| space + 1));
    let wanted = format!("{others}{}", adjust(last.parse().map_err(|_| "its value is no number")?));
    Ok(vec![Step::set(path, current, wanted)])
}
