//! `quoll bench`: progress on standard error, and the report on standard output.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use anyhow::{Context, Result};
use quoll_io::runtime::Native;
use quoll_perf::{HdrLog, Interval, Phase, Workload};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::remote::{Destination, reach};

/// Returns to the start of a terminal's line, and erases it.
const ERASE_LINE: &str = "\r\x1b[K";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    workload: Workload,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Write each second's latency to an HdrHistogram interval log
    #[arg(long, value_name = "FILE", conflicts_with = "read_only")]
    hdr_log: Option<PathBuf>,
    /// Show no progress
    #[arg(short, long)]
    quiet: bool,
}

pub(crate) fn run(Arguments { destination, workload, json, hdr_log, quiet }: Arguments) -> Result<()> {
    workload.validate()?;
    let config = destination.read()?;
    let open = |path: PathBuf| {
        let file = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
        HdrLog::new(file, SystemTime::now()).with_context(|| format!("cannot write to {}", path.display()))
    };
    let mut hdr_log = hdr_log.map(open).transpose()?;
    let is_interrupted = catch_first_interrupt()?;
    quoll_io::host::raise_open_file_limit();

    let is_live = !quiet && io::stderr().is_terminal();
    let watch = |interval: &Interval| {
        if !quiet && interval.phase != Phase::Draining {
            let line = if is_live { format!("{ERASE_LINE}{interval}") } else { format!("{interval}\n") };
            io::stderr().write_all(line.as_bytes())?;
        }
        hdr_log.as_mut().map_or(Ok(()), |log| log.write(interval)).context("cannot write to the HdrHistogram log")
    };
    let outcome = Native::run(None, || async {
        reach(&config, workload.request_timeout_ms).await?;
        quoll_perf::run::<Native>(&config.client, &workload, &is_interrupted, watch).await
    });
    if is_live {
        io::stderr().write_all(ERASE_LINE.as_bytes())?;
    }

    let report = outcome??;
    let text = if json { serde_json::to_string_pretty(&report)? + "\n" } else { report.to_string() };
    io::stdout().write_all(text.as_bytes()).context("cannot print the report")
}

/// The first signal ends the run in good order, and a second ends the process.
fn catch_first_interrupt() -> io::Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, is_interrupted.clone())?;
        flag::register(signal, is_interrupted.clone())?;
    }
    Ok(is_interrupted)
}
