//! Reads what is committed, as the Java consumer does, and holds it against the books.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_net::client::{Cluster, Error, Position};
use quoll_wire::ResponseError::{OffsetNotAvailable, OffsetOutOfRange};
use quoll_wire::batch::{self, Header};
use quoll_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use quoll_wire::messages::fetch_response::PartitionData;
use quoll_wire::messages::offset_fetch_request::OffsetFetchRequestTopic;
use quoll_wire::messages::{FetchRequest, GroupId, OffsetFetchRequest, OffsetFetchResponse, TopicName};

use super::Stage;
use super::books::{Seat, Written};
use super::client::{Client, Place};
use crate::dice;
use crate::nodes::{Host, REQUEST_TIMEOUT};
use crate::scenario::TOPIC;

pub(super) const READ_UNCOMMITTED: i8 = 0;
const READ_COMMITTED: i8 = 1;

pub(super) struct Consumer<'a> {
    stage: &'a Stage,
    client: Cluster<Sim>,
    topic: &'static str,
    partition: i32,
}

impl<'a> Consumer<'a> {
    pub(super) fn new(stage: &'a Stage, topic: &'static str, partition: i32) -> Self {
        Self { stage, client: stage.scenario.client(), topic, partition }
    }

    /// Reads here and there, from leaders and followers.
    pub(super) async fn roam(&self) {
        let (scenario, mut position) = (&self.stage.scenario, 0);
        while !scenario.is_ending.get() {
            match self.read(scenario.any_broker(), position).await {
                _ if dice::one_in(10) => position = dice::within(0..self.known_end() as usize + 1) as i64,
                Ok(next) => position = next,
                Err(error) => assert!(error.is_retriable(), "{error}"),
            }
            scenario.think().await;
        }
    }

    /// Every replica comes to serve all that was acknowledged, and to have no transaction open.
    pub(super) async fn read_all(&self, replicas: &[&Host]) {
        for replica in replicas {
            let (end, mut position) = (self.until_stable(replica).await, 0);
            assert!(end >= self.known_end());
            while position < end {
                position = self.stage.scenario.persist(async |_| self.read(replica, position).await).await;
            }
        }
    }

    /// Returns the high watermark, once the last stable offset has reached it.
    pub(super) async fn until_stable(&self, replica: &Host) -> i64 {
        let stable = async |_| {
            let (last_stable, end) = self.ends(replica).await?;
            if last_stable == end && end >= self.known_end() { Ok(end) } else { Err(OffsetNotAvailable.into()) }
        };
        self.stage.scenario.persist(stable).await
    }

    /// The last stable offset and the high watermark.
    pub(super) async fn ends(&self, replica: &Host) -> Result<(i64, i64), Error> {
        let told = self.fetch(replica, 0, READ_UNCOMMITTED, 0).await?.1;
        Ok((told.last_stable_offset, told.high_watermark))
    }

    /// Also returns the offset that it was answered from, which is later if this one has been deleted.
    pub(super) async fn fetch(
        &self,
        replica: &Host,
        mut offset: i64,
        isolation: i8,
        max_bytes: i32,
    ) -> Result<(i64, PartitionData), Error> {
        loop {
            let partition = FetchPartition::default().with_partition(self.partition).with_fetch_offset(offset);
            let topic = FetchTopic::default().with_topic(TopicName(self.topic.into()));
            let request = FetchRequest::default()
                .with_isolation_level(isolation)
                .with_max_wait_ms(500)
                .with_min_bytes(max_bytes.min(1))
                .with_topics(vec![topic.with_partitions(vec![partition.with_partition_max_bytes(max_bytes)])]);
            let (connection, deadline) =
                (self.client.connection(&replica.address()).await?, Sim::now() + REQUEST_TIMEOUT);
            let told = connection.send_version(12, &request, deadline).await?.responses.remove(0).partitions.remove(0);
            if told.error_code != OffsetOutOfRange.code() {
                return Error::check(told.error_code, None).map(|()| (offset, told));
            }
            let index = self.partition as usize;
            let start = self.client.offsets(self.topic, &[index].into(), Position::Earliest, deadline).await?[&index];
            assert!(offset < start, "offset {offset} is not out of range");
            offset = start;
        }
    }

    /// Returns the next position.
    async fn read(&self, replica: &Host, position: i64) -> Result<i64, Error> {
        let max_bytes = *dice::one_of(&[1, 5000, 1 << 20]);
        let (start, told) = self.fetch(replica, position, READ_COMMITTED, max_bytes).await?;
        let mut announced = told.aborted_transactions.unwrap();
        announced.sort_by_key(|aborted| -aborted.first_offset);
        let (mut aborted, mut given, mut next) = (BTreeSet::new(), BTreeMap::new(), start);
        for batch in batch::split(told.records.unwrap()) {
            let header = Header::of(&batch).unwrap();
            assert!(header.base_offset() < told.last_stable_offset, "a batch is past the last stable offset");
            next = header.base_offset() + i64::from(header.last_offset_delta()) + 1;
            while let Some(begun) = announced.pop_if(|it| it.first_offset < next) {
                aborted.insert(begun.producer_id.0);
            }
            if batch::read_marker(&batch).is_some_and(|(commits, _)| !commits) {
                aborted.remove(&header.producer_id());
            } else if !header.is_control() && !aborted.contains(&header.producer_id()) {
                let give = |record: batch::Record<'_>| {
                    let transaction = usize::from_le_bytes(*record.value.unwrap().first_chunk().unwrap());
                    given.insert(record.offset, Written { transaction, key: record.key.unwrap()[0] });
                    ControlFlow::Continue(())
                };
                batch::for_each_record(&batch, give).unwrap();
            }
        }
        self.stage.books.borrow_mut().read(self.partition, start..next, &given, self.stage.compacts);
        Ok(next)
    }

    fn known_end(&self) -> i64 {
        if self.topic == TOPIC { self.stage.scenario.ledger(self.partition as usize).end } else { 0 }
    }
}

/// While the seat's producer stands still. Unless it `waits`, an offset that is not stable is passed over.
pub(super) async fn check_offset(stage: &Stage, client: &Client, seat @ (group, partition): Seat, waits: bool) {
    let topic = OffsetFetchRequestTopic::default().with_name(TopicName(TOPIC.into()));
    let request = OffsetFetchRequest::default()
        .with_group_id(GroupId(group.into()))
        .with_topics(Some(vec![topic.with_partition_indexes(vec![partition])]))
        .with_require_stable(waits || dice::one_in(2));
    let code = |told: &OffsetFetchResponse| match told.error_code {
        0 if waits => told.topics[0].partitions[0].error_code,
        code => code,
    };
    let is_stable = request.require_stable;
    let told = client.ask(&(Place::Group(group), 7, request), code).await.unwrap();
    let told = &told.topics[0].partitions[0];
    if told.error_code == 0 {
        stage.books.borrow_mut().fetched(seat, told.committed_offset, is_stable);
    }
}
