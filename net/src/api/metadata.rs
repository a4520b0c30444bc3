//! Metadata, with topic ids (KIP-516) and auto-creation.

use std::collections::BTreeSet;
use std::time::Duration;

use quoll_core::access::Operation::{Create, Describe};
use quoll_core::ids::{NodeId, TopicId};
use quoll_core::metadata::{
    Change, Layout, MAX_NEW_PARTITIONS, NewTopic, Placement, Topic, check_topic_name, is_internal,
};
use quoll_core::settings::Overrides;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError;
use quoll_wire::messages::metadata_request::MetadataRequestTopic;
use quoll_wire::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use quoll_wire::messages::{BrokerId, MetadataRequest, MetadataResponse, TopicName};
use quoll_wire::request::{Malformed, Request};

use super::Subject;
use super::create_topics::check_may_create;
use super::throttle::OverQuota;
use super::{Client, text};

/// If creation takes longer, the client is told that the topic is unknown, and asks again.
const AUTO_CREATE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: MetadataRequest,
) -> Result<MetadataResponse, Malformed> {
    let wants_creation = wants_creation(client, version, &request);
    let named = request.topics.filter(|topics| version > 0 || !topics.is_empty());
    let has_ids = named.iter().flatten().any(|topic| !topic.topic_id.is_nil());
    let lacks_names = named.iter().flatten().any(|topic| topic.name.is_none());
    let mut topics = match named {
        // The codec takes a null name at every version.
        _ if lacks_names && version < 10 => return Err(Malformed::BadField("a topic's name is null".into())),
        Some(named) if has_ids && version >= 12 => by_id(client, &named).await,
        Some(named) if has_ids || lacks_names => return Ok(refuse(named)),
        Some(named) => by_name(client, &named, wants_creation).await,
        None => {
            let mut topics = Vec::new();
            for topic in client.shard.view().topics().filter(|it| client.may(Describe, Subject::Topic(&it.topic.name)))
            {
                topics.push(describe(client, &topic.topic).await);
            }
            topics
        }
    };
    if topics.iter().flat_map(|topic| &topic.partitions).any(|told| may_be_led(client, told)) {
        client.is_sent_away.set(client.keeps_asking());
    }
    if request.include_topic_authorized_operations {
        for topic in
            topics.iter_mut().filter(|topic| topic.error_code != ResponseError::TopicAuthorizationFailed.code())
        {
            if let Some(name) = &topic.name {
                topic.topic_authorized_operations = client.operation_bits(Subject::Topic(name));
            }
        }
    }

    let view = client.shard.view();
    let brokers = client.shard.listed_brokers(&view).filter_map(|node| client.endpoint_of(node)).map(|broker| {
        MetadataResponseBroker::default()
            .with_node_id(broker.node_id.into())
            .with_host(broker.host)
            .with_port(broker.port)
            .with_rack(broker.rack)
    });
    let mut response = MetadataResponse::default()
        .with_brokers(brokers.collect())
        .with_cluster_id(Some(client.cluster_id()))
        .with_controller_id(client.controller_id().0.into())
        .with_topics(topics);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = client.cluster_operation_bits();
    }
    Ok(response)
}

/// Whether other nodes may know a leader that this one does not. With fewer than three replicas, one that is down explains it.
fn may_be_led<R: Runtime>(client: &Client<R>, told: &MetadataResponsePartition) -> bool {
    let is_unheard = |node: &BrokerId| client.shard.may_miss_news_from(NodeId(node.0));
    told.leader_id.0 < 0 && told.replica_nodes.len() > 2 && told.replica_nodes.iter().any(is_unheard)
}

fn refuse(named: Vec<MetadataRequestTopic>) -> MetadataResponse {
    let refused = |topic: MetadataRequestTopic| {
        failed(ResponseError::InvalidRequest, Some(topic.name.unwrap_or_default())).with_topic_id(topic.topic_id)
    };
    MetadataResponse::default().with_topics(named.into_iter().map(refused).collect())
}

async fn by_id<R: Runtime>(client: &Client<R>, named: &[MetadataRequestTopic]) -> Vec<MetadataResponseTopic> {
    let ids: BTreeSet<TopicId> = named.iter().map(|topic| topic.topic_id).filter(|id| !id.is_nil()).collect();
    let (view, mut topics) = (client.shard.view(), Vec::new());
    for id in ids {
        topics.push(match client.topic_with_id(&view, Describe, id) {
            Ok(topic) => describe(client, &topic.topic).await,
            Err(error) => failed(error, None).with_topic_id(id),
        });
    }
    topics
}

