//! DescribeAcls. It answers from this node's copy of the metadata.

use quoll_core::access::Operation::Describe;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use quoll_wire::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::{Client, acls, text};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: DescribeAclsRequest,
) -> DescribeAclsResponse {
    let mut response = DescribeAclsResponse::default();
    if let Err(refusal) = acls::check_may(client, Describe) {
        return response.with_error_code(refusal.code).with_error_message(Some(text(refusal.message)));
    }
    let codes = [request.resource_type_filter, request.pattern_type_filter, request.operation, request.permission_type];
    let filter = acls::filter(codes, [&request.resource_name_filter, &request.principal_filter, &request.host_filter]);
    let view = client.shard.view();
    for acl in
        view.access().zip(filter.as_ref().ok()).into_iter().flat_map(|(access, filter)| access.acls.select(filter))
    {
        let (kind, pattern) = (acl.kind as i8, acl.pattern as i8);
        let described = AclDescription::default()
            .with_principal(text(acl.principal))
            .with_host(text(acl.host))
            .with_operation(acl.operation as i8)
            .with_permission_type(acl.permission as i8);
        match response.resources.last_mut() {
            Some(last)
                if (last.resource_type, last.pattern_type, &*last.resource_name) == (kind, pattern, &acl.name) =>
            {
                last.acls.push(described);
            }
            _ => {
                let resource = DescribeAclsResource::default().with_resource_type(kind).with_pattern_type(pattern);
                response.resources.push(resource.with_resource_name(text(acl.name)).with_acls(vec![described]));
            }
        }
        R::yield_if_needed().await;
    }
    response
}
