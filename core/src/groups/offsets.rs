//! Committing, fetching and deleting offsets.

use std::collections::{BTreeMap, BTreeSet};

use quoll_wire::ResponseError::{
    self, GroupIdNotFound, GroupSubscribedToTopic, IllegalGeneration, InvalidCommitOffsetSize, InvalidGroupId,
    NonEmptyGroup, OffsetMetadataTooLarge, UnknownTopicOrPartition,
};
use quoll_wire::messages::offset_commit_request::OffsetCommitRequestPartition;
use quoll_wire::messages::{OffsetCommitRequest, OffsetDeleteRequest};
use quoll_wire::protocol::StrBytes;

use super::pending::Pending;
use super::{Groups, MAX_TEXT_BYTES, Members, Turn, copy, records};
use crate::ids::TopicId;
use crate::metadata::Metadata;

/// What an offset costs in memory, beyond its texts.
const OFFSET_BYTES: usize = 160;
/// The same for a topic in one group.
const TOPIC_BYTES: usize = 1024;
const MAX_COMMIT_BYTES: usize = 16 << 20;
const FIRST_VERSION_WITH_GROUP_NOT_FOUND: i16 = 9;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: StrBytes,
    /// Tells a topic from a later one of the same name.
    pub(super) topic_id: TopicId,
    pub(super) committed_ms: i64,
    /// If the consumer chose its own retention.
    pub(super) expires_ms: Option<i64>,
}

/// A topic's name, and what each of its partitions has.
pub type TopicOffsets = (StrBytes, Vec<(i32, Result<Option<Committed>, ResponseError>)>);

/// One for each partition that a request names, in its order.
pub(super) type Outcomes = Vec<Result<(), ResponseError>>;

pub(super) struct Offsets {
    group: StrBytes,
    pub(super) by_topic: BTreeMap<StrBytes, BTreeMap<i32, Committed>>,
    partition_bytes: usize,
    pub(super) pending: Pending,
}

/// The names count too, so that the records which delete offsets are no larger than the memory that they free.
pub(super) fn cost(group: &str, topic: &str, committed: &Committed) -> usize {
    OFFSET_BYTES + group.len() + topic.len() + committed.metadata.len()
}

fn find_topic(metadata: &Metadata, name: &str, partition: i32) -> Result<TopicId, ResponseError> {
    let topic = metadata.topic(name).filter(|topic| (partition as usize) < topic.partitions.len());
    topic.map(|topic| topic.id).ok_or(UnknownTopicOrPartition)
}

