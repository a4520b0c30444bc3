//! A node's settings, under Kafka's names, units and defaults.
//!
//! `sources` gathers the text that the user wrote, `values` checks each entry against the one `table`, and
//! `quorum` and `listeners` check the settings against each other.

mod address;
mod connections;
mod cpus;
mod describe;
mod environment;
mod folders;
mod groups;
mod internal_topic;
mod kind;
mod listeners;
mod live;
mod message;
mod process;
mod providers;
mod quorum;
mod reference;
mod security;
mod sources;
mod table;
mod topic;
mod transactions;
mod values;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

pub use address::Address;
pub use connections::AddressLimits;
pub use cpus::{Cpus, MAX_CPUS};
pub use describe::{Described, Source, Synonym};
pub use environment::jaas_file;
pub use groups::{Assignor, ConsumerGroupSettings, GroupSettings};
pub use internal_topic::InternalTopicSettings;
pub(crate) use kind::items;
pub use listeners::Listener;
pub use live::Live;
pub(crate) use live::{check_node_overrides, default_list};
pub use message::{Error, Notice, quote};
pub use process::{ProcessSettings, RuntimeChoice};
pub use quorum::Seed;
pub use reference::reference_tables;
pub use security::{Authorizer, ListenerSecurity, Secret, SecuritySettings};
pub use sources::{Sources, properties};
pub use table::{CORDON, MOVE_RATE};
pub(crate) use table::{FOLLOWER_RATE, LEADER_RATE};
pub use topic::{Overrides, TopicSettings, check_topic_overrides};
pub use transactions::TransactionSettings;

use crate::ids::NodeId;
use listeners::Listeners;
use quorum::Quorum;
use topic::TopicDefaults;
use values::Values;

/// Stands for "never", yet can be added to any clock without overflow.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// What a node was started with. `docs/settings.md` gives each setting's meaning.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub node_id: NodeId,
    pub is_broker: bool,
    pub is_controller: bool,
    pub cluster_id: Option<String>,
    pub listeners: Vec<Listener>,
    /// Names one of `listeners` on every broker.
    pub inter_broker_listener: String,
    /// The names of the controllers' listeners, which a node that is only a broker does not have.
    pub controller_listeners: Vec<String>,
    /// Empty on a node that stands alone.
    pub seeds: Vec<Seed>,
    /// Never empty.
    pub data_dirs: Vec<PathBuf>,
    /// For the controller's log. It takes partitions only if it is one of `data_dirs` too.
    pub metadata_dir: Option<PathBuf>,
    pub rack: Option<String>,
    pub num_partitions: i32,
    pub default_replication_factor: i16,
    pub auto_create_topics: bool,
    pub delete_topic_enable: bool,
    pub auto_leader_rebalance: bool,
    /// Whether a consumer that names its rack is sent to a follower there.
    pub prefers_near_replicas: bool,
    pub replica_lag_max: Duration,
    pub catch_up_bytes_per_second: u64,
    pub scrub_bytes_per_second: u64,
    pub scrub_interval: Duration,
    pub disk_reserve_bytes: Option<u64>,
    pub socket_request_max_bytes: usize,
    /// At most a century, which is also what "no limit" becomes.
    pub connections_max_idle: Duration,
    pub max_connections: usize,
    pub connections_per_second: u32,
    pub connections_per_address: AddressLimits,
    pub security: SecuritySettings,
    pub fetch_max_bytes: usize,
    pub fetch_session_slots: usize,
    pub producer_id_expiration_ms: i64,
    pub max_partitions_per_page: usize,
    pub groups: GroupSettings,
    pub transactions: TransactionSettings,
    pub retention_check_interval: Duration,
    pub compacts: bool,
    pub cleaner_backoff: Duration,
    pub shards: Option<usize>,
    pub cpus: Cpus,
    pub memory_bytes: Option<usize>,
    pub process: ProcessSettings,
    topic_defaults: TopicDefaults,
    /// What the user wrote, for showing it back.
    given: Overrides,
    live: Live,
}

