//! Short ways to use rskafka. It tries nothing twice, so that it hides no failure.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;
use std::time::UNIX_EPOCH;

use rskafka::BackoffConfig;
use rskafka::chrono::DateTime;
use rskafka::client::error::Error;
use rskafka::client::partition::{Compression, PartitionClient, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder};
use rskafka::record::Record;

use crate::node::PATIENCE;

/// Recent, so that retention leaves the records alone.
static STARTED_MS: LazyLock<i64> = LazyLock::new(|| UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 - 3_600_000);

pub(crate) const TOPIC: &str = "orders";
pub(crate) const TIMEOUT_MS: i32 = PATIENCE.as_millis() as i32;

pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("the node did not answer")
}

pub(crate) async fn connect(address: SocketAddr) -> Client {
    try_connect(address).await.unwrap()
}

async fn try_connect(address: SocketAddr) -> Result<Client, Error> {
    let once = BackoffConfig { deadline: Some(Duration::ZERO), ..BackoffConfig::default() };
    in_time(ClientBuilder::new(vec![address.to_string()]).backoff_config(once).build()).await
}

pub(crate) async fn create_topic(address: SocketAddr, partitions: i32) {
    create_replicated_topic(address, partitions, 1).await;
}

pub(crate) async fn create_replicated_topic(address: SocketAddr, partitions: i32, factor: i16) {
    let controller = connect(address).await.controller_client().unwrap();
    in_time(controller.create_topic(TOPIC, partitions, factor, TIMEOUT_MS)).await.unwrap();
}

/// Each number gives another record.
pub(crate) fn record(number: usize, value_bytes: usize) -> Record {
    Record {
        key: Some(number.to_string().into()),
        value: Some(format!("{number},").bytes().cycle().take(value_bytes).collect()),
        headers: BTreeMap::from([("origin".into(), b"test".into())]),
        timestamp: DateTime::from_timestamp_millis(*STARTED_MS + number as i64).unwrap(),
    }
}

/// One partition of [`TOPIC`], on a connection of its own.
pub(crate) struct Partition(pub(crate) PartitionClient);

impl Partition {
    pub(crate) async fn open(address: SocketAddr, index: i32) -> Self {
        Self::try_open(address, index).await.unwrap()
    }

    pub(crate) async fn try_open(address: SocketAddr, index: i32) -> Result<Self, Error> {
        let client = try_connect(address).await?;
        in_time(client.partition_client(TOPIC, index, UnknownTopicHandling::Error)).await.map(Self)
    }

    /// Returns the record's offset.
    pub(crate) async fn write(&self, record: &Record) -> Result<usize, Error> {
        Ok(in_time(self.0.produce(vec![record.clone()], Compression::NoCompression)).await?[0] as usize)
    }

    /// Each record is at the index of its offset.
    pub(crate) async fn read_all(&self) -> Vec<Record> {
        let mut records = Vec::new();
        loop {
            let (fetched, end) = in_time(self.0.fetch_records(records.len() as i64, 0..4 << 20, 0)).await.unwrap();
            assert!(!fetched.is_empty() || end == 0, "nothing at offset {} of {end}", records.len());
            for found in fetched {
                assert_eq!(found.offset, records.len() as i64);
                records.push(found.record);
            }
            if records.len() as i64 == end {
                return records;
            }
        }
    }

    pub(crate) async fn assert_round_trip(&self, value_bytes: usize) {
        let record = record(value_bytes, value_bytes);
        let offset = self.write(&record).await.unwrap();
        assert!(self.read_all().await[offset] == record, "another record is at offset {offset}");
    }
}

/// Creates [`TOPIC`] with one partition, and sees that it works.
pub(crate) async fn first_use(address: SocketAddr) -> Partition {
    create_topic(address, 1).await;
    let partition = Partition::open(address, 0).await;
    partition.assert_round_trip(100).await;
    partition
}

/// Large records go straight to their segment, and small ones through the journal.
pub(crate) fn mixed_record(number: usize) -> Record {
    record(number, if number.is_multiple_of(16) { 200_000 } else { 300 })
}

pub(crate) struct Acknowledged {
    pub(crate) partition: i32,
    pub(crate) offset: usize,
    pub(crate) record: Record,
}

/// No record is sent twice, so none may be stored twice.
pub(crate) async fn assert_all_there(address: SocketAddr, partitions: i32, acknowledged: &[Acknowledged]) {
    for index in 0..partitions {
        let stored = Partition::open(address, index).await.read_all().await;
        for Acknowledged { offset, record, .. } in acknowledged.iter().filter(|write| write.partition == index) {
            assert!(stored.get(*offset) == Some(record), "offset {offset} of partition {index} is lost");
        }
        let keys: BTreeSet<_> = stored.iter().map(|record| &record.key).collect();
        assert_eq!(keys.len(), stored.len(), "partition {index} has a record twice");
    }
}
