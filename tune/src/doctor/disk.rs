//! A short test of a disk, in a file without a name, which is gone however the process ends.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{OFlags, fcntl_setfl, fstatfs};

use super::{Check, Finding};

pub(super) const FILE_BYTES: usize = 32 << 20;
const BLOCK_BYTES: usize = 4096;
const PIECE_BYTES: usize = 1 << 20;
const MAX_FLUSHES: usize = 200;
/// Each of the two parts ends early after this.
const PART_TIME: Duration = Duration::from_secs(1);
const SLOW_FLUSH: Duration = Duration::from_millis(2);
const SLOW_MEGABYTES_PER_SECOND: f64 = 100.0;
const TMPFS: u32 = 0x0102_1994;
const DISK: Check = Check("disk");

struct Speed {
    megabytes_per_second: f64,
    /// Of one block each, fastest first. Never empty.
    flushes: Vec<Duration>,
}

/// Tests in `existing`, which is the folder or the nearest above it.
pub(super) fn examine(folder: &Path, existing: &Path) -> Vec<Finding> {
    let failed = |error| {
        let remedy = "look for the cause in `dmesg`, or set log.dirs to another drive";
        DISK.failure(format!("a test file in {existing:?} failed: {error}"), remedy)
    };
    match tempfile::tempfile_in(existing) {
        Ok(file) => vec![go_direct(folder, &file), measure(&file).map_or_else(failed, |speed| judge(folder, &speed))],
        Err(error) => vec![failed(error)],
    }
}

fn go_direct(folder: &Path, file: &File) -> Finding {
    // Newer kernels accept O_DIRECT on tmpfs, where it means nothing.
    if fstatfs(file).is_ok_and(|about| about.f_type as u32 != TMPFS) && fcntl_setfl(file, OFlags::DIRECT).is_ok() {
        return Check("O_DIRECT").ok(format!("works in {folder:?}"));
    }
    let text = format!("{folder:?} has none, so a node writes through the page cache");
    Check("O_DIRECT").warning(text, "set log.dirs to a folder on XFS or ext4")
}

/// Writes as a segment does, then overwrites and flushes single blocks as a journal does, and reads some back.
fn measure(file: &File) -> io::Result<Speed> {
    let mut memory = vec![0_u8; 2 * PIECE_BYTES + BLOCK_BYTES];
    let aligned = memory.as_ptr().align_offset(BLOCK_BYTES);
    let (piece, read_back) = memory[aligned..][..2 * PIECE_BYTES].split_at_mut(PIECE_BYTES);
    fill_with_noise(piece);

    let (start, mut written) = (Instant::now(), 0);
    while written == 0 || (written < FILE_BYTES && start.elapsed() < PART_TIME) {
        file.write_all_at(piece, written as u64)?;
        written += PIECE_BYTES;
    }
    file.sync_data()?;
    let megabytes_per_second = written as f64 / 1e6 / start.elapsed().as_secs_f64();

    let (start, mut flushes) = (Instant::now(), Vec::new());
    for (number, block) in piece.chunks_mut(BLOCK_BYTES).enumerate().take(MAX_FLUSHES) {
        block.reverse();
        let before = Instant::now();
        file.write_all_at(block, (number * BLOCK_BYTES) as u64)?;
        file.sync_data()?;
        flushes.push(before.elapsed());
        if start.elapsed() >= PART_TIME {
            break;
        }
    }
    flushes.sort_unstable();

    file.read_exact_at(read_back, 0)?;
    if read_back != piece {
        return Err(io::Error::other("it does not hold what was written"));
    }
    Ok(Speed { megabytes_per_second, flushes })
}

/// So that a disk which compresses gains nothing.
fn fill_with_noise(bytes: &mut [u8]) {
    let mut state = 1_u64;
    for byte in bytes {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        *byte = (state >> 56) as u8;
    }
}

fn judge(folder: &Path, Speed { megabytes_per_second, flushes }: &Speed) -> Finding {
    let (median, slowest) = (flushes[flushes.len() / 2], flushes[flushes.len() - 1]);
    let text = format!(
        "{folder:?} writes {megabytes_per_second:.0} MB/s, and flushes in {median:.1?} (slowest {slowest:.1?})"
    );
    if median > SLOW_FLUSH {
        DISK.warning(text, "every produce waits for a flush: use a local NVMe drive with power-loss protection")
    } else if *megabytes_per_second < SLOW_MEGABYTES_PER_SECOND {
        DISK.warning(text, "use a faster drive, or one that nothing else is busy with")
    } else {
        DISK.ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Level;

    #[test]
    fn a_disk_is_slow_by_its_median_flush_or_its_throughput() {
        let level = |megabytes_per_second, flushes: [u64; 3]| {
            judge(Path::new("d"), &Speed { megabytes_per_second, flushes: flushes.map(Duration::from_millis).into() })
                .level
        };
        assert_eq!(level(500.0, [1, 1, 90]), Level::Ok);
        assert_eq!(level(500.0, [1, 3, 3]), Level::Warning);
        assert_eq!(level(50.0, [1, 1, 1]), Level::Warning);
    }
}
