//! The settings of a topic that coordinators keep their state in.

use super::values::Values;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InternalTopicSettings {
    pub partitions: i32,
    pub replication_factor: i16,
    pub segment_bytes: i32,
}

impl InternalTopicSettings {
    pub(super) fn read(values: &Values, prefix: &str) -> Self {
        Self {
            partitions: values.get(&format!("{prefix}.num.partitions")),
            replication_factor: values.get(&format!("{prefix}.replication.factor")),
            segment_bytes: values.get(&format!("{prefix}.segment.bytes")),
        }
    }
}
