//! The settings of groups and their offsets.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::values::Values;
use super::{CENTURY, Error};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupSettings {
    pub initial_rebalance_delay: Duration,
    pub session_timeouts_ms: RangeInclusive<i32>,
    pub max_members: usize,
    pub max_offset_metadata: usize,
    pub offsets_retention_ms: i64,
    pub expiry_interval: Duration,
    pub topic_partitions: i32,
    pub topic_replication_factor: i16,
    pub topic_segment_bytes: i32,
}

impl GroupSettings {
    pub(super) fn read(values: &Values) -> Result<Self, Error> {
        let at_least_zero = |name| values.get::<i32>(name).max(0).unsigned_abs();
        let session_timeouts_ms =
            values.get("group.min.session.timeout.ms")..=values.get("group.max.session.timeout.ms");
        if session_timeouts_ms.is_empty() {
            return Err(values.error("group.max.session.timeout.ms", "must not be below group.min.session.timeout.ms"));
        }
        Ok(Self {
            initial_rebalance_delay: Duration::from_millis(at_least_zero("group.initial.rebalance.delay.ms").into()),
            session_timeouts_ms,
            max_members: values.get("group.max.size"),
            max_offset_metadata: at_least_zero("offset.metadata.max.bytes") as usize,
            offsets_retention_ms: values.get::<i64>("offsets.retention.minutes") * 60_000,
            expiry_interval: Duration::from_millis(values.get("offsets.retention.check.interval.ms")).min(CENTURY),
            topic_partitions: values.get("offsets.topic.num.partitions"),
            topic_replication_factor: values.get("offsets.topic.replication.factor"),
            topic_segment_bytes: values.get("offsets.topic.segment.bytes"),
        })
    }
}