impl Offsets {
    pub(super) fn new(group: StrBytes) -> Self {
        Self { group, by_topic: BTreeMap::new(), partition_bytes: 0, pending: Pending::default() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.partition_bytes + TOPIC_BYTES * self.by_topic.len() + self.pending.bytes()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_topic.is_empty() && self.pending.is_empty()
    }

    pub(super) fn has_only_topics_of(&self, metadata: &Metadata) -> bool {
        let mut all = self.by_topic.values().flat_map(BTreeMap::values).chain(self.pending.iter().map(|(_, it)| it));
        all.all(|each| metadata.topics.contains_key(&each.topic_id))
    }

    fn get(&self, topic: &StrBytes, partition: i32) -> Option<&Committed> {
        self.by_topic.get(topic)?.get(&partition)
    }

    pub(super) fn insert(&mut self, topic: &StrBytes, partition: i32, committed: Committed) {
        self.pending.forget(topic, partition);
        self.set(topic, partition, committed);
    }

    pub(super) fn end_transaction(&mut self, producer_id: i64, commits: bool) {
        for ((topic, partition), committed) in self.pending.end(producer_id, commits) {
            self.set(&topic, partition, committed);
        }
    }

    fn set(&mut self, topic: &StrBytes, partition: i32, committed: Committed) {
        self.partition_bytes += cost(&self.group, topic, &committed);
        let partitions = match self.by_topic.get_mut(topic) {
            Some(partitions) => partitions,
            None => self.by_topic.entry(copy(topic)).or_default(),
        };
        self.partition_bytes -= partitions.insert(partition, committed).map_or(0, |old| cost(&self.group, topic, &old));
    }

    pub(super) fn remove(&mut self, topic: &StrBytes, partition: i32) -> Option<Committed> {
        let pending = self.pending.forget(topic, partition);
        self.remove_settled(topic, partition).or(pending)
    }

    fn remove_settled(&mut self, topic: &StrBytes, partition: i32) -> Option<Committed> {
        let partitions = self.by_topic.get_mut(topic)?;
        let removed = partitions.remove(&partition)?;
        if partitions.is_empty() {
            self.by_topic.remove(topic);
        }
        self.partition_bytes -= cost(&self.group, topic, &removed);
        Some(removed)
    }

    fn delete(&mut self, turn: &mut Turn<'_>, topic: &StrBytes, partition: i32) {
        if self.remove(topic, partition).is_some() {
            turn.records.push(records::offset(&self.group, topic, partition, None));
        }
    }

    /// Spares the partitions that an open transaction has an offset for.
    pub(super) fn delete_settled_where(
        &mut self,
        turn: &mut Turn<'_>,
        is_doomed: impl Fn(&StrBytes, &Committed) -> bool,
    ) {
        let mut doomed = Vec::new();
        for (topic, partitions) in &self.by_topic {
            let chosen = partitions.iter().filter(|(_, committed)| is_doomed(topic, committed));
            doomed.extend(chosen.map(|(partition, _)| (topic.clone(), *partition)));
        }
        doomed.retain(|(topic, partition)| !self.pending.has(topic, *partition));
        doomed.iter().for_each(|(topic, partition)| self.delete(turn, topic, *partition));
    }

    pub(super) fn delete_all_where(&mut self, turn: &mut Turn<'_>, is_doomed: impl Fn(&Committed) -> bool) {
        let doomed = Vec::from_iter(self.pending.iter().filter(|(_, it)| is_doomed(it)).map(|(key, _)| key.clone()));
        doomed.iter().for_each(|(topic, partition)| self.delete(turn, topic, *partition));
        self.delete_settled_where(turn, |_, committed| is_doomed(committed));
    }
}

impl Groups {
    pub fn commit(&mut self, turn: &mut Turn<'_>, version: i16, request: &OffsetCommitRequest) -> Outcomes {
        let allowed = self.check_committer(turn, version, request);
        self.store(turn, request, allowed, None)
    }

    /// With a producer's id, the offsets wait for its transaction to end.
    pub(super) fn store(
        &mut self,
        turn: &mut Turn<'_>,
        request: &OffsetCommitRequest,
        allowed: Result<(), ResponseError>,
        producer_id: Option<i64>,
    ) -> Outcomes {
        let (id, mut outcomes, mut accepted) = (&request.group_id.0, Vec::new(), Vec::new());
        for topic in &request.topics {
            for asked in &topic.partitions {
                let index = asked.partition_index;
                let committed = find_topic(turn.metadata, &topic.name, index)
                    .and_then(|topic_id| allowed.and_then(|()| to_commit(turn, request, topic_id, asked)));
                outcomes.push(committed.map(|committed| accepted.push((&topic.name.0, index, committed))));
            }
        }
        if accepted.is_empty() {
            return outcomes;
        }
        if !self.has_room(turn, id, &accepted, producer_id.is_some()) {
            return outcomes.into_iter().map(|outcome| outcome.and(Err(InvalidCommitOffsetSize))).collect();
        }
        self.create_if_missing(id);
        for (topic, partition, committed) in accepted {
            turn.records.push(records::offset(id, topic, partition, Some(&committed)));
            match producer_id {
                Some(producer_id) => self.hold(id, producer_id, (copy(topic), partition), committed),
                None => drop(self.change_offsets(id, |group| group.offsets.insert(topic, partition, committed))),
            }
        }
        outcomes
    }

    pub(super) fn check_committer(
        &mut self,
        turn: &Turn<'_>,
        version: i16,
        request: &OffsetCommitRequest,
    ) -> Result<(), ResponseError> {
        match self.by_id.get_mut(&request.group_id.0).map(|group| &mut group.members) {
            Some(Members::Classic(group)) => group.check_committer(turn.now, request),
            Some(Members::Consumer(group)) => group.check_committer(version, request, turn.metadata),
            None if request.group_id.len() > MAX_TEXT_BYTES => Err(InvalidGroupId),
            None if request.generation_id_or_member_epoch < 0 => Ok(()),
            None if version >= FIRST_VERSION_WITH_GROUP_NOT_FOUND => Err(GroupIdNotFound),
            None => Err(IllegalGeneration),
        }
    }

