//! Gathers an [`Overview`] from Kafka's admin APIs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use quoll_core::settings::CORDON;
use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::ResponseError::{RequestTimedOut, UnknownServerError, UnknownTopicOrPartition};
use quoll_wire::describe_configs;
use quoll_wire::messages::describe_configs_request::DescribeConfigsResource;
use quoll_wire::messages::describe_quorum_request::{PartitionData, TopicData};
use quoll_wire::messages::metadata_request::MetadataRequestTopic;
use quoll_wire::messages::{
    BrokerId, DescribeClusterRequest, DescribeConfigsRequest, DescribeQuorumRequest, ListPartitionReassignmentsRequest,
    MetadataRequest,
};

use super::admin::{BROKER_RESOURCE, TOPIC_RESOURCE};
use super::cluster::{ms_until, topic_name};
use super::{Address, Cluster, Connection, Error, NodeState, Overview, PartitionState, Target, TopicPartition};

/// A broker that takes longer to answer counts as down.
const VISIT_TIMEOUT: Duration = Duration::from_secs(3);

/// The partitions that are being moved, and where to.
pub type Moves = BTreeMap<TopicPartition, Vec<i32>>;

impl<R: Runtime> Cluster<R> {
    pub async fn overview(&self, deadline: Instant) -> Result<Overview, Error> {
        // All from one broker, whose metadata is then no older than its list of moves.
        let survey = async |connection: &Connection<R>| {
            let mut overview = self.brokers_of(connection).await?;
            self.add_controllers(connection, &mut overview).await?;
            let moves = if overview.controller.is_some() { self.moves_of(connection).await? } else { Moves::new() };
            overview.partitions = self.partitions_of(connection, moves).await?;
            Ok(overview)
        };
        let mut overview = self.retry(Target::Controller, deadline, survey).await?;
        let visits = overview.nodes.iter_mut().filter(|(_, node)| node.is_up).map(|(id, node)| self.visit(*id, node));
        join_all(visits).await.into_iter().collect::<Result<(), _>>().map(|()| overview)
    }

    pub async fn moves(&self, deadline: Instant) -> Result<Moves, Error> {
        self.retry(Target::Controller, deadline, async |connection| self.moves_of(connection).await).await
    }

    /// Where those of these partitions are that move no more. One that is gone has no replicas.
    pub async fn arrivals(&self, awaited: &Moves, deadline: Instant) -> Result<Moves, Error> {
        self.retry(Target::Controller, deadline, async |connection| {
            let moves = self.moves_of(connection).await?;
            let arrived = awaited.keys().filter(|partition| !moves.contains_key(partition));
            let mut arrived: Moves = arrived.map(|partition| (partition.clone(), Vec::new())).collect();
            let names = BTreeSet::from_iter(arrived.keys().map(|(name, _)| topic_name(name)));
            let topics = names.into_iter().map(|name| MetadataRequestTopic::default().with_name(Some(name)));
            let request =
                MetadataRequest::default().with_topics(Some(topics.collect())).with_allow_auto_topic_creation(false);
            for topic in connection.send(&request, self.attempt_deadline()).await?.topics {
                for told in &topic.partitions {
                    let name = (topic.name.clone().unwrap_or_default().to_string(), told.partition_index as usize);
                    arrived
                        .entry(name)
                        .and_modify(|replicas| replicas.extend(told.replica_nodes.iter().map(|id| id.0)));
                }
            }
            Ok(arrived)
        })
        .await
    }

    async fn brokers_of(&self, connection: &Connection<R>) -> Result<Overview, Error> {
        let knows_fenced = connection.version::<DescribeClusterRequest>()? >= 2;
        let request = DescribeClusterRequest::default().with_include_fenced_brokers(knows_fenced);
        let told = connection.send(&request, self.attempt_deadline()).await?;
        Error::check(told.error_code, told.error_message.as_ref())?;
        let nodes = told.brokers.into_iter().map(|broker| {
            let address = Some(Address { host: broker.host.to_string(), port: broker.port as u16 });
            let rack = broker.rack.map(|rack| rack.to_string());
            (broker.broker_id.0, NodeState { address, rack, is_up: !broker.is_fenced, ..NodeState::default() })
        });
        Ok(Overview { cluster_id: told.cluster_id.to_string(), nodes: nodes.collect(), ..Overview::default() })
    }

