//! The APIs of groups and their offsets.

use super::Api;
use crate::guard::fields;
use crate::messages::{
    ApiKey, ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, DeleteGroupsRequest, DescribeGroupsRequest,
    FindCoordinatorRequest, HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, ListGroupsRequest,
    OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest, SyncGroupRequest,
};

/// Version 1 is rewritten as version 2 before the guard sees it.
pub(super) const OFFSET_COMMIT: Api = Api::new::<OffsetCommitRequest>(
    ApiKey::OffsetCommit,
    2..=9,
    fields! {
        group: String, generation: I32, member: String, instance(7..): String, retention_ms(0..=4): I64,
        topics: [{ name: String, partitions: [{ index: I32, offset: I64, leader_epoch(6..): I32, metadata: String }] }],
    },
    fields! { throttle_time_ms(3..): I32, topics: [{ name: String, partitions: [{ index: I32, error_code: I16 }] }] },
)
.advertised_from(1);

pub(super) const OFFSET_FETCH: Api = Api::new::<OffsetFetchRequest>(
    ApiKey::OffsetFetch,
    1..=9,
    fields! {
        group(0..=7): String, topics(0..=7): [{ name: String, partitions: [I32] }],
        groups(8..): [{
            group: String, member(9..): String, member_epoch(9..): I32, topics: [{ name: String, partitions: [I32] }],
        }],
        require_stable(7..): Bool,
    },
    fields! {
        throttle_time_ms(3..): I32,
        topics(0..=7): [{
            name: String,
            partitions: [{ index: I32, offset: I64, leader_epoch(5..): I32, metadata: String, error_code: I16 }],
        }],
        error_code(2..=7): I16,
        groups(8..): [{
            group: String,
            topics: [{
                name: String,
                partitions: [{ index: I32, offset: I64, leader_epoch: I32, metadata: String, error_code: I16 }],
            }],
            error_code: I16,
        }],
    },
);

pub(super) const FIND_COORDINATOR: Api = Api::new::<FindCoordinatorRequest>(
    ApiKey::FindCoordinator,
    0..=6,
    fields! { key(0..=3): String, key_type(1..): I8, keys(4..): [String] },
    fields! {
        throttle_time_ms(1..): I32, error_code(0..=3): I16, error_message(1..=3): String,
        node_id(0..=3): I32, host(0..=3): String, port(0..=3): I32,
        coordinators(4..): [{
            key: String, node_id: I32, host: String, port: I32, error_code: I16, error_message: String,
        }],
    },
);

pub(super) const JOIN_GROUP: Api = Api::new::<JoinGroupRequest>(
    ApiKey::JoinGroup,
    0..=9,
    fields! {
        group: String, session_timeout_ms: I32, rebalance_timeout_ms(1..): I32, member: String, instance(5..): String,
        protocol_type: String, protocols: [{ name: String, metadata: Bytes }], reason(8..): String,
    },
    fields! {
        throttle_time_ms(2..): I32, error_code: I16, generation: I32, protocol_type(7..): String, protocol: String,
        leader: String, skip_assignment(9..): Bool, member: String,
        members: [{ member: String, instance(5..): String, metadata: Bytes }],
    },
);

pub(super) const HEARTBEAT: Api = Api::new::<HeartbeatRequest>(
    ApiKey::Heartbeat,
    0..=4,
    fields! { group: String, generation: I32, member: String, instance(3..): String },
    fields! { throttle_time_ms(1..): I32, error_code: I16 },
);

pub(super) const LEAVE_GROUP: Api = Api::new::<LeaveGroupRequest>(
    ApiKey::LeaveGroup,
    0..=5,
    fields! {
        group: String, member(0..=2): String, members(3..): [{ member: String, instance: String, reason(5..): String }],
    },
    fields! {
        throttle_time_ms(1..): I32, error_code: I16,
        members(3..): [{ member: String, instance: String, error_code: I16 }],
    },
);

pub(super) const SYNC_GROUP: Api = Api::new::<SyncGroupRequest>(
    ApiKey::SyncGroup,
    0..=5,
    fields! {
        group: String, generation: I32, member: String, instance(3..): String,
        protocol_type(5..): String, protocol(5..): String, assignments: [{ member: String, assignment: Bytes }],
    },
    fields! {
        throttle_time_ms(1..): I32, error_code: I16, protocol_type(5..): String, protocol(5..): String,
        assignment: Bytes,
    },
);

pub(super) const DESCRIBE_GROUPS: Api = Api::new::<DescribeGroupsRequest>(
    ApiKey::DescribeGroups,
    0..=6,
    fields! { groups: [String], include_operations(3..): Bool },
    fields! {
        throttle_time_ms(1..): I32,
        groups: [{
            error_code: I16, error_message(6..): String, group: String, state: String,
            protocol_type: String, protocol: String,
            members: [{
                member: String, instance(4..): String, client_id: String, client_host: String,
                metadata: Bytes, assignment: Bytes,
            }],
            authorized_operations(3..): I32,
        }],
    },
);

pub(super) const LIST_GROUPS: Api = Api::new::<ListGroupsRequest>(
    ApiKey::ListGroups,
    0..=5,
    fields! { states(4..): [String], types(5..): [String] },
    fields! {
        throttle_time_ms(1..): I32, error_code: I16,
        groups: [{ group: String, protocol_type: String, state(4..): String, group_type(5..): String }],
    },
);

pub(super) const DELETE_GROUPS: Api = Api::new::<DeleteGroupsRequest>(
    ApiKey::DeleteGroups,
    0..=2,
    fields! { groups: [String] },
    fields! { throttle_time_ms: I32, results: [{ group: String, error_code: I16 }] },
);

pub(super) const OFFSET_DELETE: Api = Api::new::<OffsetDeleteRequest>(
    ApiKey::OffsetDelete,
    0..=0,
    fields! { group: String, topics: [{ name: String, partitions: [{ index: I32 }] }] },
    fields! {
        error_code: I16, throttle_time_ms: I32,
        topics: [{ name: String, partitions: [{ index: I32, error_code: I16 }] }],
    },
);

pub(super) const CONSUMER_GROUP_HEARTBEAT: Api = Api::new::<ConsumerGroupHeartbeatRequest>(
    ApiKey::ConsumerGroupHeartbeat,
    0..=1,
    fields! {
        group: String, member: String, member_epoch: I32, instance: String, rack: String, rebalance_timeout_ms: I32,
        topics: [String], regex(1..): String, assignor: String, owned: [{ topic_id: Uuid, partitions: [I32] }],
    },
    fields! {
        throttle_time_ms: I32, error_code: I16, error_message: String, member: String, member_epoch: I32,
        heartbeat_interval_ms: I32, assignment: ({ topics: [{ topic_id: Uuid, partitions: [I32] }] }),
    },
);

pub(super) const CONSUMER_GROUP_DESCRIBE: Api = Api::new::<ConsumerGroupDescribeRequest>(
    ApiKey::ConsumerGroupDescribe,
    0..=1,
    fields! { groups: [String], include_operations: Bool },
    fields! {
        throttle_time_ms: I32,
        groups: [{
            error_code: I16, error_message: String, group: String, state: String, epoch: I32, assignment_epoch: I32,
            assignor: String,
            members: [{
                member: String, instance: String, rack: String, member_epoch: I32, client_id: String,
                client_host: String, topics: [String], regex: String,
                assignment: { topics: [{ topic_id: Uuid, name: String, partitions: [I32] }] },
                target: { topics: [{ topic_id: Uuid, name: String, partitions: [I32] }] },
                member_type(1..): I8,
            }],
            authorized_operations: I32,
        }],
    },
);
