//! TxnOffsetCommit. The offsets count once their transaction commits.

use quoll_core::access::Operation::{Read, Write};
use quoll_core::groups::{Groups, Turn};
use quoll_io::runtime::Runtime;
use quoll_shards::{Enlistment, Internal, Joining};
use quoll_wire::ResponseError::{
    self, ConcurrentTransactions, CoordinatorNotAvailable, NotCoordinator, NotLeaderOrFollower,
};
use quoll_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use quoll_wire::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use quoll_wire::messages::{OffsetCommitRequest, TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use super::Client;
use super::Subject::{Group, TransactionalId};
use super::offset_commit::next_outcome;
use super::transactional::{code, producer};

/// The group's partition, to its transaction.
const FIRST_VERSION_THAT_ADDS: i16 = 5;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let adds = version >= FIRST_VERSION_THAT_ADDS;
    let allowed = client.require(Write, TransactionalId(&request.transactional_id));
    let (allowed, mut plain) =
        (allowed.and_then(|()| client.require(Read, Group(&request.group_id))), as_plain(&request));
    let verdicts = client.keep_readable(allowed, &mut plain.topics, |topic| &topic.name);
    let outcomes = if plain.topics.is_empty() { Ok(Vec::new()) } else { commit(client, &request, plain, adds).await };
    let mut outcomes = outcomes.map(Vec::into_iter).map_err(|error| match error {
        NotLeaderOrFollower => NotCoordinator,
        ConcurrentTransactions if !adds => CoordinatorNotAvailable,
        _ => error,
    });
    let topics = request.topics.into_iter().zip(verdicts).map(|(topic, verdict)| {
        let partitions = topic.partitions.iter().map(|partition| {
            let error = verdict.and_then(|()| next_outcome(&mut outcomes)).err();
            TxnOffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(error.map_or(0, |error| code(error, version)))
        });
        TxnOffsetCommitResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    TxnOffsetCommitResponse::default().with_topics(topics.collect())
}

async fn commit<R: Runtime>(
    client: &Client<R>,
    request: &TxnOffsetCommitRequest,
    plain: OffsetCommitRequest,
    adds: bool,
) -> Result<Vec<Result<(), ResponseError>>, ResponseError> {
    let (topic, index) = client.shard.home_of(Internal::Offsets, &request.group_id).ok_or(NotCoordinator)?;
    let joining = Joining { partition: (topic.topic.id, index), target: topic.target(index)?, sequence: -1 };
    let producer = producer(request.producer_id, request.producer_epoch);
    let who = Enlistment { transactional_id: request.transactional_id.to_string(), producer, adds };
    let permit = client.shard.permit(&who, &[joining]).await[0]?;
    let commit =
        move |groups: &mut Groups, turn: &mut Turn<'_>| groups.commit_in_transaction(turn, producer.id, &plain);
    client.shard.coordinate_in(&request.group_id, Some((producer, permit)), commit).await
}

fn as_plain(request: &TxnOffsetCommitRequest) -> OffsetCommitRequest {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(partition.partition_index)
                .with_committed_offset(partition.committed_offset)
                .with_committed_leader_epoch(partition.committed_leader_epoch)
                .with_committed_metadata(partition.committed_metadata.clone())
        });
        OffsetCommitRequestTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    OffsetCommitRequest::default()
        .with_group_id(request.group_id.clone())
        .with_generation_id_or_member_epoch(request.generation_id)
        .with_member_id(request.member_id.clone())
        .with_group_instance_id(request.group_instance_id.clone())
        .with_topics(topics.collect())
}
