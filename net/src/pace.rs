//! Tells a client that has stalled in the middle of a frame from one that is merely slow.

use std::time::Duration;

use quoll_core::settings::Settings;

pub(crate) const CHECK_PACE_EVERY: Duration = Duration::from_secs(1);
/// A client is slow if it moves fewer bytes than this from one check to the next.
const SLOW_BYTES: usize = 16 << 10;

pub(crate) struct Pace {
    silent_checks: u32,
    max_silent_checks: u32,
}

impl Pace {
    pub(crate) fn new(settings: &Settings) -> Self {
        let max_silent_checks = settings.connections_max_idle.div_duration_f64(CHECK_PACE_EVERY) as u32;
        Self { silent_checks: 0, max_silent_checks }
    }

    /// Judges the bytes that a client has moved since the last check.
    pub(crate) fn has_stalled(&mut self, bytes: usize, is_in_the_way: bool) -> bool {
        self.silent_checks = if bytes == 0 { self.silent_checks.saturating_add(1) } else { 0 };
        self.silent_checks > self.max_silent_checks || (is_in_the_way && bytes < SLOW_BYTES)
    }
}
