//! FindCoordinator, for several keys at once (KIP-699).

use std::slice;

use quoll_core::access::Operation::Describe;
use quoll_io::runtime::Runtime;
use quoll_shards::Internal;
use quoll_wire::ResponseError::{self, CoordinatorNotAvailable, InvalidRequest};
use quoll_wire::messages::find_coordinator_response::Coordinator;
use quoll_wire::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use quoll_wire::protocol::StrBytes;

use super::Client;
use super::Subject::{Group, TransactionalId};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const FIRST_VERSION_WITH_MANY_KEYS: i16 = 4;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let internal = match request.key_type {
        GROUP => Some(Internal::Offsets),
        TRANSACTION => Some(Internal::Transactions),
        _ => None,
    };
    let subject = |key| if request.key_type == GROUP { Group(key) } else { TransactionalId(key) };
    let keys = if version >= FIRST_VERSION_WITH_MANY_KEYS {
        &request.coordinator_keys[..]
    } else {
        slice::from_ref(&request.key)
    };
    if let Some(internal) = internal.filter(|_| keys.iter().any(|key| client.may(Describe, subject(key)))) {
        client.shard.create_if_missing(internal).await;
    }
    let find = |key| {
        let Some(internal) = internal else {
            return refused(InvalidRequest, "Quoll has no coordinator of this type.").with_key(StrBytes::clone(key));
        };
        let found = match client.require(Describe, subject(StrBytes::as_str(key))) {
            Ok(()) => locate(client, internal, key),
            Err(error) if version >= FIRST_VERSION_WITH_MANY_KEYS => refused(error, ""),
            Err(error) => refused(error, "Authorization failed."),
        };
        found.with_key(key.clone())
    };
    if version >= FIRST_VERSION_WITH_MANY_KEYS {
        return FindCoordinatorResponse::default().with_coordinators(keys.iter().map(find).collect());
    }
    let found = find(&request.key);
    FindCoordinatorResponse::default()
        .with_error_code(found.error_code)
        .with_error_message(found.error_message.filter(|_| found.error_code != 0).or(Some("NONE".into())))
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}

fn locate<R: Runtime>(client: &Client<R>, internal: Internal, key: &str) -> Coordinator {
    let shard = &client.shard;
    // A wrong guess only brings the client back, and no answer at all would keep it here.
    let guess = || shard.guess_coordinator(internal, key).filter(|_| client.keeps_asking());
    match shard
        .coordinator_of(internal, key)
        .or_else(guess)
        .and_then(|node| client.endpoint_of(shard.view().node(node)?))
    {
        Some(at) => Coordinator::default().with_node_id(at.node_id.into()).with_host(at.host).with_port(at.port),
        None => refused(CoordinatorNotAvailable, "The coordinator's partition has no leader."),
    }
}

fn refused(error: ResponseError, message: &'static str) -> Coordinator {
    let nowhere = Coordinator::default().with_node_id((-1).into()).with_port(-1);
    nowhere.with_error_code(error.code()).with_error_message(Some(message.into()))
}
