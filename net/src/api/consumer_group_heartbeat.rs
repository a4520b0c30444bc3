//! ConsumerGroupHeartbeat (KIP-848). From version 1, members choose their own ids and may subscribe to a regex.

use quoll_core::access::Operation::{Describe, Read};
use quoll_io::runtime::Runtime;
use quoll_wire::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use quoll_wire::request::{Malformed, Request};

use super::Subject::{Group, Topic};
use super::{Client, text};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    request: Request,
) -> Result<ConsumerGroupHeartbeatResponse, Malformed> {
    let refused = |code| ConsumerGroupHeartbeatResponse::default().with_error_code(code);
    let body = request.decode::<ConsumerGroupHeartbeatRequest>()?;
    let mut topics = body.subscribed_topic_names.iter().flatten();
    let allowed = client.require(Read, Group(&body.group_id));
    if let Err(error) = allowed.and_then(|()| topics.try_for_each(|name| client.require(Describe, Topic(name)))) {
        return Ok(refused(error.code()));
    }
    Ok(match client.shard.consumer_heartbeat(body, client.joiner(&request)).await {
        Ok(Ok(response)) => response,
        Ok(Err(refusal)) => refused(refusal.code).with_error_message(Some(text(refusal.message))),
        Err(error) => refused(error.code()),
    })
}
