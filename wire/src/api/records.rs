//! The APIs of producers and consumers.

use super::Api;
use crate::guard::fields;
use crate::messages::{
    ApiKey, FetchRequest, InitProducerIdRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest, ProduceRequest,
};

/// Advertised from 0, as by Kafka: older releases of librdkafka compress only if they see that version.
pub(super) const PRODUCE: Api = Api::new::<ProduceRequest>(
    ApiKey::Produce,
    3..=13,
    fields! {
        transactional_id: String, acks: I16, timeout_ms: I32,
        topics: [{ name(0..=12): String, id(13..): Uuid, partitions: [{ index: I32, records: Bytes }] }],
    },
    fields! {
        topics: [{
            name(0..=12): String, id(13..): Uuid,
            partitions: [{
                index: I32, error_code: I16, base_offset: I64, log_append_time_ms: I64, log_start_offset(5..): I64,
                record_errors(8..): [{ index: I32, message: String }], error_message(8..): String,
                current_leader(10..) #0: { id: I32, epoch: I32 },
            }],
        }],
        throttle_time_ms: I32,
        endpoints(10..) #0: [{ node_id: I32, host: String, port: I32, rack: String }],
    },
)
.advertised_from(0);

pub(super) const FETCH: Api = Api::new::<FetchRequest>(
    ApiKey::Fetch,
    4..=18,
    fields! {
        replica_id(0..=14): I32, max_wait_ms: I32, min_bytes: I32, max_bytes: I32, isolation_level: I8,
        session_id(7..): I32, session_epoch(7..): I32,
        topics: [{
            name(0..=12): String, id(13..): Uuid,
            partitions: [{
                index: I32, current_leader_epoch(9..): I32, fetch_offset: I64, last_fetched_epoch(12..): I32,
                log_start_offset(5..): I64, max_bytes: I32,
                replica_directory_id(17..) #0: Uuid, high_watermark(18..) #1: I64,
            }],
        }],
        forgotten_topics(7..): [{ name(0..=12): String, id(13..): Uuid, partitions: [I32] }],
        rack_id(11..): String,
        cluster_id #0: String, replica_state(15..) #1: { id: I32, epoch: I64 },
    },
    fields! {
        throttle_time_ms: I32, error_code(7..): I16, session_id(7..): I32,
        topics: [{
            name(0..=12): String, id(13..): Uuid,
            partitions: [{
                index: I32, error_code: I16, high_watermark: I64, last_stable_offset: I64, log_start_offset(5..): I64,
                aborted: [{ producer_id: I64, first_offset: I64 }], preferred_read_replica(11..): I32, records: Bytes,
                diverging_epoch #0: { epoch: I32, end_offset: I64 },
                current_leader #1: { id: I32, epoch: I32 },
                snapshot_id #2: { end_offset: I64, epoch: I32 },
            }],
        }],
        endpoints(16..) #0: [{ node_id: I32, host: String, port: I32, rack: String }],
    },
);

pub(super) const LIST_OFFSETS: Api = Api::new::<ListOffsetsRequest>(
    ApiKey::ListOffsets,
    1..=10,
    fields! {
        replica_id: I32, isolation_level(2..): I8,
        topics: [{ name: String, partitions: [{ index: I32, current_leader_epoch(4..): I32, timestamp: I64 }] }],
        timeout_ms(10..): I32,
    },
    fields! {
        throttle_time_ms(2..): I32,
        topics: [{
            name: String,
            partitions: [{ index: I32, error_code: I16, timestamp: I64, offset: I64, leader_epoch(4..): I32 }],
        }],
    },
)
.advertised_from(0);

pub(super) const OFFSET_FOR_LEADER_EPOCH: Api = Api::new::<OffsetForLeaderEpochRequest>(
    ApiKey::OffsetForLeaderEpoch,
    2..=4,
    fields! {
        replica_id(3..): I32,
        topics: [{ name: String, partitions: [{ index: I32, current_leader_epoch: I32, leader_epoch: I32 }] }],
    },
    fields! {
        throttle_time_ms: I32,
        topics: [{ name: String, partitions: [{ error_code: I16, index: I32, leader_epoch: I32, end_offset: I64 }] }],
    },
);

pub(super) const INIT_PRODUCER_ID: Api = Api::new::<InitProducerIdRequest>(
    ApiKey::InitProducerId,
    0..=5,
    fields! { transactional_id: String, transaction_timeout_ms: I32, producer_id(3..): I64, producer_epoch(3..): I16 },
    fields! { throttle_time_ms: I32, error_code: I16, producer_id: I64, producer_epoch: I16 },
);
