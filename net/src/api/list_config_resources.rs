//! ListConfigResources (KIP-1142). Version 0 asks only for client metrics, of which we have none.

use quoll_core::access::Operation::DescribeConfigs;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError;
use quoll_wire::messages::list_config_resources_response::ConfigResource;
use quoll_wire::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::Subject::Cluster;
use super::resources::{BROKER, OTHER_KINDS, TOPIC};
use super::{Client, text};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: ListConfigResourcesRequest,
) -> ListConfigResourcesResponse {
    let (view, kinds) = (client.shard.view(), &request.resource_types);
    let mut response = ListConfigResourcesResponse::default();
    if let Err(error) = client.require(DescribeConfigs, Cluster) {
        return response.with_error_code(error.code());
    } else if kinds.iter().any(|kind| ![TOPIC, BROKER].contains(kind) && !OTHER_KINDS.contains(kind)) {
        return response.with_error_code(ResponseError::UnsupportedVersion.code());
    }
    let is_wanted = |kind| version >= 1 && (kinds.is_empty() || kinds.contains(&kind));
    let resource = |kind, name| ConfigResource::default().with_resource_type(kind).with_resource_name(text(name));
    if is_wanted(BROKER) {
        let brokers = client.shard.listed_brokers(&view);
        response.config_resources.extend(brokers.map(|broker| resource(BROKER, broker.id.to_string())));
    }
    if is_wanted(TOPIC) {
        response.config_resources.extend(view.topics().map(|topic| resource(TOPIC, topic.topic.name.clone())));
    }
    response
}
