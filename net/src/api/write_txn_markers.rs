//! WriteTxnMarkers, by which an operator ends a transaction in one partition. Coordinators have their own way.

use futures_util::{StreamExt, stream};
use quoll_core::access::Operation::{Alter, ClusterAction};
use quoll_core::groups::code_of;
use quoll_core::producers::Marker;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{self, InvalidRequest};
use quoll_wire::messages::write_txn_markers_request::WritableTxnMarker;
use quoll_wire::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use quoll_wire::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use super::Subject::Cluster;
use super::transactional::producer;
use super::{Client, for_each_id};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    let allowed = if client.may(Alter, Cluster) { Ok(()) } else { client.require(ClusterAction, Cluster) };
    let markers = stream::iter(request.markers).then(|asked| write(client, allowed, asked));
    WriteTxnMarkersResponse::default().with_markers(markers.collect().await)
}

async fn write<R: Runtime>(
    client: &Client<R>,
    allowed: Result<(), ResponseError>,
    asked: WritableTxnMarker,
) -> WritableTxnMarkerResult {
    let producer = producer(asked.producer_id, asked.producer_epoch);
    let marker = Marker { producer, commits: asked.transaction_result, coordinator_epoch: asked.coordinator_epoch };
    let (view, mut topics) = (client.shard.view(), Vec::new());
    for topic in asked.topics {
        let write = async |index| {
            let target = allowed.and(view.topic(&topic.name))?.target(index)?;
            (producer.id >= 0 && producer.epoch >= 0).then_some(()).ok_or(InvalidRequest)?;
            client.shard.write_marker(target, marker).await.inspect(|()| {
                let (how, id, name) =
                    (if marker.commits { "committed" } else { "aborted" }, producer.id, topic.name.as_str());
                client.audit(format_args!(
                    "has {how} the transaction of producer {id} in topic {name:?}, partition {index}"
                ));
            })
        };
        let partitions = for_each_id(topic.partition_indexes.iter().map(|index| (*index, ())), async |index, ()| {
            let error_code = code_of(write(index).await);
            WritableTxnMarkerPartitionResult::default().with_partition_index(index).with_error_code(error_code)
        });
        topics.push(WritableTxnMarkerTopicResult::default().with_partitions(partitions.await).with_name(topic.name));
    }
    WritableTxnMarkerResult::default().with_producer_id(asked.producer_id).with_topics(topics)
}
