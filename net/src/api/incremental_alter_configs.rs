//! IncrementalAlterConfigs (KIP-339). The answer waits until this node acts on the new settings.

use quoll_core::metadata::Edit;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::incremental_alter_configs_request::AlterableConfig;
use quoll_wire::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use quoll_wire::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::resources::{Wanted, alter, value};
use super::{Client, verdict};

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let wanted = request.resources.iter().map(|resource| Wanted {
        kind: resource.resource_type,
        name: &resource.resource_name,
        edits: resource.configs.iter().map(|config| (&config.name, edit(config))).collect(),
    });
    let outcomes = alter(client, wanted.collect(), false, request.validate_only).await;
    let results = request.resources.into_iter().zip(outcomes).map(|(resource, outcome)| {
        let (code, message) = verdict(outcome);
        AlterConfigsResourceResponse::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
            .with_error_code(code)
            .with_error_message(message)
    });
    IncrementalAlterConfigsResponse::default().with_responses(results.collect())
}

fn edit(config: &AlterableConfig) -> Result<Edit, &'static str> {
    match config.config_operation {
        SET => value(&config.value).map(Edit::Set),
        DELETE => Ok(Edit::Delete),
        APPEND => value(&config.value).map(Edit::Append),
        SUBTRACT => value(&config.value).map(Edit::Subtract),
        _ => Err("has an unknown operation"),
    }
}
