//! The audit log: a line for each refusal and each admin change.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use quoll_core::access::Allowance;
use quoll_io::runtime::{Instant, Runtime};

/// The `tracing` target of its lines.
pub const AUDIT_TARGET: &str = "audit";
/// Any stranger can cause refusals, and must neither fill the disk nor crowd others' refusals out.
const COST_TO_NODE: Duration = Duration::from_millis(1);
const COST_TO_CLIENT: Duration = Duration::from_millis(50);
const BURST: Duration = Duration::from_secs(10);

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

    /// `own` is the allowance for refusals of this user at this address.
    pub(crate) fn refusal<R: Runtime>(&self, own: &Allowance, line: impl FnOnce() -> String) {
        let now = R::now() - Instant::default();
        if own.debt(now, BURST).is_zero() && self.refusals.debt(now, BURST).is_zero() {
            own.spend(now, COST_TO_CLIENT, BURST);
            self.refusals.spend(now, COST_TO_NODE, BURST);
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
