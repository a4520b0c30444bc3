//! Starts, renews and removes a shard's replicas as the metadata changes.
//!
//! A node is never shown older metadata than it has acted on, even after a power cut. Otherwise it could create again,
//! empty, a replica that has voted and acknowledged writes.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::try_join_all;
use quoll_core::ids::{GroupId, ReplicaId};
use quoll_core::metadata::{GroupName, Member, Metadata, Placement};
use quoll_io::runtime::Runtime;
use quoll_io::store::Log;
use quoll_raft::{Unreadable, create_log};

use crate::cluster::Entrance;
use crate::partition::Partition;
use crate::shard::Shard;
use crate::view::{Target, TopicView};

/// Leaves room in a file name for the partition and the replica.
const MAX_TOPIC_IN_FOLDER_NAME: usize = 200;

pub(crate) fn log_name(topic: &str, partition: i32) -> String {
    format!("{topic:.MAX_TOPIC_IN_FOLDER_NAME$}-{partition}")
}

/// Whether `me` goes on with a log of its group that its folder has. Otherwise that is from an earlier life of the group.
pub(crate) fn inherits<R: Runtime>(me: &Member, placement: &Placement, log: &Log<R>) -> bool {
    let is_survivor = placement.founders.contains(me) && log.last_index().0 > 0;
    let is_heir = is_survivor || placement.leaving.iter().any(|past| past.replica == log.holder());
    log.descriptor().slot == me.slot && (log.holder() >= me.replica || is_heir)
}

impl<R: Runtime> Shard<R> {
    /// Only one call runs at a time.
    pub(crate) async fn install(self: &Rc<Self>, metadata: Arc<Metadata>) -> Result<(), Unreadable> {
        let old = self.view();
        let new = Rc::new(old.next(metadata.clone(), self.common.node.folder, self.shard_count()));
        self.view.replace(new.clone());
        self.view_changed.notify(usize::MAX);
        old.nodes().filter(|node| new.node(node.id).is_none()).for_each(|node| self.directory.forget(node.id));
        new.nodes()
            .filter(|node| old.node(node.id) != Some(node))
            .for_each(|node| self.learn_address(node.id, &Entrance::of_node(node, self.settings())));

        for topic in old.topics_not_in(&new) {
            let successor = new.topic_with_id(topic.topic.id).ok();
            for (partition, placement, me) in self.replicas_of(topic) {
                let Some(running) = self.partition(placement.group) else { continue };
                let next = successor.and_then(|topic| topic.placement(partition));
                let next = next.and_then(|next| Some((next.member_in(me.folder)?, next)));
                if !next.is_some_and(|(me, next)| inherits(me, next, running.group.log())) {
                    self.partitions.borrow_mut().remove(&placement.group);
                    running.remove();
                    R::yield_if_needed().await;
                }
            }
        }
        let mut successions = Vec::new();
        for topic in new.topics_not_in(&old) {
            for (partition, placement, me) in self.replicas_of(topic) {
                let running = match self.partition(placement.group) {
                    Some(running) => running,
                    None => self.start_replica(topic, partition, placement, me)?,
                };
                if running.group.log().holder() == me.replica {
                    running.configure(&topic.settings, placement);
                } else {
                    running.group.stop();
                    successions.push(self.succeed(running, topic, placement, me));
                }
                R::yield_if_needed().await;
            }
        }
        // All at once, since each waits for a flush.
        try_join_all(successions).await?;
        for (_, log) in self.unclaimed.borrow_mut().extract_if(.., |(_, holder), _| metadata.has_issued(*holder)) {
            log.remove();
        }
        self.store.note_all_logs_present();
        Ok(())
    }

    /// Of those that no replica has claimed.
    pub(crate) fn newest_log_of(&self, group: GroupId) -> Option<Log<R>> {
        let unclaimed = self.unclaimed.borrow();
        unclaimed.range((group, ReplicaId(0))..=(group, ReplicaId(u64::MAX))).next_back().map(|(_, log)| log.clone())
    }

    async fn succeed(
        &self,
        running: Rc<Partition<R>>,
        topic: &TopicView,
        placement: &Arc<Placement>,
        heir: &Member,
    ) -> Result<(), Unreadable> {
        let log = running.group.log();
        // Ids go back only when the controller was founded anew from an older copy.
        if log.holder() > heir.replica || (self.store.may_lack_logs() && log.doubt().is_some()) {
            running.group.pass_in_doubt(*heir);
        } else {
            running.group.pass_to(*heir, placement.clone()).await?;
        }
        running.configure(&topic.settings, placement);
        Ok(())
    }

    /// The bytes that each of these replicas holds.
    pub async fn replica_sizes(self: &Rc<Self>, targets: Vec<Target>) -> Vec<Option<u64>> {
        let measure = async |shard: Rc<Self>, groups: Vec<(GroupId, ())>| {
            let size = |group| Some(shard.host.group(group)?.log().size_bytes());
            groups.into_iter().map(|(group, ())| Ok(size(group))).collect()
        };
        let sizes = self.scatter(targets.into_iter().map(|target| (Ok(target), ())).collect(), measure).await;
        sizes.into_iter().map(|size| size.ok().flatten()).collect()
    }

    fn replicas_of<'a>(&'a self, topic: &'a TopicView) -> impl Iterator<Item = (i32, &'a Arc<Placement>, &'a Member)> {
        (0..).zip(&topic.topic.partitions).filter_map(|(partition, placement)| {
            let me = placement.member_in(self.common.node.folder)?;
            (me.slot.shard(self.shard_count()) == self.index).then_some((partition, placement, me))
        })
    }

    fn start_replica(
        self: &Rc<Self>,
        topic: &TopicView,
        partition: i32,
        placement: &Arc<Placement>,
        me: &Member,
    ) -> Result<Rc<Partition<R>>, Unreadable> {
        let name = log_name(&topic.topic.name, partition);
        let log = match self.newest_log_of(placement.group).filter(|log| inherits(me, placement, log)) {
            Some(log) => {
                self.unclaimed.borrow_mut().remove(&(placement.group, log.holder()));
                log
            }
            None if self.store.may_lack_logs() => {
                // Only a replica that is alone can start over by itself, once it is salvaged.
                let founders = Vec::from_iter((placement.members().count() == 1).then_some(*me));
                let log = create_log(&self.store, name, me, &Placement { founders, ..Placement::clone(placement) });
                log.doubt_as(me.replica);
                log
            }
            None => create_log(&self.store, name, me, placement),
        };
        let started = Partition::start(self, GroupName::Partition(topic.topic.id, partition), log, me, placement)?;
        self.partitions.borrow_mut().insert(placement.group, started.clone());
        Ok(started)
    }
}
