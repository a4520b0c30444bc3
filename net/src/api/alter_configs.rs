//! AlterConfigs, which replaces all of a resource's settings.

use quoll_core::metadata::Edit;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::alter_configs_response::AlterConfigsResourceResponse;
use quoll_wire::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::resources::{Wanted, alter, value};
use super::{Client, verdict};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: AlterConfigsRequest,
) -> AlterConfigsResponse {
    let wanted = request.resources.iter().map(|resource| Wanted {
        kind: resource.resource_type,
        name: &resource.resource_name,
        edits: resource.configs.iter().map(|config| (&config.name, value(&config.value).map(Edit::Set))).collect(),
    });
    let outcomes = alter(client, wanted.collect(), true, request.validate_only).await;
    let results = request.resources.into_iter().zip(outcomes).map(|(resource, outcome)| {
        let (code, message) = verdict(outcome);
        AlterConfigsResourceResponse::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
            .with_error_code(code)
            .with_error_message(message)
    });
    AlterConfigsResponse::default().with_responses(results.collect())
}
