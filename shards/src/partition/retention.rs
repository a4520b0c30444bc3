//! Closing segments by age, and deleting them by age or size.
//!
//! The leader decides where the log starts, and replicates that. Each replica then frees its own segments.

use std::cell::Cell;

use quoll_core::cleanup::{Policy, Span};
use quoll_core::ids::Offset;
use quoll_io::runtime::Runtime;
use quoll_io::store::Kind;

use super::{Command, Partition};

/// What a replica remembers between the cleaner's visits.
#[derive(Default)]
pub(super) struct Cleaning {
    pub(super) policy: Cell<Policy>,
    /// The settings or the whole log have been replaced since compaction last began, so what it knows no longer holds.
    pub(super) is_outdated: Cell<bool>,
    /// How often a repair has put in what another replica had cleaned.
    pub(super) borrowings: Cell<u64>,
    /// When the open segment was first seen, and where the one before it ended. Its records may wait in the journal long
    /// before it has a file.
    open_since_ms: Cell<Option<(i64, Option<Offset>)>>,
}

impl<R: Runtime> Partition<R> {
    /// While leading: where the log should start, if records have expired.
    pub(crate) fn new_start(&self) -> Option<Offset> {
        self.lead.borrow().as_ref()?;
        let (spans, bounds) = (self.group.log().spans(), self.bounds());
        self.cleaning.policy.get().new_start(&spans, bounds.log_start, bounds.last_stable, R::wall_clock_ms())
    }

    pub(crate) fn delete_expired(&self) {
        if let Some(start) = self.new_start() {
            tracing::debug!("{} may start at {start}", self.group.log().descriptor().name);
            self.group.propose(Kind::Command, quoll_io::encode(&Command::DeleteBefore(start)).into()).ok();
        }
    }

    pub(crate) fn tend_segments(&self) {
        self.roll_if_due(&self.group.log().spans());
        self.trim();
    }

    pub(super) fn roll_if_due(&self, spans: &[Span]) {
        let (cleaning, now_ms) = (&self.cleaning, R::wall_clock_ms());
        let seen = cleaning.open_since_ms.take();
        let Some((open, sealed)) = spans.split_last().filter(|(last, _)| !last.is_sealed) else { return };
        let follows = sealed.last().map(|last| last.end_offset);
        let since_ms =
            seen.filter(|(_, followed)| *followed >= follows).map_or(now_ms, |(since, _)| since).min(open.created_ms);
        let luck = self.group.me().replica.0.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 1;
        // Deleted records must not live on in the journal.
        if now_ms.saturating_sub(since_ms) >= cleaning.policy.get().open_ms(luck)
            || open.end_offset <= self.bounds().log_start
        {
            self.group.log().roll();
        } else {
            cleaning.open_since_ms.set(Some((since_ms, follows)));
        }
    }
}
