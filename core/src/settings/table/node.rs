//! Settings of a node. Those that give topics their defaults are declared with the topic settings.

use super::Support::{self, Pending, Works};
use super::{Scope, Setting};
use crate::settings::connections::HOST_LIMITS;
use crate::settings::cpus::{CPUS, MAX_CPUS};
use crate::settings::kind::Kind::{self, Boolean, Custom, Int, IntBetween, List, ListOf, Long, OneOf, Short, Text};
use crate::settings::listeners::{ENDPOINT_LIST, PROTOCOL_MAP, SECURITY_PROTOCOLS};
use crate::settings::process::HTTP_ADDRESS;
use crate::settings::quorum::{SERVER_LIST, VOTER_LIST};

/// An empty `default` means that there is none.
pub(super) const fn node(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    support: Support,
    meaning: &'static str,
) -> Setting {
    let default = if default.is_empty() { None } else { Some(default) };
    Setting { name, kind, default, scope: Scope::Node, support, meaning }
}

const RACK_SELECTOR: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
const LEADER_SELECTOR: &str = "org.apache.kafka.common.replica.LeaderSelector";

// Two lines a setting read better than the seven that rustfmt would give each.
#[rustfmt::skip]
pub(in crate::settings) static NODE: &[Setting] = &[
    // The node and its cluster.
    node("node.id", Int(0), "1", Works,
        "This node's number, unique in its cluster."),
    node("broker.id", Int(-1), "", Works,
        "The older name of `node.id`. If both are set they must agree; -1 counts as not set."),
    node("process.roles", ListOf(&["broker", "controller"]), "broker,controller", Works,
        "Whether the node holds partitions, votes on the cluster's metadata, or both."),
    node("cluster.id", Text, "", Works,
        "The cluster id that clients see. Without it, a new cluster picks one."),
    node("controller.quorum.voters", Custom(VOTER_LIST), "", Works,
        "The controllers that the cluster forms from, and through which a new node finds it."),
    node("controller.quorum.bootstrap.servers", Custom(SERVER_LIST), "", Works,
        "The same without their ids. Used if `controller.quorum.voters` is not set."),
    node("broker.rack", Text, "", Works,
        "The rack or zone that the node is in. Each partition's replicas are spread over the racks."),
    node("log.dirs", List, "", Works,
        "The data folders, one for each drive. Replicas are spread over them."),
    node("log.dir", List, "./quoll-data", Works,
        "The data folder, if `log.dirs` is not set."),
    node("metadata.log.dir", Text, "", Works,
        "The folder for the cluster's metadata. By default, the first of `log.dirs` at the node's first start."),
    node("quoll.disk.reserve.bytes", Long(0), "", Works,
        "With less free space than this, producers are refused. By default a tenth of the file system, up to 4 GiB."),
    node("quoll.scrub.bytes.per.second", Long(0), "8388608", Works,
        "How fast each shard reads its segments to look for damage. 0 turns that off."),
    node("quoll.scrub.interval.ms", Long(1000), "86400000", Works,
        "The least time from the start of one such pass to that of the next."),

    // Cores and memory.
    node("quoll.shards", IntBetween(1, MAX_CPUS as i32), "", Works,
        "How many threads serve partitions. By default, one for each core that affinity and the cgroup quota allow."),
    node("quoll.cpus", Custom(CPUS), "", Works,
        "The CPUs to pin shards to, or `any` for no pinning. By default, those that the process may use."),
    node("quoll.memory.bytes", Long(16 << 20), "", Works,
        "The memory budget, taken on demand. By default, a quarter of the machine's or the cgroup's memory."),
    node("quoll.runtime", OneOf(&["auto", "io_uring", "epoll"]), "auto", Works,
        "How the node does I/O. `auto` takes io_uring, or the slower epoll where that is refused, as in most containers."),

    // Metrics and logs.
    node("quoll.http.listener", Custom(HTTP_ADDRESS), "", Works,
        "Where `/metrics`, `/health` and `/ready` are served, without TLS or a login. By default, nowhere."),
    node("quoll.log.format", OneOf(&["text", "json"]), "text", Works,
        "The form of the lines that the node logs."),
    node("quoll.log.level", OneOf(&["error", "warn", "info", "debug"]), "info", Works,
        "The least important lines that are logged. The audit, and the lines about starting and stopping, are not affected."),

    // Listeners and connections.
    node("listeners", Custom(ENDPOINT_LIST), "PLAINTEXT://127.0.0.1:9092", Works,
        "Where to listen. An empty host means all interfaces, and port 0 any free port."),
    node("advertised.listeners", Custom(ENDPOINT_LIST), "", Works,
        "What clients are told to connect to; by default, `listeners`. An empty host means this host's name, and \
         port 0 the port that was bound."),
    node("listener.security.protocol.map", Custom(PROTOCOL_MAP),
        "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL", Works,
        "Each listener's protocol. If this is not set and no listener is secured, controller listeners are `PLAINTEXT`."),
    node("controller.listener.names", List, "", Works,
        "The listeners that are for controllers rather than clients."),
    node("inter.broker.listener.name", Text, "PLAINTEXT", Works,
        "The listener on which brokers reach each other."),
    node("security.inter.broker.protocol", OneOf(SECURITY_PROTOCOLS), "", Works,
        "The older way to set `inter.broker.listener.name`. Set only one of them."),
    node("socket.request.max.bytes", Int(1), "104857600", Works,
        "The largest request. A larger one closes its connection."),
    node("connections.max.idle.ms", Long(i64::MIN), "600000", Works,
        "How long a silent connection stays open. A negative value means no limit."),
    node("max.connections", Int(0), "2147483647", Works,
        "The most connections open at once. A further one is closed, where Kafka leaves it waiting. A listener may \
         have a limit of its own too."),
    node("max.connections.per.ip", Int(0), "2147483647", Works,
        "The most connections from one address. Another node's count only until they have said what they are."),
    node("max.connections.per.ip.overrides", Custom(HOST_LIMITS), "", Works,
        "Other limits for certain hosts. Names are looked up at the start."),
    node("max.connection.creation.rate", Int(0), "2147483647", Works,
        "The most new connections in a second. Further ones wait. Listeners that are only for other nodes are exempt. \
         A listener may have a limit of its own too."),
    node("socket.send.buffer.bytes", Int(i32::MIN), "102400", Pending,
        "A socket's send buffer."),
    node("socket.receive.buffer.bytes", Int(i32::MIN), "102400", Pending,
        "A socket's receive buffer."),
    node("socket.listen.backlog.size", Int(1), "50", Pending,
        "How many connections may wait to be accepted."),

    // Topics, producers and consumers.
    node("num.partitions", Int(1), "1", Works,
        "The partition count of a topic created without one."),
    node("default.replication.factor", IntBetween(1, i16::MAX as i32), "1", Works,
        "The replication factor of a topic created without one."),
    node("auto.create.topics.enable", Boolean, "true", Works,
        "Whether a client may create a topic just by asking for its metadata."),
    node("delete.topic.enable", Boolean, "true", Works,
        "Whether topics may be deleted."),
    node("auto.leader.rebalance.enable", Boolean, "true", Works,
        "Whether leadership goes back to each partition's preferred replica."),
    node("fetch.max.bytes", Int(1024), "57671680", Works,
        "The most record bytes in one fetch response. The first batch is sent whatever its size."),
    node("max.incremental.fetch.session.cache.slots", Int(0), "1000", Works,
        "How many fetch sessions are kept. Each shard has an equal share, rounded up."),
    node("producer.id.expiration.ms", Int(1), "86400000", Works,
        "How long a partition remembers an idempotent producer that has gone quiet."),
    node("max.request.partition.size.limit", Int(1), "2000", Works,
        "The most partitions in one page of a topic's description."),
    node("replica.selector.class", OneOf(&[RACK_SELECTOR, LEADER_SELECTOR]), RACK_SELECTOR, Works,
        "Whether a consumer with `client.rack` reads from a replica in that rack, or always from the leader."),
    node("replica.lag.time.max.ms", Long(0), "30000", Works,
        "How long a follower may lag and still count as in sync. One whose link fails drops out at once."),
    node("quoll.catch.up.bytes.per.second", Long(1 << 20), "268435456", Works,
        "How fast each shard reads from disk for replicas that are behind or damaged."),
    node("log.retention.check.interval.ms", Long(1), "300000", Works,
        "How often expired and aged segments are looked for."),
    node("log.cleaner.enable", Boolean, "true", Works,
        "Whether compaction runs."),
    node("log.cleaner.backoff.ms", Long(0), "15000", Works,
        "The pause between rounds of compaction, of at least 10 ms."),

    // Consumer groups.
    node("group.initial.rebalance.delay.ms", Int(i32::MIN), "3000", Works,
        "How long an empty classic group waits for more members before it assigns."),
    node("group.min.session.timeout.ms", Int(i32::MIN), "6000", Works,
        "The shortest session that a classic member may ask for."),
    node("group.max.session.timeout.ms", Int(i32::MIN), "1800000", Works,
        "The longest session that a classic member may ask for."),
    node("group.max.size", Int(1), "2147483647", Works,
        "The most members in a classic group."),
    node("group.coordinator.rebalance.protocols", ListOf(&["classic", "consumer", "share", "streams"]),
        "classic,consumer,streams", Works,
        "Without `consumer`, KIP-848 groups are refused. Classic groups are always served, and the other kinds never."),
    node("group.consumer.session.timeout.ms", Int(1), "45000", Works,
        "How long a silent member stays in a KIP-848 group."),
    node("group.consumer.min.session.timeout.ms", Int(1), "45000", Works,
        "The lowest that `group.consumer.session.timeout.ms` may be."),
    node("group.consumer.max.session.timeout.ms", Int(1), "60000", Works,
        "The highest that `group.consumer.session.timeout.ms` may be."),
    node("group.consumer.heartbeat.interval.ms", Int(1), "5000", Works,
        "How often the members of a KIP-848 group report."),
    node("group.consumer.min.heartbeat.interval.ms", Int(1), "5000", Works,
        "The lowest that `group.consumer.heartbeat.interval.ms` may be."),
    node("group.consumer.max.heartbeat.interval.ms", Int(1), "15000", Works,
        "The highest that `group.consumer.heartbeat.interval.ms` may be."),
    node("group.consumer.assignment.interval.ms", Int(0), "1000", Works,
        "The shortest time between two assignments of a KIP-848 group."),
    node("group.consumer.min.assignment.interval.ms", Int(0), "0", Works,
        "The lowest that `group.consumer.assignment.interval.ms` may be."),
    node("group.consumer.max.assignment.interval.ms", Int(0), "15000", Works,
        "The highest that `group.consumer.assignment.interval.ms` may be."),
    node("group.consumer.max.size", Int(1), "2147483647", Works,
        "The most members in a KIP-848 group."),
    node("group.consumer.assignors", List, "uniform,range", Works,
        "The assignors on offer, of `uniform` and `range`. The first is the default."),
    node("group.consumer.migration.policy", OneOf(&["disabled", "downgrade", "upgrade", "bidirectional"]),
        "bidirectional", Works,
        "Which way a live group may change protocol."),
    node("offset.metadata.max.bytes", Int(i32::MIN), "4096", Works,
        "The longest note stored with a committed offset."),
    node("offsets.retention.minutes", Int(1), "10080", Works,
        "How long an empty group's offsets are kept."),
    node("offsets.retention.check.interval.ms", Long(1), "600000", Works,
        "How often expired offsets and empty groups are looked for."),
    node("offsets.topic.num.partitions", Int(1), "50", Works,
        "The partition count of `__consumer_offsets`."),
    node("offsets.topic.replication.factor", Short(1), "3", Works,
        "The replication factor of `__consumer_offsets`. With fewer brokers it starts lower, and rises as they join."),
    node("offsets.topic.segment.bytes", Int(1), "104857600", Works,
        "The segment size of `__consumer_offsets`."),

    // Transactions.
    node("transaction.max.timeout.ms", Int(1), "900000", Works,
        "The longest that a producer may ask to keep a transaction open."),
    node("transactional.id.expiration.ms", Int(1), "604800000", Works,
        "How long an unused transactional id is remembered."),
    node("transaction.remove.expired.transaction.cleanup.interval.ms", Int(1), "3600000", Works,
        "How often such ids are looked for."),
    node("transaction.state.log.num.partitions", Int(1), "50", Works,
        "The partition count of `__transaction_state`."),
    node("transaction.state.log.replication.factor", Short(1), "3", Works,
        "The replication factor of `__transaction_state`. With fewer brokers it starts lower, and grows as they join."),
    node("transaction.state.log.segment.bytes", Int(1), "104857600", Works,
        "The segment size of `__transaction_state`."),
];
