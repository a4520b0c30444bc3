//! CPU time of this process and of the brokers. It is only reported, and never steers a run.

use std::fmt::Display;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// Linux's `USER_HZ`, on x86-64 and aarch64.
const TICK_MS: u64 = 10;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CpuTime {
    pub own: Duration,
    pub brokers: Duration,
}

pub(crate) struct CpuMeter {
    own: Duration,
    /// Each process id with its last reading.
    brokers: Vec<(u32, Duration)>,
}

impl CpuMeter {
    pub(crate) fn new(broker_pids: &[u32]) -> Result<Self> {
        let read = |&pid| Ok((pid, used(pid).with_context(|| format!("--broker-pid: there is no process {pid}"))?));
        Ok(Self {
            own: used("self").context("cannot read /proc/self/stat")?,
            brokers: broker_pids.iter().map(read).collect::<Result<_>>()?,
        })
    }

    /// What was used since the last call. A broker that has been killed uses no more.
    pub(crate) fn lap(&mut self) -> CpuTime {
        let advance = |last: &mut Duration, now: Option<Duration>| {
            now.map_or(Duration::ZERO, |now| now.saturating_sub(std::mem::replace(last, now)))
        };
        CpuTime {
            own: advance(&mut self.own, used("self")),
            brokers: self.brokers.iter_mut().map(|(pid, last)| advance(last, used(pid))).sum(),
        }
    }
}

fn used(process: impl Display) -> Option<Duration> {
    parse_stat(&String::from_utf8_lossy(&fs::read(format!("/proc/{process}/stat")).ok()?))
}

/// User and system time are the 12th and 13th fields after the process's name, which may hold any character.
fn parse_stat(stat: &str) -> Option<Duration> {
    let fields = stat.rsplit_once(')')?.1.split_whitespace();
    let ticks: u64 = fields.skip(11).take(2).map(|field| field.parse::<u64>().ok()).sum::<Option<_>>()?;
    Some(Duration::from_millis(ticks * TICK_MS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn user_and_system_time_add_up_whatever_the_process_is_called() {
        let stat = "42 (a) b) S 1 42 42 0 -1 4194304 900 0 0 0 150 25 7 9 20 0 3 0";
        assert_eq!(parse_stat(stat), Some(Duration::from_millis(1750)));
    }
}
