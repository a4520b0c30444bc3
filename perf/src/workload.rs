//! What to run: the options of `quoll bench`, and their limits.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use quoll_net::client::parse_setting;
use quoll_wire::batch::{self, Compression};

use crate::cpu::CpuMeter;
use crate::record;

const MAX_BATCH_BYTES: u64 = 32 << 20;
/// Each producer, and each check, keeps some state for each partition.
const MAX_PRODUCER_PARTITIONS: usize = 4_000_000;
const MAX_SECONDS: f64 = 30.0 * 86_400.0;
/// About what the batch format adds to each record.
const RECORD_OVERHEAD_BYTES: usize = 12;

#[derive(Clone, Debug, clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Workload {
    /// Name of the topic to make, which must not exist [default: quoll-bench-RANDOM]
    #[arg(long, value_name = "NAME")]
    pub topic: Option<String>,
    /// Leave the topic in place afterwards
    #[arg(long)]
    pub keep_topic: bool,
    /// Write nothing: read and check all of a topic that a run with the same --record-size, --producers and
    /// --partitions kept
    #[arg(long, requires = "topic", conflicts_with_all = ["rate", "behind", "max_bytes"])]
    pub read_only: bool,
    /// Partitions of the topic
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = within(1, 1_000_000))]
    pub partitions: usize,
    /// Copies of each partition [default: the broker's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i16).range(1..))]
    pub replication_factor: Option<i16>,
    /// A setting of the topic; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    pub topic_config: Vec<(String, String)>,

    /// Idempotent producers, each with its own connections
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = within(1, 50_000))]
    pub producers: usize,
    /// Consumers, which divide the partitions and check every record; may be 0
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = within(0, 50_000))]
    pub consumers: usize,
    /// Sets of --consumers that each read everything; with more than one, they commit their offsets
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = within(1, 1000))]
    pub groups: usize,
    /// Keep the last group this far behind until the load stops
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub behind: Option<Duration>,
    /// Make no records while the consumers are further behind than this
    #[arg(long, value_name = "BYTES", conflicts_with_all = ["behind", "read_only"])]
    pub max_lag_bytes: Option<u64>,
    /// Records per second from all producers together [default: as many as the broker takes]
    #[arg(long, value_name = "N", value_parser = within(1, 1_000_000_000))]
    pub rate: Option<usize>,
    /// Size of each record's value
    #[arg(long, value_name = "BYTES", default_value_t = 1024)]
    #[arg(value_parser = within(record::MIN_BYTES as u64, MAX_BATCH_BYTES))]
    pub record_size: usize,
    /// Distinct keys, which choose the partition; without keys, each batch goes to the next partition
    #[arg(long, value_name = "N", value_parser = within(1, u32::MAX.into()))]
    pub keys: Option<usize>,
    /// Largest batch, before compression; a larger record gets a batch of its own
    #[arg(long, value_name = "BYTES", default_value_t = 16_384, value_parser = within(0, MAX_BATCH_BYTES))]
    pub batch_bytes: usize,
    /// How long a batch that is not full waits for more records
    #[arg(long, value_name = "MS", default_value_t = 0, value_parser = within(0, 60_000))]
    pub linger_ms: usize,
    /// Exactly one record in each batch, and one batch in each request
    #[arg(long, conflicts_with_all = ["batch_bytes", "linger_ms"])]
    pub no_batching: bool,
    /// Unsent records that each producer may hold [default: 1 MiB, or 16 records with --no-batching]
    #[arg(long, value_name = "BYTES", value_parser = within(1, 1 << 30))]
    pub buffer_bytes: Option<usize>,
    /// Unanswered requests on each producer's connection
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = within(1, 5))]
    pub in_flight: usize,
    /// Codec of the batches
    #[arg(long, value_name = "CODEC", default_value = "none", ignore_case = true, value_parser = one_of(CODECS))]
    pub compression: Compression,
    /// Which replicas must have a write before it is answered
    #[arg(long, default_value = "all", ignore_case = true, value_parser = one_of(ACKS))]
    pub acks: i16,

    /// Time under load before measuring starts
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = seconds)]
    pub warm_up: Duration,
    /// Time to measure for
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    pub duration: Duration,
    /// End early once values of this total size have been written, the warm-up's included
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u64).range(1..))]
    pub max_bytes: Option<u64>,
    /// Threads that share the producers and consumers
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = within(1, 256))]
    pub threads: usize,
    /// How long one request may take before it is sent again
    #[arg(long, value_name = "MS", default_value = "30000")]
    #[arg(value_parser = within(1, 3_600_000).map(|ms| Duration::from_millis(ms as u64)))]
    pub request_timeout_ms: Duration,
    /// How long to keep retrying, or to wait for a missing record, before the run fails
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub timeout: Duration,
    /// Broker processes on this machine whose CPU time to report, separated by commas
    #[arg(long, value_name = "PID", value_delimiter = ',')]
    pub broker_pid: Vec<u32>,
}

