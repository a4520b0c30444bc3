//! The APIs that we serve, with their versions and the layouts that the guard checks.
//!
//! To add one, describe it in the file of its family and list it in [`SERVED`]. The tests then compare its layouts
//! with the codec at every version.

mod access;
mod admin;
mod cluster;
mod groups;
mod moves;
mod records;
mod topics;
mod transactions;

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use crate::guard::{Malformed, Plan, Schema};
use crate::messages::ApiKey;
use crate::protocol::Request;

pub const SERVED: &[Api] = &[
    records::PRODUCE,
    records::FETCH,
    records::LIST_OFFSETS,
    cluster::METADATA,
    groups::OFFSET_COMMIT,
    groups::OFFSET_FETCH,
    groups::FIND_COORDINATOR,
    groups::JOIN_GROUP,
    groups::HEARTBEAT,
    groups::LEAVE_GROUP,
    groups::SYNC_GROUP,
    groups::DESCRIBE_GROUPS,
    groups::LIST_GROUPS,
    access::SASL_HANDSHAKE,
    cluster::API_VERSIONS,
    topics::CREATE_TOPICS,
    topics::DELETE_TOPICS,
    topics::DELETE_RECORDS,
    records::INIT_PRODUCER_ID,
    records::OFFSET_FOR_LEADER_EPOCH,
    transactions::ADD_PARTITIONS_TO_TXN,
    transactions::ADD_OFFSETS_TO_TXN,
    transactions::END_TXN,
    transactions::WRITE_TXN_MARKERS,
    transactions::TXN_OFFSET_COMMIT,
    access::DESCRIBE_ACLS,
    access::CREATE_ACLS,
    access::DELETE_ACLS,
    admin::DESCRIBE_CONFIGS,
    admin::ALTER_CONFIGS,
    admin::DESCRIBE_LOG_DIRS,
    access::SASL_AUTHENTICATE,
    admin::CREATE_PARTITIONS,
    groups::DELETE_GROUPS,
    admin::ELECT_LEADERS,
    admin::INCREMENTAL_ALTER_CONFIGS,
    moves::ALTER_PARTITION_REASSIGNMENTS,
    moves::LIST_PARTITION_REASSIGNMENTS,
    groups::OFFSET_DELETE,
    access::DESCRIBE_CLIENT_QUOTAS,
    access::ALTER_CLIENT_QUOTAS,
    access::DESCRIBE_USER_SCRAM_CREDENTIALS,
    access::ALTER_USER_SCRAM_CREDENTIALS,
    admin::DESCRIBE_QUORUM,
    cluster::DESCRIBE_CLUSTER,
    transactions::DESCRIBE_PRODUCERS,
    moves::UNREGISTER_BROKER,
    transactions::DESCRIBE_TRANSACTIONS,
    transactions::LIST_TRANSACTIONS,
    groups::CONSUMER_GROUP_HEARTBEAT,
    groups::CONSUMER_GROUP_DESCRIBE,
    admin::LIST_CONFIG_RESOURCES,
    admin::DESCRIBE_TOPIC_PARTITIONS,
    moves::ADD_RAFT_VOTER,
    moves::REMOVE_RAFT_VOTER,
];

#[derive(Clone, Copy, Debug)]
pub struct Api {
    pub key: ApiKey,
    pub min: i16,
    pub max: i16,
    /// The oldest version that ApiVersions names, if that is older than any that the codec has.
    pub advertised_min: i16,
    pub(crate) request: Schema,
    pub(crate) response: Schema,
    #[cfg(any(test, feature = "fuzzing"))]
    pub(crate) codec: crate::fuzzing::Codec,
}

impl Api {
    const fn new<T: Request>(key: ApiKey, versions: RangeInclusive<i16>, request: Schema, response: Schema) -> Self {
        let (min, max) = (*versions.start(), *versions.end());
        assert!(T::KEY == key as i16, "the request type belongs to another API");
        assert!(T::VERSIONS.min <= min && max <= T::VERSIONS.max, "the codec lacks some of these versions");
        Self {
            key,
            min,
            max,
            advertised_min: min,
            request,
            response,
            #[cfg(any(test, feature = "fuzzing"))]
            codec: crate::fuzzing::Codec::of::<T>(),
        }
    }

    const fn advertised_from(self, advertised_min: i16) -> Self {
        Self { advertised_min, ..self }
    }

    fn layout(&self, version: i16) -> Layout {
        let is_flexible = is_flexible(self.key, version);
        Layout {
            key: self.key,
            is_flexible,
            request: Plan::new(self.request, version, is_flexible),
            response: Plan::new(self.response, version, is_flexible),
        }
    }
}

/// Whether this version has compact lengths and tagged fields.
pub(crate) fn is_flexible(key: ApiKey, version: i16) -> bool {
    key.request_header_version(version) >= 2
}

/// One version of one API.
#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) key: ApiKey,
    pub(crate) is_flexible: bool,
    pub(crate) request: Plan,
    pub(crate) response: Plan,
}

impl Layout {
    pub(crate) fn find(key: i16, version: i16) -> Result<&'static Self, Malformed> {
        static LAYOUTS: [OnceLock<Vec<Layout>>; SERVED.len()] = [const { OnceLock::new() }; SERVED.len()];

        let index = SERVED.iter().position(|api| api.key as i16 == key).ok_or(Malformed::UnknownKey(key))?;
        let api = &SERVED[index];
        if !(api.min..=api.max).contains(&version) {
            return Err(Malformed::UnservedVersion { key: api.key, version });
        }
        let layouts = LAYOUTS[index].get_or_init(|| (api.min..=api.max).map(|version| api.layout(version)).collect());
        Ok(&layouts[(version - api.min) as usize])
    }
}
