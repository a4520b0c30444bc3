//! DescribeGroups, for classic groups.

use quoll_core::access::Operation::Describe;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::GroupIdNotFound;
use quoll_wire::messages::describe_groups_response::DescribedGroup;
use quoll_wire::messages::{DescribeGroupsRequest, DescribeGroupsResponse, GroupId};

use super::Subject::Group;
use super::{Client, for_each_id};

const FIRST_VERSION_WITH_GROUP_NOT_FOUND: i16 = 6;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    let describe = async |id: GroupId, ()| {
        let (asked, dead) = (id.clone(), || DescribedGroup::default().with_group_state("Dead".into()));
        let described = async {
            client.require(Describe, Group(&id))?;
            client.shard.coordinate(&id, move |groups, _| groups.describe(&asked)).await?
        };
        let mut group = match described.await {
            Ok(group) => group,
            Err(GroupIdNotFound) if version < FIRST_VERSION_WITH_GROUP_NOT_FOUND => dead(),
            Err(error @ GroupIdNotFound) => {
                dead().with_error_code(error.code()).with_error_message(Some("There is no such classic group.".into()))
            }
            Err(error) => DescribedGroup::default().with_error_code(error.code()),
        };
        if request.include_authorized_operations && group.error_code == 0 {
            group.authorized_operations = client.operation_bits(Group(&id));
        }
        group.with_group_id(id)
    };
    let asked = request.groups.iter().map(|id| (id.clone(), ()));
    DescribeGroupsResponse::default().with_groups(for_each_id(asked, describe).await)
}