async fn by_name<R: Runtime>(
    client: &Client<R>,
    named: &[MetadataRequestTopic],
    wants_creation: bool,
) -> Vec<MetadataResponseTopic> {
    let names: BTreeSet<&TopicName> = named.iter().filter_map(|topic| topic.name.as_ref()).collect();
    let (view, mut topics) = (client.shard.view(), Vec::new());
    for name in names {
        let is_to_be_created = wants_creation && view.topic(name).is_err();
        if client.require(Describe, Subject::Topic(name)).is_err()
            || (is_to_be_created && check_may_create(client, name).is_err())
        {
            topics.push(failed(ResponseError::TopicAuthorizationFailed, None).with_name(Some(name.clone())));
            continue;
        }
        topics.push(match view.topic(name) {
            Ok(topic) => describe(client, &topic.topic).await,
            Err(_) if check_topic_name(name).is_err() => {
                failed(ResponseError::InvalidTopicException, Some(name.clone()))
            }
            Err(error) => failed(error, Some(name.clone())),
        });
    }
    topics
}

/// Comes before [`answer`], which must not wait for the controller.
pub(super) async fn create_missing<R: Runtime>(client: &Client<R>, request: &Request) -> Result<(), Malformed> {
    let (shard, settings, view) = (&client.shard, client.shard.settings(), client.shard.view());
    let body = request.decode()?;
    let (may_create, topics) = (wants_creation(client, request.head.version, &body), body.topics);
    let names = topics.iter().flatten().map(|topic| topic.name.as_ref().filter(|_| topic.topic_id.is_nil()));
    let Some(names) = names.collect::<Option<BTreeSet<&TopicName>>>().filter(|_| may_create) else { return Ok(()) };
    let is_missing =
        |name: &&&TopicName| view.topic(name).is_err() && check_topic_name(name).is_ok() && !is_internal(name);
    let most = (MAX_NEW_PARTITIONS / settings.num_partitions.max(1) as usize).max(1);
    let is_allowed = |name: &&&TopicName| {
        let topic = Subject::Topic(name);
        client.may(Describe, topic) && (client.may(Create, Subject::Cluster) || client.may(Create, topic))
    };
    let missing: Vec<_> = names.iter().filter(is_missing).filter(is_allowed).take(most).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let layout =
        Layout::Counts { partitions: settings.num_partitions, replication_factor: settings.default_replication_factor };
    let create = |name: &&&TopicName| {
        let (name, id) = (name.to_string(), quoll_io::random_uuid::<R>());
        let new = NewTopic { name, id, overrides: Overrides::new(), layout: layout.clone(), validate_only: false };
        Ok(Change::CreateTopic(new))
    };
    let deadline = R::now() + AUTO_CREATE_TIMEOUT;
    client.change_partitions(missing.iter().map(create).collect(), OverQuota::Skip, deadline).await;
    let view = shard.view();
    let created: Vec<_> = missing.iter().filter_map(|name| Some(view.topic(name).ok()?.topic.clone())).collect();
    shard.await_leaders(&created, deadline).await;
    Ok(())
}

fn wants_creation<R: Runtime>(client: &Client<R>, version: i16, request: &MetadataRequest) -> bool {
    client.shard.settings().auto_create_topics && (version < 4 || request.allow_auto_topic_creation)
}

fn failed(error: ResponseError, name: Option<TopicName>) -> MetadataResponseTopic {
    MetadataResponseTopic::default()
        .with_error_code(error.code())
        .with_is_internal(name.as_ref().is_some_and(|name| is_internal(name)))
        .with_name(name)
}

async fn describe<R: Runtime>(client: &Client<R>, topic: &Topic) -> MetadataResponseTopic {
    R::yield_if_needed().await;
    let partitions =
        (0..).zip(&topic.partitions).map(|(index, placement)| describe_partition(client, index, placement));
    MetadataResponseTopic::default()
        .with_name(Some(text(&topic.name).into()))
        .with_topic_id(topic.id)
        .with_is_internal(is_internal(&topic.name))
        .with_partitions(partitions.collect())
}

pub(super) fn describe_partition<R: Runtime>(
    client: &Client<R>,
    index: i32,
    placement: &Placement,
) -> MetadataResponsePartition {
    let broker = |node: NodeId| BrokerId(node.0);
    let mut partition = MetadataResponsePartition::default()
        .with_partition_index(index)
        .with_error_code(ResponseError::LeaderNotAvailable.code())
        .with_leader_id(BrokerId(-1))
        .with_replica_nodes(placement.listed_nodes().map(broker).collect());
    let replicas = partition.replica_nodes.iter().copied();
    partition.offline_replicas = replicas.filter(|node| !client.shard.is_live(NodeId(node.0))).collect();
    if let Some(leadership) = client.shard.leadership(placement.group) {
        partition.leader_epoch = leadership.term.leader_epoch();
        if let Some(leader) = leadership.leader {
            (partition.error_code, partition.leader_id) = (0, broker(leader));
            // After a move is taken back, one of its new replicas may lead for a moment.
            if !partition.replica_nodes.contains(&broker(leader)) {
                partition.replica_nodes.push(broker(leader));
            }
            let replicas = partition.replica_nodes.iter().copied();
            partition.isr_nodes = replicas.filter(|node| leadership.in_sync.contains(&NodeId(node.0))).collect();
        }
    }
    partition
}
