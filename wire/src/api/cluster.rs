//! The APIs that describe the cluster.

use super::Api;
use crate::guard::fields;
use crate::messages::{ApiKey, ApiVersionsRequest, DescribeClusterRequest, MetadataRequest};

pub(super) const API_VERSIONS: Api = Api::new::<ApiVersionsRequest>(
    ApiKey::ApiVersions,
    0..=4,
    fields! { software_name(3..): String, software_version(3..): String },
    fields! {
        error_code: I16, apis: [{ key: I16, min: I16, max: I16 }], throttle_time_ms(1..): I32,
        supported_features #0: [{ name: String, min: I16, max: I16 }],
        finalized_features_epoch #1: I64,
        finalized_features #2: [{ name: String, max: I16, min: I16 }],
        zk_migration_ready #3: Bool,
    },
);

pub(super) const METADATA: Api = Api::new::<MetadataRequest>(
    ApiKey::Metadata,
    0..=13,
    fields! {
        topics: [{ id(10..): Uuid, name: String }], allow_auto_creation(4..): Bool,
        include_cluster_operations(8..=10): Bool, include_topic_operations(8..): Bool,
    },
    fields! {
        throttle_time_ms(3..): I32,
        brokers: [{ node_id: I32, host: String, port: I32, rack(1..): String }],
        cluster_id(2..): String, controller_id(1..): I32,
        topics: [{
            error_code: I16, name: String, id(10..): Uuid, is_internal(1..): Bool,
            partitions: [{
                error_code: I16, index: I32, leader_id: I32, leader_epoch(7..): I32,
                replicas: [I32], in_sync_replicas: [I32], offline_replicas(5..): [I32],
            }],
            authorized_operations(8..): I32,
        }],
        authorized_operations(8..=10): I32, error_code(13..): I16,
    },
);

pub(super) const DESCRIBE_CLUSTER: Api = Api::new::<DescribeClusterRequest>(
    ApiKey::DescribeCluster,
    0..=2,
    fields! { include_operations: Bool, endpoint_type(1..): I8, include_fenced_brokers(2..): Bool },
    fields! {
        throttle_time_ms: I32, error_code: I16, error_message: String, endpoint_type(1..): I8,
        cluster_id: String, controller_id: I32,
        brokers: [{ node_id: I32, host: String, port: I32, rack: String, is_fenced(2..): Bool }],
        authorized_operations: I32,
    },
);
