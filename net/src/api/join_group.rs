//! JoinGroup, with static members (KIP-345). The answer waits for the other members.

use quoll_core::access::Operation::Read;
use quoll_core::groups::{Answer, Groups};
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError;
use quoll_wire::messages::{JoinGroupRequest, JoinGroupResponse};
use quoll_wire::request::{Malformed, Request};

use super::Client;
use super::Subject::Group;

const FIRST_VERSION_WITH_NULL_PROTOCOL: i16 = 7;

pub(super) async fn answer<R: Runtime>(client: &Client<R>, request: Request) -> Result<JoinGroupResponse, Malformed> {
    let (version, body) = (request.head.version, request.decode::<JoinGroupRequest>()?);
    let joiner = client.joiner(&request);
    // Nothing may keep the frame while the answer waits, since no budget counts it.
    let group = body.group_id.to_string();
    drop(request);
    let refused = |error: ResponseError| JoinGroupResponse::default().with_error_code(error.code());
    let answer = match client.require(Read, Group(&group)).map(|()| Groups::check_id(&group)) {
        Ok(Ok(())) => {
            client
                .shard
                .coordinate_later(&group, move |groups, turn, ticket| groups.join(turn, ticket, &body, &joiner))
                .await
        }
        Ok(Err(error)) => Ok(Answer::Joined(refused(error).with_member_id(body.member_id))),
        Err(error) => Err(error),
    };
    let mut response = match answer {
        Ok(Answer::Joined(response)) => response,
        Ok(other) => unreachable!("a join was answered with {other:?}"),
        Err(error) => refused(error),
    };
    if response.error_code != 0 && version >= FIRST_VERSION_WITH_NULL_PROTOCOL {
        response.protocol_name = None;
    }
    Ok(response)
}
