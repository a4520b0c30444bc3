//! A topic's settings: its own overrides, then the node's defaults for all topics, then Kafka's defaults.

use std::collections::BTreeMap;
use std::str::FromStr;

use quoll_wire::batch::Compression;

use super::kind::{Case, items};
use super::message::quote;
use super::table::{self, Setting};
use super::values::Values;
use super::{Error, Live, Settings, Source};
use crate::cleanup::{Compaction, Policy};

/// The settings made on one topic or node, as the client spelled them.
pub type Overrides = BTreeMap<String, String>;

/// The values in effect for one topic.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicSettings {
    pub max_message_bytes: usize,
    pub segment_bytes: u64,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    /// `cleanup.policy` has `compact`.
    pub is_compacted: bool,
    /// `cleanup.policy` has `delete`.
    pub is_deletable: bool,
    pub min_insync_replicas: usize,
    /// `None` keeps the producer's.
    pub compression: Option<Compression>,
    /// For that codec, if it has levels.
    pub compression_level: Option<i32>,
    pub cleanup: Policy,
}

/// What the node's settings give every topic, under the topic settings' names and in their units.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct TopicDefaults(BTreeMap<&'static str, (String, Source)>);

/// Checks a client's topic settings as Kafka does. The error is the message for INVALID_CONFIG.
pub fn check_topic_overrides(overrides: &Overrides) -> Result<(), String> {
    for (name, value) in overrides {
        let setting =
            table::find_for_topic(name).ok_or_else(|| format!("Unknown topic config name: {}", quote(name)))?;
        if setting.kind.normalize(value, Case::Exact).is_none() {
            return Err(format!("{name} is {}, but must be {}", quote(value), setting.kind.expected()));
        }
    }
    let defaults = TopicDefaults::default();
    if defaults.get(overrides, "remote.storage.enable") {
        return Err("remote.storage.enable must be `false`: Quoll has no tiered storage".to_owned());
    }
    if defaults.has_crossed_compaction_lags(overrides) {
        return Err("min.compaction.lag.ms must not be above max.compaction.lag.ms".to_owned());
    }
    Ok(())
}

impl Settings {
    /// An override that `check_topic_overrides` would refuse counts as absent.
    pub fn topic(&self, overrides: &Overrides) -> TopicSettings {
        let defaults = &self.topic_defaults;
        let policies: String = defaults.get(overrides, "cleanup.policy");
        let has_policy = |wanted| items(&policies).any(|policy| policy == wanted);
        let number = |name| defaults.get::<i64>(overrides, name);
        let retention = |name| Some(number(name)).filter(|limit| *limit >= 0 && has_policy("delete"));
        let codecs = ["uncompressed", "gzip", "snappy", "lz4", "zstd"];
        let codec: String = defaults.get(overrides, "compression.type");
        TopicSettings {
            compression: codecs.iter().position(|name| *name == codec).map(|id| Compression::ALL[id]),
            compression_level: matches!(codec.as_str(), "gzip" | "zstd")
                .then(|| defaults.get(overrides, &format!("compression.{codec}.level"))),
            cleanup: Policy {
                retention_ms: retention("retention.ms"),
                retention_bytes: retention("retention.bytes").map(i64::unsigned_abs),
                segment_bytes: defaults.get(overrides, "segment.bytes"),
                segment_ms: number("segment.ms"),
                segment_jitter_ms: number("segment.jitter.ms"),
                compaction: has_policy("compact").then(|| Compaction {
                    tombstone_ms: number("delete.retention.ms"),
                    min_lag_ms: number("min.compaction.lag.ms"),
                    max_lag_ms: number("max.compaction.lag.ms"),
                    min_dirty_ratio: defaults.get(overrides, "min.cleanable.dirty.ratio"),
                }),
            },
            max_message_bytes: defaults.get(overrides, "max.message.bytes"),
            segment_bytes: defaults.get(overrides, "segment.bytes"),
            log_append_time: defaults.get::<String>(overrides, "message.timestamp.type") == "LogAppendTime",
            timestamp_before_max_ms: defaults.get(overrides, "message.timestamp.before.max.ms"),
            timestamp_after_max_ms: defaults.get(overrides, "message.timestamp.after.max.ms"),
            is_compacted: has_policy("compact"),
            is_deletable: has_policy("delete"),
            min_insync_replicas: defaults.get(overrides, "min.insync.replicas"),
        }
    }
}

impl TopicDefaults {
    pub(super) fn read(values: &Values) -> Result<Self, Error> {
        let defaults = Self::of(&values.all_given(), &Live::default());
        if defaults.has_crossed_compaction_lags(&Overrides::new()) {
            let reason = "is above log.cleaner.max.compaction.lag.ms; lower it";
            return Err(values.error("log.cleaner.min.compaction.lag.ms", reason));
        }
        Ok(defaults)
    }

    pub(super) fn of(given: &Overrides, live: &Live) -> Self {
        let find = |setting: &'static Setting| {
            let set_live = live.layers().into_iter().find_map(|(source, layer)| {
                Some((setting.kind.normalize(layer.get(setting.fallbacks().first()?.name)?, Case::Exact)?, source))
            });
            let mut at_start = setting.fallbacks().iter().filter_map(|from| Some(from.convert(given.get(from.name)?)));
            Some((setting.name, set_live.or_else(|| Some((at_start.next()?, Source::Start)))?))
        };
        Self(table::TOPIC.iter().filter_map(find).collect())
    }

    pub(super) fn has_crossed_compaction_lags(&self, overrides: &Overrides) -> bool {
        self.get::<i64>(overrides, "min.compaction.lag.ms") > self.get(overrides, "max.compaction.lag.ms")
    }

    /// The value for a topic that does not override it, and its source.
    pub(super) fn inherited(&self, setting: &Setting) -> (Option<&str>, Source) {
        self.0.get(setting.name).map_or((setting.default, Source::Default), |(value, source)| (Some(value), *source))
    }

    fn get<T: FromStr>(&self, overrides: &Overrides, name: &str) -> T {
        let setting = table::find_for_topic(name).unwrap_or_else(|| panic!("{name} is not in the table"));
        let own = overrides.get(name).and_then(|text| setting.kind.normalize(text, Case::Exact));
        let value = own.as_deref().or(self.inherited(setting).0).and_then(|text| text.parse().ok());
        value.unwrap_or_else(|| panic!("the table gives {name} another type, or no default"))
    }
}
