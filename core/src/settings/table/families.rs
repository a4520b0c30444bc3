//! The rest of Kafka's node settings. The first family that matches a name has it.

use super::Family;
use super::Support::{NoMeaning, Pending, Refused, Works};

// One name a line would triple the length.
#[rustfmt::skip]
pub(in crate::settings) static FAMILIES: &[Family] = &[
    Family {
        names: &["config.providers", "config.providers.*"],
        support: Works,
        meaning: "Names and limits for config providers.",
    },
    Family {
        names: &["zookeeper.connect"],
        support: Refused("Quoll does not use ZooKeeper; remove it, and for a cluster set process.roles and \
                          controller.quorum.voters"),
        meaning: "Where ZooKeeper is.",
    },
    Family {
        names: &["create.topic.policy.class.name", "alter.config.policy.class.name"],
        support: Refused("Quoll cannot run Java plug-ins; remove it only if you can do without that policy"),
        meaning: "Vets admin requests.",
    },
    Family {
        names: &["delegation.token.*", "client.quota.callback.class"],
        support: Pending,
        meaning: "Quoll issues no delegation tokens, and knows only the quotas that are set through its APIs.",
    },
    Family {
        names: &[
            "sasl.kerberos.*", "sasl.login.refresh.*", "sasl.login.retry.*", "sasl.oauthbearer.scope.claim.name",
            "sasl.oauthbearer.assertion.*", "ssl.provider", "ssl.keymanager.algorithm", "ssl.trustmanager.algorithm",
            "ssl.secure.random.implementation", "ssl.allow.dn.changes", "ssl.allow.san.changes", "quota.window.num",
        ],
        support: NoMeaning,
        meaning: "Details of Java's TLS and SASL, and of how Kafka measures rates.",
    },
    Family {
        names: &[
            "group.share.*", "group.streams.*", "share.*", "errors.deadletterqueue.*",
            "offsets.commit.timeout.ms", "offsets.topic.compression.codec",
            "transaction.two.phase.commit.enable",
        ],
        support: Pending,
        meaning: "Details of groups and transactions.",
    },
    Family {
        names: &[
            "transaction.abort.timed.out.transaction.cleanup.interval.ms", "transaction.partition.verification.enable",
            "transaction.state.log.min.isr",
        ],
        support: NoMeaning,
        meaning: "Quoll aborts a transaction when its time is up, checks every write, and has a majority flush each step.",
    },
    Family {
        names: &[
            "replication.quota.window.*", "telemetry.max.bytes",
            "controlled.shutdown.enable", "leader.imbalance.check.interval.seconds", "cordoned.log.dirs",
        ],
        support: Pending,
        meaning: "Replication quotas, client metrics and cluster upkeep.",
    },
    Family {
        names: &[
            "num.io.threads", "num.network.threads", "num.recovery.threads.per.data.dir", "num.replica.fetchers",
            "num.replica.alter.log.dirs.threads", "background.threads", "queued.max.requests",
            "queued.max.request.bytes", "*.purgatory.purge.interval.requests", "group.coordinator.threads",
            "group.coordinator.background.threads", "group.coordinator.append.linger.ms",
            "group.coordinator.cached.buffer.max.bytes", "offsets.load.buffer.size",
            "group.consumer.assignor.offload.enable", "group.consumer.regex.refresh.interval.ms",
            "transaction.state.log.load.buffer.size", "log.cleaner.threads",
            "log.cleaner.dedupe.buffer.size", "log.cleaner.io.*",
        ],
        support: NoMeaning,
        meaning: "Kafka's thread pools and buffers. Use `quoll.shards` and `quoll.memory.bytes`.",
    },
    Family {
        names: &[
            "replica.fetch.*", "replica.socket.*", "replica.high.watermark.checkpoint.interval.ms",
            "broker.heartbeat.interval.ms", "broker.session.timeout.ms", "initial.broker.registration.timeout.ms",
            "controller.quorum.*.ms", "controller.quorum.*.bytes", "controller.quorum.auto.join.enable",
            "controller.socket.timeout.ms", "controller.performance.*", "request.timeout.ms",
            "socket.connection.setup.*", "add.partitions.to.txn.*", "early.start.listeners",
            "server.max.startup.time.ms", "unclean.leader.election.interval.ms",
        ],
        support: NoMeaning,
        meaning: "Tuning of the traffic between Kafka's nodes. Quoll's nodes speak their own protocol.",
    },
    Family {
        names: &[
            "metadata.log.max.*", "metadata.log.segment.*",
            "metadata.max.*", "internal.metadata.*", "log.flush.offset.checkpoint.interval.ms",
            "log.flush.start.offset.checkpoint.interval.ms", "log.dir.failure.timeout.ms", "log.initial.task.delay.ms",
            "alter.log.dirs.*", "producer.id.expiration.check.interval.ms", "remote.*",
            "follower.fetch.last.tiered.offset.enable",
        ],
        support: NoMeaning,
        meaning: "Kafka's files and tiered storage. Quoll's data folders have a format of their own.",
    },
    Family {
        names: &[
            "metric.reporters", "metrics.*", "kafka.metrics.*", "security.providers", "unstable.*", "confluent.*",
        ],
        support: NoMeaning,
        meaning: "Java plug-ins, and switches of particular Kafka builds.",
    },
    Family {
        names: &[
            "zookeeper.*", "inter.broker.protocol.version", "log.message.format.version",
            "log.message.downconversion.enable", "log.message.timestamp.difference.max.ms",
            "broker.id.generation.enable", "reserved.broker.max.id", "control.plane.listener.name",
            "controlled.shutdown.max.retries", "controlled.shutdown.retry.backoff.ms",
            "leader.imbalance.per.broker.percentage", "offsets.commit.required.acks", "password.encoder.*",
            "auto.include.jmx.reporter",
        ],
        support: NoMeaning,
        meaning: "Settings that Kafka 4 has dropped too.",
    },
];
