//! Holds what the brokers say of leaders and in-sync sets against each other.

use std::collections::BTreeMap;

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_net::client::{Cluster, Error};
use quoll_wire::ResponseError;
use quoll_wire::messages::metadata_request::MetadataRequestTopic;
use quoll_wire::messages::metadata_response::MetadataResponsePartition;
use quoll_wire::messages::{MetadataRequest, TopicName};

use crate::nodes::{Host, REQUEST_TIMEOUT};
use crate::scenario::{Scenario, TOPIC};

pub(crate) async fn watch(scenario: &Scenario) {
    let (client, mut leaders) = (scenario.client(), BTreeMap::new());
    while !scenario.is_ending.get() {
        for partition in describe(&client, scenario.any_broker()).await.unwrap_or_default() {
            let MetadataResponsePartition { partition_index, leader_id, leader_epoch, .. } = partition;
            if leader_id.0 >= 0 {
                let first = *leaders.entry((partition_index, leader_epoch)).or_insert(leader_id);
                assert_eq!(first, leader_id, "epoch {leader_epoch} of partition {partition_index} names two leaders");
                assert!(partition.isr_nodes.contains(&leader_id), "the leader is not in sync: {partition:?}");
            }
        }
        scenario.think().await;
    }
}

/// Returns each partition's replicas, once every broker says that all are in sync and the preferred one leads.
pub(crate) async fn until_whole(scenario: &Scenario) -> Vec<Vec<&Host>> {
    let (client, mut partitions) = (scenario.client(), Vec::new());
    let is_whole = |partition: &MetadataResponsePartition| {
        partition.isr_nodes.len() == scenario.factor && partition.leader_id == partition.replica_nodes[0]
    };
    for broker in scenario.brokers() {
        let whole = async |_| {
            let told = describe(&client, broker).await?;
            if told.iter().all(is_whole) { Ok(told) } else { Err(ResponseError::NotEnoughReplicas.into()) }
        };
        partitions = scenario.persist(whole).await;
    }
    let hosts = |partition: &MetadataResponsePartition| {
        partition.replica_nodes.iter().map(|node| scenario.host(node.0 as usize)).collect()
    };
    partitions.iter().map(hosts).collect()
}

pub(crate) async fn describe(client: &Cluster<Sim>, broker: &Host) -> Result<Vec<MetadataResponsePartition>, Error> {
    describe_topic(client, broker, TOPIC).await
}

pub(crate) async fn describe_topic(
    client: &Cluster<Sim>,
    broker: &Host,
    name: &'static str,
) -> Result<Vec<MetadataResponsePartition>, Error> {
    let topic = MetadataRequestTopic::default().with_name(Some(TopicName(name.into())));
    let request = MetadataRequest::default().with_topics(Some(vec![topic]));
    let mut response = client.connection(&broker.address()).await?.send(&request, Sim::now() + REQUEST_TIMEOUT).await?;
    let topic = response.topics.remove(0);
    Error::check(topic.error_code, None).map(|()| topic.partitions)
}
