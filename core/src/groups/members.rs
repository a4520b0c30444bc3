//! A group's members, of whichever protocol, and the change from one protocol to the other.

use std::collections::BTreeSet;
use std::time::Duration;

use quoll_wire::protocol::StrBytes;

use super::classic::{Classic, State};
use super::consumer::Consumer;
use super::{Turn, records};
use crate::metadata::Metadata;
use crate::settings::GroupSettings;

pub(super) enum Members {
    Classic(Classic),
    Consumer(Consumer),
}

impl Members {
    /// As in a group that only has offsets.
    pub(super) fn none(id: &StrBytes) -> Self {
        Self::Classic(Classic::new(id.clone()))
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Classic(group) => group.state == State::Empty,
            Self::Consumer(group) => group.members.is_empty(),
        }
    }

    pub(super) fn have_records(&self) -> bool {
        !matches!(self, Self::Classic(group) if group.generation == 0)
    }

    /// When the last member left, if none is there. On the wall clock.
    pub(super) fn emptied_ms(&self) -> Option<i64> {
        self.is_empty().then_some(match self {
            Self::Classic(group) => group.changed_ms,
            Self::Consumer(group) => group.assigned_ms,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Classic(group) => group.bytes(),
            Self::Consumer(group) => group.bytes(),
        }
    }

    pub(super) fn alarm(&self) -> Option<Duration> {
        match self {
            Self::Classic(group) => group.first_deadline(),
            Self::Consumer(group) => group.alarm,
        }
    }

    /// `None` if there is no telling.
    pub(super) fn subscribed_topics(&mut self, metadata: &Metadata) -> Option<BTreeSet<StrBytes>> {
        match self {
            _ if self.is_empty() => Some(BTreeSet::new()),
            Self::Classic(group) => group.subscribed_topics(),
            Self::Consumer(group) => group.subscribed_topics(metadata),
        }
    }

    pub(super) fn resume(&mut self, now: Duration, settings: &GroupSettings) {
        match self {
            Self::Classic(group) => group.resume(now),
            Self::Consumer(group) => group.resume(now, &settings.consumer),
        }
    }

    pub(super) fn wake(&mut self, turn: &mut Turn<'_>) {
        match self {
            Self::Classic(group) => group.wake(turn),
            Self::Consumer(group) => group.wake(turn),
        }
    }

    /// Takes the place of the members so far, in the log too.
    pub(super) fn replace(&mut self, turn: &mut Turn<'_>, new: Self) {
        let have_records = self.have_records();
        match std::mem::replace(self, new) {
            Self::Classic(mut old) => {
                old.send_all_back(turn);
                turn.records.extend(have_records.then(|| records::members(&old.id, None)));
            }
            Self::Consumer(old) => turn.records.extend(records::consumer::no_group(&old)),
        }
        match self {
            Self::Classic(group) if group.members.is_empty() => {}
            Self::Classic(group) => group.store(turn),
            Self::Consumer(group) => turn.records.extend(records::consumer::group(group)),
        }
    }

    pub(super) fn downgrade_if_due(&mut self, turn: &mut Turn<'_>) {
        if let Self::Consumer(group) = self
            && let Some(classic) = group.downgraded(turn)
        {
            self.replace(turn, Self::Classic(classic));
        }
    }

    pub(super) fn replay(&mut self, id: &StrBytes, stored: records::consumer::Stored) {
        if matches!(self, Self::Classic(_)) && !stored.is_tombstone() {
            *self = Self::Consumer(Consumer::new(id.clone()));
        }
        match (&mut *self, stored) {
            (Self::Classic(_), _) => {}
            (Self::Consumer(_), records::consumer::Stored::NoGroup) => *self = Self::none(id),
            (Self::Consumer(group), stored) => stored.apply(group),
        }
    }
}
