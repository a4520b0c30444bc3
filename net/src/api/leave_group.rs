//! LeaveGroup, for several members at once from version 3 (KIP-345).

use quoll_core::access::Operation::Read;
use quoll_core::groups::Groups;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::leave_group_request::MemberIdentity;
use quoll_wire::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::Client;
use super::Subject::Group;

const FIRST_VERSION_WITH_MANY_MEMBERS: i16 = 3;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: LeaveGroupRequest,
) -> LeaveGroupResponse {
    let (id, has_many) = (request.group_id.0, version >= FIRST_VERSION_WITH_MANY_MEMBERS);
    let leavers =
        if has_many { request.members } else { vec![MemberIdentity::default().with_member_id(request.member_id)] };
    let left = async {
        client.require(Read, Group(&id))?;
        Groups::check_id(&id)?;
        client.shard.coordinate(&id.clone(), move |groups, turn| groups.leave(turn, &id, leavers)).await
    };
    match left.await {
        Ok(members) if has_many => LeaveGroupResponse::default().with_members(members),
        Ok(members) => LeaveGroupResponse::default().with_error_code(members[0].error_code),
        Err(error) => LeaveGroupResponse::default().with_error_code(error.code()),
    }
}
