//! ConsumerGroupDescribe (KIP-848). A classic group is not found, which makes clients ask DescribeGroups.

use quoll_core::access::Operation::Describe;
use quoll_core::groups::Groups;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{GroupIdNotFound, TopicAuthorizationFailed};
use quoll_wire::messages::consumer_group_describe_response::DescribedGroup;
use quoll_wire::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, GroupId};

use super::Subject::{Group, Topic};
use super::{Client, for_each_id};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let describe = async |id: GroupId, ()| {
        let asked = id.clone();
        let described = async {
            client.require(Describe, Group(&id))?;
            Groups::check_id(&id)?;
            client.shard.coordinate(&id, move |groups, turn| groups.describe_consumer_group(turn, &asked)).await?
        };
        let group = match described.await {
            Ok(group) if has_hidden_topic(client, &group) => DescribedGroup::default()
                .with_error_code(TopicAuthorizationFailed.code())
                .with_error_message(Some("The group reads a topic that this client may not describe.".into())),
            Ok(group) if request.include_authorized_operations => {
                group.with_authorized_operations(client.operation_bits(Group(&id)))
            }
            Ok(group) => group,
            Err(error) => DescribedGroup::default()
                .with_error_code(error.code())
                .with_error_message((error == GroupIdNotFound).then(|| "There is no such consumer group.".into())),
        };
        group.with_group_id(id)
    };
    let asked = request.group_ids.iter().map(|id| (id.clone(), ()));
    ConsumerGroupDescribeResponse::default().with_groups(for_each_id(asked, describe).await)
}

fn has_hidden_topic<R: Runtime>(client: &Client<R>, group: &DescribedGroup) -> bool {
    let assignments = group.members.iter().flat_map(|member| [&member.assignment, &member.target_assignment]);
    assignments.flat_map(|it| &it.topic_partitions).any(|it| client.require(Describe, Topic(&it.topic_name)).is_err())
}
