//! ListGroups, with filters by state (KIP-518) and type. Each broker lists its own groups, and clients merge them.

use std::collections::BTreeSet;

use quoll_core::access::Operation::Describe;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::{ListGroupsRequest, ListGroupsResponse};
use quoll_wire::protocol::StrBytes;

use super::Client;
use super::Subject::{Cluster, Group};

pub(super) async fn answer<R: Runtime>(client: &Client<R>, _: i16, request: ListGroupsRequest) -> ListGroupsResponse {
    let (has_state, has_type) = (filter(&request.states_filter), filter(&request.types_filter));
    match client.shard.list_groups().await {
        Ok(mut groups) => {
            groups.retain(|group| has_state(&group.group_state) && has_type(&group.group_type));
            if !client.may(Describe, Cluster) {
                groups.retain(|group| client.may(Describe, Group(&group.group_id)));
            }
            ListGroupsResponse::default().with_groups(groups)
        }
        Err(error) => ListGroupsResponse::default().with_error_code(error.code()),
    }
}

fn filter(wanted: &[StrBytes]) -> impl Fn(&str) -> bool {
    let wanted: BTreeSet<_> = wanted.iter().map(|name| name.trim().to_lowercase()).collect();
    move |name| wanted.is_empty() || wanted.contains(&name.to_lowercase())
}
