//! Topic settings: checking, inheriting and describing.

use quoll_core::cleanup::{Compaction, Policy};
use quoll_core::settings::{Overrides, Settings, TopicSettings, check_topic_overrides};
use quoll_wire::batch::Compression;

use crate::file;

pub(crate) fn overrides(pairs: &[(&str, &str)]) -> Overrides {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

/// The value, source and type.
fn describe(settings: &Settings, own: &[(&str, &str)], name: &str) -> Option<(String, i8, i8)> {
    let found = settings.describe_new_topic(&overrides(own)).into_iter().find(|setting| setting.name == name)?;
    Some((found.value.unwrap(), found.source as i8, found.kind))
}

#[test]
fn overrides_beat_the_node_which_beats_kafkas_defaults() {
    const WEEK_MS: i64 = 604_800_000;
    let kafka = TopicSettings {
        max_message_bytes: 1_048_588,
        segment_bytes: 1 << 30,
        log_append_time: false,
        timestamp_before_max_ms: i64::MAX,
        timestamp_after_max_ms: 3_600_000,
        is_compacted: false,
        is_deletable: true,
        min_insync_replicas: 1,
        compression: None,
        compression_level: None,
        cleanup: Policy {
            retention_ms: Some(WEEK_MS),
            segment_bytes: 1 << 30,
            segment_ms: WEEK_MS,
            ..Policy::default()
        },
    };
    assert_eq!(file("").settings().topic(&Overrides::new()), kafka);

    let settings = file(
        "message.max.bytes=10 \n log.segment.bytes=2097152 \n log.message.timestamp.type=LogAppendTime
         log.message.timestamp.before.max.ms=20 \n log.message.timestamp.after.max.ms=30
         log.cleanup.policy=compact \n min.insync.replicas=2 \n compression.type=lz4 \n log.retention.bytes=40",
    )
    .settings();
    let compaction = Compaction { tombstone_ms: 86_400_000, min_lag_ms: 0, max_lag_ms: i64::MAX, min_dirty_ratio: 0.5 };
    let node = TopicSettings {
        max_message_bytes: 10,
        segment_bytes: 2 << 20,
        log_append_time: true,
        timestamp_before_max_ms: 20,
        timestamp_after_max_ms: 30,
        is_compacted: true,
        is_deletable: false,
        min_insync_replicas: 2,
        compression: Some(Compression::Lz4),
        compression_level: None,
        cleanup: Policy { retention_ms: None, segment_bytes: 2 << 20, compaction: Some(compaction), ..kafka.cleanup },
    };
    assert_eq!(settings.topic(&Overrides::new()), node);
    assert_eq!(settings.topic(&overrides(&[("segment.bytes", "-1"), ("other", "1")])), node);

    let own = overrides(&[("max.message.bytes", " +5 "), ("cleanup.policy", "delete, compact")]);
    let cleanup = Policy { retention_ms: Some(WEEK_MS), retention_bytes: Some(40), ..node.cleanup };
    assert_eq!(settings.topic(&own), TopicSettings { max_message_bytes: 5, is_deletable: true, cleanup, ..node });
    let uncleaned = settings.topic(&overrides(&[("cleanup.policy", "")]));
    assert!(!uncleaned.is_compacted && !uncleaned.is_deletable);
}

#[test]
fn the_level_is_that_of_the_topics_codec() {
    let settings = file("compression.gzip.level=2").settings();
    let level = |codec| {
        settings.topic(&overrides(&[("compression.type", codec), ("compression.zstd.level", "-7")])).compression_level
    };
    assert_eq!(["gzip", "zstd", "lz4", "producer"].map(level), [Some(2), Some(-7), None, None]);
}

#[test]
fn the_finest_unit_of_retention_wins() {
    let cases = [
        ("", "604800000", 5),
        ("log.retention.hours=2", "7200000", 4),
        ("log.retention.hours=-1", "-1", 4),
        ("log.retention.minutes=3\nlog.retention.hours=2", "180000", 4),
        ("log.retention.ms=4\nlog.retention.minutes=3", "4", 4),
    ];
    for (text, value, source) in cases {
        assert_eq!(describe(&file(text).settings(), &[], "retention.ms"), Some((value.into(), source, 5)));
    }
}

#[test]
fn a_description_has_kafkas_settings_and_can_be_sent_back() {
    let settings = file("").settings();
    let described = settings.describe_topic(&Overrides::new());
    assert_eq!(described.len(), 37);
    assert!(described.is_sorted_by_key(|setting| setting.name));
    let copy = described.into_iter().map(|setting| (setting.name.to_owned(), setting.value.unwrap())).collect();
    assert_eq!(check_topic_overrides(&copy), Ok(()));

    let own = [("cleanup.policy", "compact"), ("message.format.version", "3.0-IV1")];
    assert_eq!(describe(&settings, &own, "cleanup.policy"), Some(("compact".into(), 1, 7)));
    assert_eq!(describe(&settings, &own, "min.cleanable.dirty.ratio"), Some(("0.5".into(), 5, 6)));
    assert_eq!(describe(&settings, &own, "message.format.version"), Some(("3.0-IV1".into(), 1, 2)));
    assert_eq!(describe(&settings, &[], "message.format.version"), None);
}

#[test]
fn values_are_checked_as_kafka_checks_them() {
    let cases: &[(&str, &[&str], &[&str])] = &[
        ("segment.bytes", &["1048576", "2147483647"], &["1048575", "2147483648", "1e9", ""]),
        ("retention.ms", &["-1", "9223372036854775807"], &["-2", "1.0"]),
        ("cleanup.policy", &["compact,delete", "delete,delete", ""], &["Compact", "compact,", "[compact]"]),
        ("message.timestamp.type", &[" CreateTime "], &["createtime"]),
        ("preallocate", &["TRUE"], &["1", "yes"]),
        ("min.cleanable.dirty.ratio", &["0", "1.0", "1e-2"], &["1.01", "-0.1", "0,5"]),
        ("compression.gzip.level", &["-1", "1", "9"], &["0", "10"]),
        ("compression.type", &["uncompressed"], &["none"]),
        ("leader.replication.throttled.replicas", &["*", "0:1, 2:3", ""], &["0", "*,0:1", "a:1"]),
        ("remote.storage.enable", &["false"], &["True"]),
        ("message.downconversion.enable", &["true"], &["x"]),
        ("message.timestamp.difference.max.ms", &["0"], &["-1"]),
        ("log.retention.ms", &[], &["1"]),
        ("Retention.ms", &[], &["1"]),
    ];
    for (name, accepted, refused) in cases {
        for value in *accepted {
            assert_eq!(check_topic_overrides(&overrides(&[(name, value)])), Ok(()));
        }
        for value in *refused {
            let result = check_topic_overrides(&overrides(&[(name, value)]));
            assert!(result.is_err_and(|message| message.contains(name)), "{name}={value}");
        }
    }
    let lags =
        |min| check_topic_overrides(&overrides(&[("min.compaction.lag.ms", min), ("max.compaction.lag.ms", "5")]));
    assert!(lags("5").is_ok() && lags("6").is_err());
}
