//! What the APIs for ACLs have in common.

use quoll_core::access::{Filter, Kind, Operation, Pattern, Permission};
use quoll_core::metadata::Refusal;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{InvalidRequest, SecurityDisabled};
use quoll_wire::protocol::StrBytes;

use super::Client;
use super::Subject::Cluster;

const ANY: i8 = 1;
/// In the place of a pattern type.
const MATCH: i8 = 2;

pub(super) fn check_may<R: Runtime>(client: &Client<R>, operation: Operation) -> Result<(), Refusal> {
    client.require_with_message(operation, Cluster)?;
    let is_on = client.shard.settings().security.authorizer.is_some();
    is_on.then_some(()).ok_or_else(|| Refusal::new(SecurityDisabled, "This node has no authorizer.class.name."))
}

pub(super) fn known<T>(what: &str, code: i8, from_code: fn(i8) -> Option<T>) -> Result<T, Refusal> {
    from_code(code).ok_or_else(|| Refusal::new(InvalidRequest, format!("No ACL has the {what} {code}.")))
}

/// The codes are those of the resource type, the pattern type, the operation and the permission.
pub(super) fn filter(codes: [i8; 4], [name, principal, host]: [&Option<StrBytes>; 3]) -> Result<Filter, Refusal> {
    fn wanted<T>(what: &str, code: i8, from_code: fn(i8) -> Option<T>) -> Result<Option<T>, Refusal> {
        (code != ANY).then(|| known(what, code, from_code)).transpose()
    }
    let ([kind, pattern, operation, permission], copy) =
        (codes, |text: &Option<StrBytes>| text.as_deref().map(str::to_owned));
    Ok(Filter {
        kind: wanted("resource type", kind, Kind::from_code)?,
        pattern: wanted("pattern type", if pattern == MATCH { ANY } else { pattern }, Pattern::from_code)?,
        name: copy(name),
        finds_applicable: pattern == MATCH,
        principal: copy(principal),
        host: copy(host),
        operation: wanted("operation", operation, Operation::from_code)?,
        permission: wanted("permission", permission, Permission::from_code)?,
    })
}
