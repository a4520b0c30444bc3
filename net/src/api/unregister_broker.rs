//! UnregisterBroker, for a node of either role. Unlike Kafka, it refuses one that is running or still holds anything.

use quoll_core::ids::NodeId;
use quoll_core::metadata::Change;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use super::{ALTER_TIMEOUT, Client, verdict};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: UnregisterBrokerRequest,
) -> UnregisterBrokerResponse {
    let change = Change::Unregister(NodeId(request.broker_id.0));
    let (code, message) = verdict(client.change_members(None, change, R::now() + ALTER_TIMEOUT).await);
    UnregisterBrokerResponse::default().with_error_code(code).with_error_message(message)
}
