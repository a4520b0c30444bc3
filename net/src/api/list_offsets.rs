//! ListOffsets, by time and by the special values of KIP-734, KIP-405 and KIP-1005.

use std::collections::{BTreeMap, BTreeSet};

use quoll_core::access::Operation::Describe;
use quoll_io::runtime::Runtime;
use quoll_shards::{Lookup, Partition};
use quoll_wire::ResponseError;
use quoll_wire::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use quoll_wire::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::Subject::Topic;
use super::{Client, READ_COMMITTED, claimed_epoch, mentions};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: ListOffsetsRequest,
) -> ListOffsetsResponse {
    let asked =
        || request.topics.iter().flat_map(|topic| topic.partitions.iter().map(|partition| (&topic.name, partition)));
    let (view, mentions) = (client.shard.view(), mentions(asked().map(|(name, asked)| (name, asked.partition_index))));
    let refusals =
        request.topics.iter().filter_map(|it| Some((&it.name, client.require(Describe, Topic(&it.name)).err()?)));
    let refusals = BTreeMap::from_iter(refusals);
    let questions = asked().map(|(name, asked)| {
        let lookup = lookup(asked.timestamp, version);
        let target = match lookup {
            _ if refusals.contains_key(name) => Err(refusals[name]),
            _ if mentions[&(name, asked.partition_index)] > 1 => Err(ResponseError::InvalidRequest),
            None => Err(ResponseError::UnsupportedVersion),
            Some(_) => view.topic(name).and_then(|topic| topic.target(asked.partition_index)),
        };
        let reads_committed = request.isolation_level == READ_COMMITTED;
        (target, (lookup.unwrap_or(Lookup::Nothing), claimed_epoch(asked.current_leader_epoch), reads_committed))
    });
    let mut answers = client.shard.ask_each(questions.collect(), Partition::look_up).await.into_iter();

    let topics = request.topics.into_iter().map(|topic| {
        let mut told = BTreeSet::new();
        let once = topic.partitions.iter().zip(&mut answers).filter(|(asked, _)| told.insert(asked.partition_index));
        let partitions = once.map(|(asked, answer)| {
            let response = ListOffsetsPartitionResponse::default().with_partition_index(asked.partition_index);
            match answer {
                Ok(Some(found)) => response
                    .with_offset(found.offset.0)
                    .with_timestamp(found.timestamp.unwrap_or(-1))
                    .with_leader_epoch(if version >= 4 { found.leader_epoch } else { -1 }),
                Ok(None) => response,
                Err(error) => response.with_error_code(error.code()),
            }
        });
        ListOffsetsTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    ListOffsetsResponse::default().with_topics(topics.collect())
}

fn lookup(timestamp: i64, version: i16) -> Option<Lookup> {
    match (timestamp, version) {
        (0.., _) => Some(Lookup::Time(timestamp)),
        (-1, _) => Some(Lookup::Latest),
        // All data is local, so the earliest local offset is the earliest, and none is tiered.
        (-2, _) | (-4, 8..) => Some(Lookup::Earliest),
        (-3, 7..) => Some(Lookup::MaxTimestamp),
        (-5, 9..) => Some(Lookup::Nothing),
        _ => None,
    }
}
