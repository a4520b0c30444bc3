//! Starts, renews and removes a shard's replicas as the metadata changes.
//!
//! A node is never shown older metadata than it has acted on, even after a power cut. Otherwise it could create again,
//! empty, a replica that has voted and acknowledged writes.
//!
//! So only a replica in the first metadata after a start can have run before. What becomes of one without a log depends
//! on what the shard may [`Lack`].

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};
use quoll_core::ids::{GroupId, LogIndex, ReplicaId, Term};
use quoll_core::metadata::{GroupName, Member, Metadata, Placement};
use quoll_io::runtime::Runtime;
use quoll_io::store::{Log, Store};
use quoll_raft::{Unreadable, create_log};

use crate::cluster::Entrance;
use crate::partition::Partition;
use crate::shard::Shard;
use crate::view::{Target, TopicView};

/// Leaves room in a file name for the partition and the replica.
const MAX_TOPIC_IN_FOLDER_NAME: usize = 200;

/// Why a replica that has run may have no log here.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lack {
    /// It has not run, and is created.
    Nothing,
    /// A journal is damaged. A log in doubt stands in for it.
    Logs,
    /// A folder is empty, or no longer listed. An empty log in doubt stands in for it, and gives way if that returns.
    Folders,
    /// A drive has failed. It stays offline, since refilling all such could fill the other drives.
    Drives,
}

pub(crate) fn log_name(topic: &str, partition: i32) -> String {
    format!("{topic:.MAX_TOPIC_IN_FOLDER_NAME$}-{partition}")
}

/// Whether `me` goes on with a log of its group that its folder has. Otherwise that is from an earlier life of the group.
pub(crate) fn inherits<R: Runtime>(me: &Member, placement: &Placement, log: &Log<R>) -> bool {
    let is_survivor = placement.founders.contains(me) && log.last_index().0 > 0;
    let is_heir = is_survivor || placement.leaving.iter().any(|past| past.replica == log.holder());
    log.descriptor().slot == me.slot && (log.holder() >= me.replica || is_heir)
}

/// Of a group's logs, the greatest counts. A replica has a second one only as a stand-in for the first.
pub(crate) fn precedence<R: Runtime>(log: &Log<R>) -> (ReplicaId, bool, Term, LogIndex) {
    (log.holder(), log.doubt().is_none(), log.vote().term, log.last_index())
}

/// Removes the stand-ins for logs that are back.
pub(crate) fn by_holder<R: Runtime>(mut logs: Vec<Log<R>>) -> BTreeMap<(GroupId, ReplicaId), Log<R>> {
    logs.sort_by_key(precedence);
    let mut by_holder = BTreeMap::new();
    for log in logs {
        by_holder.insert((log.descriptor().group, log.holder()), log).inspect(Log::remove);
    }
    by_holder
}

