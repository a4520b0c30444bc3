//! What a process is allowed: CPUs, memory, io_uring, locked memory and open files.

use std::{fs, io, thread};

use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

use super::{Check, Finding, size};

/// Below this no ring is set up.
const MIN_MEMLOCK_BYTES: u64 = 512 << 10;
/// Below this the rings are shallow, which costs time with many connections.
const MEMLOCK_BYTES_PER_CORE: u64 = 4 << 20;
/// About what its rings, timers and journal take.
const MIN_FILES_PER_SHARD: u64 = 16;
const ENOUGH_FILES: u64 = 65_536;
const RAISE_MEMLOCK: &str =
    "raise it with `quoll tune --apply`, `ulimit -l`, LimitMEMLOCK= (systemd) or --ulimit memlock=-1 (Docker)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoUring {
    Required,
    /// A node falls back to epoll.
    Preferred,
    Unused,
}

/// What a node's process asks for, and what there is.
pub struct Process {
    pub io_uring: IoUring,
    pub shards: usize,
    /// `None` if shards are not pinned.
    pub wanted_cpus: Option<Vec<usize>>,
    pub allowed_cpus: Vec<usize>,
    pub wanted_memory_bytes: Option<u64>,
    pub memory_bytes: u64,
}

/// Checks this process, which stands for a node that is started in the same way.
pub fn examine_process(process: &Process) -> Vec<Finding> {
    // As a node does, and before the probe, whose ring counts against it.
    let Rlimit { maximum: memlock, .. } = getrlimit(Resource::Memlock);
    setrlimit(Resource::Memlock, Rlimit { current: memlock, maximum: memlock }).ok();
    let mut findings = vec![cpus(process), memory(process), io_uring(process.io_uring, memlock, probe)];
    if process.io_uring != IoUring::Unused {
        findings.push(locked_memory(memlock, process.shards));
    }
    findings.push(open_files(getrlimit(Resource::Nofile).maximum, process.shards));
    if geteuid().is_root() {
        let remedy = "if the node runs as another user, check as that one: sudo -u quoll quoll doctor ...";
        findings.push(Check("user").warning("permissions and limits were checked for root", remedy));
    }
    findings
}

fn cpus(Process { shards, wanted_cpus, allowed_cpus, .. }: &Process) -> Finding {
    let (check, have) = (Check("cpus"), wanted_cpus.as_ref().unwrap_or(allowed_cpus).len());
    if let Some(cpu) = wanted_cpus.iter().flatten().find(|cpu| !allowed_cpus.contains(cpu)) {
        let text = format!("quoll.cpus names CPU {cpu}, and this process may use only {allowed_cpus:?}");
        return check.failure(text, "set quoll.cpus to some of those, or to any");
    }
    let text = format!("{shards} shard(s) on {have} CPU(s)");
    match wanted_cpus {
        _ if *shards <= have => check.ok(text),
        Some(_) => check.failure(text, "lower quoll.shards, or set quoll.cpus=any"),
        None => check.warning(text, "lower quoll.shards, so that no shard waits for another's CPU"),
    }
}

fn memory(process: &Process) -> Finding {
    let (check, have) = (Check("memory"), size(process.memory_bytes));
    let Some(wanted) = process.wanted_memory_bytes else {
        return check.ok(format!("a node takes up to a quarter of {have}"));
    };
    let text = format!("quoll.memory.bytes is {} of {have}", size(wanted));
    if wanted <= process.memory_bytes / 10 * 9 {
        check.ok(text)
    } else {
        check.warning(text, "lower it, or the kernel may kill the node under load")
    }
}

/// A seccomp profile may refuse any of the three system calls.
fn probe() -> io::Result<()> {
    let ring = io_uring::IoUring::new(1)?;
    ring.submit()?;
    ring.submitter().register_probe(&mut io_uring::Probe::new())
}

fn io_uring(need: IoUring, memlock: Option<u64>, probe: fn() -> io::Result<()>) -> Finding {
    const SECCOMP: &str = "allow io_uring_setup, io_uring_enter and io_uring_register in the seccomp profile \
                           (Docker: --security-opt seccomp=PROFILE)";
    let check = Check("io_uring");
    if need == IoUring::Unused {
        return check.ok("not needed, as quoll.runtime is epoll");
    }
    let has_memory = memlock.is_none_or(|limit| limit >= MIN_MEMLOCK_BYTES);
    let Err(error) = (if has_memory { probe() } else { Err(io::ErrorKind::OutOfMemory.into()) }) else {
        return check.ok("works");
    };
    let is_off = || fs::read_to_string("/proc/sys/kernel/io_uring_disabled").is_ok_and(|value| value.trim() != "0");
    let (cause, remedy) = match error.kind() {
        io::ErrorKind::OutOfMemory => ("the locked-memory limit is too low".into(), RAISE_MEMLOCK.into()),
        io::ErrorKind::PermissionDenied if is_off() => {
            ("turned off on this machine".into(), "run `sysctl kernel.io_uring_disabled=0` as root".into())
        }
        io::ErrorKind::PermissionDenied => ("blocked for this process".into(), SECCOMP.into()),
        _ => (format!("cannot be set up: {error}"), format!("use Linux 5.8 or later, and in a container {SECCOMP}")),
    };
    if need == IoUring::Required {
        check.failure(cause, format!("{remedy}, or set quoll.runtime=auto"))
    } else {
        check.warning(format!("{cause}, so a node falls back to the slower epoll"), remedy)
    }
}

fn locked_memory(limit: Option<u64>, shards: usize) -> Finding {
    let cores = thread::available_parallelism().map_or(1, usize::from).max(shards);
    let (check, enough) = (Check("memlock"), MEMLOCK_BYTES_PER_CORE.saturating_mul(cores as u64));
    let Some(limit) = limit else { return check.ok("no limit") };
    let text = format!("the limit is {}", size(limit));
    if limit >= enough {
        return check.ok(text);
    }
    check.warning(format!("{text}, and io_uring does best with {}", size(enough)), RAISE_MEMLOCK)
}

fn open_files(limit: Option<u64>, shards: usize) -> Finding {
    let check = Check("open files");
    let Some(limit) = limit else { return check.ok("no limit") };
    let text = format!("the limit is {limit}");
    let remedy = "raise it with `quoll tune --apply`, `ulimit -n`, LimitNOFILE= (systemd) or --ulimit nofile= (Docker)";
    if limit < MIN_FILES_PER_SHARD.saturating_mul(shards as u64) {
        check.failure(format!("{text}, too few for {shards} shard(s)"), remedy)
    } else if limit < ENOUGH_FILES {
        check.warning(format!("{text}, for connections and segments together"), remedy)
    } else {
        check.ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Level;

    #[test]
    fn refused_io_uring_stops_only_a_node_that_insists_on_it() {
        let judge = |need| io_uring(need, None, || Err(io::ErrorKind::Unsupported.into()));
        let findings = [IoUring::Required, IoUring::Preferred, IoUring::Unused].map(judge);
        assert_eq!(findings.each_ref().map(|finding| finding.level), [Level::Failure, Level::Warning, Level::Ok]);
        assert!(findings[1].text.contains("epoll") && findings[1].remedy.as_ref().unwrap().contains("seccomp"));
    }
}
