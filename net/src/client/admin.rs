//! Creating, changing and deleting topics.

use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::ResponseError::{self, UnknownTopicId, UnknownTopicOrPartition};
use quoll_wire::describe_configs;
use quoll_wire::messages::create_partitions_request::CreatePartitionsTopic;
use quoll_wire::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use quoll_wire::messages::delete_topics_request::DeleteTopicState;
use quoll_wire::messages::describe_configs_request::DescribeConfigsResource;
use quoll_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use quoll_wire::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeConfigsRequest,
    IncrementalAlterConfigsRequest, InitProducerIdRequest,
};

use super::cluster::{ms_until, topic_name};
use super::{Cluster, Error, Target};

pub(super) const TOPIC_RESOURCE: i8 = 2;
pub(super) const BROKER_RESOURCE: i8 = 4;
const SET_ON_TOPIC: i8 = 1;
pub(super) const SET: i8 = 0;
pub(super) const DELETE: i8 = 1;

#[derive(Clone, Debug)]
pub struct NewTopic {
    pub name: String,
    pub partitions: i32,
    /// `None` leaves it to the broker.
    pub replication_factor: Option<i16>,
    pub settings: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub name: String,
    /// `None` if it is unset or secret.
    pub value: Option<String>,
    pub is_inherited: bool,
}

/// Takes `KEY=VALUE`, as a user types it.
pub fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

impl<R: Runtime> Cluster<R> {
    /// If the answer to one attempt is lost, the next may fail with `TopicAlreadyExists`.
    pub async fn create_topic(&self, topic: &NewTopic, deadline: Instant) -> Result<(), Error> {
        let settings =
            topic.settings.iter().cloned().map(|(name, value)| {
                CreatableTopicConfig::default().with_name(name.into()).with_value(Some(value.into()))
            });
        let topic = CreatableTopic::default()
            .with_name(topic_name(&topic.name))
            .with_num_partitions(topic.partitions)
            .with_replication_factor(topic.replication_factor.unwrap_or(-1))
            .with_configs(settings.collect());
        let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(ms_until::<R>(deadline));
        self.retry(Target::Controller, deadline, async |connection| {
            let result = connection.send(&request, deadline).await?.topics.pop();
            let result = result.ok_or(ResponseError::UnknownServerError)?;
            Error::check(result.error_code, result.error_message.as_ref())
        })
        .await
    }

    /// Succeeds if the topic is gone already. If its id is known, a later topic of the same name is spared.
    pub async fn delete_topic(&self, name: &str, deadline: Instant) -> Result<(), Error> {
        let (id, name) = (self.topic(name).map(|topic| topic.id).unwrap_or_default(), topic_name(name));
        let topic = DeleteTopicState::default().with_topic_id(id).with_name(id.is_nil().then(|| name.clone()));
        self.retry(Target::Controller, deadline, async |connection| {
            let request = DeleteTopicsRequest::default().with_timeout_ms(ms_until::<R>(deadline));
            let request = match connection.version::<DeleteTopicsRequest>()? {
                6.. => request.with_topics(vec![topic.clone()]),
                _ => request.with_topic_names(vec![name.clone()]),
            };
            let result = connection.send(&request, deadline).await?.responses.pop();
            let result = result.ok_or(ResponseError::UnknownServerError)?;
            match Error::check(result.error_code, result.error_message.as_ref()) {
                Err(error) if matches!(error.code(), Some(UnknownTopicOrPartition | UnknownTopicId)) => Ok(()),
                outcome => outcome,
            }
        })
        .await
    }

    /// Sorted by name.
    pub async fn topic_settings(&self, name: &str, deadline: Instant) -> Result<Vec<Setting>, Error> {
        let topic = DescribeConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(name.to_owned().into())
            .with_configuration_keys(None);
        let request = describe_configs::Request(DescribeConfigsRequest::default().with_resources(vec![topic]));
        self.retry(Target::AnyBroker, deadline, async |connection| {
            let result = connection.send(&request, self.attempt_deadline()).await?.0.results.pop();
            let mut result = result.ok_or(ResponseError::UnknownServerError)?;
            Error::check(result.error_code, result.error_message.as_ref())?;
            result.configs.sort_by(|left, right| left.name.cmp(&right.name));
            let settings = result.configs.iter().map(|config| Setting {
                name: config.name.to_string(),
                value: config.value.as_ref().map(ToString::to_string),
                is_inherited: config.config_source != SET_ON_TOPIC,
            });
            Ok(settings.collect())
        })
        .await
    }

    /// An edit without a value makes the topic inherit that setting again.
    pub async fn configure_topic(
        &self,
        name: &str,
        edits: &[(String, Option<String>)],
        validate_only: bool,
        deadline: Instant,
    ) -> Result<(), Error> {
        let edits = edits.iter().cloned().map(|(name, value)| {
            AlterableConfig::default()
                .with_name(name.into())
                .with_config_operation(if value.is_some() { SET } else { DELETE })
                .with_value(value.map(Into::into))
        });
        let topic = AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(name.to_owned().into())
            .with_configs(edits.collect());
        let request =
            IncrementalAlterConfigsRequest::default().with_resources(vec![topic]).with_validate_only(validate_only);
        self.retry(Target::Controller, deadline, async |connection| {
            let result = connection.send(&request, deadline).await?.responses.pop();
            let result = result.ok_or(ResponseError::UnknownServerError)?;
            Error::check(result.error_code, result.error_message.as_ref())
        })
        .await
    }

    /// If the answer to one attempt is lost, the next may fail with `InvalidPartitions`.
    pub async fn grow_topic(&self, name: &str, total: i32, deadline: Instant) -> Result<(), Error> {
        let topic =
            CreatePartitionsTopic::default().with_name(topic_name(name)).with_count(total).with_assignments(None);
        let request =
            CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(ms_until::<R>(deadline));
        self.retry(Target::Controller, deadline, async |connection| {
            let result = connection.send(&request, deadline).await?.results.pop();
            let result = result.ok_or(ResponseError::UnknownServerError)?;
            Error::check(result.error_code, result.error_message.as_ref())
        })
        .await
    }

    /// An id and epoch for an idempotent producer.
    pub async fn new_producer_id(&self, deadline: Instant) -> Result<(i64, i16), Error> {
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        let response = self.ask(Target::AnyBroker, &request, deadline, |response| response.error_code).await?;
        Ok((response.producer_id.0, response.producer_epoch))
    }
}
