//! AlterPartitionReassignments (KIP-455, KIP-860). The answer says that a move has begun, not that it is over.

use std::time::Duration;

use quoll_core::access::Operation::Alter;
use quoll_core::ids::NodeId;
use quoll_core::metadata::{Change, GroupName, Reassignment};
use quoll_io::runtime::Runtime;
use quoll_wire::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use quoll_wire::messages::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};

use super::Subject::Cluster;
use super::{Client, check_count, deadline, verdict};

/// No topic has a longer name, and each change has a copy of it.
const MAX_NAME_BYTES: usize = 256;
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let count = request.topics.iter().map(|topic| topic.partitions.len()).sum();
    let allowed = client.require_with_message(Alter, Cluster).and_then(|()| check_count(count));
    let may_change_factor = request.allow_replication_factor_change;
    let changes = request.topics.iter().filter(|_| allowed.is_ok()).flat_map(|topic| {
        topic.partitions.iter().map(move |partition| {
            Ok(Change::Reassign(Reassignment {
                topic: topic.name[..topic.name.floor_char_boundary(MAX_NAME_BYTES)].to_owned(),
                partition: partition.partition_index,
                nodes: partition.replicas.as_ref().map(|ids| ids.iter().map(|id| NodeId(id.0)).collect()),
                may_change_factor,
            }))
        })
    });
    let mut outcomes = client.change_each(changes.collect(), deadline::<R>(request.timeout_ms)).await.into_iter();
    if allowed.is_ok() {
        await_cancelled(client, &request).await;
    }

    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            let (code, message) = outcomes.next().map_or_else(|| verdict(allowed.clone()), verdict);
            ReassignablePartitionResponse::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(code)
                .with_error_message(message)
        });
        ReassignableTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    let response = AlterPartitionReassignmentsResponse::default().with_responses(topics.collect());
    let (code, message) = verdict(allowed);
    response.with_error_code(code).with_error_message(message).with_allow_replication_factor_change(may_change_factor)
}

/// In Kafka a cancelled move is over at once. Here the group has to go back, which is quick unless it had got far.
async fn await_cancelled<R: Runtime>(client: &Client<R>, request: &AlterPartitionReassignmentsRequest) {
    let named = request.topics.iter().flat_map(|topic| topic.partitions.iter().map(move |it| (&topic.name, it)));
    let cancelled = named.filter(|(_, partition)| partition.replicas.is_none());
    let groups = cancelled.filter_map(|(name, partition)| {
        Some(GroupName::Partition(client.shard.view().topic(name).ok()?.topic.id, partition.partition_index))
    });
    client.shard.await_arrival(groups.collect(), R::now() + CANCEL_TIMEOUT).await;
}
