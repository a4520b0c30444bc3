//! IncrementalAlterConfigs (KIP-339). The answer waits until this node acts on the new settings.

use quoll_core::metadata::Edit;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::incremental_alter_configs_request::AlterableConfig;
use quoll_wire::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use quoll_wire::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::Client;
use super::resources::{alter_each, value};

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    IncrementalAlterConfigsResponse::default().with_responses(alter_each!(client, request, edit, replaces_all: false))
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
