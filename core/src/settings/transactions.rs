//! The settings of transactions.

use std::time::Duration;

use super::InternalTopicSettings;
use super::values::Values;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionSettings {
    pub max_timeout_ms: i32,
    pub id_retention_ms: i64,
    pub expiry_interval: Duration,
    pub topic: InternalTopicSettings,
}

impl TransactionSettings {
    pub(super) fn read(values: &Values) -> Self {
        let expiry_interval_ms = values.get("transaction.remove.expired.transaction.cleanup.interval.ms");
        Self {
            max_timeout_ms: values.get("transaction.max.timeout.ms"),
            id_retention_ms: values.get("transactional.id.expiration.ms"),
            expiry_interval: Duration::from_millis(expiry_interval_ms),
            topic: InternalTopicSettings::read(values, "transaction.state.log"),
        }
    }
}
