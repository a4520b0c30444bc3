//! DeleteTopics, by name or by id (KIP-516).

use quoll_core::access::Operation::{Delete, Describe};
use quoll_core::ids::TopicId;
use quoll_core::metadata::{Change, Refusal};
use quoll_io::runtime::Runtime;
use quoll_shards::View;
use quoll_wire::ResponseError::{InvalidRequest, TopicDeletionDisabled};
use quoll_wire::messages::delete_topics_response::DeletableTopicResult;
use quoll_wire::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};

use super::Subject::{Cluster, Topic};
use super::throttle::OverQuota;
use super::{Client, deadline, mentions, text};

const FIRST_VERSION_WITH_QUOTA_ERROR: i16 = 5;

/// A topic as the request names it, and then as far as it is known.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Named {
    name: Option<TopicName>,
    id: TopicId,
}

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: DeleteTopicsRequest,
) -> DeleteTopicsResponse {
    let by_name = request.topic_names.into_iter().map(|name| Named { name: Some(name), id: TopicId::nil() });
    let named = by_name.chain(request.topics.into_iter().map(|topic| Named { name: topic.name, id: topic.topic_id }));
    let twice = || Refusal::new(InvalidRequest, "The request names this topic more than once.");

    // A name may have been given to a topic through another node only just now.
    let deadline = deadline::<R>(request.timeout_ms);
    let is_current = client.shard.catch_up(deadline).await;
    let (view, mut results, mut found) = (client.shard.view(), Vec::new(), Vec::new());
    for (mut named, count) in mentions(named) {
        let resolved = if !client.shard.settings().delete_topic_enable {
            let error = if version < 3 { InvalidRequest } else { TopicDeletionDisabled };
            Err(Refusal::new(error, "delete.topic.enable is false."))
        } else if !is_current {
            Err(Refusal::timed_out())
        } else if count > 1 {
            Err(twice())
        } else {
            resolve(client, &view, &mut named)
        };
        match resolved {
            Ok(topic) => found.push(topic),
            Err(refusal) => results.push(result(named, Err(refusal))),
        }
    }
    let (once, repeated): (Vec<_>, Vec<_>) = mentions(found).into_iter().partition(|(_, count)| *count == 1);
    results.extend(repeated.into_iter().map(|(topic, _)| result(topic, Err(twice()))));

    let changes = once.iter().map(|(topic, _)| Ok(Change::DeleteTopic(topic.id))).collect();
    let outcomes =
        client.change_partitions(changes, OverQuota::at(version, FIRST_VERSION_WITH_QUOTA_ERROR), deadline).await;
    results.extend(once.into_iter().zip(outcomes).map(|((topic, _), outcome)| result(topic, outcome.map(drop))));
    DeleteTopicsResponse::default().with_responses(results)
}

/// After a refusal, `named` has all that the client may know.
fn resolve<R: Runtime>(client: &Client<R>, view: &View, named: &mut Named) -> Result<Named, Refusal> {
    let demand = |operation, name: &str| {
        if client.may(Delete, Cluster) { Ok(()) } else { client.require_with_message(operation, Topic(name)) }
    };
    let topic = match (&named.name, named.id.is_nil()) {
        (Some(name), true) => demand(Describe, name).map(|()| view.topic(name))?,
        (None, false) => view.topic_with_id(named.id),
        _ => return Err(Refusal::new(InvalidRequest, "A topic is named either by its name or by its id.")),
    };
    let topic = &topic.map_err(|error| Refusal::new(error, "There is no such topic."))?.topic;
    let name = Some(text(&topic.name).into());
    if client.may(Describe, Topic(&topic.name)) {
        named.name.clone_from(&name);
    }
    demand(Delete, &topic.name).map(|()| Named { name, id: topic.id })
}

fn result(topic: Named, outcome: Result<(), Refusal>) -> DeletableTopicResult {
    let result = DeletableTopicResult::default().with_name(topic.name).with_topic_id(topic.id);
    match outcome {
        Ok(()) => result,
        Err(refusal) => result.with_error_code(refusal.code).with_error_message(Some(text(refusal.message))),
    }
}
