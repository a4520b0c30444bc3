//! Settings of a topic, each with the node settings that give its default.

use super::Support::{self, NoMeaning, Pending, Works};
use super::{Fallback, Scope, Setting};
use crate::settings::kind::Kind::{self, Boolean, Custom, Int, IntBetween, ListOf, Long, OneOf, Ratio, Text};
use crate::settings::kind::{Syntax, TYPE_INT, TYPE_LIST, items};

const NO_LIMIT: &str = "9223372036854775807";
const TIERED: &str = "For tiered storage, which Quoll does not have.";
const FLUSHED: &str = "Every write is flushed before it is answered.";
const INDEXED: &str = "Quoll sizes its own indexes.";

const GZIP_LEVEL: Syntax = Syntax {
    type_code: TYPE_INT,
    expected: "an integer from 1 to 9, or -1",
    accepts: |text| matches!(text.parse::<i32>(), Ok(-1 | 1..=9)),
};

const REPLICA_LIST: Syntax = Syntax {
    type_code: TYPE_LIST,
    expected: "`*`, or a list of `partition:node`",
    accepts: |text| {
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        text == "*" || items(text).all(|item| item.split_once(':').is_some_and(|(a, b)| is_number(a) && is_number(b)))
    },
};

const fn topic(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    support: Support,
    fallbacks: &'static [Fallback],
    meaning: &'static str,
) -> Setting {
    Setting { name, kind, default: Some(default), scope: Scope::Topic(fallbacks), support, meaning }
}

const fn unlisted(name: &'static str, kind: Kind, meaning: &'static str) -> Setting {
    Setting { name, kind, default: None, scope: Scope::UnlistedTopic, support: NoMeaning, meaning }
}

const fn from(name: &'static str) -> Fallback {
    Fallback { name, scale: 1 }
}

const fn minutes(name: &'static str) -> Fallback {
    Fallback { name, scale: 60_000 }
}

const fn hours(name: &'static str) -> Fallback {
    Fallback { name, scale: 3_600_000 }
}

