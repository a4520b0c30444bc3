//! CreateTopics. The answer waits for the new partitions' leaders, so the topic can be used at once.

use std::collections::BTreeMap;
use std::time::Duration;

use quoll_core::access::Operation::{Create, DescribeConfigs};
use quoll_core::ids::NodeId;
use quoll_core::metadata::{Change, Layout, MAX_NEW_PARTITIONS, NewTopic, Refusal};
use quoll_core::settings::{Overrides, Settings};
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{
    InvalidConfig, InvalidReplicaAssignment, InvalidRequest, PolicyViolation, TopicAuthorizationFailed,
};
use quoll_wire::messages::create_topics_request::CreatableTopic;
use quoll_wire::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use quoll_wire::messages::{CreateTopicsRequest, CreateTopicsResponse};
use quoll_wire::protocol::StrBytes;

use super::Subject::{Cluster, Topic};
use super::throttle::OverQuota;
use super::{Client, deadline, mentions, text};

pub(super) const LEADERS_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_VERSION_WITH_QUOTA_ERROR: i16 = 6;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: CreateTopicsRequest,
) -> CreateTopicsResponse {
    let (shard, deadline) = (&client.shard, deadline::<R>(request.timeout_ms));
    let mut mentions = mentions(request.topics.iter().map(|topic| &topic.name));
    let (mut results, mut accepted) = (Vec::new(), Vec::new());
    for topic in &request.topics {
        let parsed = match mentions.remove(&topic.name) {
            None => continue,
            Some(1) => check_may_create(client, &topic.name)
                .and_then(|()| parse::<R>(topic, shard.settings(), request.validate_only)),
            Some(_) => Err(Refusal::new(InvalidRequest, "The request names this topic more than once.")),
        };
        match parsed {
            Ok(new) => accepted.push(new),
            Err(refusal) => results.push(refused(topic.name.0.clone(), refusal)),
        }
    }

    let total: i64 = accepted.iter().map(|new| i64::from(shape(&new.layout).0.max(1))).sum();
    let outcomes = if accepted.len() > 1 && total > MAX_NEW_PARTITIONS as i64 {
        let reason = format!("One request may create up to {MAX_NEW_PARTITIONS} partitions, not {total}.");
        vec![Err(Refusal::new(PolicyViolation, reason)); accepted.len()]
    } else {
        client
            .change_partitions(
                accepted.iter().map(|new| Ok(Change::CreateTopic(new.clone()))).collect(),
                OverQuota::at(version, FIRST_VERSION_WITH_QUOTA_ERROR),
                deadline,
            )
            .await
    };
    let view = shard.view();
    let topics: Vec<_> =
        accepted.iter().filter_map(|new| Some(view.topic_with_id(new.id).ok()?.topic.clone())).collect();
    shard.await_leaders(&topics, deadline.min(R::now() + LEADERS_TIMEOUT)).await;

    for (new, outcome) in accepted.iter().zip(outcomes) {
        results.push(match outcome {
            Ok(_) if client.may(DescribeConfigs, Topic(&new.name)) => created(new, view.settings()),
            Ok(_) => bare(new).with_topic_config_error_code(TopicAuthorizationFailed.code()),
            Err(refusal) => refused(text(&new.name), refusal),
        });
        R::yield_if_needed().await;
    }
    CreateTopicsResponse::default().with_topics(results)
}

pub(super) fn check_may_create<R: Runtime>(client: &Client<R>, name: &str) -> Result<(), Refusal> {
    if client.may(Create, Cluster) { Ok(()) } else { client.require_with_message(Create, Topic(name)) }
}

fn parse<R: Runtime>(topic: &CreatableTopic, settings: &Settings, validate_only: bool) -> Result<NewTopic, Refusal> {
    let mut overrides = Overrides::new();
    for config in &topic.configs {
        let lacks_value = || Refusal::new(InvalidConfig, format!("The setting {:.100} has no value.", &*config.name));
        overrides.insert(config.name.to_string(), config.value.as_ref().ok_or_else(lacks_value)?.to_string());
    }
    let layout = match (topic.num_partitions, topic.replication_factor) {
        (partitions, factor) if topic.assignments.is_empty() => Layout::Counts {
            partitions: if partitions == -1 { settings.num_partitions } else { partitions },
            replication_factor: if factor == -1 { settings.default_replication_factor } else { factor },
        },
        (-1, -1) => assignment(topic)?,
        _ => return Err(Refusal::new(InvalidRequest, "With an assignment, the partitions and the factor must be -1.")),
    };
    Ok(NewTopic { name: topic.name.to_string(), id: quoll_io::random_uuid::<R>(), overrides, layout, validate_only })
}

fn assignment(topic: &CreatableTopic) -> Result<Layout, Refusal> {
    let by_partition: BTreeMap<_, _> =
        topic.assignments.iter().map(|one| (one.partition_index, &one.broker_ids)).collect();
    if !by_partition.keys().copied().eq((0..).take(topic.assignments.len())) {
        return Err(Refusal::new(
            InvalidReplicaAssignment,
            "An assignment names each partition once, counting from 0.",
        ));
    }
    Ok(Layout::Assigned(by_partition.values().map(|brokers| brokers.iter().map(|id| NodeId(id.0)).collect()).collect()))
}

/// The partition count and the replication factor.
pub(super) fn shape(layout: &Layout) -> (i32, i16) {
    match layout {
        Layout::Counts { partitions, replication_factor } => (*partitions, *replication_factor),
        Layout::Assigned(nodes) => (nodes.len() as i32, nodes.first().map_or(0, Vec::len) as i16),
    }
}

fn created(new: &NewTopic, settings: &Settings) -> CreatableTopicResult {
    let configs = settings.describe_new_topic(&new.overrides).into_iter().map(|setting| {
        CreatableTopicConfigs::default()
            .with_name(setting.name.into())
            .with_value(setting.value.map(text))
            .with_read_only(setting.is_read_only)
            .with_config_source(setting.source as i8)
    });
    let (partitions, replication_factor) = shape(&new.layout);
    bare(new)
        .with_num_partitions(partitions)
        .with_replication_factor(replication_factor)
        .with_configs(Some(configs.collect()))
}

fn bare(new: &NewTopic) -> CreatableTopicResult {
    CreatableTopicResult::default().with_name(text(&new.name).into()).with_topic_id(new.id).with_error_message(None)
}

fn refused(name: StrBytes, refusal: Refusal) -> CreatableTopicResult {
    CreatableTopicResult::default()
        .with_name(name.into())
        .with_error_code(refusal.code)
        .with_error_message(Some(text(refusal.message)))
}
