//! FindCoordinator, for several keys at once (KIP-699). Only groups have one.

use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{self, CoordinatorNotAvailable, InvalidRequest, TransactionalIdAuthorizationFailed};
use quoll_wire::messages::find_coordinator_response::Coordinator;
use quoll_wire::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use quoll_wire::protocol::StrBytes;

use super::Client;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const FIRST_VERSION_WITH_MANY_KEYS: i16 = 4;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    if request.key_type == GROUP {
        client.shard.create_offsets_topic_if_missing().await;
    }
    let find = |key: StrBytes| {
        let found = match request.key_type {
            GROUP => of_group(client, &key),
            // Producers would retry any other error until they time out.
            TRANSACTION => refused(TransactionalIdAuthorizationFailed, "This release of Quoll has no transactions."),
            _ => refused(InvalidRequest, "Quoll has no coordinator of this type."),
        };
        found.with_key(key)
    };
    if version >= FIRST_VERSION_WITH_MANY_KEYS {
        return FindCoordinatorResponse::default()
            .with_coordinators(request.coordinator_keys.into_iter().map(find).collect());
    }
    let found = find(request.key);
    FindCoordinatorResponse::default()
        .with_error_code(found.error_code)
        .with_error_message(found.error_message.filter(|_| found.error_code != 0).or(Some("NONE".into())))
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}

fn of_group<R: Runtime>(client: &Client<R>, group: &str) -> Coordinator {
    match client.shard.coordinator_of(group).and_then(|node| client.endpoint_of(client.shard.view().node(node)?)) {
        Some(at) => Coordinator::default().with_node_id(at.node_id.into()).with_host(at.host).with_port(at.port),
        None => refused(CoordinatorNotAvailable, "The group's partition of __consumer_offsets has no leader."),
    }
}

fn refused(error: ResponseError, message: &'static str) -> Coordinator {
    let nowhere = Coordinator::default().with_node_id((-1).into()).with_port(-1);
    nowhere.with_error_code(error.code()).with_error_message(Some(message.into()))
}
