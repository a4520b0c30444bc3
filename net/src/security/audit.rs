//! The audit log: a line for each refusal and each admin change.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use quoll_core::access::Allowance;
use quoll_io::runtime::{Instant, Runtime};

/// The `tracing` target of its lines.
pub const AUDIT_TARGET: &str = "audit";
/// Any stranger can cause refusals, and must not be able to fill the disk or crowd the changes out.
const REFUSAL_COST: Duration = Duration::from_millis(10);
const REFUSAL_BURST: Duration = Duration::from_secs(10);

pub(crate) struct Audit {
    is_on: bool,
    refusals: Allowance,
    dropped: AtomicU64,
}

impl Audit {
    pub(super) fn new(is_on: bool) -> Self {
        Self { is_on, refusals: Allowance::default(), dropped: AtomicU64::new(0) }
    }

    /// Whatever a client has chosen must be quoted already.
    pub(crate) fn change(&self, line: fmt::Arguments<'_>) {
        if self.is_on {
            tracing::info!(target: AUDIT_TARGET, "audit: {line}");
        }
    }

    pub(crate) fn refusal<R: Runtime>(&self, line: impl FnOnce() -> String) {
        let now = R::now() - Instant::default();
        if self.refusals.debt(now, REFUSAL_BURST).is_zero() {
            self.refusals.spend(now, REFUSAL_COST, REFUSAL_BURST);
            tracing::warn!(target: AUDIT_TARGET, "audit: refused {}", line());
        } else {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    pub(super) fn report_dropped(&self) {
        if let dropped @ 1.. = self.dropped.swap(0, Relaxed) {
            tracing::warn!(target: AUDIT_TARGET, "audit: {dropped} more refusals came too fast to be logged");
        }
    }
}
