//! ConsumerGroupHeartbeat (KIP-848). From version 1, members choose their own ids and may subscribe to a regex.

use quoll_io::runtime::Runtime;
use quoll_wire::messages::ConsumerGroupHeartbeatResponse;
use quoll_wire::request::{Malformed, Request};

use super::{Client, text};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    request: Request,
) -> Result<ConsumerGroupHeartbeatResponse, Malformed> {
    let refused = |code| ConsumerGroupHeartbeatResponse::default().with_error_code(code);
    Ok(match client.shard.consumer_heartbeat(request.decode()?, client.joiner(&request)).await {
        Ok(Ok(response)) => response,
        Ok(Err(refusal)) => refused(refusal.code).with_error_message(Some(text(refusal.message))),
        Err(error) => refused(error.code()),
    })
}
