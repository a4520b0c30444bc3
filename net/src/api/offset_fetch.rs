//! OffsetFetch, for several groups at once from version 8 (KIP-709).

use std::collections::BTreeSet;

use quoll_core::access::Operation::Describe;
use quoll_core::groups::TopicOffsets;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError;
use quoll_wire::messages::offset_fetch_request::OffsetFetchRequestGroup;
use quoll_wire::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions, OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
};
use quoll_wire::messages::{OffsetFetchRequest, OffsetFetchResponse};
use quoll_wire::protocol::StrBytes;

use super::Subject::{Group, Topic};
use super::{Client, for_each_id};

const FIRST_VERSION_WITH_GROUP_ERROR: i16 = 2;
const FIRST_VERSION_WITH_MANY_GROUPS: i16 = 8;

/// The codec has one pair of types for a single group and another for many, with the same fields.
macro_rules! topics {
    ($found:expr, $topic:ty, $partition:ty) => {
        Vec::from_iter($found.into_iter().map(|(name, partitions): TopicOffsets| {
            let partitions = partitions.into_iter().map(|(index, committed)| {
                let error_code = committed.as_ref().err().map_or(0, |error| error.code());
                let (offset, leader_epoch, metadata) = committed
                    .ok()
                    .flatten()
                    .map_or((-1, -1, StrBytes::new()), |it| (it.offset, it.leader_epoch, it.metadata));
                <$partition>::default()
                    .with_partition_index(index)
                    .with_committed_offset(offset)
                    .with_committed_leader_epoch(leader_epoch)
                    .with_metadata(Some(metadata))
                    .with_error_code(error_code)
            });
            <$topic>::default().with_name(name.into()).with_partitions(partitions.collect())
        }))
    };
}

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: OffsetFetchRequest,
) -> OffsetFetchResponse {
    let response = OffsetFetchResponse::default();
    if version >= FIRST_VERSION_WITH_MANY_GROUPS {
        let asked = request.groups.into_iter().map(|group| (group.group_id.clone(), group));
        return response.with_groups(
            for_each_id(asked, async |_, group| one_of_many(client, group, request.require_stable).await).await,
        );
    }
    let wanted =
        request.topics.map(|topics| Vec::from_iter(topics.into_iter().map(|it| (it.name.0, it.partition_indexes))));
    let found = match fetch(client, request.group_id.0, (None, -1), wanted.clone(), request.require_stable).await {
        Ok(found) => found,
        Err(error) if version >= FIRST_VERSION_WITH_GROUP_ERROR => return response.with_error_code(error.code()),
        Err(error) => {
            let blank =
                |(name, indexes): (_, Vec<_>)| (name, indexes.into_iter().map(|index| (index, Err(error))).collect());
            wanted.into_iter().flatten().map(blank).collect()
        }
    };
    response.with_topics(topics!(found, OffsetFetchResponseTopic, OffsetFetchResponsePartition))
}

async fn one_of_many<R: Runtime>(
    client: &Client<R>,
    group: OffsetFetchRequestGroup,
    wants_stable: bool,
) -> OffsetFetchResponseGroup {
    let wanted = group.topics.map(|topics| topics.into_iter().map(|it| (it.name.0, it.partition_indexes)).collect());
    let response = OffsetFetchResponseGroup::default().with_group_id(group.group_id.clone());
    match fetch(client, group.group_id.0, (group.member_id, group.member_epoch), wanted, wants_stable).await {
        Ok(found) => response.with_topics(topics!(found, OffsetFetchResponseTopics, OffsetFetchResponsePartitions)),
        Err(error) => response.with_error_code(error.code()),
    }
}

async fn fetch<R: Runtime>(
    client: &Client<R>,
    id: StrBytes,
    (member, epoch): (Option<StrBytes>, i32),
    mut wanted: Option<Vec<(StrBytes, Vec<i32>)>>,
    wants_stable: bool,
) -> Result<Vec<TopicOffsets>, ResponseError> {
    client.require(Describe, Group(&id))?;
    // Repeats would let a small request ask for an answer of any size.
    let mut seen = BTreeSet::new();
    for (topic, indexes) in wanted.iter_mut().flatten() {
        indexes.retain(|index| seen.insert((topic.clone(), *index)));
    }
    drop(seen);
    let (group, wants_all) = (id.clone(), wanted.is_none());
    let found = client.shard.coordinate(&group, move |groups, _| {
        groups.check_fetcher(&id, member.as_ref(), epoch)?;
        let mut found = groups.fetch(&id, wanted);
        wants_stable.then(|| groups.hide_unstable(&id, &mut found));
        Ok(found)
    });
    let mut found = found.await.flatten()?;
    found.retain(|(topic, _)| !wants_all || client.may(Describe, Topic(topic)));
    for (topic, partitions) in &mut found {
        if let Err(error) = client.require(Describe, Topic(topic)) {
            partitions.iter_mut().for_each(|(_, committed)| *committed = Err(error));
        }
    }
    Ok(found)
}
