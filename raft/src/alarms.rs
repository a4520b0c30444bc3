//! When each group that is awake next needs a turn.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use quoll_core::ids::GroupId;
use quoll_io::Signal;
use quoll_io::runtime::{Instant, Runtime};

/// Alarms that are this close ring together, so that their messages share a write.
const GRAIN: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(crate) struct Alarms {
    pending: RefCell<BTreeSet<(Instant, GroupId)>>,
    has_new_first: Signal,
}

impl Alarms {
    /// `alarm` is the group's own. It is only ever brought forward: ringing early is cheaper than moving it often.
    pub(crate) fn set(&self, group: GroupId, alarm: &Cell<Option<Instant>>, time: Instant) {
        if alarm.get().is_some_and(|set| set <= time) {
            return;
        }
        let mut pending = self.pending.borrow_mut();
        alarm.replace(Some(time)).map(|old| pending.remove(&(old, group)));
        if pending.first().is_none_or(|(first, _)| time < *first) {
            self.has_new_first.raise();
        }
        pending.insert((time, group));
    }

    pub(crate) async fn next<R: Runtime>(&self) -> GroupId {
        loop {
            let first = self.pending.borrow().first().copied();
            match first {
                Some((time, group)) if time <= R::now() => {
                    self.pending.borrow_mut().pop_first();
                    return group;
                }
                Some((time, _)) => drop(R::before(time + GRAIN, self.has_new_first.wait()).await),
                None => self.has_new_first.wait().await,
            }
        }
    }
}