impl Settings {
    /// Reads and checks the settings. The notices are for the start-up log.
    pub fn load(sources: &Sources<'_>) -> Result<(Self, Vec<Notice>), Error> {
        let (values, mut notices) = Values::check(sources)?;
        let quorum = Quorum::read(&values)?;
        let listeners = Listeners::read(&values, &quorum, sources.host_name)?;
        notices.extend(listeners::unreachable_warning(&values));
        let security = SecuritySettings::read(&values, &listeners, sources.env)?;
        notices.extend(security.stray_warning(&values).into_iter().chain(security.trust_warnings()));
        let shards = values.optional("quoll.shards");
        let (data_dirs, metadata_dir) = folders::read(&values)?;
        let mut given = values.all_given();
        // Either name stands for the other.
        given.extend(["node.id", "broker.id"].map(|name| (name.to_owned(), quorum.node_id.to_string())));
        let settings = Self {
            node_id: quorum.node_id,
            is_broker: quorum.is_broker,
            is_controller: quorum.is_controller,
            cluster_id: values.optional("cluster.id"),
            listeners: listeners.all,
            inter_broker_listener: listeners.inter_broker,
            controller_listeners: listeners.controller_names,
            seeds: quorum.seeds,
            data_dirs,
            metadata_dir,
            rack: values.optional("broker.rack"),
            num_partitions: values.get("num.partitions"),
            default_replication_factor: values.get("default.replication.factor"),
            auto_create_topics: values.get("auto.create.topics.enable"),
            delete_topic_enable: values.get("delete.topic.enable"),
            auto_leader_rebalance: values.get("auto.leader.rebalance.enable"),
            prefers_near_replicas: !values.get::<String>("replica.selector.class").ends_with("LeaderSelector"),
            replica_lag_max: Duration::from_millis(values.get("replica.lag.time.max.ms")),
            catch_up_bytes_per_second: values.get("quoll.catch.up.bytes.per.second"),
            scrub_bytes_per_second: values.get("quoll.scrub.bytes.per.second"),
            scrub_interval: Duration::from_millis(values.get("quoll.scrub.interval.ms")).min(CENTURY),
            disk_reserve_bytes: values.optional("quoll.disk.reserve.bytes"),
            socket_request_max_bytes: values.get("socket.request.max.bytes"),
            connections_max_idle: u64::try_from(values.get::<i64>("connections.max.idle.ms"))
                .map_or(CENTURY, |ms| Duration::from_millis(ms).min(CENTURY)),
            max_connections: values.get("max.connections"),
            connections_per_second: values.get("max.connection.creation.rate"),
            connections_per_address: AddressLimits::read(&values)?,
            security,
            fetch_max_bytes: values.get("fetch.max.bytes"),
            fetch_session_slots: values.get("max.incremental.fetch.session.cache.slots"),
            producer_id_expiration_ms: values.get("producer.id.expiration.ms"),
            max_partitions_per_page: values.get("max.request.partition.size.limit"),
            groups: GroupSettings::read(&values)?,
            transactions: TransactionSettings::read(&values),
            retention_check_interval: Duration::from_millis(values.get("log.retention.check.interval.ms")),
            compacts: values.get("log.cleaner.enable"),
            cleaner_backoff: Duration::from_millis(values.get::<u64>("log.cleaner.backoff.ms").max(10)),
            shards,
            cpus: Cpus::read(&values, shards)?,
            memory_bytes: values.optional("quoll.memory.bytes"),
            process: ProcessSettings::read(&values),
            topic_defaults: TopicDefaults::read(&values)?,
            given,
            live: Live::default(),
        };
        Ok((settings, notices))
    }

    /// Each folder that the node writes to, once. The one for metadata comes first.
    pub fn folders(&self) -> Vec<PathBuf> {
        let others = self.data_dirs.iter().filter(|folder| Some(*folder) != self.metadata_dir.as_ref());
        self.metadata_dir.iter().chain(others).cloned().collect()
    }

    /// The settings of a host named `localhost` that has only these overrides. For tests.
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<Self, Error> {
        let overrides: Vec<String> = pairs.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let sources = Sources {
            file: None,
            env: &[],
            overrides: &overrides,
            host_name: "localhost",
            read: &|_| Err(io::ErrorKind::NotFound.into()),
        };
        Self::load(&sources).map(|(settings, _)| settings)
    }
}
