//! The settings of groups and their offsets.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::values::Values;
use super::{CENTURY, Error, InternalTopicSettings};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupSettings {
    pub initial_rebalance_delay: Duration,
    pub session_timeouts_ms: RangeInclusive<i32>,
    pub max_members: usize,
    pub max_offset_metadata: usize,
    pub offsets_retention_ms: i64,
    pub expiry_interval: Duration,
    pub topic: InternalTopicSettings,
    pub consumer: ConsumerGroupSettings,
}

/// For the groups of KIP-848.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerGroupSettings {
    pub is_enabled: bool,
    pub session_timeout: Duration,
    pub heartbeat_interval_ms: i32,
    pub assignment_interval: Duration,
    pub max_members: usize,
    /// The first is the default.
    pub assignors: Vec<Assignor>,
    pub may_upgrade: bool,
    pub may_downgrade: bool,
    /// Whether a regex matches only the topics that its subscriber may know of.
    pub checks_acls: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assignor {
    Uniform,
    Range,
}

impl Assignor {
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Uniform, Self::Range].into_iter().find(|assignor| assignor.name() == name)
    }

    /// Settings may also give the name of Kafka's class.
    fn from_setting(text: &str) -> Option<Self> {
        let class = text.strip_prefix("org.apache.kafka.coordinator.group.assignor.");
        Self::named(&class.and_then(|class| class.strip_suffix("Assignor")).unwrap_or(text).to_ascii_lowercase())
    }
}

impl ConsumerGroupSettings {
    /// If it is on offer.
    pub fn assignor(&self, name: &str) -> Option<Assignor> {
        Assignor::named(name).filter(|assignor| self.assignors.contains(assignor))
    }

    fn read(values: &Values) -> Result<Self, Error> {
        let bounded = |end: &str| {
            let [name, min, max] = ["", "min.", "max."].map(|bound| format!("group.consumer.{bound}{end}"));
            let [value, lowest, highest] = [&name, &min, &max].map(|name| values.get::<u64>(name));
            let error = || values.error(&name, format_args!("must be from {min} ({lowest}) to {max} ({highest})"));
            (lowest..=highest).contains(&value).then_some(value).ok_or_else(error)
        };
        let (session_ms, heartbeat_ms) = (bounded("session.timeout.ms")?, bounded("heartbeat.interval.ms")?);
        if heartbeat_ms >= session_ms {
            let name = "group.consumer.heartbeat.interval.ms";
            return Err(values.error(name, "must be below group.consumer.session.timeout.ms"));
        }
        let assignors: Option<Vec<_>> =
            values.list("group.consumer.assignors").into_iter().map(Assignor::from_setting).collect();
        let policy = values.get::<String>("group.consumer.migration.policy");
        Ok(Self {
            is_enabled: values.list("group.coordinator.rebalance.protocols").contains(&"consumer"),
            session_timeout: Duration::from_millis(session_ms),
            heartbeat_interval_ms: heartbeat_ms as i32,
            assignment_interval: Duration::from_millis(bounded("assignment.interval.ms")?),
            max_members: values.get("group.consumer.max.size"),
            assignors: assignors.filter(|assignors| !assignors.is_empty()).ok_or_else(|| {
                values.error("group.consumer.assignors", "must list uniform, range or both; Quoll has no others")
            })?,
            may_upgrade: matches!(&*policy, "upgrade" | "bidirectional"),
            checks_acls: values.is_set("authorizer.class.name"),
            may_downgrade: matches!(&*policy, "downgrade" | "bidirectional"),
        })
    }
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
            topic: InternalTopicSettings::read(values, "offsets.topic"),
            consumer: ConsumerGroupSettings::read(values)?,
        })
    }
}
