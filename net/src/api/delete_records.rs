//! DeleteRecords. The new log start is replicated before the answer.

use std::collections::BTreeMap;

use quoll_core::access::Operation::Delete;
use quoll_core::ids::Offset;
use quoll_core::metadata::is_internal;
use quoll_io::runtime::Runtime;
use quoll_shards::Partition;
use quoll_wire::ResponseError;
use quoll_wire::messages::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use quoll_wire::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use super::{Client, deadline};

const HIGH_WATERMARK: i64 = -1;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let (view, mut questions) = (client.shard.view(), Vec::new());
    for topic in &request.topics {
        let found = client.topic(&view, Delete, &topic.name);
        for partition in &topic.partitions {
            let target = found.and_then(|known| match known.target(partition.partition_index)? {
                _ if is_internal(&topic.name) => Err(ResponseError::InvalidTopicException),
                _ if known.settings.is_compacted && !known.settings.is_deletable => Err(ResponseError::PolicyViolation),
                target => Ok(target),
            });
            questions.push((target, (partition.offset != HIGH_WATERMARK).then_some(Offset(partition.offset))));
        }
    }
    let deleting = client.shard.ask_each(questions, Partition::delete_before);
    let mut answers = R::before(deadline::<R>(request.timeout_ms), deleting).await.into_iter().flatten();

    let mut starts = BTreeMap::<_, BTreeMap<_, _>>::new();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            let result = DeleteRecordsPartitionResult::default().with_partition_index(partition.partition_index);
            match answers.next().unwrap_or(Err(ResponseError::RequestTimedOut)) {
                Ok(Offset(start)) => {
                    starts.entry(topic.name.clone()).or_default().insert(partition.partition_index, start);
                    result.with_low_watermark(start)
                }
                Err(error) => result.with_error_code(error.code()).with_low_watermark(-1),
            }
        });
        DeleteRecordsTopicResult::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    let response = DeleteRecordsResponse::default().with_topics(topics.collect());
    for (name, starts) in starts {
        client.audit(format_args!(
            "has deleted records of topic {:?}, whose partitions start at {starts:?}",
            name.as_str()
        ));
    }
    response
}
