//! SyncGroup. The answer waits for the leader's assignment, and for that to be committed.

use quoll_core::access::Operation::Read;
use quoll_core::groups::{Answer, Groups};
use quoll_io::runtime::Runtime;
use quoll_wire::messages::{SyncGroupRequest, SyncGroupResponse};
use quoll_wire::request::{Malformed, Request};

use super::Client;
use super::Subject::Group;

pub(super) async fn answer<R: Runtime>(client: &Client<R>, request: Request) -> Result<SyncGroupResponse, Malformed> {
    let body = request.decode::<SyncGroupRequest>()?;
    // Nothing may keep the frame while the answer waits, since no budget counts it.
    let group = body.group_id.to_string();
    drop(request);
    let answer = async {
        client.require(Read, Group(&group))?;
        Groups::check_id(&group)?;
        client.shard.coordinate_later(&group, move |groups, turn, ticket| groups.sync(turn, ticket, &body)).await
    };
    Ok(match answer.await {
        Ok(Answer::Synced(response)) => response,
        Ok(other) => unreachable!("a sync was answered with {other:?}"),
        Err(error) => SyncGroupResponse::default().with_error_code(error.code()),
    })
}
