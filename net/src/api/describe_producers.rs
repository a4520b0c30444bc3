//! DescribeProducers, by which tools find the transaction that holds a partition's consumers up.

use std::collections::BTreeSet;

use quoll_core::access::Operation::Read;
use quoll_core::metadata::check_topic_name;
use quoll_io::runtime::Runtime;
use quoll_shards::Partition;
use quoll_wire::ResponseError::InvalidTopicException;
use quoll_wire::messages::describe_producers_response::{PartitionResponse, TopicResponse};
use quoll_wire::messages::{DescribeProducersRequest, DescribeProducersResponse};

use super::{Client, text};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    mut request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    let (view, mut seen, mut questions) = (client.shard.view(), BTreeSet::new(), Vec::new());
    for topic in &mut request.topics {
        // Repeats would let a small request ask for an answer of any size.
        topic.partition_indexes.retain(|index| seen.insert((topic.name.clone(), *index)));
        let found = check_topic_name(&topic.name).map_err(|_| InvalidTopicException);
        let found = found.and_then(|()| client.topic(&view, Read, &topic.name));
        questions.extend(topic.partition_indexes.iter().map(|index| (found.and_then(|it| it.target(*index)), ())));
    }
    let mut answers = client.shard.ask_each(questions, Partition::describe_producers).await.into_iter();

    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partition_indexes.iter().zip(&mut answers).map(|(index, answer)| {
            let response = PartitionResponse::default().with_partition_index(*index);
            match answer {
                Ok(producers) => response.with_active_producers(producers),
                Err(error) => response.with_error_code(error.code()).with_error_message(Some(text(error.to_string()))),
            }
        });
        TopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}
