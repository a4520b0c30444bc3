//! The APIs that operators' tools use: settings, partitions, leaders and disks.

use super::Api;
use crate::describe_configs;
use crate::guard::{Schema, fields};
use crate::messages::{
    AlterConfigsRequest, ApiKey, CreatePartitionsRequest, DescribeLogDirsRequest, DescribeQuorumRequest,
    DescribeTopicPartitionsRequest, ElectLeadersRequest, IncrementalAlterConfigsRequest, ListConfigResourcesRequest,
};

pub(super) const DESCRIBE_CONFIGS: Api = Api::new::<describe_configs::Request>(
    ApiKey::DescribeConfigs,
    0..=4,
    fields! {
        resources: [{ kind: I8, name: String, keys: [String] }],
        include_synonyms(1..): Bool, include_documentation(3..): Bool,
    },
    fields! {
        throttle_time_ms: I32,
        results: [{
            error_code: I16, error_message: String, kind: I8, name: String,
            configs: [{
                name: String, value: String, read_only: Bool, is_default(0): Bool, source(1..): I8, is_sensitive: Bool,
                synonyms(1..): [{ name: String, value: String, source: I8 }], kind(3..): I8, documentation(3..): String,
            }],
        }],
    },
);

const ALTERED: Schema =
    fields! { throttle_time_ms: I32, results: [{ error_code: I16, error_message: String, kind: I8, name: String }] };

pub(super) const ALTER_CONFIGS: Api = Api::new::<AlterConfigsRequest>(
    ApiKey::AlterConfigs,
    0..=2,
    fields! { resources: [{ kind: I8, name: String, configs: [{ name: String, value: String }] }], validate_only: Bool },
    ALTERED,
);

pub(super) const INCREMENTAL_ALTER_CONFIGS: Api = Api::new::<IncrementalAlterConfigsRequest>(
    ApiKey::IncrementalAlterConfigs,
    0..=1,
    fields! {
        resources: [{ kind: I8, name: String, configs: [{ name: String, operation: I8, value: String }] }],
        validate_only: Bool,
    },
    ALTERED,
);

pub(super) const LIST_CONFIG_RESOURCES: Api = Api::new::<ListConfigResourcesRequest>(
    ApiKey::ListConfigResources,
    0..=1,
    fields! { kinds(1..): [I8] },
    fields! { throttle_time_ms: I32, error_code: I16, resources: [{ name: String, kind(1..): I8 }] },
);

pub(super) const CREATE_PARTITIONS: Api = Api::new::<CreatePartitionsRequest>(
    ApiKey::CreatePartitions,
    0..=3,
    fields! {
        topics: [{ name: String, count: I32, assignments: [{ brokers: [I32] }] }], timeout_ms: I32, validate_only: Bool,
    },
    fields! { throttle_time_ms: I32, topics: [{ name: String, error_code: I16, error_message: String }] },
);

pub(super) const DESCRIBE_TOPIC_PARTITIONS: Api = Api::new::<DescribeTopicPartitionsRequest>(
    ApiKey::DescribeTopicPartitions,
    0..=0,
    fields! { topics: [{ name: String }], partition_limit: I32, cursor: ({ topic: String, partition: I32 }) },
    fields! {
        throttle_time_ms: I32,
        topics: [{
            error_code: I16, name: String, id: Uuid, is_internal: Bool,
            partitions: [{
                error_code: I16, index: I32, leader_id: I32, leader_epoch: I32, replicas: [I32],
                in_sync_replicas: [I32], eligible_replicas: [I32], last_eligible_replicas: [I32],
                offline_replicas: [I32],
            }],
            authorized_operations: I32,
        }],
        next_cursor: ({ topic: String, partition: I32 }),
    },
);

pub(super) const DESCRIBE_LOG_DIRS: Api = Api::new::<DescribeLogDirsRequest>(
    ApiKey::DescribeLogDirs,
    1..=4,
    fields! { topics: [{ name: String, partitions: [I32] }] },
    fields! {
        throttle_time_ms: I32, error_code(3..): I16,
        folders: [{
            error_code: I16, path: String,
            topics: [{ name: String, partitions: [{ index: I32, size: I64, offset_lag: I64, is_future: Bool }] }],
            total_bytes(4..): I64, usable_bytes(4..): I64,
        }],
    },
);

pub(super) const ELECT_LEADERS: Api = Api::new::<ElectLeadersRequest>(
    ApiKey::ElectLeaders,
    0..=2,
    fields! { election_type(1..): I8, topics: [{ name: String, partitions: [I32] }], timeout_ms: I32 },
    fields! {
        throttle_time_ms: I32, error_code(1..): I16,
        topics: [{ name: String, partitions: [{ index: I32, error_code: I16, error_message: String }] }],
    },
);

pub(super) const DESCRIBE_QUORUM: Api = Api::new::<DescribeQuorumRequest>(
    ApiKey::DescribeQuorum,
    0..=2,
    fields! { topics: [{ name: String, partitions: [{ index: I32 }] }] },
    fields! {
        error_code: I16, error_message(2..): String,
        topics: [{
            name: String,
            partitions: [{
                index: I32, error_code: I16, error_message(2..): String,
                leader_id: I32, leader_epoch: I32, high_watermark: I64,
                voters: [{ id: I32, folder(2..): Uuid, end: I64, fetched_at(1..): I64, caught_up_at(1..): I64 }],
                observers: [{ id: I32, folder(2..): Uuid, end: I64, fetched_at(1..): I64, caught_up_at(1..): I64 }],
            }],
        }],
        nodes(2..): [{ id: I32, listeners: [{ name: String, host: String, port: I16 }] }],
    },
);
