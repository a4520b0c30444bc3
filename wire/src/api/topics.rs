//! The APIs that manage topics.

use super::Api;
use crate::guard::fields;
use crate::messages::{ApiKey, CreateTopicsRequest, DeleteRecordsRequest, DeleteTopicsRequest};

pub(super) const CREATE_TOPICS: Api = Api::new::<CreateTopicsRequest>(
    ApiKey::CreateTopics,
    2..=7,
    fields! {
        topics: [{
            name: String, partition_count: I32, replication_factor: I16,
            assignments: [{ index: I32, brokers: [I32] }], configs: [{ name: String, value: String }],
        }],
        timeout_ms: I32, validate_only: Bool,
    },
    fields! {
        throttle_time_ms: I32,
        topics: [{
            name: String, id(7..): Uuid, error_code: I16, error_message: String,
            partition_count(5..): I32, replication_factor(5..): I16,
            configs(5..): [{ name: String, value: String, read_only: Bool, source: I8, is_sensitive: Bool }],
            config_error_code #0: I16,
        }],
    },
);

pub(super) const DELETE_TOPICS: Api = Api::new::<DeleteTopicsRequest>(
    ApiKey::DeleteTopics,
    1..=6,
    fields! { topics(6..): [{ name: String, id: Uuid }], names(0..=5): [String], timeout_ms: I32 },
    fields! {
        throttle_time_ms: I32,
        topics: [{ name: String, id(6..): Uuid, error_code: I16, error_message(5..): String }],
    },
);

pub(super) const DELETE_RECORDS: Api = Api::new::<DeleteRecordsRequest>(
    ApiKey::DeleteRecords,
    0..=2,
    fields! { topics: [{ name: String, partitions: [{ index: I32, offset: I64 }] }], timeout_ms: I32 },
    fields! {
        throttle_time_ms: I32,
        topics: [{ name: String, partitions: [{ index: I32, low_watermark: I64, error_code: I16 }] }],
    },
);