    /// Moving on the offsets that are there already takes no room, unless a transaction holds the new ones back.
    fn has_room(
        &self,
        turn: &Turn<'_>,
        id: &StrBytes,
        commits: &[(&StrBytes, i32, Committed)],
        are_held: bool,
    ) -> bool {
        let offsets = self.by_id.get(id).map(|group| &group.offsets);
        let (mut total, mut growth, mut new_topics) = (0, self.cost_of(id), BTreeSet::<&StrBytes>::new());
        for (topic, partition, new) in commits {
            let old = offsets.and_then(|offsets| offsets.get(topic, *partition)).filter(|_| !are_held);
            total += cost(id, topic, new);
            growth += cost(id, topic, new).saturating_sub(old.map_or(0, |old| cost(id, topic, old)));
            new_topics.extend(offsets.is_none_or(|offsets| !offsets.by_topic.contains_key(*topic)).then_some(*topic));
        }
        total <= MAX_COMMIT_BYTES && growth + TOPIC_BYTES * new_topics.len() <= turn.room_bytes
    }

    /// Only a consumer group minds who fetches its offsets.
    pub fn check_fetcher(&self, id: &StrBytes, member: Option<&StrBytes>, epoch: i32) -> Result<(), ResponseError> {
        if let Some(Members::Consumer(group)) = self.members(id) { group.check_fetcher(member, epoch) } else { Ok(()) }
    }

    /// These partitions' offsets, or else all of the group's.
    pub fn fetch(&self, id: &StrBytes, wanted: Option<Vec<(StrBytes, Vec<i32>)>>) -> Vec<TopicOffsets> {
        let offsets = self.by_id.get(id).map(|group| &group.offsets);
        let all = || {
            let topics = offsets.into_iter().flat_map(|offsets| &offsets.by_topic);
            topics.map(|(topic, partitions)| (topic.clone(), partitions.keys().copied().collect())).collect()
        };
        let look_up = |(topic, partitions): (StrBytes, Vec<i32>)| {
            let find = |partition| (partition, Ok(offsets.and_then(|offsets| offsets.get(&topic, partition)).cloned()));
            (topic.clone(), partitions.into_iter().map(find).collect())
        };
        wanted.unwrap_or_else(all).into_iter().map(look_up).collect()
    }

    pub fn delete_offsets(
        &mut self,
        turn: &mut Turn<'_>,
        request: &OffsetDeleteRequest,
    ) -> Result<Outcomes, ResponseError> {
        let deleted = self.change_offsets(&request.group_id, |group| {
            if matches!(&group.members, Members::Classic(it) if !it.are_consumers()) && !group.members.is_empty() {
                return Err(NonEmptyGroup);
            }
            let in_use = group.members.subscribed_topics(turn.metadata);
            let mut outcomes = Vec::new();
            for topic in &request.topics {
                let is_in_use = in_use.as_ref().is_none_or(|in_use| in_use.contains(&topic.name.0));
                for index in topic.partitions.iter().map(|partition| partition.partition_index) {
                    let allowed = find_topic(turn.metadata, &topic.name, index).and(if is_in_use {
                        Err(GroupSubscribedToTopic)
                    } else {
                        Ok(())
                    });
                    outcomes.push(allowed.map(|()| group.offsets.delete(turn, &topic.name, index)));
                }
            }
            Ok(outcomes)
        });
        deleted.unwrap_or(Err(GroupIdNotFound))
    }
}

fn to_commit(
    turn: &Turn<'_>,
    request: &OffsetCommitRequest,
    topic_id: TopicId,
    asked: &OffsetCommitRequestPartition,
) -> Result<Committed, ResponseError> {
    let metadata = asked.committed_metadata.clone().unwrap_or_default();
    // Kafka counts as Java does.
    if metadata.len() > MAX_TEXT_BYTES || metadata.encode_utf16().count() > turn.settings.max_offset_metadata {
        return Err(OffsetMetadataTooLarge);
    }
    let retention_ms = Some(request.retention_time_ms).filter(|retention_ms| *retention_ms != -1);
    Ok(Committed {
        offset: asked.committed_offset,
        leader_epoch: asked.committed_leader_epoch,
        metadata: copy(&metadata),
        topic_id,
        committed_ms: turn.wall_clock_ms,
        expires_ms: retention_ms.map(|retention_ms| turn.wall_clock_ms.saturating_add(retention_ms)),
    })
}