impl<R: Runtime> Shard<R> {
    /// Only one call runs at a time.
    pub(crate) async fn install(self: &Rc<Self>, metadata: Arc<Metadata>) -> Result<(), Unreadable> {
        let old = self.view();
        let is_first = old.metadata.is_none();
        if self.lack(is_first) != Lack::Nothing {
            // A stand-in may take the id of one that is being deleted.
            join_all(self.stores.iter().map(|store| store.deleted())).await;
        }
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
                let next = successor.and_then(|topic| topic.placement(partition));
                let next = next.and_then(|next| Some((next.member_in(me.folder)?, next)));
                if next.is_none_or(|(heir, _)| heir.slot != me.slot) {
                    self.host.note_offline(placement.group, None);
                }
                let Some(running) = self.partition(placement.group) else { continue };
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
                    None => {
                        let name = log_name(&topic.topic.name, partition);
                        let Some(log) = self.log_for(name, me, placement, self.lack(is_first)) else {
                            self.host.note_offline(placement.group, Some(*me));
                            continue;
                        };
                        let name = GroupName::Partition(topic.topic.id, partition);
                        let started = Partition::start(self, name, log, me, placement)?;
                        self.partitions.borrow_mut().insert(placement.group, started.clone());
                        started
                    }
                };
                if running.group.log().holder() == me.replica {
                    running.configure(&topic.settings, placement);
                } else {
                    running.group.stop();
                    successions.push(self.succeed(running, topic, placement, me, is_first));
                }
                R::yield_if_needed().await;
            }
        }
        // All at once, since each waits for a flush.
        try_join_all(successions).await?;
        let is_spent = |log: &Log<R>| metadata.has_issued(log.holder()) && !self.may_be_last_copy(log);
        self.unclaimed.borrow_mut().extract_if(.., |_, log| is_spent(log)).for_each(|(_, log)| log.remove());
        // The stand-ins may be in other journals.
        if is_first && self.stores.iter().any(|store| store.may_lack_logs()) && self.flush_drives().await {
            self.stores.iter().for_each(Store::note_all_logs_present);
        }
        Ok(())
    }

    /// Of those that no replica has claimed.
    pub(crate) fn newest_log_of(&self, group: GroupId) -> Option<Log<R>> {
        let unclaimed = self.unclaimed.borrow();
        unclaimed.range((group, ReplicaId(0))..=(group, ReplicaId(u64::MAX))).next_back().map(|(_, log)| log.clone())
    }

    /// The newest of those that `me` could go on with.
    pub(crate) fn inheritance(&self, me: &Member, placement: &Placement) -> Option<Log<R>> {
        let (unclaimed, group) = (self.unclaimed.borrow(), placement.group);
        let mut logs = unclaimed.range((group, ReplicaId(0))..=(group, ReplicaId(u64::MAX))).map(|(_, log)| log);
        logs.rfind(|log| inherits(me, placement, log)).cloned()
    }

    async fn succeed(
        &self,
        running: Rc<Partition<R>>,
        topic: &TopicView,
        placement: &Arc<Placement>,
        heir: &Member,
        is_first: bool,
    ) -> Result<(), Unreadable> {
        let log = running.group.log();
        // Ids go back only when the controller was founded anew from an older copy.
        if log.holder() > heir.replica || (is_first && log.store().may_lack_logs() && log.doubt().is_some()) {
            running.group.pass_in_doubt(*heir);
        } else if let Ok(passed) = log.store().unless_failed(running.group.pass_to(*heir, placement.clone())).await {
            passed?;
        }
        running.configure(&topic.settings, placement);
        Ok(())
    }

    /// For each of these replicas, its place in [`Self::drives`] and the bytes that it holds.
    pub async fn replica_sizes(self: &Rc<Self>, targets: Vec<Target>) -> Vec<Option<(usize, u64)>> {
        let measure = async |shard: Rc<Self>, groups: Vec<(GroupId, ())>| {
            let size = |group| shard.host.group(group).map(|it| (it.log().store().drive(), it.log().size_bytes()));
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

    fn lack(&self, is_first_metadata: bool) -> Lack {
        match is_first_metadata {
            true if self.has_failed_drive() => Lack::Drives,
            true if self.common.lacks_folders => Lack::Folders,
            true if self.stores.iter().any(|store| store.may_lack_logs()) => Lack::Logs,
            _ => Lack::Nothing,
        }
    }

    /// `None` if the replica is offline.
    fn log_for(&self, name: String, me: &Member, placement: &Placement, lack: Lack) -> Option<Log<R>> {
        // Even under a new id, which may be meant to take that log over.
        if self.host.is_offline(placement.group) {
            return None;
        }
        // While the folder of this log was away, its heir may have run in one that is away now.
        let may_be_outdated = |log: &Log<R>| {
            let lacks_other = |store: &Rc<Store<R>>| store.may_lack_logs() && store.drive() != log.store().drive();
            let lacks_others =
                if lack == Lack::Logs { self.stores.iter().any(lacks_other) } else { lack != Lack::Nothing };
            log.holder() < me.replica && lacks_others
        };
        if let Some(log) = self.inheritance(me, placement).filter(|log| !may_be_outdated(log)) {
            self.unclaimed.borrow_mut().remove(&(placement.group, log.holder()));
            return (!log.store().has_failed()).then_some(log);
        }
        let store = self.store_for_new_log().filter(|_| lack != Lack::Drives)?;
        if lack == Lack::Nothing {
            return Some(create_log(store, name, me, placement));
        }
        // Only a replica that is alone can start over by itself, once it is salvaged.
        let founders = Vec::from_iter((lack == Lack::Logs && placement.members().count() == 1).then_some(*me));
        let log = create_log(store, name, me, &Placement { founders, ..placement.clone() });
        log.doubt_as(me.replica);
        Some(log)
    }

    /// Whether an unclaimed log has not been replaced yet. An unclean election would go on from it.
    fn may_be_last_copy(&self, log: &Log<R>) -> bool {
        let group = log.descriptor().group;
        let is_unfilled = |running: Rc<Partition<R>>| {
            let group = &running.group;
            (group.log().last_index().0 == 0 || group.log().doubt().is_some())
                && inherits(&group.me(), &group.placement(), log)
        };
        self.host.is_offline(group) || self.partition(group).is_some_and(is_unfilled)
    }
}