    async fn add_controllers(&self, connection: &Connection<R>, overview: &mut Overview) -> Result<(), Error> {
        let topic = TopicData::default().with_topic_name(topic_name("__cluster_metadata"));
        let topic = topic.with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![topic]);
        let mut told = connection.send(&request, self.attempt_deadline()).await?;
        if told.error_code == RequestTimedOut.code() {
            return Ok(());
        }
        Error::check(told.error_code, told.error_message.as_ref())?;
        let quorum = told.topics.pop().and_then(|mut topic| topic.partitions.pop()).ok_or(UnknownServerError)?;
        Error::check(quorum.error_code, quorum.error_message.as_ref())?;
        overview.controller = Some(quorum.leader_id.0);
        // A node that has lost its disk is listed twice for a moment, and its vote is what counts.
        let observers = quorum.observers.iter().map(|member| (member, false));
        for (member, is_voter) in observers.chain(quorum.current_voters.iter().map(|member| (member, true))) {
            let is_up = member.last_fetch_timestamp >= 0;
            let node = overview.nodes.entry(member.replica_id.0).or_insert(NodeState { is_up, ..NodeState::default() });
            (node.is_voter, node.folder) = (is_voter, member.replica_directory_id);
            node.keeps_up_with_controller = member.last_caught_up_timestamp >= 0;
        }
        Ok(())
    }

    async fn moves_of(&self, connection: &Connection<R>) -> Result<Moves, Error> {
        let (request, deadline) =
            (ListPartitionReassignmentsRequest::default().with_topics(None), self.attempt_deadline());
        let told = connection.send(&request.with_timeout_ms(ms_until::<R>(deadline)), deadline).await?;
        Error::check(told.error_code, told.error_message.as_ref())?;
        let moves = told.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|moving| {
                let staying = moving.replicas.iter().filter(|id| !moving.removing_replicas.contains(id));
                ((topic.name.to_string(), moving.partition_index as usize), staying.map(|id| id.0).collect())
            })
        });
        Ok(moves.collect())
    }

    async fn partitions_of(&self, connection: &Connection<R>, mut moves: Moves) -> Result<Vec<PartitionState>, Error> {
        let topics =
            connection.send(&MetadataRequest::default().with_topics(None), self.attempt_deadline()).await?.topics;
        let names = topics.iter().filter_map(|topic| Some(topic.name.as_ref()?.to_string()));
        let minimums = self.settings_of(connection, TOPIC_RESOURCE, names.collect(), "min.insync.replicas").await?;
        let (ids, mut partitions) = (|ids: &[BrokerId]| ids.iter().map(|id| id.0).collect(), Vec::new());
        for topic in &topics {
            for told in &topic.partitions {
                let name = (topic.name.clone().unwrap_or_default().to_string(), told.partition_index as usize);
                partitions.push(PartitionState {
                    leader: Some(told.leader_id.0).filter(|id| *id >= 0),
                    replicas: ids(&told.replica_nodes),
                    in_sync: ids(&told.isr_nodes),
                    goal: moves.remove(&name),
                    min_in_sync: minimums.get(&name.0).and_then(|value| value.parse().ok()).unwrap_or(1),
                    name,
                });
            }
        }
        partitions.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(partitions)
    }

    /// Only the broker itself tells its settings.
    async fn visit(&self, id: i32, node: &mut NodeState) -> Result<(), Error> {
        let Some(address) = &node.address else { return Ok(()) };
        let ask = async {
            self.settings_of(&*self.connection(address).await?, BROKER_RESOURCE, vec![id.to_string()], CORDON).await
        };
        match R::before(R::now() + VISIT_TIMEOUT, ask).await {
            Some(Ok(cordon)) => node.is_cordoned = cordon.values().any(|folders| !folders.is_empty()),
            Some(Err(error)) if !error.is_retriable() => return Err(error),
            _ => node.is_up = false,
        }
        Ok(())
    }

    /// One setting of each of these topics or brokers, if it has a value.
    async fn settings_of(
        &self,
        connection: &Connection<R>,
        kind: i8,
        names: Vec<String>,
        setting: &'static str,
    ) -> Result<BTreeMap<String, String>, Error> {
        let resource = DescribeConfigsResource::default().with_resource_type(kind);
        let resource = resource.with_configuration_keys(Some(vec![setting.into()]));
        let resources = names.into_iter().map(|name| resource.clone().with_resource_name(name.into()));
        let request = describe_configs::Request(DescribeConfigsRequest::default().with_resources(resources.collect()));
        let mut values = BTreeMap::new();
        for mut result in connection.send(&request, self.attempt_deadline()).await?.0.results {
            if result.error_code != UnknownTopicOrPartition.code() {
                Error::check(result.error_code, result.error_message.as_ref())?;
            }
            let value = result.configs.pop().and_then(|config| config.value);
            values.extend(value.map(|value| (result.resource_name.to_string(), value.to_string())));
        }
        Ok(values)
    }
}
