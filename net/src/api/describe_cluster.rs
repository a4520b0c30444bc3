//! DescribeCluster, for brokers' endpoints. A broker that is down counts as fenced (KIP-1073).

use std::collections::BTreeSet;

use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError;
use quoll_wire::messages::describe_cluster_response::DescribeClusterBroker;
use quoll_wire::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::{Client, text};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    let mut response = DescribeClusterResponse::default().with_error_message(None);
    if request.endpoint_type != BROKERS {
        let error = match request.endpoint_type {
            CONTROLLERS => ResponseError::MismatchedEndpointType,
            _ => ResponseError::UnsupportedEndpointType,
        };
        let message =
            format!("This is a broker's listener, and the request has endpoint type {}.", request.endpoint_type);
        return response.with_error_code(error.code()).with_error_message(Some(text(message)));
    }
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = client.cluster_operation_bits();
    }
    let view = client.shard.view();
    let listed: BTreeSet<_> = client.shard.listed_brokers(&view).map(|node| node.id.0).collect();
    let wanted =
        view.nodes().filter(|node| node.is_broker && (request.include_fenced_brokers || listed.contains(&node.id.0)));
    let brokers = wanted.filter_map(|node| client.endpoint_of(node)).map(|broker| {
        DescribeClusterBroker::default()
            .with_broker_id(broker.node_id.into())
            .with_is_fenced(!listed.contains(&broker.node_id))
            .with_host(broker.host)
            .with_port(broker.port)
            .with_rack(broker.rack)
    });
    response
        .with_cluster_id(client.cluster_id())
        .with_controller_id(client.controller_id().0.into())
        .with_brokers(brokers.collect())
}
