//! DeleteGroups, which deletes their offsets too.

use quoll_core::access::Operation::Delete;
use quoll_core::groups::code_of;
use quoll_core::settings::quote;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::delete_groups_response::DeletableGroupResult;
use quoll_wire::messages::{DeleteGroupsRequest, DeleteGroupsResponse, GroupId};

use super::Subject::Group;
use super::{Client, for_each_id};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: DeleteGroupsRequest,
) -> DeleteGroupsResponse {
    let delete = async |id: GroupId, ()| {
        let asked = id.clone();
        let deleted = async {
            client.require(Delete, Group(&id))?;
            client.shard.coordinate(&id, move |groups, turn| groups.delete(turn, &asked)).await?
        };
        let deleted = deleted.await.inspect(|()| client.audit(format_args!("has deleted group {}", quote(&id))));
        DeletableGroupResult::default().with_group_id(id).with_error_code(code_of(deleted))
    };
    let asked = request.groups_names.into_iter().map(|id| (id, ()));
    DeleteGroupsResponse::default().with_results(for_each_id(asked, delete).await)
}
