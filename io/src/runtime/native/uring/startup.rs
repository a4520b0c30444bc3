//! Builds a shard's glommio executor, and says what to change on a machine that cannot run one.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;
use std::{fs, io};

use glommio::{LocalExecutor, LocalExecutorBuilder, Placement};
use rustix::process::Resource;

use super::os_error;
use crate::host;

/// Glommio refuses to start below this.
const MIN_MEMLOCK_BYTES: u64 = 512 << 10;

/// The least that glommio takes. It locks this memory three times over, and our buffers come from the allocator.
const IO_MEMORY_BYTES: usize = 64 << 10;

/// If glommio's preemption timer fires before it has run a task, as when the kernel takes the core away at that
/// moment, glommio goes to sleep with the task still ready. So it must never fire, and shards time their own slices.
const NEVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Glommio cancels a request on each turn, and the kernel then searches the waits of all connections, in one list for
/// every 16 entries of the ring. Deep rings take 110 KiB more of locked memory.
const DEEP_RING: usize = 512;
const SHALLOW_RING: usize = 128;
const MEMLOCK_BYTES_FOR_DEEP_RING: u64 = 4 << 20;

const REGISTER_PROBE: libc::c_uint = 8;

pub(crate) fn executor() -> io::Result<LocalExecutor> {
    let memlock_bytes = host::raise_limit(Resource::Memlock);
    let explain = |error| explain(error, memlock_bytes);
    if memlock_bytes.is_some_and(|limit| limit < MIN_MEMLOCK_BYTES) {
        return Err(explain(io::ErrorKind::OutOfMemory.into()));
    }
    probe_io_uring().map_err(explain)?;
    // Any other placement reads the topology of every CPU from sysfs, for each shard.
    let builder = LocalExecutorBuilder::new(Placement::Unbound).io_memory(IO_MEMORY_BYTES).preempt_timer(NEVER);
    let is_deep = memlock_bytes.is_none_or(|limit| limit >= MEMLOCK_BYTES_FOR_DEEP_RING * host::usable_cores() as u64);
    builder.ring_depth(if is_deep { DEEP_RING } else { SHALLOW_RING }).make().map_err(|error| explain(os_error(error)))
}

/// Glommio gives a refused set-up as text only, and panics if it is refused to enter the ring.
fn probe_io_uring() -> io::Result<()> {
    let check = |result: libc::c_long| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
    let mut parameters = [0_u64; 15];
    // SAFETY: `parameters` has the size and alignment of `io_uring_params`, for which all zeros are valid.
    let ring = check(unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, parameters.as_mut_ptr()) })?;
    // SAFETY: the call has just opened this descriptor, and nothing else owns it.
    let ring = unsafe { OwnedFd::from_raw_fd(ring as RawFd) };
    // SAFETY: this submits nothing, waits for nothing and passes no memory.
    check(unsafe { libc::syscall(libc::SYS_io_uring_enter, ring.as_raw_fd(), 0, 0, 0, 0_usize, 0_usize) })?;
    let mut probe = [0_u32; 4];
    // SAFETY: `probe` has the size and alignment of an `io_uring_probe` with no operations, which is what we ask for.
    check(unsafe {
        libc::syscall(libc::SYS_io_uring_register, ring.as_raw_fd(), REGISTER_PROBE, probe.as_mut_ptr(), 0)
    })?;
    Ok(())
}

fn explain(error: io::Error, memlock_bytes: Option<u64>) -> io::Error {
    const SECCOMP: &str = "allow io_uring_setup, io_uring_enter and io_uring_register in the seccomp profile \
                           (Docker: --security-opt seccomp=PROFILE)";
    let disabled = fs::read_to_string("/proc/sys/kernel/io_uring_disabled").is_ok_and(|value| value.trim() != "0");
    let message = match (error.kind(), memlock_bytes) {
        (io::ErrorKind::OutOfMemory, Some(limit)) => format!(
            "the locked-memory limit of {} KiB is too low for io_uring: raise it to 1 MiB a shard or more with \
             `ulimit -l`, LimitMEMLOCK= (systemd) or --ulimit memlock=-1 (Docker)",
            limit >> 10
        ),
        (io::ErrorKind::PermissionDenied, _) if disabled => {
            "io_uring is turned off on this machine: run `sysctl kernel.io_uring_disabled=0` as root".to_owned()
        }
        (io::ErrorKind::PermissionDenied, _) => format!("io_uring is blocked for this process: {SECCOMP}"),
        (io::ErrorKind::Unsupported, _) => {
            format!("io_uring is missing or too old: use Linux 5.8 or later, and in a container {SECCOMP}")
        }
        _ => format!("cannot set up io_uring: {error}"),
    };
    io::Error::new(error.kind(), message)
}
