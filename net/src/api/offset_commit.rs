//! OffsetCommit. The answer waits until a majority of the replicas has flushed the offsets.

use quoll_core::groups::code_of;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};
use quoll_wire::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::Client;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: OffsetCommitRequest,
) -> OffsetCommitResponse {
    let topics = request.topics.iter().map(|topic| {
        let indexes = topic.partitions.iter().map(|partition| partition.partition_index);
        let partitions = indexes.map(|index| OffsetCommitResponsePartition::default().with_partition_index(index));
        OffsetCommitResponseTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    let (mut topics, group): (Vec<_>, _) = (topics.collect(), request.group_id.clone());
    let outcomes = client.shard.coordinate(&group, move |groups, turn| groups.commit(turn, version, &request)).await;
    for (position, partition) in topics.iter_mut().flat_map(|topic| &mut topic.partitions).enumerate() {
        partition.error_code = code_of(outcomes.as_ref().map_or_else(|error| Err(*error), |all| all[position]));
    }
    OffsetCommitResponse::default().with_topics(topics)
}
