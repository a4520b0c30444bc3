//! ElectLeaders (KIP-460). Raft has no unclean election, so one that would be needed is refused.

use std::collections::BTreeSet;
use std::sync::Arc;

use quoll_core::metadata::{Placement, Refusal};
use quoll_io::runtime::Runtime;
use quoll_shards::View;
use quoll_wire::ResponseError::{
    ElectionNotNeeded, EligibleLeadersNotAvailable, InvalidRequest, PreferredLeaderNotAvailable,
    UnknownTopicOrPartition,
};
use quoll_wire::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use quoll_wire::messages::{ElectLeadersRequest, ElectLeadersResponse};

use super::{Client, deadline, text, verdict};

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: ElectLeadersRequest,
) -> ElectLeadersResponse {
    let (shard, view, kind) = (&client.shard, client.shard.view(), request.election_type);
    let wanted: Vec<(&str, Vec<i32>)> = match &request.topic_partitions {
        Some(named) => named.iter().map(|one| (one.topic.as_str(), one.partitions.clone())).collect(),
        None => view.topics().map(|one| (&*one.topic.name, (0..one.topic.partitions.len() as i32).collect())).collect(),
    };
    let is_worth_telling = |(_, plan): &(i32, Result<_, Refusal>)| {
        request.topic_partitions.is_some() || !plan.as_ref().is_err_and(|why| why.code == ElectionNotNeeded.code())
    };
    let mut topics = Vec::new();
    for (name, partitions) in wanted {
        let plans = partitions.into_iter().map(|index| (index, plan(client, &view, kind, name, index)));
        topics.push((name, plans.filter(is_worth_telling).collect::<Vec<_>>()));
        R::yield_if_needed().await;
    }

    let mut groups = BTreeSet::new();
    let to_move = topics.iter().flat_map(|(_, plans)| plans).filter_map(|(_, plan)| plan.clone().ok());
    let to_move = to_move.filter(|placement| groups.insert(placement.group)).collect();
    shard.elect_preferred(to_move, deadline::<R>(request.timeout_ms)).await;

    let result = |(index, plan): (i32, Result<Arc<Placement>, Refusal>)| {
        let failure = || Refusal::new(PreferredLeaderNotAvailable, "The preferred replica did not take over in time.");
        let outcome =
            plan.and_then(|placement| shard.has_preferred_leader(&placement).then_some(()).ok_or_else(failure));
        let (code, message) = verdict(outcome);
        PartitionResult::default().with_partition_id(index).with_error_code(code).with_error_message(message)
    };
    let results = topics.into_iter().map(|(name, plans)| {
        ReplicaElectionResult::default()
            .with_topic(text(name).into())
            .with_partition_result(plans.into_iter().map(result).collect())
    });
    ElectLeadersResponse::default()
        .with_error_code(if matches!(kind, PREFERRED | UNCLEAN) { 0 } else { InvalidRequest.code() })
        .with_replica_election_results(results.collect())
}

/// The placement of a partition whose lead is to move.
fn plan<R: Runtime>(
    client: &Client<R>,
    view: &View,
    kind: i8,
    name: &str,
    index: i32,
) -> Result<Arc<Placement>, Refusal> {
    if !matches!(kind, PREFERRED | UNCLEAN) {
        return Err(Refusal::new(InvalidRequest, format!("There is no election of type {kind}.")));
    }
    let placement = view.topic(name).ok().and_then(|topic| topic.placement(index));
    let placement = placement.ok_or_else(|| Refusal::new(UnknownTopicOrPartition, "There is no such partition."))?;
    let leadership = client.shard.leadership(placement.group).filter(|known| known.leader.is_some());
    let (error, reason) = match (kind, leadership) {
        (UNCLEAN, Some(_)) => (ElectionNotNeeded, "The partition has a leader."),
        (UNCLEAN, None) => (
            EligibleLeadersNotAvailable,
            "Quoll holds no unclean elections. The partition gets a leader once a majority of its replicas is up.",
        ),
        _ if client.shard.has_preferred_leader(placement) => (ElectionNotNeeded, "The preferred replica leads."),
        (_, Some(known)) if placement.voters.first().is_some_and(|first| known.in_sync.contains(&first.node)) => {
            return Ok(placement.clone());
        }
        (_, Some(_)) => (PreferredLeaderNotAvailable, "The preferred replica is not in sync."),
        (_, None) => (PreferredLeaderNotAvailable, "The partition has no leader that could hand over."),
    };
    Err(Refusal::new(error, reason))
}
