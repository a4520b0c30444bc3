//! AddPartitionsToTxn, which is all or nothing.

use std::collections::BTreeSet;

use quoll_core::access::Operation::Write;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{OperationNotAttempted, UnknownTopicOrPartition};
use quoll_wire::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use quoll_wire::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::Client;
use super::Subject::{Topic, TransactionalId};
use super::transactional::{code, non_empty, producer};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let (view, topics) = (client.shard.view(), request.v3_and_below_topics);
    let allowed = client.require(Write, TransactionalId(&request.v3_and_below_transactional_id));
    let verdicts =
        Vec::from_iter(topics.iter().map(|topic| allowed.and_then(|()| client.require(Write, Topic(&topic.name)))));
    let find = |place: usize, index: i32| {
        let topic = verdicts[place].and(view.topic(&topics[place].name))?;
        topic.placement(index).map(|_| (topic.topic.id, index)).ok_or(UnknownTopicOrPartition)
    };
    let add = async {
        allowed?;
        let asked = topics
            .iter()
            .enumerate()
            .flat_map(|(place, topic)| topic.partitions.iter().map(move |index| (place, *index)));
        let all = asked.map(|(place, index)| find(place, index).ok());
        let partitions = Vec::from_iter(all.collect::<Option<BTreeSet<_>>>().ok_or(OperationNotAttempted)?);
        let producer = producer(request.v3_and_below_producer_id, request.v3_and_below_producer_epoch);
        let id = non_empty(request.v3_and_below_transactional_id)?;
        client.shard.transact(id, move |all, turn, id| all.add(turn, id, producer, &partitions)).await
    };
    let error_code = add.await.err().map_or(0, |error| code(error, version));
    let results = topics.iter().enumerate().map(|(place, topic)| {
        let partitions = topic.partitions.iter().map(|index| {
            let error_code = find(place, *index).map_or_else(|error| error.code(), |_| error_code);
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(*index)
                .with_partition_error_code(error_code)
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(partitions.collect())
    });
    AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(results.collect())
}
