//! The APIs that change where replicas are, who votes in the controller, and which brokers there are.

use super::Api;
use crate::guard::{Schema, fields};
use crate::messages::{
    AddRaftVoterRequest, AlterPartitionReassignmentsRequest, ApiKey, ListPartitionReassignmentsRequest,
    RemoveRaftVoterRequest, UnregisterBrokerRequest,
};

const VERDICT: Schema = fields! { throttle_time_ms: I32, error_code: I16, error_message: String };

pub(super) const ALTER_PARTITION_REASSIGNMENTS: Api = Api::new::<AlterPartitionReassignmentsRequest>(
    ApiKey::AlterPartitionReassignments,
    0..=1,
    fields! {
        timeout_ms: I32, may_change_factor(1..): Bool,
        topics: [{ name: String, partitions: [{ index: I32, replicas: [I32] }] }],
    },
    fields! {
        throttle_time_ms: I32, may_change_factor(1..): Bool, error_code: I16, error_message: String,
        topics: [{ name: String, partitions: [{ index: I32, error_code: I16, error_message: String }] }],
    },
);

pub(super) const LIST_PARTITION_REASSIGNMENTS: Api = Api::new::<ListPartitionReassignmentsRequest>(
    ApiKey::ListPartitionReassignments,
    0..=0,
    fields! { timeout_ms: I32, topics: [{ name: String, partitions: [I32] }] },
    fields! {
        throttle_time_ms: I32, error_code: I16, error_message: String,
        topics: [{ name: String, partitions: [{ index: I32, replicas: [I32], adding: [I32], removing: [I32] }] }],
    },
);

pub(super) const UNREGISTER_BROKER: Api =
    Api::new::<UnregisterBrokerRequest>(ApiKey::UnregisterBroker, 0..=0, fields! { id: I32 }, VERDICT);

pub(super) const ADD_RAFT_VOTER: Api = Api::new::<AddRaftVoterRequest>(
    ApiKey::AddRaftVoter,
    0..=0,
    fields! {
        cluster_id: String, timeout_ms: I32, id: I32, folder: Uuid,
        listeners: [{ name: String, host: String, port: I16 }],
    },
    VERDICT,
);

pub(super) const REMOVE_RAFT_VOTER: Api = Api::new::<RemoveRaftVoterRequest>(
    ApiKey::RemoveRaftVoter,
    0..=0,
    fields! { cluster_id: String, id: I32, folder: Uuid },
    VERDICT,
);
