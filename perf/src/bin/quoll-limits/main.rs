//! `quoll-limits`: how fast this machine's disk and loopback are, with no broker in the way.

mod disk;
mod loopback;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rustix::thread::{CpuSet, sched_setaffinity};
use serde::Serialize;

const MIB: usize = 1 << 20;

/// Measure this machine's direct I/O and loopback TCP in about 6 seconds, and print them as JSON
#[derive(Parser)]
#[command(name = "quoll-limits", version)]
struct Arguments {
    /// A folder on the disk to measure, with 2 GiB to spare
    #[arg(long, value_name = "DIR")]
    folder: PathBuf,
    /// The CPU that drives the disk and sends, and the one that receives
    #[arg(long, value_name = "A,B", value_parser = two_cpus)]
    cpus: [usize; 2],
}

#[derive(Serialize)]
struct Limits {
    direct_write_mib_per_second: f64,
    direct_read_mib_per_second: f64,
    flush_us: f64,
    flush_p99_us: f64,
    loopback_mib_per_second: f64,
}

fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(Arguments { folder, cpus }: Arguments) -> Result<()> {
    let allowed = quoll_io::host::allowed_cpus()?;
    for cpu in cpus {
        ensure!(allowed.contains(&cpu), "--cpus: this process may not run on CPU {cpu}, only on {allowed:?}");
    }
    pin(cpus[0])?;
    let disk = disk::measure(&folder).with_context(|| format!("cannot measure the disk in {}", folder.display()))?;
    let limits = Limits {
        direct_write_mib_per_second: disk.write_mib_per_second,
        direct_read_mib_per_second: disk.read_mib_per_second,
        flush_us: disk.flush.as_secs_f64() * 1e6,
        flush_p99_us: disk.flush_p99.as_secs_f64() * 1e6,
        loopback_mib_per_second: loopback::measure(cpus[1]).context("cannot measure loopback TCP")?,
    };
    writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&limits)?).context("cannot print the limits")
}

fn two_cpus(text: &str) -> Result<[usize; 2], &'static str> {
    let parse = || text.split_once(',').and_then(|(first, second)| Some([first.parse().ok()?, second.parse().ok()?]));
    parse().ok_or("expected two CPU numbers, such as 0,1")
}

fn pin(cpu: usize) -> io::Result<()> {
    let mut set = CpuSet::new();
    set.set(cpu);
    Ok(sched_setaffinity(None, &set)?)
}

fn mib_per_second(bytes: u64, span: Duration) -> f64 {
    bytes as f64 / MIB as f64 / span.as_secs_f64()
}
