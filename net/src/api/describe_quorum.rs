//! DescribeQuorum, for the controller. Its entries stand for the offsets of Kafka's metadata log.
//!
//! Replicas do not fetch here, so one whose link is open counts as having fetched just now.

use std::time::Duration;

use quoll_core::access::Operation::Describe;
use quoll_core::metadata::Node;
use quoll_io::runtime::Runtime;
use quoll_shards::{Quorum, Standing};
use quoll_wire::ResponseError::{RequestTimedOut, UnknownTopicOrPartition};
use quoll_wire::messages::describe_quorum_response::{self as response, PartitionData, ReplicaState, TopicData};
use quoll_wire::messages::{DescribeQuorumRequest, DescribeQuorumResponse};

use super::Subject::Cluster;
use super::{Client, text};

const METADATA_TOPIC: &str = "__cluster_metadata";
const LEADER_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: DescribeQuorumRequest,
) -> DescribeQuorumResponse {
    let refused =
        |code, message| DescribeQuorumResponse::default().with_error_code(code).with_error_message(Some(message));
    if let Err(refusal) = client.require_with_message(Describe, Cluster) {
        return refused(refusal.code, text(refusal.message));
    }
    let is_for_controller = matches!(&request.topics[..], [topic]
        if topic.topic_name.as_str() == METADATA_TOPIC && matches!(&topic.partitions[..], [one] if one.partition_index == 0));
    if !is_for_controller {
        return refuse(request);
    }
    let Some(quorum) = client.shard.quorum(R::now() + LEADER_TIMEOUT).await else {
        return refused(RequestTimedOut.code(), "The controller has no leader that answers.".into());
    };
    let view = client.shard.view();
    let voters = quorum.standings.iter().filter(|standing| standing.is_voter && version >= 2);
    let nodes = voters.filter_map(|voter| view.node(voter.member.node)).map(|node| locate(client, node));
    let partitions = vec![describe::<R>(&quorum, version)];
    DescribeQuorumResponse::default()
        .with_topics(vec![
            TopicData::default().with_topic_name(text(METADATA_TOPIC).into()).with_partitions(partitions),
        ])
        .with_nodes(nodes.collect())
}

fn describe<R: Runtime>(quorum: &Quorum, version: i16) -> PartitionData {
    let now_ms = R::wall_clock_ms();
    let state = |standing: &Standing| {
        ReplicaState::default()
            .with_replica_id(standing.member.node.0.into())
            .with_replica_directory_id(if version >= 2 { standing.member.folder } else { uuid::Uuid::nil() })
            .with_log_end_offset(standing.flushed.0 as i64)
            .with_last_fetch_timestamp(if standing.is_reachable { now_ms } else { -1 })
            .with_last_caught_up_timestamp(if standing.keeps_up { now_ms } else { -1 })
    };
    let states = |is_voter| quorum.standings.iter().filter(|one| one.is_voter == is_voter).map(state).collect();
    PartitionData::default()
        .with_leader_id(quorum.leader.0.into())
        .with_leader_epoch(quorum.term.leader_epoch())
        .with_high_watermark(quorum.applied.0 as i64)
        .with_current_voters(states(true))
        .with_observers(states(false))
}

/// Its controller listeners, as far as this node knows their names.
fn locate<R: Runtime>(client: &Client<R>, node: &Node) -> response::Node {
    let names = &client.shard.settings().controller_listeners;
    let listeners = node.listeners.iter().filter(|(name, _)| names.contains(name)).map(|(name, address)| {
        response::Listener::default().with_name(text(name)).with_host(text(&address.host)).with_port(address.port)
    });
    response::Node::default().with_node_id(node.id.0.into()).with_listeners(listeners.collect())
}

fn refuse(request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            PartitionData::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(UnknownTopicOrPartition.code())
                .with_error_message(Some("Only partition 0 of __cluster_metadata has a quorum to describe.".into()))
        });
        TopicData::default().with_partitions(partitions.collect()).with_topic_name(topic.topic_name)
    });
    DescribeQuorumResponse::default().with_topics(topics.collect())
}
