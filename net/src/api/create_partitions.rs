//! CreatePartitions. The answer waits for the new partitions' leaders, so they can be used at once.

use quoll_core::access::Operation::Alter;
use quoll_core::ids::NodeId;
use quoll_core::metadata::{Change, MAX_NEW_PARTITIONS, NewPartitions, Refusal};
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{InvalidRequest, PolicyViolation};
use quoll_wire::messages::create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic};
use quoll_wire::messages::create_partitions_response::CreatePartitionsTopicResult;
use quoll_wire::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::Subject::Topic;
use super::create_topics::LEADERS_TIMEOUT;
use super::throttle::OverQuota;
use super::{Client, deadline, mentions, verdict};

const FIRST_VERSION_WITH_QUOTA_ERROR: i16 = 3;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let (shard, deadline) = (&client.shard, deadline::<R>(request.timeout_ms));
    let mut mentions = mentions(request.topics.iter().map(|topic| &topic.name));
    let topics: Vec<_> =
        request.topics.iter().filter_map(|topic| Some((topic, mentions.remove(&topic.name)?))).collect();

    let view = shard.view();
    let growth = |topic: &CreatePartitionsTopic| {
        let count =
            view.topic(&topic.name).ok().filter(|_| client.may(Alter, Topic(&topic.name)))?.topic.partitions.len();
        usize::try_from(topic.count).ok()?.checked_sub(count)
    };
    let total: usize = topics.iter().filter_map(|(topic, _)| growth(topic)).sum();
    let parse = |&(topic, mentions): &(&CreatePartitionsTopic, usize)| {
        if mentions > 1 {
            return Err(Refusal::new(InvalidRequest, "The request names this topic more than once."));
        }
        client.require_with_message(Alter, Topic(&topic.name))?;
        if total > MAX_NEW_PARTITIONS {
            let reason = format!("One request may create up to {MAX_NEW_PARTITIONS} partitions, not {total}.");
            return Err(Refusal::new(PolicyViolation, reason));
        }
        Ok(change(topic, request.validate_only))
    };
    let over_quota = OverQuota::at(version, FIRST_VERSION_WITH_QUOTA_ERROR);
    let outcomes = client.change_partitions(topics.iter().map(parse).collect(), over_quota, deadline).await;

    let view = shard.view();
    let grown = topics.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok() && !request.validate_only);
    let grown: Vec<_> = grown.filter_map(|((topic, _), _)| Some(view.topic(&topic.name).ok()?.topic.clone())).collect();
    shard.await_leaders(&grown, deadline.min(R::now() + LEADERS_TIMEOUT)).await;

    let results = topics.iter().zip(outcomes).map(|((topic, _), outcome)| {
        let (code, message) = verdict(outcome);
        CreatePartitionsTopicResult::default()
            .with_name(topic.name.clone())
            .with_error_code(code)
            .with_error_message(message)
    });
    CreatePartitionsResponse::default().with_results(results.collect())
}

fn change(topic: &CreatePartitionsTopic, validate_only: bool) -> Change {
    let nodes = |one: &CreatePartitionsAssignment| one.broker_ids.iter().map(|id| NodeId(id.0)).collect();
    let assignment = topic.assignments.as_ref().map(|assignments| assignments.iter().map(nodes).collect());
    Change::AddPartitions(NewPartitions {
        topic: topic.name.to_string(),
        total: topic.count,
        assignment,
        validate_only,
    })
}
