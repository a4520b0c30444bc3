//! What the real machine offers this process: cores, memory, a name and open files.
//!
//! These are read once at start-up and passed down as settings, so that a simulation never depends on them.

use std::path::Path;
use std::sync::LazyLock;
use std::{fs, io, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

struct Cores {
    allowed: rustix::io::Result<CpuSet>,
    usable: usize,
}

/// Read before the first shard is pinned: a pinned thread, and each thread it starts, sees one core only.
static CORES: LazyLock<Cores> = LazyLock::new(|| Cores {
    allowed: sched_getaffinity(None),
    usable: thread::available_parallelism().map_or(1, usize::from),
});

/// The CPUs that the process may run on, in order. A pinned shard gets the same answer.
pub fn allowed_cpus() -> io::Result<Vec<usize>> {
    let allowed = CORES.allowed?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect())
}

/// How many cores affinity and the cgroup's quota let the process keep busy.
pub fn usable_cores() -> usize {
    CORES.usable
}

/// Confines the calling thread to one CPU, or with `None` frees it to run on all that are allowed.
pub(crate) fn pin_thread(cpu: Option<usize>) -> io::Result<()> {
    let mut set = CORES.allowed?;
    if let Some(cpu) = cpu {
        let allowed = allowed_cpus()?;
        if !allowed.contains(&cpu) {
            let message =
                format!("this process may not run on CPU {cpu}: set quoll.cpus to some of {allowed:?}, or to any");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        set = CpuSet::new();
        set.set(cpu);
    }
    Ok(sched_setaffinity(None, &set)?)
}

/// The machine's memory or the cgroup's limit, whichever is lower.
pub fn memory_bytes() -> u64 {
    let machine = rustix::system::sysinfo();
    let machine_bytes = machine.totalram.saturating_mul(machine.mem_unit.into());
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_memory_limit(Path::new("/sys/fs/cgroup"), &membership)
        .map_or(machine_bytes, |limit| limit.min(machine_bytes))
}

/// The lowest limit on the process's cgroup and those above it, in either version of the hierarchy.
fn cgroup_memory_limit(mount: &Path, membership: &str) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    membership.lines().filter_map(limit_of).min()
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Raises the process's own soft limit to the hard one. The usual 1,024 is too few for a broker's connections.
/// Returns the limit then in effect, if there is one.
pub fn raise_open_file_limit() -> Option<u64> {
    raise_limit(Resource::Nofile)
}

/// Raises a soft limit as far as allowed, and returns the limit then in effect. `None` means that there is none.
pub(crate) fn raise_limit(resource: Resource) -> Option<u64> {
    let Rlimit { current, maximum } = getrlimit(resource);
    setrlimit(resource, Rlimit { current: maximum, maximum }).map_or(current, |()| maximum)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(files: &[(&str, &str)], membership: &str) -> Option<u64> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        cgroup_memory_limit(mount.path(), membership)
    }

    #[test]
    fn the_lowest_cgroup_limit_above_the_process_counts() {
        let files = [("a/memory.max", "700\n"), ("a/b/memory.max", "max\n"), ("c/memory.max", "5\n")];
        assert_eq!(limit(&files, "0::/a/b\n"), Some(700));
        assert_eq!(limit(&files, "0::/\n"), None);
        assert_eq!(limit(&[("memory.max", "900\n")], "0::/\n"), Some(900));
    }

    #[test]
    fn a_version_1_container_sees_its_limit_at_the_root_of_the_mount() {
        let files = [("memory/memory.limit_in_bytes", "800\n")];
        assert_eq!(limit(&files, "5:cpu,cpuacct:/docker/f0\n4:memory:/docker/f0\n0::/\n"), Some(800));
    }

    #[test]
    fn the_open_file_limit_rises_to_the_hard_one() {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum.map(|limit| limit - 1), maximum }).unwrap();
        raise_open_file_limit();
        assert_eq!(getrlimit(Resource::Nofile).current, maximum);
    }
}
