//! The requests that set a client's work up and clear it away.

use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::ResponseError;
use quoll_wire::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use quoll_wire::messages::delete_topics_request::DeleteTopicState;
use quoll_wire::messages::{CreateTopicsRequest, DeleteTopicsRequest, InitProducerIdRequest, TopicName};

use super::{Cluster, Error, Target};

#[derive(Clone, Debug)]
pub struct NewTopic {
    pub name: String,
    pub partitions: i32,
    /// `None` leaves it to the broker.
    pub replication_factor: Option<i16>,
    pub settings: Vec<(String, String)>,
}

impl<R: Runtime> Cluster<R> {
    /// If the answer to one attempt is lost, the next may fail with `TopicAlreadyExists`.
    pub async fn create_topic(&self, topic: &NewTopic, deadline: Instant) -> Result<(), Error> {
        let settings =
            topic.settings.iter().cloned().map(|(name, value)| {
                CreatableTopicConfig::default().with_name(name.into()).with_value(Some(value.into()))
            });
        let topic = CreatableTopic::default()
            .with_name(TopicName(topic.name.clone().into()))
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

    /// Succeeds if the topic is gone already.
    pub async fn delete_topic(&self, name: &str, deadline: Instant) -> Result<(), Error> {
        let name = TopicName(name.to_owned().into());
        self.retry(Target::Controller, deadline, async |connection| {
            let request = DeleteTopicsRequest::default().with_timeout_ms(ms_until::<R>(deadline));
            let request = match connection.version::<DeleteTopicsRequest>()? {
                6.. => request.with_topics(vec![DeleteTopicState::default().with_name(Some(name.clone()))]),
                _ => request.with_topic_names(vec![name.clone()]),
            };
            let result = connection.send(&request, deadline).await?.responses.pop();
            let result = result.ok_or(ResponseError::UnknownServerError)?;
            match Error::check(result.error_code, result.error_message.as_ref()) {
                Err(error) if error.code() == Some(ResponseError::UnknownTopicOrPartition) => Ok(()),
                outcome => outcome,
            }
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

fn ms_until<R: Runtime>(deadline: Instant) -> i32 {
    (deadline - R::now()).as_millis().try_into().unwrap_or(i32::MAX)
}
