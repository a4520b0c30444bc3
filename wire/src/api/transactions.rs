//! The APIs of transactions.

use super::Api;
use crate::guard::fields;
use crate::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, ApiKey, DescribeProducersRequest, DescribeTransactionsRequest,
    EndTxnRequest, ListTransactionsRequest, TxnOffsetCommitRequest, WriteTxnMarkersRequest,
};

/// Later versions are for Kafka's brokers only.
pub(super) const ADD_PARTITIONS_TO_TXN: Api = Api::new::<AddPartitionsToTxnRequest>(
    ApiKey::AddPartitionsToTxn,
    0..=3,
    fields! { id: String, producer_id: I64, producer_epoch: I16, topics: [{ name: String, partitions: [I32] }] },
    fields! { throttle_time_ms: I32, topics: [{ name: String, partitions: [{ index: I32, error_code: I16 }] }] },
);

pub(super) const ADD_OFFSETS_TO_TXN: Api = Api::new::<AddOffsetsToTxnRequest>(
    ApiKey::AddOffsetsToTxn,
    0..=4,
    fields! { id: String, producer_id: I64, producer_epoch: I16, group: String },
    fields! { throttle_time_ms: I32, error_code: I16 },
);

pub(super) const END_TXN: Api = Api::new::<EndTxnRequest>(
    ApiKey::EndTxn,
    0..=5,
    fields! { id: String, producer_id: I64, producer_epoch: I16, commits: Bool },
    fields! { throttle_time_ms: I32, error_code: I16, producer_id(5..): I64, producer_epoch(5..): I16 },
);

pub(super) const WRITE_TXN_MARKERS: Api = Api::new::<WriteTxnMarkersRequest>(
    ApiKey::WriteTxnMarkers,
    1..=1,
    fields! {
        markers: [{
            producer_id: I64, producer_epoch: I16, commits: Bool, topics: [{ name: String, partitions: [I32] }],
            coordinator_epoch: I32,
        }],
    },
    fields! {
        markers: [{ producer_id: I64, topics: [{ name: String, partitions: [{ index: I32, error_code: I16 }] }] }],
    },
);

pub(super) const TXN_OFFSET_COMMIT: Api = Api::new::<TxnOffsetCommitRequest>(
    ApiKey::TxnOffsetCommit,
    0..=5,
    fields! {
        id: String, group: String, producer_id: I64, producer_epoch: I16,
        generation(3..): I32, member(3..): String, instance(3..): String,
        topics: [{ name: String, partitions: [{ index: I32, offset: I64, leader_epoch(2..): I32, metadata: String }] }],
    },
    fields! { throttle_time_ms: I32, topics: [{ name: String, partitions: [{ index: I32, error_code: I16 }] }] },
);

pub(super) const DESCRIBE_PRODUCERS: Api = Api::new::<DescribeProducersRequest>(
    ApiKey::DescribeProducers,
    0..=0,
    fields! { topics: [{ name: String, partitions: [I32] }] },
    fields! {
        throttle_time_ms: I32,
        topics: [{
            name: String,
            partitions: [{
                index: I32, error_code: I16, error_message: String,
                producers: [{
                    id: I64, epoch: I32, last_sequence: I32, last_timestamp: I64, coordinator_epoch: I32,
                    open_since: I64,
                }],
            }],
        }],
    },
);

pub(super) const DESCRIBE_TRANSACTIONS: Api = Api::new::<DescribeTransactionsRequest>(
    ApiKey::DescribeTransactions,
    0..=0,
    fields! { ids: [String] },
    fields! {
        throttle_time_ms: I32,
        transactions: [{
            error_code: I16, id: String, state: String, timeout_ms: I32, started_ms: I64, producer_id: I64,
            producer_epoch: I16, topics: [{ name: String, partitions: [I32] }],
        }],
    },
);

pub(super) const LIST_TRANSACTIONS: Api = Api::new::<ListTransactionsRequest>(
    ApiKey::ListTransactions,
    0..=2,
    fields! { states: [String], producer_ids: [I64], duration_ms(1..): I64, pattern(2..): String },
    fields! {
        throttle_time_ms: I32, error_code: I16, unknown_states: [String],
        transactions: [{ id: String, producer_id: I64, state: String }],
    },
);
