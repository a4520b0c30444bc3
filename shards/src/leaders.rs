//! Who leads each group, as the leaders themselves have announced. Every shard has the whole table.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use event_listener::Event;
use quoll_core::ids::{GroupId, NodeId, Term};
use quoll_core::metadata::Topic;
use quoll_io::Signal;
use quoll_io::runtime::{Instant, Runtime};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::shard::Shard;
use crate::view::View;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leadership {
    pub term: Term,
    /// `None` once the leader of this term is gone.
    pub leader: Option<NodeId>,
    /// The leader, and the followers that keep up with it.
    pub in_sync: Vec<NodeId>,
}

#[derive(Default)]
pub(crate) struct Leaders {
    by_group: RefCell<FxHashMap<GroupId, Leadership>>,
    changed: Event,
    /// What this shard's groups have yet to announce. Newer news replaces older, which bounds it.
    news: RefCell<BTreeMap<GroupId, Leadership>>,
    has_news: Signal,
}

impl Leaders {
    pub(crate) fn announce(&self, group: GroupId, leadership: Leadership) {
        self.news.borrow_mut().insert(group, leadership);
        self.has_news.raise();
    }

    fn learn(&self, news: &BTreeMap<GroupId, Leadership>) {
        let mut by_group = self.by_group.borrow_mut();
        for (group, leadership) in news {
            if by_group.get(group).is_none_or(|known| known.term <= leadership.term) {
                by_group.insert(*group, leadership.clone());
            }
        }
        self.changed.notify(usize::MAX);
    }

    pub(crate) fn forget_deleted(&self, view: &View) {
        let Some(metadata) = &view.metadata else { return };
        let placements = metadata.topics.values().flat_map(|topic| &topic.partitions).chain([&metadata.controller]);
        let existing: FxHashSet<_> = placements.map(|placement| placement.group).collect();
        self.by_group.borrow_mut().retain(|group, _| existing.contains(group) || *group >= metadata.next_group());
    }
}

impl<R: Runtime> Shard<R> {
    /// `None` if no leader has been heard from.
    pub fn leadership(&self, group: GroupId) -> Option<Leadership> {
        self.leaders.by_group.borrow().get(&group).cloned()
    }

    /// Waits until every partition of these topics has a leader, which spares clients a round of retries.
    pub async fn await_leaders(&self, topics: &[Arc<Topic>], deadline: Instant) {
        let mut groups = topics.iter().flat_map(|topic| &topic.partitions).map(|placement| placement.group).peekable();
        let is_led = |group: &GroupId| self.leadership(*group).is_some_and(|known| known.leader.is_some());
        let are_all_led = || {
            while groups.next_if(is_led).is_some() {}
            groups.peek().is_none()
        };
        R::before(deadline, quoll_io::until(&self.leaders.changed, are_all_led)).await;
    }

    pub(crate) async fn announce_forever(self: Rc<Self>) {
        loop {
            self.leaders.has_news.wait().await;
            let news = Arc::new(self.leaders.news.take());
            for shard in 0..self.shard_count() {
                let news = news.clone();
                self.run_on(shard, move |shard| shard.leaders.learn(&news)).await;
            }
        }
    }
}
