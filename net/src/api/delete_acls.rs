//! DeleteAcls. All that the filters match go together, and the answer waits until this node has dropped them.

use quoll_core::access::{Acl, Operation};
use quoll_core::metadata::{AccessChange, Change, Outcome};
use quoll_io::runtime::Runtime;
use quoll_wire::messages::delete_acls_request::DeleteAclsFilter;
use quoll_wire::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use quoll_wire::messages::{DeleteAclsRequest, DeleteAclsResponse};

use super::{ALTER_TIMEOUT, Client, acls, check_count, text};

pub(super) async fn answer<R: Runtime>(client: &Client<R>, _: i16, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let allowed = acls::check_may(client, Operation::Alter).and(check_count(request.filters.len()));
    let parse = |filter: &DeleteAclsFilter| {
        allowed.clone()?;
        let codes = [filter.resource_type_filter, filter.pattern_type_filter, filter.operation, filter.permission_type];
        acls::filter(codes, [&filter.resource_name_filter, &filter.principal_filter, &filter.host_filter])
    };
    let parsed = Vec::from_iter(request.filters.iter().map(parse));
    let valid = Some(Vec::from_iter(parsed.iter().flatten().cloned())).filter(|valid| !valid.is_empty());
    let changes = Vec::from_iter(valid.map(|valid| Ok(Change::Access(AccessChange::DeleteAcls(valid)))));
    let (mut matches, failure) = match client.change_each(changes, R::now() + ALTER_TIMEOUT).await.pop() {
        Some(Ok(Outcome::DeletedAcls(matches))) => (matches.into_iter(), None),
        other => (Vec::new().into_iter(), other.and_then(Result::err)),
    };
    let results = parsed.into_iter().map(|parsed| {
        let result = DeleteAclsFilterResult::default().with_error_message(None);
        match parsed.err().or_else(|| failure.clone()) {
            None => result.with_matching_acls(matches.next().iter().flatten().map(describe).collect()),
            Some(refusal) => result.with_error_code(refusal.code).with_error_message(Some(text(refusal.message))),
        }
    });
    DeleteAclsResponse::default().with_filter_results(results.collect())
}

fn describe(acl: &Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(acl.kind as i8)
        .with_pattern_type(acl.pattern as i8)
        .with_resource_name(text(&acl.name))
        .with_principal(text(&acl.principal))
        .with_host(text(&acl.host))
        .with_operation(acl.operation as i8)
        .with_permission_type(acl.permission as i8)
}
