//! AlterConfigs, which replaces all of a resource's settings.

use quoll_core::metadata::Edit;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::alter_configs_request::AlterableConfig;
use quoll_wire::messages::alter_configs_response::AlterConfigsResourceResponse;
use quoll_wire::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::Client;
use super::resources::{alter_each, value};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: AlterConfigsRequest,
) -> AlterConfigsResponse {
    let edit = |config: &AlterableConfig| value(&config.value).map(Edit::Set);
    AlterConfigsResponse::default().with_responses(alter_each!(client, request, edit, replaces_all: true))
}
