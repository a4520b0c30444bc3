//! DescribeTopicPartitions (KIP-966): what Metadata says, a page at a time. Raft needs no eligible leader replicas.

use std::collections::BTreeSet;

use quoll_core::access::Operation::Describe;
use quoll_core::metadata::{Placement, check_topic_name, is_internal};
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{InvalidRequest, InvalidTopicException};
use quoll_wire::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as Partition, DescribeTopicPartitionsResponseTopic as Topic,
};
use quoll_wire::messages::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse};

use super::Subject;
use super::{Client, metadata, text};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let (view, mut response) = (client.shard.view(), DescribeTopicPartitionsResponse::default());
    let mut names: BTreeSet<&str> = request.topics.iter().map(|topic| topic.name.as_str()).collect();
    let cursor = request.cursor.as_ref().map(|cursor| (cursor.topic_name.as_str(), cursor.partition_index));
    if cursor.is_some_and(|(name, partition)| partition < 0 || !(names.is_empty() || names.contains(name))) {
        let refused = |name| Topic::default().with_name(Some(name)).with_error_code(InvalidRequest.code());
        return response.with_topics(request.topics.iter().map(|topic| refused(topic.name.clone())).collect());
    }
    let ((first_name, first_partition), mut hidden) = (cursor.unwrap_or_default(), Vec::new());
    if names.is_empty() {
        names.extend(
            view.topics().map(|topic| &*topic.topic.name).filter(|name| client.may(Describe, Subject::Topic(name))),
        );
    } else {
        names.retain(|&name| {
            let error = (name >= first_name).then(|| client.require(Describe, Subject::Topic(name)).err()).flatten();
            hidden.extend(
                error.map(|error| Topic::default().with_name(Some(text(name).into())).with_error_code(error.code())),
            );
            error.is_none()
        });
    }

    let limit = usize::try_from(request.response_partition_limit).unwrap_or(0);
    let mut room = limit.clamp(1, client.shard.settings().max_partitions_per_page);
    for &name in names.range(first_name..) {
        let next = |partition| Cursor::default().with_topic_name(text(name).into()).with_partition_index(partition);
        if room == 0 {
            response.next_cursor = Some(next(0));
            break;
        }
        let described = Topic::default()
            .with_name(Some(text(name).into()))
            .with_is_internal(is_internal(name))
            .with_topic_authorized_operations(client.operation_bits(Subject::Topic(name)));
        let topic = match view.topic(name) {
            Ok(known) => &known.topic,
            Err(unknown) => {
                let error = if check_topic_name(name).is_ok() { unknown } else { InvalidTopicException };
                response.topics.push(described.with_error_code(error.code()));
                continue;
            }
        };
        let skipped = if name == first_name { first_partition as usize } else { 0 };
        let mut rest = (0..).zip(&topic.partitions).skip(skipped);
        let page: Vec<_> =
            rest.by_ref().take(room).map(|(index, placement)| describe(client, index, placement)).collect();
        room -= page.len();
        response.topics.push(described.with_topic_id(topic.id).with_partitions(page));
        if let Some((index, _)) = rest.next() {
            response.next_cursor = Some(next(index));
            break;
        }
    }
    response.topics.extend(hidden);
    response
}

/// Unlike in Metadata, having no leader is not an error.
fn describe<R: Runtime>(client: &Client<R>, index: i32, placement: &Placement) -> Partition {
    let known = metadata::describe_partition(client, index, placement);
    Partition::default()
        .with_partition_index(index)
        .with_leader_id(known.leader_id)
        .with_leader_epoch(known.leader_epoch)
        .with_replica_nodes(known.replica_nodes)
        .with_isr_nodes(known.isr_nodes)
        .with_eligible_leader_replicas(Some(Vec::new()))
        .with_last_known_elr(Some(Vec::new()))
        .with_offline_replicas(known.offline_replicas)
}
