//! Our Fetch response against the codec's.

use bytes::Bytes;
use uuid::Uuid;

use super::{api, without_prefix};
use crate::fetch::{Endpoint, Partition, Response, Topic};
use crate::messages::{ApiKey, FetchRequest, fetch_response as codec};
use crate::response::{self, ReplyTo};

fn reply_to(version: i16) -> ReplyTo {
    ReplyTo { key: ApiKey::Fetch, version, correlation_id: 9 }
}

fn full_response() -> Response {
    let busy = Partition {
        index: 1,
        error_code: 2,
        high_watermark: 3,
        last_stable_offset: 4,
        log_start_offset: 5,
        aborted: Some(vec![(6, 7), (8, 9)]),
        preferred_read_replica: 10,
        current_leader: Some((11, 12)),
        diverging_epoch: Some((13, 14)),
        records: vec![vec![1; 20_000].into(), Bytes::new(), vec![2; 100].into()],
    };
    let partitions = vec![
        Partition::default(),
        busy.clone(),
        Partition { aborted: Some(Vec::new()), current_leader: Some((0, 0)), ..Partition::default() },
        Partition { current_leader: None, ..busy },
    ];
    Response {
        error_code: 15,
        session_id: 16,
        throttle_time_ms: 17,
        topics: vec![Topic::default(), Topic { name: "orders".into(), id: Uuid::from_u128(18), partitions }],
        endpoints: vec![
            Endpoint { node_id: 19, host: "h".repeat(200).into(), port: 20, rack: Some("rack".into()) },
            Endpoint::default(),
        ],
    }
}

fn for_codec(response: &Response, version: i16) -> codec::FetchResponse {
    let topic = |topic: &Topic| {
        codec::FetchableTopicResponse::default()
            .with_topic(topic.name.clone().into())
            .with_topic_id(topic.id)
            .with_partitions(topic.partitions.iter().map(|partition| partition_for_codec(partition, version)).collect())
    };
    let endpoint = |endpoint: &Endpoint| {
        codec::NodeEndpoint::default()
            .with_node_id(endpoint.node_id.into())
            .with_host(endpoint.host.clone())
            .with_port(endpoint.port)
            .with_rack(endpoint.rack.clone())
    };
    codec::FetchResponse::default()
        .with_error_code(response.error_code)
        .with_session_id(if version >= 7 { response.session_id } else { 0 })
        .with_throttle_time_ms(response.throttle_time_ms)
        .with_responses(response.topics.iter().map(topic).collect())
        .with_node_endpoints(response.endpoints.iter().map(endpoint).collect())
}

fn partition_for_codec(partition: &Partition, version: i16) -> codec::PartitionData {
    let aborted = |&(producer_id, offset): &(i64, i64)| {
        codec::AbortedTransaction::default().with_producer_id(producer_id.into()).with_first_offset(offset)
    };
    let (leader, leader_epoch) = partition.current_leader.unwrap_or((-1, -1));
    let (epoch, end_offset) = partition.diverging_epoch.unwrap_or((-1, -1));
    codec::PartitionData::default()
        .with_partition_index(partition.index)
        .with_error_code(partition.error_code)
        .with_high_watermark(partition.high_watermark)
        .with_last_stable_offset(partition.last_stable_offset)
        .with_log_start_offset(partition.log_start_offset)
        .with_aborted_transactions(partition.aborted.as_ref().map(|list| list.iter().map(aborted).collect()))
        .with_preferred_read_replica(if version >= 11 { partition.preferred_read_replica } else { -1 }.into())
        .with_current_leader(
            codec::LeaderIdAndEpoch::default().with_leader_id(leader.into()).with_leader_epoch(leader_epoch),
        )
        .with_diverging_epoch(codec::EpochEndOffset::default().with_epoch(epoch).with_end_offset(end_offset))
        .with_records(Some(partition.records.concat().into()))
}

#[test]
fn every_version_has_the_bytes_that_the_codec_writes() {
    let fetch = api(ApiKey::Fetch);
    for version in fetch.min..=fetch.max {
        for response in [Response::default(), full_response()] {
            let expected = response::encode(reply_to(version), &for_codec(&response, version)).unwrap();
            let chunks = response.encode(reply_to(version));
            assert!(chunks.concat() == expected, "v{version}");
            assert!(chunks.iter().all(|chunk| !chunk.is_empty()), "v{version}");
        }
    }
}

#[test]
fn records_are_not_copied() {
    let response = full_response();
    let records = response.topics[1].partitions[1].records.clone();
    let chunks = response.encode(reply_to(12));
    assert_eq!([chunks[1].as_ptr(), chunks[2].as_ptr()], [records[0].as_ptr(), records[2].as_ptr()]);
}

#[test]
fn a_name_too_long_for_the_protocol_leaves_the_frame_readable() {
    let topics = vec![Topic { name: "é".repeat(20_000).into(), ..Topic::default() }];
    let frame = Response { topics, ..Response::default() }.encode(reply_to(11)).concat();
    let (_, read) = crate::client::decode_response::<FetchRequest>(11, without_prefix(frame.into())).unwrap();
    assert_eq!(read.responses[0].topic.len(), 32_766);
}
