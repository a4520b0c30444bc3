//! OffsetForLeaderEpoch, with which consumers check for truncation (KIP-320).

use quoll_core::access::Operation::{ClusterAction, Describe};
use quoll_io::runtime::Runtime;
use quoll_shards::Partition;
use quoll_wire::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use quoll_wire::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::Subject::{Cluster, Topic};
use super::{Client, claimed_epoch};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let (view, mut questions) = (client.shard.view(), Vec::new());
    for topic in &request.topics {
        let allowed =
            if client.may(ClusterAction, Cluster) { Ok(()) } else { client.require(Describe, Topic(&topic.topic)) };
        for asked in &topic.partitions {
            let target = allowed.and(view.topic(&topic.topic)).and_then(|topic| topic.target(asked.partition));
            questions.push((target, (asked.leader_epoch, claimed_epoch(asked.current_leader_epoch))));
        }
    }
    let mut answers = client.shard.ask_each(questions, Partition::find_epoch_end).await.into_iter();

    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut answers).map(|(asked, answer)| {
            let response = EpochEndOffset::default().with_partition(asked.partition);
            match answer {
                Ok(Some((epoch, end))) => response.with_leader_epoch(epoch).with_end_offset(end.0),
                Ok(None) => response,
                Err(error) => response.with_error_code(error.code()),
            }
        });
        OffsetForLeaderTopicResult::default().with_partitions(partitions.collect()).with_topic(topic.topic)
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}
