//! How far groups are behind. Their coordinators know their offsets, and the partitions' leaders where those end.
//!
//! Leaders answer without confirming their lead, so a scrape wakes no partition.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use quoll_core::groups::Progress;
use quoll_core::ids::{GroupId, NodeId, Offset, TopicId};
use quoll_io::runtime::Runtime;
use quoll_raft::Channel;
use rustc_hash::FxHashMap;

use crate::cluster::Purpose;
use crate::shard::Shard;

/// A node that is known to be down is not asked. This is for one that has only just frozen.
const ASK_TIMEOUT: Duration = Duration::from_millis(500);
const SERVE_TIMEOUT: Duration = Duration::from_secs(5);

/// The high watermark of each partition that a node leads, in a list for each of its shards.
type Led = Vec<Vec<(GroupId, Offset)>>;

/// Where each partition of the consumed topics ended when its leader last answered.
#[derive(Default)]
pub(super) struct Ends(BTreeMap<TopicId, Vec<Option<Offset>>>);

impl Ends {
    /// Forgets the topics that none of the groups has offsets for.
    pub(super) async fn refresh<R: Runtime>(&mut self, shard: &Rc<Shard<R>>, all: impl Iterator<Item = &Progress>) {
        let mut topics = BTreeMap::new();
        for progress in all {
            topics.insert(progress.topic.id, &progress.topic.partitions);
            R::yield_if_needed().await;
        }
        let mut leaders = BTreeSet::new();
        for placement in topics.values().copied().flatten() {
            leaders.extend(shard.leader_of(placement.group));
            R::yield_if_needed().await;
        }
        let answers = join_all(leaders.into_iter().map(|node| shard.ask_for_ends(node))).await;
        let mut heard = FxHashMap::default();
        for (group, end) in answers.into_iter().flatten().flatten().flatten() {
            // A deposed leader may answer too.
            heard.entry(group).and_modify(|known: &mut Offset| *known = end.max(*known)).or_insert(end);
            R::yield_if_needed().await;
        }

        self.0.retain(|id, _| topics.contains_key(id));
        for (id, placements) in topics {
            let ends = self.0.entry(id).or_default();
            ends.resize(placements.len(), None);
            for (end, placement) in ends.iter_mut().zip(placements) {
                *end = heard.get(&placement.group).copied().or(*end);
            }
            R::yield_if_needed().await;
        }
    }

    /// In records. `None` if no end has been heard of.
    pub(super) fn lag(&self, progress: &Progress) -> Option<u64> {
        let ends = self.0.get(&progress.topic.id)?;
        let behind = |(index, committed): &(i32, Offset)| {
            let end = (*ends.get(usize::try_from(*index).ok()?)?)?;
            Some(u64::try_from(end.0.saturating_sub(committed.0)).unwrap_or(0))
        };
        progress.offsets.iter().filter_map(behind).reduce(u64::saturating_add)
    }
}

impl<R: Runtime> Shard<R> {
    pub(crate) async fn serve_ends(self: &Rc<Self>, channel: &dyn Channel) -> io::Result<()> {
        let serve = async { channel.send(&self.own_ends().await).await };
        R::before(R::now() + SERVE_TIMEOUT, serve).await.ok_or(io::ErrorKind::TimedOut)?
    }

    /// On a connection of its own, since thousands of errands would crowd out those of transactions.
    async fn ask_for_ends(self: &Rc<Self>, node: NodeId) -> Option<Led> {
        if node == self.common.node.id {
            return Some(self.own_ends().await);
        }
        let ask = async { self.open_channel(node, 0, Purpose::Ends).await?.receive::<Led>().await };
        let ends = R::before(R::now() + ASK_TIMEOUT, ask).await.and_then(Result::ok);
        ends.is_none()
            .then(|| self.complain(format_args!("node {node} has not told its ends, so lag may read too low")));
        ends
    }

    async fn own_ends(self: &Rc<Self>) -> Led {
        let look = async |shard: Rc<Self>| {
            let mut ends = Vec::new();
            for partition in shard.all_partitions() {
                ends.extend(partition.end_as_leader().map(|end| (partition.group.placement().group, end)));
                R::yield_if_needed().await;
            }
            ends
        };
        join_all((0..self.shard_count()).map(|shard| self.call(shard, look))).await
    }
}
