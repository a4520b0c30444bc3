//! How much of a quota has been used. Connections on all cores share one, without a lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Use is priced in time: a second for what the quota allows in one.
#[derive(Debug, Default)]
pub struct Allowance {
    /// When all use so far would have ended, at the rate of the quota. In nanoseconds.
    paid_until: AtomicU64,
}

impl Allowance {
    /// Returns how long the client has to pause now.
    pub fn spend(&self, now: Duration, cost: Duration, burst: Duration) -> Duration {
        self.paid_until.update(Relaxed, Relaxed, |until| until.max(nanoseconds(now)).saturating_add(nanoseconds(cost)));
        self.debt(now, burst)
    }

    pub fn refund(&self, cost: Duration) {
        self.paid_until.update(Relaxed, Relaxed, |until| until.saturating_sub(nanoseconds(cost)));
    }

    /// How far its use is ahead of its rate, beyond `burst`.
    pub fn debt(&self, now: Duration, burst: Duration) -> Duration {
        Duration::from_nanos(self.paid_until.load(Relaxed)).saturating_sub(now.saturating_add(burst))
    }
}

fn nanoseconds(span: Duration) -> u64 {
    span.as_nanos().try_into().unwrap_or(u64::MAX)
}
