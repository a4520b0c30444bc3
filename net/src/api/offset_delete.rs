//! OffsetDelete (KIP-496).

use quoll_core::groups::{Groups, code_of};
use quoll_io::runtime::Runtime;
use quoll_wire::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use quoll_wire::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::Client;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: OffsetDeleteRequest,
) -> OffsetDeleteResponse {
    let (group, asked) = (&request.group_id, request.clone());
    let deleted = async {
        Groups::check_id(group)?;
        client.shard.coordinate(group, move |groups, turn| groups.delete_offsets(turn, &asked)).await?
    };
    let mut outcomes = match deleted.await {
        Ok(outcomes) => outcomes.into_iter(),
        Err(error) => return OffsetDeleteResponse::default().with_error_code(error.code()),
    };
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(partition, outcome)| {
            OffsetDeleteResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(code_of(outcome))
        });
        OffsetDeleteResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    OffsetDeleteResponse::default().with_topics(topics.collect())
}
