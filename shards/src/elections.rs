//! Moves leads to the preferred replicas when an operator asks. Only a group's leader can, so the request goes there.

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use quoll_core::ids::{GroupId, NodeId, Slot};
use quoll_core::metadata::Placement;
use quoll_io::runtime::{Instant, Runtime};
use quoll_raft::Channel;

use crate::cluster::Purpose;
use crate::shard::Shard;
use crate::view::Target;

/// Each may hold writes up for a second, so they are few and far apart.
const ATTEMPTS: usize = 3;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

/// Groups, each with the slot of its leader.
type Handovers = Vec<(GroupId, Slot)>;

impl<R: Runtime> Shard<R> {
    pub fn has_preferred_leader(&self, placement: &Placement) -> bool {
        let leader = self.leadership(placement.group).and_then(|known| known.leader);
        leader.is_some_and(|leader| placement.voters.first().is_some_and(|first| first.node == leader))
    }

    /// Returns once this node sees the preferred replicas lead, or has given up.
    pub async fn elect_preferred(self: &Rc<Self>, mut placements: Vec<Arc<Placement>>, deadline: Instant) {
        for _ in 0..ATTEMPTS {
            let mut by_leader: BTreeMap<NodeId, Handovers> = BTreeMap::new();
            for placement in placements.iter().filter(|placement| !self.has_preferred_leader(placement)) {
                let leader = self.leadership(placement.group).and_then(|known| known.leader);
                if let Some(leader) = placement.members().find(|member| Some(member.node) == leader) {
                    by_leader.entry(leader.node).or_default().push((placement.group, leader.slot));
                }
            }
            let attempt = async {
                // A leader that was not reached is asked again in the next attempt.
                join_all(by_leader.into_iter().map(|(leader, groups)| self.ask_to_hand_over(leader, groups))).await;
                let have_all_moved = || {
                    while placements.pop_if(|placement| self.has_preferred_leader(placement)).is_some() {}
                    placements.is_empty()
                };
                quoll_io::until(&self.leaders.changed, have_all_moved).await;
            };
            if R::before(deadline.min(R::now() + ATTEMPT_TIMEOUT), attempt).await.is_some() || R::now() >= deadline {
                return;
            }
        }
    }

    pub(crate) async fn serve_handovers(self: &Rc<Self>, channel: &dyn Channel) -> io::Result<()> {
        let groups =
            R::before(R::now() + ATTEMPT_TIMEOUT, channel.receive()).await.ok_or(io::ErrorKind::TimedOut)??;
        self.hand_over(groups).await;
        Ok(())
    }

    async fn ask_to_hand_over(self: &Rc<Self>, leader: NodeId, groups: Handovers) -> io::Result<()> {
        if leader != self.common.node.id {
            return self.open_channel(leader, 0, Purpose::HandOver).await?.send(&groups).await;
        }
        self.hand_over(groups).await;
        Ok(())
    }

    async fn hand_over(self: &Rc<Self>, groups: Handovers) {
        let target = |(group, slot): (GroupId, Slot)| (Ok(Target { group, shard: slot.shard(self.shard_count()) }), ());
        let start = async |shard: Rc<Self>, groups: Vec<(GroupId, ())>| {
            for (group, ()) in &groups {
                shard.host.group(*group).inspect(|group| group.hand_over_to_preferred());
                R::yield_if_needed().await;
            }
            vec![Ok(()); groups.len()]
        };
        self.scatter(groups.into_iter().map(target).collect(), start).await;
    }
}
