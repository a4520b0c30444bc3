//! CreateAcls. The valid ones take effect together, and the answer waits until this node enforces them.

use quoll_core::access::{Acl, Kind, Operation, Pattern, Permission};
use quoll_core::metadata::{AccessChange, Change, Refusal};
use quoll_io::runtime::Runtime;
use quoll_wire::messages::create_acls_request::AclCreation;
use quoll_wire::messages::create_acls_response::AclCreationResult;
use quoll_wire::messages::{CreateAclsRequest, CreateAclsResponse};

use super::acls::{check_may, known};
use super::{ALTER_TIMEOUT, Client, check_count, text};

pub(super) async fn answer<R: Runtime>(client: &Client<R>, _: i16, request: CreateAclsRequest) -> CreateAclsResponse {
    let allowed = check_may(client, Operation::Alter).and(check_count(request.creations.len()));
    let parsed =
        Vec::from_iter(request.creations.iter().map(|creation| allowed.clone().and_then(|()| parse(creation))));
    let valid = Some(Vec::from_iter(parsed.iter().flatten().cloned())).filter(|valid| !valid.is_empty());
    let changes = Vec::from_iter(valid.map(|valid| Ok(Change::Access(AccessChange::CreateAcls(valid)))));
    let failure = client.change_each(changes, R::now() + ALTER_TIMEOUT).await.pop().and_then(Result::err);
    let results = parsed.into_iter().map(|parsed| match parsed.err().or_else(|| failure.clone()) {
        None => AclCreationResult::default(),
        Some(refusal) => {
            AclCreationResult::default().with_error_code(refusal.code).with_error_message(Some(text(refusal.message)))
        }
    });
    CreateAclsResponse::default().with_results(results.collect())
}

fn parse(creation: &AclCreation) -> Result<Acl, Refusal> {
    let acl = Acl {
        kind: known("resource type", creation.resource_type, Kind::from_code)?,
        pattern: known("pattern type", creation.resource_pattern_type, Pattern::from_code)?,
        name: creation.resource_name.to_string(),
        principal: creation.principal.to_string(),
        host: creation.host.to_string(),
        operation: known("operation", creation.operation, Operation::from_code)?,
        permission: known("permission", creation.permission_type, Permission::from_code)?,
    };
    acl.check().map(|()| acl)
}
