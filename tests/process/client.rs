//! Short ways to use rskafka. It tries nothing twice, so that it hides no failure.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use rskafka::BackoffConfig;
use rskafka::chrono::DateTime;
use rskafka::client::error::Error;
use rskafka::client::partition::{Compression, PartitionClient, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder};
use rskafka::record::Record;

use crate::node::PATIENCE;

pub(crate) const TOPIC: &str = "orders";
pub(crate) const TIMEOUT_MS: i32 = PATIENCE.as_millis() as i32;

pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("the node did not answer")
}

pub(crate) async fn connect(address: SocketAddr) -> Client {
    let once = BackoffConfig { deadline: Some(Duration::ZERO), ..BackoffConfig::default() };
    in_time(ClientBuilder::new(vec![address.to_string()]).backoff_config(once).build()).await.unwrap()
}

pub(crate) async fn create_topic(address: SocketAddr, partitions: i32) {
    let controller = connect(address).await.controller_client().unwrap();
    in_time(controller.create_topic(TOPIC, partitions, 1, TIMEOUT_MS)).await.unwrap();
}

/// Each number gives another record.
pub(crate) fn record(number: usize, value_bytes: usize) -> Record {
    Record {
        key: Some(number.to_string().into()),
        value: Some(format!("{number},").bytes().cycle().take(value_bytes).collect()),
        headers: BTreeMap::from([("origin".into(), b"test".into())]),
        timestamp: DateTime::from_timestamp_millis(1_700_000_000_000 + number as i64).unwrap(),
    }
}

/// One partition of [`TOPIC`], on a connection of its own.
pub(crate) struct Partition(pub(crate) PartitionClient);

impl Partition {
    pub(crate) async fn open(address: SocketAddr, index: i32) -> Self {
        let client = connect(address).await;
        Self(in_time(client.partition_client(TOPIC, index, UnknownTopicHandling::Error)).await.unwrap())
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
