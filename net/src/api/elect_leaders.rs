//! ElectLeaders (KIP-460). An unclean election founds a partition anew, and only if it cannot elect a leader by itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use quoll_core::access::Operation::Alter;
use quoll_core::metadata::{GroupName, Placement, Refusal};
use quoll_io::runtime::Runtime;
use quoll_shards::View;
use quoll_wire::ResponseError::{
    ElectionNotNeeded, EligibleLeadersNotAvailable, InvalidRequest, PreferredLeaderNotAvailable,
    UnknownTopicOrPartition,
};
use quoll_wire::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use quoll_wire::messages::{ElectLeadersRequest, ElectLeadersResponse};

use super::Subject::Cluster;
use super::{Client, deadline, text, verdict};

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

/// A partition whose lead is to move.
type Plan = (GroupName, Arc<Placement>);

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: ElectLeadersRequest,
) -> ElectLeadersResponse {
    let (shard, view, kind) = (&client.shard, client.shard.view(), request.election_type);
    let allowed = client.require_with_message(Alter, Cluster);
    let wanted: Vec<(&str, Vec<i32>)> = match &request.topic_partitions {
        None if allowed.is_err() => Vec::new(),
        Some(named) => named.iter().map(|one| (one.topic.as_str(), one.partitions.clone())).collect(),
        None => view.topics().map(|one| (&*one.topic.name, (0..one.topic.partitions.len() as i32).collect())).collect(),
    };
    let is_worth_telling = |(_, plan): &(i32, Result<_, Refusal>)| {
        request.topic_partitions.is_some() || !plan.as_ref().is_err_and(|why| why.code == ElectionNotNeeded.code())
    };
    let mut topics = Vec::new();
    for (name, partitions) in wanted {
        let plans = partitions
            .into_iter()
            .map(|index| (index, allowed.clone().and_then(|()| plan(client, &view, kind, name, index))));
        topics.push((name, plans.filter(is_worth_telling).collect::<Vec<_>>()));
        R::yield_if_needed().await;
    }

    let mut groups = BTreeSet::new();
    let to_move = topics.iter().flat_map(|(_, plans)| plans).filter_map(|(_, plan)| plan.clone().ok());
    let to_move = Vec::from_iter(to_move.filter(|(_, placement)| groups.insert(placement.group)));
    for (name, plans) in &topics {
        let (moved, how) =
            (plans.iter().filter(|(_, plan)| plan.is_ok()), if kind == UNCLEAN { "unclean" } else { "preferred" });
        if let moved @ [_, ..] = &*Vec::from_iter(moved.map(|(index, _)| index)) {
            client.audit(format_args!("has called {how} elections in topic {name:?}, partitions {moved:?}"));
        }
    }
    let deadline = deadline::<R>(request.timeout_ms);
    match kind {
        UNCLEAN => shard.elect_survivors(to_move, deadline).await,
        _ => shard.elect_preferred(to_move.into_iter().map(|(_, placement)| placement).collect(), deadline).await,
    }

    let result = |(index, plan): (i32, Result<Plan, Refusal>)| {
        let outcome = plan.and_then(|(_, placement)| match kind {
            UNCLEAN if shard.has_leader(&placement) => Ok(()),
            UNCLEAN => Err(Refusal::new(EligibleLeadersNotAvailable, "No replica took over in time.")),
            _ if shard.has_preferred_leader(&placement) => Ok(()),
            _ => Err(Refusal::new(PreferredLeaderNotAvailable, "The preferred replica did not take over in time.")),
        });
        let (code, message) = verdict(outcome);
        PartitionResult::default().with_partition_id(index).with_error_code(code).with_error_message(message)
    };
    let results = topics.into_iter().map(|(name, plans)| {
        ReplicaElectionResult::default()
            .with_topic(text(name).into())
            .with_partition_result(plans.into_iter().map(result).collect())
    });
    let code = if matches!(kind, PREFERRED | UNCLEAN) { 0 } else { InvalidRequest.code() };
    ElectLeadersResponse::default()
        .with_error_code(allowed.err().filter(|_| version >= 1).map_or(code, |refusal| refusal.code))
        .with_replica_election_results(results.collect())
}

fn plan<R: Runtime>(client: &Client<R>, view: &View, kind: i8, name: &str, index: i32) -> Result<Plan, Refusal> {
    if !matches!(kind, PREFERRED | UNCLEAN) {
        return Err(Refusal::new(InvalidRequest, format!("There is no election of type {kind}.")));
    }
    let found = view.topic(name).ok().and_then(|topic| Some((topic.topic.id, topic.placement(index)?)));
    let (id, placement) = found.ok_or_else(|| Refusal::new(UnknownTopicOrPartition, "There is no such partition."))?;
    let plan = (GroupName::Partition(id, index), placement.clone());
    let leadership = client.shard.leadership(placement.group).filter(|known| known.leader.is_some());
    let (error, reason) = match (kind, leadership) {
        (UNCLEAN, Some(_)) => (ElectionNotNeeded, "The partition has a leader."),
        (UNCLEAN, None) => return Ok(plan),
        _ if client.shard.has_preferred_leader(placement) => (ElectionNotNeeded, "The preferred replica leads."),
        (_, Some(known)) if placement.voters.first().is_some_and(|first| known.in_sync.contains(&first.node)) => {
            return Ok(plan);
        }
        (_, Some(_)) => (PreferredLeaderNotAvailable, "The preferred replica is not in sync."),
        (_, None) => (PreferredLeaderNotAvailable, "The partition has no leader that could hand over."),
    };
    Err(Refusal::new(error, reason))
}