impl Workload {
    /// Checks what no single option's parser can.
    pub fn validate(&self) -> Result<()> {
        let Self { producers, consumers, groups, partitions, .. } = *self;
        ensure!(
            consumers <= partitions,
            "--consumers {consumers} would leave some idle with --partitions {partitions}"
        );
        ensure!(
            producers * partitions * groups <= MAX_PRODUCER_PARTITIONS,
            "--producers times --partitions times --groups must be at most {MAX_PRODUCER_PARTITIONS}"
        );
        let readings = [
            ("--groups", groups > 1),
            ("--behind", self.behind.is_some()),
            ("--max-lag-bytes", self.max_lag_bytes.is_some()),
            ("--read-only", self.read_only),
        ];
        for (option, is_given) in readings {
            ensure!(consumers > 0 || !is_given, "{option} cannot be used with --consumers 0");
        }
        ensure!(groups == 1 || !self.read_only, "--read-only cannot be used with --groups {groups}");
        ensure!(!self.duration.is_zero(), "--duration must be above 0");
        ensure!(!self.timeout.is_zero(), "--timeout must be above 0");
        CpuMeter::new(&self.broker_pid).map(drop)
    }

    /// The producers that this run starts.
    pub(crate) fn writers(&self) -> usize {
        if self.read_only { 0 } else { self.producers }
    }

    /// The names that the groups commit under, in order. A lone group commits nothing.
    pub(crate) fn group_names(&self, topic: &str) -> Vec<String> {
        (0..self.groups).filter(|_| self.groups > 1).map(|group| format!("{topic}-group-{group}")).collect()
    }

    /// The most that one record adds to a batch, give or take a few bytes.
    pub(crate) fn stored_record_bytes(&self) -> usize {
        self.record_size + self.keys.map_or(0, |_| size_of::<record::Key>()) + RECORD_OVERHEAD_BYTES
    }

    pub(crate) fn records_per_batch(&self) -> usize {
        let room = if self.no_batching { 0 } else { self.batch_bytes.saturating_sub(batch::HEADER_BYTES) };
        (room / self.stored_record_bytes()).max(1)
    }

    pub(crate) fn buffer_records(&self) -> usize {
        let default = if self.no_batching { 16 * self.record_size } else { 1 << 20 };
        self.buffer_bytes.unwrap_or(default).div_ceil(self.record_size)
    }
}

const CODECS: &[(&str, Compression)] = &[
    ("none", Compression::None),
    ("gzip", Compression::Gzip),
    ("snappy", Compression::Snappy),
    ("lz4", Compression::Lz4),
    ("zstd", Compression::Zstd),
];
const ACKS: &[(&str, i16)] = &[("all", -1), ("-1", -1), ("1", 1), ("0", 0)];

fn one_of<T: Copy + Send + Sync>(choices: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name)).map(|typed| {
        choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&typed)).expect("clap has checked the name").1
    })
}

fn within(min: u64, max: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(min..=max)
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.0..=MAX_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or(format!("expected a number of seconds from 0 to {MAX_SECONDS}"))
}