// Two lines a setting read better than the eight that rustfmt would give each.
#[rustfmt::skip]
pub(in crate::settings) static TOPIC: &[Setting] = &[
    // Writing.
    topic("max.message.bytes", Int(0), "1048588", Works, &[from("message.max.bytes")],
        "The largest record batch, as sent."),
    topic("min.insync.replicas", Int(1), "1", Works, &[from("min.insync.replicas")],
        "How many replicas must be in sync for a write with `acks=all`. It is capped at the replica count. Where it is more than a majority, that many must also have flushed the write."),
    topic("message.timestamp.type", OneOf(&["CreateTime", "LogAppendTime"]), "CreateTime", Works,
        &[from("log.message.timestamp.type")],
        "Whether records keep the producer's time or get the broker's."),
    topic("message.timestamp.before.max.ms", Long(0), NO_LIMIT, Works, &[from("log.message.timestamp.before.max.ms")],
        "How far in the past a producer's timestamp may be."),
    topic("message.timestamp.after.max.ms", Long(0), "3600000", Works, &[from("log.message.timestamp.after.max.ms")],
        "How far in the future a producer's timestamp may be."),
    topic("segment.bytes", Int(1 << 20), "1073741824", Works, &[from("log.segment.bytes")],
        "The size at which a new segment file is started."),
    topic("max.decompressed.message.bytes", IntBetween(1, 2_147_483_639), "2147483639", Pending,
        &[from("max.decompressed.message.bytes")],
        "A limit on size after decompression."),
    topic("compression.type", OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]), "producer",
        Works, &[from("compression.type")],
        "The codec to store batches in. `producer` keeps them as they were sent."),
    topic("compression.gzip.level", Custom(GZIP_LEVEL), "-1", Works, &[from("compression.gzip.level")],
        "The level when `compression.type` has the broker compress with gzip."),
    topic("compression.lz4.level", IntBetween(1, 17), "9", Pending, &[from("compression.lz4.level")],
        "The broker compresses with lz4 at one level, the fast one."),
    topic("compression.zstd.level", IntBetween(-131_072, 22), "3", Works, &[from("compression.zstd.level")],
        "The level when `compression.type` has the broker compress with zstd. Levels above 12 act as 12."),

    // Retention and compaction.
    topic("cleanup.policy", ListOf(&["compact", "delete"]), "delete", Works, &[from("log.cleanup.policy")],
        "Whether old records go by age and size, when their key has a newer one, or both."),
    topic("retention.ms", Long(-1), "604800000", Works,
        &[from("log.retention.ms"), minutes("log.retention.minutes"), hours("log.retention.hours")],
        "How long records are kept; -1 means for ever."),
    topic("retention.bytes", Long(i64::MIN), "-1", Works, &[from("log.retention.bytes")],
        "How much a partition keeps; -1 means no limit."),
    topic("segment.ms", Long(1), "604800000", Works, &[from("log.roll.ms"), hours("log.roll.hours")],
        "The age at which a new segment file is started."),
    topic("segment.jitter.ms", Long(0), "0", Works, &[from("log.roll.jitter.ms"), hours("log.roll.jitter.hours")],
        "The most that is taken off `segment.ms` at random."),
    topic("delete.retention.ms", Long(0), "86400000", Works, &[from("log.cleaner.delete.retention.ms")],
        "How long compaction keeps a tombstone."),
    topic("min.compaction.lag.ms", Long(0), "0", Works, &[from("log.cleaner.min.compaction.lag.ms")],
        "How long a record is safe from compaction."),
    topic("max.compaction.lag.ms", Long(1), NO_LIMIT, Works, &[from("log.cleaner.max.compaction.lag.ms")],
        "How long a record may wait for compaction."),
    topic("min.cleanable.dirty.ratio", Ratio, "0.5", Works, &[from("log.cleaner.min.cleanable.ratio")],
        "The share of a partition that must be new before it is compacted again."),

    // Replication and groups.
    topic("leader.replication.throttled.replicas", Custom(REPLICA_LIST), "", Works, &[],
        "The replicas whose catch-up is throttled at the sender."),
    topic("follower.replication.throttled.replicas", Custom(REPLICA_LIST), "", Works, &[],
        "The replicas whose catch-up is throttled at the receiver."),
    topic("errors.deadletterqueue.group.enable", Boolean, "false", Pending, &[],
        "Whether share groups may use the topic for records that they give up on."),
    topic("unclean.leader.election.enable", Boolean, "false", NoMeaning, &[from("unclean.leader.election.enable")],
        "Raft elects only a replica that has every acknowledged record."),

    // Kafka's own storage.
    topic("flush.messages", Long(1), NO_LIMIT, NoMeaning, &[from("log.flush.interval.messages")], FLUSHED),
    topic("flush.ms", Long(0), NO_LIMIT, NoMeaning,
        &[from("log.flush.interval.ms"), from("log.flush.scheduler.interval.ms")], FLUSHED),
    topic("index.interval.bytes", Int(0), "4096", NoMeaning, &[from("log.index.interval.bytes")], INDEXED),
    topic("segment.index.bytes", Int(4), "10485760", NoMeaning, &[from("log.index.size.max.bytes")], INDEXED),
    topic("preallocate", Boolean, "false", NoMeaning, &[from("log.preallocate")],
        "Quoll decides how its files are allocated."),
    topic("file.delete.delay.ms", Long(0), "60000", NoMeaning, &[from("log.segment.delete.delay.ms")],
        "Quoll decides when a file is safe to delete."),
    topic("remote.storage.enable", Boolean, "false", NoMeaning, &[],
        "`true` is refused, as on a Kafka without tiered storage."),
    topic("remote.log.copy.disable", Boolean, "false", NoMeaning, &[], TIERED),
    topic("remote.log.delete.on.disable", Boolean, "false", NoMeaning, &[], TIERED),
    topic("remote.copy.lag.ms", Long(-1), "0", NoMeaning, &[from("log.remote.copy.lag.ms")], TIERED),
    topic("remote.copy.lag.bytes", Long(-1), "-1", NoMeaning, &[from("log.remote.copy.lag.bytes")], TIERED),
    topic("local.retention.ms", Long(-2), "-2", NoMeaning, &[from("log.local.retention.ms")], TIERED),
    topic("local.retention.bytes", Long(-2), "-2", NoMeaning, &[from("log.local.retention.bytes")], TIERED),

    // Tools written for other releases still send these.
    unlisted("internal.segment.bytes", Int(i32::MIN), "For Kafka's own tests."),
    unlisted("message.format.version", Text, "From Kafka 3. Only record format 2 is stored."),
    unlisted("message.downconversion.enable", Boolean, "From Kafka 3. Records are never converted to older formats."),
    unlisted("message.timestamp.difference.max.ms", Long(0), "From Kafka 3. Set the `before` and `after` limits."),
];
