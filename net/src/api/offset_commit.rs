//! OffsetCommit. The answer waits until a majority of the replicas has flushed the offsets.

use std::vec;

use quoll_core::access::Operation::Read;
use quoll_core::groups::code_of;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError;
use quoll_wire::messages::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};
use quoll_wire::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::Client;
use super::Subject::Group;

type Outcome = Result<(), ResponseError>;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    mut request: OffsetCommitRequest,
) -> OffsetCommitResponse {
    let topics = request.topics.iter().map(|topic| {
        let indexes = topic.partitions.iter().map(|partition| partition.partition_index);
        let partitions = indexes.map(|index| OffsetCommitResponsePartition::default().with_partition_index(index));
        OffsetCommitResponseTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    let (mut topics, group): (Vec<_>, _) = (topics.collect(), request.group_id.clone());
    let verdicts = client.keep_readable(client.require(Read, Group(&group)), &mut request.topics, |topic| &topic.name);
    let mut outcomes = Ok(vec::IntoIter::default());
    if !request.topics.is_empty() {
        let commit = client.shard.coordinate(&group, move |groups, turn| groups.commit(turn, version, &request));
        outcomes = commit.await.map(Vec::into_iter);
    }
    for (topic, verdict) in topics.iter_mut().zip(verdicts) {
        for partition in &mut topic.partitions {
            partition.error_code = code_of(verdict.and_then(|()| next_outcome(&mut outcomes)));
        }
    }
    OffsetCommitResponse::default().with_topics(topics)
}

/// Of the next partition that went to the coordinator.
pub(super) fn next_outcome(outcomes: &mut Result<vec::IntoIter<Outcome>, ResponseError>) -> Outcome {
    outcomes.as_mut().map_err(|error| *error)?.next().expect("each partition has an outcome")
}
