//! Who leads each group, as the leaders themselves have announced. Every shard has the whole table.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use event_listener::Event;
use quoll_core::ids::{GroupId, NodeId};
use quoll_core::metadata::{Node, Topic};
use quoll_io::runtime::{Instant, Runtime};
use quoll_raft::{Leadership, News};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::shard::Shard;
use crate::view::View;

/// News may come before the metadata does, but not of more groups than this.
const MAX_GROUPS_AHEAD: u64 = 1 << 20;

/// The link that news came over. A later link from the same shard has a higher one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Source {
    shard: usize,
    /// Zero for this node's own leaders.
    serial: u64,
}

#[derive(Default)]
pub(crate) struct Leaders {
    by_group: RefCell<FxHashMap<GroupId, (Leadership, Source)>>,
    last_serial: Cell<u64>,
    pub(crate) changed: Event,
}

impl Leaders {
    pub(crate) fn new_source(&self, shard: usize) -> Source {
        self.last_serial.update(|serial| serial + 1);
        Source { shard, serial: self.last_serial.get() }
    }

    fn learn(&self, source: Source, news: &News, view: &View) {
        let next_group = view.metadata.as_ref().map(|metadata| metadata.next_group().0);
        let mut by_group = self.by_group.borrow_mut();
        for (group, leadership) in news {
            let is_possible =
                next_group.map_or(by_group.len() as u64, |next| group.0.saturating_sub(next)) < MAX_GROUPS_AHEAD;
            if is_possible
                && by_group.get(group).is_none_or(|(known, from)| (known.term, *from) <= (leadership.term, source))
            {
                by_group.insert(*group, (leadership.clone(), source));
            }
        }
        self.changed.notify(usize::MAX);
    }

    /// The terms stay, so that an older leader is not believed again.
    fn forget(&self, source: Source) {
        let mut by_group = self.by_group.borrow_mut();
        by_group.values_mut().filter(|(_, from)| *from == source).for_each(|(known, _)| known.leader = None);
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
    /// `None` if no leader has been heard from. It names only a leader whose node answers.
    pub fn leadership(&self, group: GroupId) -> Option<Leadership> {
        let (mut known, _) = self.leaders.by_group.borrow().get(&group).cloned()?;
        known.leader = known.leader.filter(|leader| self.is_live(*leader));
        Some(known)
    }

    /// The leader that [`Self::leadership`] names, without a copy of the rest.
    pub(crate) fn leader_of(&self, group: GroupId) -> Option<NodeId> {
        self.leaders.by_group.borrow().get(&group)?.0.leader.filter(|leader| self.is_live(*leader))
    }

    pub fn is_live(&self, node: NodeId) -> bool {
        node == self.common.node.id || self.host.remote(node).is_some()
    }

    /// Whether the node would not have heard if this one had been elected.
    pub fn may_miss_news_from(&self, node: NodeId) -> bool {
        node != self.common.node.id && (self.host.is_stalled() || !self.is_live(node))
    }

    /// The brokers that clients are told of. A node that has lost the controller may be the one that is cut off, so it
    /// names them all: its clients could not find the others otherwise.
    pub fn listed_brokers<'a>(&self, view: &'a View) -> impl Iterator<Item = &'a Node> {
        let is_cut_off = self.leadership(GroupId::CONTROLLER).is_none_or(|known| known.leader.is_none());
        view.nodes().filter(move |node| node.is_broker && (is_cut_off || self.is_live(node.id)))
    }

    /// Waits until every partition of these topics has a leader, which spares clients a round of retries.
    pub async fn await_leaders(&self, topics: &[Arc<Topic>], deadline: Instant) {
        let mut placements = topics.iter().flat_map(|topic| &topic.partitions).peekable();
        let is_settled = |placement: &&Arc<quoll_core::metadata::Placement>| {
            let live = placement.voters.iter().filter(|voter| self.is_live(voter.node)).count();
            let is_whole = |known: Leadership| known.leader.is_some() && known.in_sync.len() >= live;
            live <= placement.voters.len() / 2 || self.leadership(placement.group).is_some_and(is_whole)
        };
        let are_all_settled = || {
            while placements.next_if(is_settled).is_some() {}
            placements.peek().is_none()
        };
        R::before(deadline, quoll_io::until(&self.leaders.changed, are_all_settled)).await;
    }

    pub(crate) async fn announce_forever(self: Rc<Self>) {
        loop {
            self.spread_news(Source::default(), self.host.next_news().await).await;
        }
    }

    pub(crate) async fn spread_news(self: &Rc<Self>, source: Source, news: News) {
        let news = Arc::new(news);
        for shard in 0..self.shard_count() {
            let news = news.clone();
            self.run_on(shard, move |shard| shard.leaders.learn(source, &news, &shard.view())).await;
        }
    }

    /// Its leaders announce themselves again if the link comes back.
    pub(crate) async fn forget_news_from(self: &Rc<Self>, source: Source) {
        for shard in 0..self.shard_count() {
            self.run_on(shard, move |shard| shard.leaders.forget(source)).await;
        }
    }
}
