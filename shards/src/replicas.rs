//! Starts and removes a shard's replicas as the metadata changes.
//!
//! A node is never shown older metadata than it has acted on, even after a power cut. Otherwise it could create again,
//! empty, a replica that has voted and acknowledged writes.

use std::rc::Rc;
use std::sync::Arc;

use quoll_core::ids::GroupId;
use quoll_core::metadata::{GroupName, Member, Metadata, Placement};
use quoll_io::runtime::Runtime;
use quoll_raft::Unreadable;

use crate::partition::Partition;
use crate::shard::Shard;
use crate::view::{Target, TopicView};

/// Leaves room in a file name for the partition and the replica.
const MAX_TOPIC_IN_FOLDER_NAME: usize = 200;

impl<R: Runtime> Shard<R> {
    /// Only one call runs at a time.
    pub(crate) async fn install(self: &Rc<Self>, metadata: Arc<Metadata>) -> Result<(), Unreadable> {
        let old = self.view();
        let new = Rc::new(old.next(metadata.clone(), self.common.node.folder, self.shard_count()));
        self.view.replace(new.clone());
        self.view_changed.notify(usize::MAX);
        new.nodes()
            .filter(|node| old.node(node.id) != Some(node))
            .for_each(|node| self.learn_address(node.id, &node.peer_address));

        for topic in old.topics_not_in(&new) {
            let successor = new.topic_with_id(topic.topic.id).ok();
            for (partition, placement, me) in self.replicas_of(topic) {
                let next = successor.and_then(|topic| topic.placement(partition));
                if next.is_none_or(|next| next.member_in(me.folder) != Some(me)) {
                    let removed = self.partitions.borrow_mut().remove(&placement.group);
                    removed.inspect(|partition| partition.remove());
                    R::yield_if_needed().await;
                }
            }
        }
        for topic in new.topics_not_in(&old) {
            for (partition, placement, me) in self.replicas_of(topic) {
                let running = match self.partition(placement.group) {
                    Some(running) => running,
                    None => self.start_replica(topic, partition, placement, me)?,
                };
                running.configure(&topic.settings, placement);
                R::yield_if_needed().await;
            }
        }
        for (_, log) in self.unclaimed.borrow_mut().extract_if(.., |replica, _| metadata.has_issued(*replica)) {
            log.remove();
        }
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
        let name = format!("{:.MAX_TOPIC_IN_FOLDER_NAME$}-{partition}", topic.topic.name);
        let recovered = self.unclaimed.borrow_mut().remove(&me.replica);
        let log = recovered.unwrap_or_else(|| self.host.create_log(name, me, placement));
        let started = Partition::start(self, GroupName::Partition(topic.topic.id, partition), log, me, placement)?;
        self.partitions.borrow_mut().insert(placement.group, started.clone());
        Ok(started)
    }
}
