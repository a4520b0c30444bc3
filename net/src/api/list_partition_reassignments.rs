//! ListPartitionReassignments (KIP-455). Tools take an empty list to mean that their moves are over, so this node first
//! catches up with the controller.

use std::collections::BTreeSet;

use quoll_core::access::Operation::Describe;
use quoll_core::ids::NodeId;
use quoll_core::metadata::{Placement, Refusal};
use quoll_io::runtime::Runtime;
use quoll_wire::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use quoll_wire::messages::{BrokerId, ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};
use quoll_wire::request::Request;

use super::Subject::Cluster;
use super::{ALTER_TIMEOUT, Client, Hangup, Reply, deadline, text};

/// Comes before [`answer`], which must not wait for the controller. Returns the reply if that is a refusal.
pub(super) async fn catch_up<R: Runtime>(client: &Client<R>, request: &Request) -> Result<Option<Reply>, Hangup> {
    let timeout_ms = request.decode::<ListPartitionReassignmentsRequest>()?.timeout_ms;
    let refusal = match client.require_with_message(Describe, Cluster) {
        Err(refusal) => refusal,
        Ok(()) if client.shard.catch_up(deadline::<R>(timeout_ms).min(R::now() + ALTER_TIMEOUT)).await => {
            return Ok(None);
        }
        Ok(()) => Refusal::timed_out(),
    };
    let response = ListPartitionReassignmentsResponse::default()
        .with_error_code(refusal.code)
        .with_error_message(Some(text(refusal.message)))
        .with_throttle_time_ms(client.throttle_ms());
    Reply::new(request.head.reply_to(), &response).map(Some)
}

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let named = request.topics.iter().flatten();
    let named = named.flat_map(|topic| topic.partition_indexes.iter().map(|index| (topic.name.as_str(), *index)));
    let (view, named, mut topics) = (client.shard.view(), BTreeSet::from_iter(named), Vec::new());
    for topic in view.topics().map(|known| &known.topic) {
        let is_wanted = |index| request.topics.is_none() || named.contains(&(topic.name.as_str(), index));
        let moving = (0..).zip(&topic.partitions).filter(|(index, it)| it.is_moving() && is_wanted(*index));
        let partitions = Vec::from_iter(moving.map(|(index, placement)| describe(index, placement)));
        if !partitions.is_empty() {
            let name = text(&topic.name).into();
            topics.push(OngoingTopicReassignment::default().with_name(name).with_partitions(partitions));
        }
        R::yield_if_needed().await;
    }
    ListPartitionReassignmentsResponse::default().with_error_message(None).with_topics(topics)
}

fn describe(index: i32, placement: &Placement) -> OngoingPartitionReassignment {
    let broker = |node: NodeId| BrokerId(node.0);
    OngoingPartitionReassignment::default()
        .with_partition_index(index)
        .with_replicas(placement.listed_nodes().map(broker).collect())
        .with_adding_replicas(placement.added_nodes().map(broker).collect())
        .with_removing_replicas(placement.removed_nodes().map(broker).collect())
}
