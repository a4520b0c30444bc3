//! Where a node's log and its audit go.

use std::fs;
use std::io::{self, stderr};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use anyhow::{Context, Result};
use quoll_core::settings::Settings;
use quoll_io::runtime::Runtime;
use quoll_net::AUDIT_TARGET;
use tracing::{Level, warn};
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::MakeWriterExt;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Past this many unwritten lines, the log drops new ones rather than hold a shard up.
const LOG_QUEUE_LINES: usize = 4096;
/// A request may change 10,000 ACLs.
const AUDIT_QUEUE_LINES: usize = 32_768;
const REPORT_LOSSES_EVERY: Duration = Duration::from_secs(5);
/// What the targets of our own crates begin with.
const OWN_TARGETS: &str = "quoll";
const START_TARGET: &str = "quoll::start";

/// The audit has a queue of its own, so that other lines never push its lines out.
pub(super) fn start(settings: &Settings) -> Result<([WorkerGuard; 2], ErrorCounter)> {
    let audit: Box<dyn io::Write + Send> = match &settings.security.audit_file {
        None => Box::new(stderr()),
        Some(file) => {
            let opened = fs::File::options().create(true).append(true).mode(0o640).open(file);
            Box::new(opened.with_context(|| format!("cannot open {file:?}, which is quoll.audit.file"))?)
        }
    };
    let (audit, audit_guard) = NonBlockingBuilder::default().buffered_lines_limit(AUDIT_QUEUE_LINES).finish(audit);
    let (log, log_guard) = NonBlockingBuilder::default().buffered_lines_limit(LOG_QUEUE_LINES).finish(stderr());
    let lost_lines = audit.error_counter();
    let writer = audit.with_filter(|line| line.target() == AUDIT_TARGET).or_else(log);
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let lines = if settings.process.logs_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    let level = settings.process.log_level.parse().context("cannot use quoll.log.level")?;
    tracing_subscriber::registry().with(lines).with(filter(level)).init();
    Ok(([audit_guard, log_guard], lost_lines))
}

/// The lines about starting and stopping always pass, since scripts wait for them. Libraries' details never do.
fn filter(level: Level) -> Targets {
    let targets = [(OWN_TARGETS, level), (START_TARGET, level.max(Level::INFO)), (AUDIT_TARGET, Level::INFO)];
    Targets::new().with_targets(targets).with_default(level.min(Level::INFO))
}

pub(super) async fn report_losses<R: Runtime>(lost_audit_lines: ErrorCounter) {
    let mut reported = 0;
    loop {
        R::sleep(REPORT_LOSSES_EVERY).await;
        let lost = lost_audit_lines.dropped_lines();
        if lost > reported {
            warn!("the audit log has lost {} lines, since it could not be written fast enough", lost - reported);
            reported = lost;
        }
    }
}
