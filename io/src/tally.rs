//! Measurements for a node's metrics.

use std::fs;
use std::time::Duration;

/// From a flush on a fast drive to the time after which clients give up.
const BOUNDS_US: [u64; 18] = [
    50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 10_000_000, 30_000_000,
];

/// How long things took. All have the same buckets, so those of several shards add up.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// The last is for what is past every bound.
    counts: [u64; BOUNDS_US.len() + 1],
    sum: Duration,
}

impl Histogram {
    pub fn record(&mut self, span: Duration) {
        self.counts[BOUNDS_US.partition_point(|bound| Duration::from_micros(*bound) < span)] += 1;
        self.sum = self.sum.saturating_add(span);
    }

    pub fn merge(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.sum = self.sum.saturating_add(other.sum);
    }

    /// Each bound, and how many took no longer than that.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        BOUNDS_US.into_iter().zip(self.counts).scan(0, |total, (bound, count)| {
            *total += count;
            Some((Duration::from_micros(bound), *total))
        })
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn sum(&self) -> Duration {
        self.sum
    }
}

/// Of the real process, even in a simulation. The kernel answers from its counters, so this does not block.
pub fn resident_bytes() -> Option<u64> {
    let status = fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    kib.trim().parse::<u64>().ok()?.checked_mul(1024)
}
