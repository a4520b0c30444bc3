//! Moving replicas, and changing the cluster's voters and nodes. Each request does no harm if it is repeated.

use quoll_core::settings::{CORDON, MOVE_RATE};
use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::ResponseError::{
    self, BrokerIdNotRegistered, DuplicateVoter, NoReassignmentInProgress, UnknownServerError, UnknownTopicOrPartition,
    VoterNotFound,
};
use quoll_wire::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use quoll_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use quoll_wire::messages::{
    AddRaftVoterRequest, AlterPartitionReassignmentsRequest, BrokerId, IncrementalAlterConfigsRequest,
    RemoveRaftVoterRequest, UnregisterBrokerRequest,
};
use quoll_wire::protocol::StrBytes;

use super::admin::{BROKER_RESOURCE, DELETE, SET};
use super::cluster::{ms_until, topic_name};
use super::{Cluster, Connection, Error, NodeState, Target, TopicPartition};

impl<R: Runtime> Cluster<R> {
    /// Begins moves, or without replicas takes them back. Partitions that are gone are passed over.
    pub async fn reassign(&self, moves: &[(TopicPartition, Option<Vec<i32>>)], deadline: Instant) -> Result<(), Error> {
        let topics = moves.chunk_by(|((left, _), _), ((right, _), _)| left == right).map(|moves| {
            let partitions = moves.iter().map(|((_, index), replicas)| {
                let replicas = replicas.as_ref().map(|ids| ids.iter().copied().map(BrokerId).collect());
                ReassignablePartition::default().with_partition_index(*index as i32).with_replicas(replicas)
            });
            ReassignableTopic::default().with_name(topic_name(&moves[0].0.0)).with_partitions(partitions.collect())
        });
        let request = AlterPartitionReassignmentsRequest::default().with_topics(topics.collect());
        self.retry(Target::Controller, deadline, async |connection| {
            let told = connection.send(&request.clone().with_timeout_ms(ms_until::<R>(deadline)), deadline).await?;
            Error::check(told.error_code, told.error_message.as_ref())?;
            for topic in &told.responses {
                for one in &topic.partitions {
                    let named =
                        |reason: &StrBytes| format!("{}-{}: {reason}", &*topic.name, one.partition_index).into();
                    let harmless = [UnknownTopicOrPartition, NoReassignmentInProgress];
                    check_apart_from(&harmless, one.error_code, one.error_message.as_ref().map(named))?;
                }
            }
            Ok(())
        })
        .await
    }

    /// For all moves from now on. `None` lifts the limit.
    pub async fn limit_moves(&self, bytes_per_second: Option<u64>, deadline: Instant) -> Result<(), Error> {
        let value = bytes_per_second.map(|rate| rate.to_string());
        self.retry(Target::Controller, deadline, async |broker| {
            configure(broker, "", MOVE_RATE, &value, deadline).await
        })
        .await
    }

    /// Only the broker itself takes this, so it must be up.
    pub async fn cordon(&self, id: i32, node: &NodeState, is_on: bool, deadline: Instant) -> Result<(), Error> {
        let Some(address) = &node.address else { return Ok(()) };
        let folders = is_on.then(|| "*".to_owned());
        configure(&*self.connection(address).await?, &id.to_string(), CORDON, &folders, deadline).await
    }

    pub async fn add_voter(&self, id: i32, node: &NodeState, deadline: Instant) -> Result<(), Error> {
        let request = AddRaftVoterRequest::default().with_cluster_id(None);
        let request = request.with_voter_id(id).with_voter_directory_id(node.folder);
        self.retry(Target::Controller, deadline, async |connection| {
            let told = connection.send(&request.clone().with_timeout_ms(ms_until::<R>(deadline)), deadline).await?;
            check_apart_from(&[DuplicateVoter], told.error_code, told.error_message)
        })
        .await
    }

    pub async fn remove_voter(&self, id: i32, node: &NodeState, deadline: Instant) -> Result<(), Error> {
        let request = RemoveRaftVoterRequest::default().with_cluster_id(None);
        let request = request.with_voter_id(id).with_voter_directory_id(node.folder);
        self.retry(Target::Controller, deadline, async |connection| {
            let told = connection.send(&request, deadline).await?;
            check_apart_from(&[VoterNotFound], told.error_code, told.error_message)
        })
        .await
    }

    /// Fails with `PolicyViolation` while the node is running.
    pub async fn unregister(&self, id: i32, deadline: Instant) -> Result<(), Error> {
        let request = UnregisterBrokerRequest::default().with_broker_id(BrokerId(id));
        self.retry(Target::Controller, deadline, async |connection| {
            let told = connection.send(&request, deadline).await?;
            check_apart_from(&[BrokerIdNotRegistered], told.error_code, told.error_message)
        })
        .await
    }
}

/// An empty `broker` stands for all.
async fn configure<R: Runtime>(
    connection: &Connection<R>,
    broker: &str,
    name: &'static str,
    value: &Option<String>,
    deadline: Instant,
) -> Result<(), Error> {
    let edit = AlterableConfig::default().with_name(name.into()).with_value(value.clone().map(Into::into));
    let resource = AlterConfigsResource::default()
        .with_resource_type(BROKER_RESOURCE)
        .with_resource_name(broker.to_owned().into())
        .with_configs(vec![edit.with_config_operation(if value.is_some() { SET } else { DELETE })]);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    let result = connection.send(&request, deadline).await?.responses.pop().ok_or(UnknownServerError)?;
    Error::check(result.error_code, result.error_message.as_ref())
}

fn check_apart_from(harmless: &[ResponseError], code: i16, message: Option<StrBytes>) -> Result<(), Error> {
    if harmless.iter().any(|error| error.code() == code) { Ok(()) } else { Error::check(code, message.as_ref()) }
}
