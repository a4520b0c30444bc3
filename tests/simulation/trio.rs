//! A cluster with one partition on nodes 1 to 3, and single requests to it, for tests that follow a script.

use std::time::Duration;

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_net::client::{Cluster, Connection, RETRY_PAUSE};
use quoll_wire::batch::{self, Builder, Compression};
use quoll_wire::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use quoll_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use quoll_wire::messages::elect_leaders_request::TopicPartitions;
use quoll_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use quoll_wire::messages::fetch_response::PartitionData;
use quoll_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use quoll_wire::messages::{
    CreateTopicsRequest, DeleteRecordsRequest, ElectLeadersRequest, FetchRequest, ProduceRequest, TopicName,
};
use quoll_wire::protocol::Request;

use crate::leaders;
use crate::nodes::{self, Host};
use crate::scenario::TOPIC;

pub(crate) const ALL: i16 = -1;
const RECORD_BYTES: usize = 3000;
const PATIENCE: Duration = Duration::from_secs(30);
/// The last version of Produce and of Fetch that names its topic.
const BY_NAME: i16 = 12;

pub(crate) struct Trio {
    pub(crate) hosts: Vec<Host>,
    client: Cluster<Sim>,
}

fn topic() -> TopicName {
    TopicName(TOPIC.into())
}

pub(crate) async fn wait(seconds: u64) {
    Sim::sleep(Duration::from_secs(seconds)).await;
}

pub(crate) async fn eventually(what: &str, is_so: impl AsyncFn() -> bool) {
    let deadline = Sim::now() + PATIENCE;
    while !is_so().await {
        assert!(Sim::now() < deadline, "still waiting until {what}");
        Sim::sleep(5 * RETRY_PAUSE).await;
    }
}

impl Trio {
    /// Returns once node 1 leads, with all in sync.
    pub(crate) async fn start(hosts: Vec<Host>) -> Self {
        Self::with_factor(hosts, 3).await
    }

    /// With the partition on only the first nodes.
    pub(crate) async fn with_factor(hosts: Vec<Host>, factor: usize) -> Self {
        hosts.iter().for_each(Host::boot);
        let trio = Self { client: nodes::client(&[&hosts[0]]), hosts };
        wait(5).await;
        let replicas =
            CreatableReplicaAssignment::default().with_broker_ids((1..=factor as i32).map(Into::into).collect());
        let topic = CreatableTopic::default().with_name(topic()).with_num_partitions(-1).with_replication_factor(-1);
        let request = CreateTopicsRequest::default().with_topics(vec![topic.with_assignments(vec![replicas])]);
        assert_eq!(trio.ask(1, &request.with_timeout_ms(10_000), 7).await.topics[0].error_code, 0);
        trio.until_led_by(1, factor).await;
        trio
    }

    pub(crate) fn host(&self, id: usize) -> &Host {
        &self.hosts[id - 1]
    }

    pub(crate) async fn until_led_by(&self, id: usize, in_sync: usize) {
        eventually(&format!("node {id} leads, with {in_sync} in sync"), async || {
            let told = leaders::describe(&self.client, self.host(id)).await.unwrap_or_default();
            told.first().is_some_and(|told| (told.leader_id.0, told.isr_nodes.len()) == (id as i32, in_sync))
        })
        .await;
    }

    /// One record, always from the same idempotent producer. Returns its offset, or the error's code.
    pub(crate) async fn produce(&self, id: usize, acks: i16, sequence: i32) -> Result<i64, i16> {
        self.produce_as(1, id, acks, sequence).await
    }

    pub(crate) async fn produce_as(&self, producer: i64, id: usize, acks: i16, sequence: i32) -> Result<i64, i16> {
        let mut builder = Builder::new(Compression::None);
        builder.push(Sim::wall_clock_ms(), None, Some(&[sequence as u8; RECORD_BYTES]));
        let partition =
            PartitionProduceData::default().with_records(Some(builder.finish(Some((producer, 0, sequence)))));
        let topic = TopicProduceData::default().with_name(topic()).with_partition_data(vec![partition]);
        let request = ProduceRequest::default().with_acks(acks).with_timeout_ms(10_000).with_topic_data(vec![topic]);
        let result = self.ask(id, &request, BY_NAME).await.responses.remove(0).partition_responses.remove(0);
        if result.error_code == 0 { Ok(result.base_offset) } else { Err(result.error_code) }
    }

    /// Each record gets its sequence as its offset.
    pub(crate) async fn fill(&self, id: usize, sequences: std::ops::Range<i32>) {
        for sequence in sequences {
            assert_eq!(self.produce(id, ALL, sequence).await, Ok(sequence.into()));
        }
    }

    /// One batch.
    pub(crate) async fn fetch(&self, id: usize, offset: i64) -> PartitionData {
        let partition = FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(i32::MAX);
        let topic = FetchTopic::default().with_topic(topic()).with_partitions(vec![partition]);
        let request = FetchRequest::default().with_max_bytes(1).with_topics(vec![topic]);
        self.ask(id, &request, BY_NAME).await.responses.remove(0).partitions.remove(0)
    }

    /// The node itself comes to serve exactly these records of [`Self::fill`].
    pub(crate) async fn until_serves(&self, id: usize, offsets: std::ops::Range<i64>) {
        for offset in offsets.clone() {
            eventually(&format!("node {id} serves offset {offset}"), async || {
                let result = self.fetch(id, offset).await;
                let is_expected = |first: bytes::Bytes| {
                    batch::Header::of(&first).unwrap().base_offset() == offset && first[RECORD_BYTES] == offset as u8
                };
                (result.log_start_offset, result.high_watermark) == (offsets.start, offsets.end)
                    && batch::split(result.records.unwrap_or_default()).next().is_some_and(is_expected)
            })
            .await;
        }
    }

    pub(crate) async fn delete_before(&self, id: usize, offset: i64) {
        let partition = DeleteRecordsPartition::default().with_offset(offset);
        let topic = DeleteRecordsTopic::default().with_name(topic()).with_partitions(vec![partition]);
        let request = DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(10_000);
        assert_eq!(self.ask(id, &request, 2).await.topics[0].partitions[0].low_watermark, offset);
    }

    /// Returns the error's code.
    pub(crate) async fn elect_uncleanly(&self, id: usize) -> i16 {
        let wanted = TopicPartitions::default().with_topic(topic()).with_partitions(vec![0]);
        let request = ElectLeadersRequest::default().with_election_type(1).with_topic_partitions(Some(vec![wanted]));
        self.ask(id, &request.with_timeout_ms(10_000), 2).await.replica_election_results[0].partition_result[0]
            .error_code
    }

    /// Silence is a failure.
    pub(crate) async fn ask<T: Request>(&self, id: usize, request: &T, version: i16) -> T::Response {
        let deadline = Sim::now() + PATIENCE;
        let connection = Connection::<Sim>::open(&self.host(id).address(), deadline).await.unwrap();
        connection.send_version(version, request, deadline).await.unwrap()
    }
}
