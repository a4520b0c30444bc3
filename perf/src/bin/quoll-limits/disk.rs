//! Sequential direct I/O through a raw io_uring, and the time of one flush.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, process};

use anyhow::{Context, Result};
use io_uring::types::Fd;
use io_uring::{IoUring, opcode};
use quoll_io::runtime::BLOCK_BYTES;
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use crate::{MIB, mib_per_second};

const DEPTH: usize = 8;
const MAX_BYTES: u64 = 2 << 30;
const MAX_SPAN: Duration = Duration::from_secs(2);
const FLUSHING_SPAN: Duration = Duration::from_millis(400);

pub(crate) struct Disk {
    pub write_mib_per_second: f64,
    pub read_mib_per_second: f64,
    pub flush: Duration,
    pub flush_p99: Duration,
}

#[derive(Clone, Copy)]
enum Direction {
    Write,
    Read,
}

pub(crate) fn measure(folder: &Path) -> Result<Disk> {
    let (file, flushing) = open_nameless(folder).context("cannot make a file for direct I/O")?;
    let buffers = noise(DEPTH * MIB);

    let start = Instant::now();
    // A log reserves its space too. Writes that extend a file would run one at a time.
    match fallocate(&file, FallocateFlags::empty(), 0, MAX_BYTES) {
        Ok(()) | Err(Errno::OPNOTSUPP) => {}
        Err(error) => return Err(error).context("cannot reserve 2 GiB"),
    }
    let written = stream(&file, Direction::Write, buffers, MAX_BYTES).context("cannot write through io_uring")?;
    file.sync_data().context("cannot flush")?;
    let write_mib_per_second = mib_per_second(written, start.elapsed());

    let start = Instant::now();
    let read = stream(&file, Direction::Read, buffers, written).context("cannot read through io_uring")?;
    let read_mib_per_second = mib_per_second(read, start.elapsed());

    let (flush, flush_p99) = time_flushes(&flushing, &buffers[..BLOCK_BYTES]).context("cannot overwrite a block")?;
    Ok(Disk { write_mib_per_second, read_mib_per_second, flush, flush_p99 })
}

/// One file, opened without and with `O_DSYNC`. It loses its name at once, so even a kill leaves nothing behind.
fn open_nameless(folder: &Path) -> io::Result<(File, File)> {
    let path = folder.join(format!("quoll-limits-{}", process::id()));
    File::create_new(&path)?;
    let open = |flags| File::options().read(true).write(true).custom_flags(flags).open(&path);
    let (plain, flushing) = (open(libc::O_DIRECT), open(libc::O_DIRECT | libc::O_DSYNC));
    fs::remove_file(&path)?;
    Ok((plain?, flushing?))
}

/// Aligned bytes that no disk can compress. They are never freed, as the kernel may use them after a failure.
fn noise(bytes: usize) -> &'static mut [u8] {
    let hasher = RandomState::new();
    let words = (0..(bytes + BLOCK_BYTES) / 8).flat_map(|index| hasher.hash_one(index).to_le_bytes());
    let memory = words.collect::<Vec<_>>().leak();
    let padding = memory.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
    &mut memory[padding..][..bytes]
}

/// Moves the file's bytes from its start until `max_bytes` or the time is up, and returns how many that were.
fn stream(file: &File, direction: Direction, buffers: &mut [u8], max_bytes: u64) -> io::Result<u64> {
    let mut ring = IoUring::new(DEPTH as u32)?;
    let buffers: Vec<_> = buffers.chunks_exact_mut(MIB).map(<[u8]>::as_mut_ptr).collect();
    let (fd, start) = (Fd(file.as_raw_fd()), Instant::now());
    let (mut idle, mut position) = ((0..DEPTH).collect::<Vec<_>>(), 0);
    loop {
        while position < max_bytes
            && (position == 0 || start.elapsed() < MAX_SPAN)
            && let Some(slot) = idle.pop()
        {
            let operation = match direction {
                Direction::Write => opcode::Write::new(fd, buffers[slot], MIB as u32).offset(position).build(),
                Direction::Read => opcode::Read::new(fd, buffers[slot], MIB as u32).offset(position).build(),
            };
            // SAFETY: the buffer is never freed, and is not used again until this operation has completed.
            unsafe { ring.submission().push(&operation.user_data(slot as u64)) }.map_err(io::Error::other)?;
            position += MIB as u64;
        }
        if idle.len() == DEPTH {
            return Ok(position);
        }
        match ring.submit_and_wait(1) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        for completion in ring.completion() {
            match completion.result() {
                code @ ..0 => return Err(io::Error::from_raw_os_error(-code)),
                moved if moved as usize == MIB => idle.push(completion.user_data() as usize),
                moved => return Err(io::Error::other(format!("only {moved} of {MIB} bytes were moved"))),
            }
        }
    }
}

/// The median and the 99th percentile.
fn time_flushes(file: &File, block: &[u8]) -> io::Result<(Duration, Duration)> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.is_empty() || start.elapsed() < FLUSHING_SPAN {
        let begun = Instant::now();
        file.write_all_at(block, (times.len() * BLOCK_BYTES % MIB) as u64)?;
        times.push(begun.elapsed());
    }
    times.sort_unstable();
    Ok((times[times.len() / 2], times[times.len() * 99 / 100]))
}
