//! Heartbeat, for the members of classic groups.

use quoll_core::access::Operation::Read;
use quoll_core::groups::{Groups, code_of};
use quoll_io::runtime::Runtime;
use quoll_wire::messages::{HeartbeatRequest, HeartbeatResponse};

use super::Client;
use super::Subject::Group;

pub(super) async fn answer<R: Runtime>(client: &Client<R>, _: i16, request: HeartbeatRequest) -> HeartbeatResponse {
    let heard = async {
        client.require(Read, Group(&request.group_id))?;
        Groups::check_id(&request.group_id)?;
        client.shard.heartbeat(request).await
    };
    HeartbeatResponse::default().with_error_code(code_of(heard.await))
}
