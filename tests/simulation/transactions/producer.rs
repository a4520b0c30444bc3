//! A transactional producer of either protocol, which enters all that it is told in the books.

use std::collections::{BTreeMap, BTreeSet};

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_wire::ResponseError::{self, ProducerFenced};
use quoll_wire::batch::{Builder, Compression};
use quoll_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use quoll_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use quoll_wire::messages::txn_offset_commit_request::{TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic};
use quoll_wire::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, GroupId, InitProducerIdRequest, ProduceRequest,
    ProducerId, TopicName, TxnOffsetCommitRequest,
};
use quoll_wire::protocol::{Request, StrBytes};

use super::Stage;
use super::books::{Fate, Seat, Written};
use super::client::{Client, Place};
use crate::dice;
use crate::scenario::TOPIC;

pub(super) const TIMEOUT_MS: i32 = 5000;
const KEYS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Original,
    Version2,
}

pub(super) struct Producer<'a> {
    stage: &'a Stage,
    pub(super) client: Client,
    pub(super) id: StrBytes,
    pub(super) protocol: Protocol,
    pub(super) timeout_ms: i32,
    /// Whether some of its requests arrive again, late.
    pub(super) echoes: bool,
    pub(super) max_record_bytes: usize,
    /// The number of the latest.
    pub(super) transaction: usize,
    producer_id: ProducerId,
    epoch: i16,
    sequences: BTreeMap<Place, i32>,
    added: BTreeSet<Place>,
}

impl<'a> Producer<'a> {
    pub(super) fn new(stage: &'a Stage, id: impl Into<StrBytes>, protocol: Protocol) -> Self {
        Self {
            stage,
            client: Client::new(stage.scenario.client()),
            id: id.into(),
            protocol,
            timeout_ms: TIMEOUT_MS,
            echoes: false,
            max_record_bytes: 2000,
            transaction: 0,
            producer_id: ProducerId(-1),
            epoch: -1,
            sequences: BTreeMap::new(),
            added: BTreeSet::new(),
        }
    }

    pub(super) fn coordinator(&self) -> Place {
        Place::Transaction(self.id.clone())
    }

    /// Gets a new epoch. If it has been fenced, it starts anew.
    pub(super) async fn init(&mut self) {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(self.id.clone().into()))
            .with_transaction_timeout_ms(self.timeout_ms);
        let anew = (self.coordinator(), 5, request.clone());
        let again = (self.coordinator(), 5, request.with_producer_id(self.producer_id).with_producer_epoch(self.epoch));
        let told = match self.client.ask(&again, |it| it.error_code).await {
            Err(ProducerFenced) => self.client.ask(&anew, |it| it.error_code).await.unwrap(),
            told => told.unwrap(),
        };
        if self.epoch >= 0 {
            self.echo(again);
        }
        self.client.has_strays.set(false);
        self.go_on_as(told.producer_id, told.producer_epoch);
    }

    pub(super) fn begin(&mut self) {
        self.transaction = self.stage.books.borrow_mut().begin();
        self.added.clear();
    }

    pub(super) async fn write(&mut self, partition: i32) -> Result<(), ResponseError> {
        let (offset, records) = self.write_to(TOPIC, partition).await?;
        let end = offset + records.len() as i64;
        self.stage.books.borrow_mut().records.extend((offset..end).map(|at| (partition, at)).zip(records));
        let mut ledger = self.stage.scenario.ledger(partition as usize);
        ledger.end = ledger.end.max(end);
        Ok(())
    }

    pub(super) async fn write_to(
        &mut self,
        topic: &'static str,
        partition: i32,
    ) -> Result<(i64, Vec<Written>), ResponseError> {
        let (request, records) = self.prepare(topic, partition).await?;
        let told = self.client.ask(&request, |it| it.responses[0].partition_responses[0].error_code).await;
        self.echo(request);
        Ok((told?.responses[0].partition_responses[0].base_offset, records))
    }

    /// A write that it has given up on, and that arrives about when the transaction ends.
    pub(super) async fn lose_write(&mut self, partition: i32) -> Result<(), ResponseError> {
        let (request, _) = self.prepare(TOPIC, partition).await?;
        self.client.send_late(request, 20);
        self.client.has_strays.set(true);
        Ok(())
    }

    pub(super) async fn send_offset(&mut self, seat @ (group, partition): Seat) -> Result<(), ResponseError> {
        if self.protocol == Protocol::Original {
            let request = AddOffsetsToTxnRequest::default()
                .with_transactional_id(self.id.clone().into())
                .with_producer_id(self.producer_id)
                .with_producer_epoch(self.epoch)
                .with_group_id(GroupId(group.into()));
            self.client.ask(&(self.coordinator(), 3, request), |it| it.error_code).await?;
        }
        let offset = TxnOffsetCommitRequestPartition::default().with_partition_index(partition);
        let topic = TxnOffsetCommitRequestTopic::default().with_name(TopicName(TOPIC.into()));
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id.clone().into())
            .with_producer_id(self.producer_id)
            .with_producer_epoch(self.epoch)
            .with_group_id(GroupId(group.into()))
            .with_topics(vec![topic.with_partitions(vec![offset.with_committed_offset(self.transaction as i64)])]);
        let request = (Place::Group(group), self.version(3, 5), request);
        self.client.ask(&request, |it| it.topics[0].partitions[0].error_code).await?;
        self.stage.books.borrow_mut().offsets.entry(seat).or_default().push(self.transaction);
        if self.protocol == Protocol::Version2 {
            self.echo(request);
        }
        Ok(())
    }

    pub(super) async fn end(&mut self, commits: bool) -> Result<(), ResponseError> {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.id.clone().into())
            .with_producer_id(self.producer_id)
            .with_producer_epoch(self.epoch)
            .with_committed(commits);
        let request = (self.coordinator(), self.version(3, 5), request);
        let settle = |fate, sign| self.stage.books.borrow_mut().settle(self.transaction, fate, sign);
        if commits {
            self.stage.books.borrow_mut().ask_to_commit(self.transaction);
        }
        let mut told = self.client.ask(&request, |it| it.error_code).await;
        let mut is_repeat = self.client.has_retried.get();
        loop {
            match told {
                Ok(_) if commits => settle(Fate::Committed, "its commit was acknowledged"),
                // That says nothing of an earlier attempt.
                Err(ProducerFenced) if is_repeat => {}
                _ => settle(Fate::Aborted, "its producer was told that it had not committed"),
            }
            if !(self.echoes && dice::one_in(4)) {
                break;
            }
            // As though the answer had been lost.
            dice::pause(200).await;
            (told, is_repeat) = (self.client.ask(&request, |it| it.error_code).await, true);
        }
        let told = told?;
        if self.protocol == Protocol::Version2 {
            self.echo(request);
            self.go_on_as(told.producer_id, told.producer_epoch);
        }
        Ok(())
    }

    async fn prepare(
        &mut self,
        topic: &'static str,
        index: i32,
    ) -> Result<((Place, i16, ProduceRequest), Vec<Written>), ResponseError> {
        let (place, name) = (Place::Partition(topic, index), TopicName(topic.into()));
        if self.protocol == Protocol::Original && self.added.insert(place.clone()) {
            let topic = AddPartitionsToTxnTopic::default().with_name(name.clone()).with_partitions(vec![index]);
            let request = AddPartitionsToTxnRequest::default()
                .with_v3_and_below_transactional_id(self.id.clone().into())
                .with_v3_and_below_producer_id(self.producer_id)
                .with_v3_and_below_producer_epoch(self.epoch)
                .with_v3_and_below_topics(vec![topic]);
            let request = (self.coordinator(), 3, request);
            let told = self
                .client
                .ask(&request, |it| it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code);
            told.await?;
        }
        let record = |_| Written { transaction: self.transaction, key: dice::within(0..KEYS) as u8 };
        let records = Vec::from_iter((0..dice::within(1..4)).map(record));
        let mut builder = Builder::new(Compression::None).transactional();
        for Written { transaction, key } in &records {
            let value = transaction.to_le_bytes().repeat(1 + dice::scaled(self.max_record_bytes) / size_of::<usize>());
            builder.push(Sim::wall_clock_ms(), Some(&[*key]), Some(&value));
        }
        let sequence = self.sequences.entry(place.clone()).or_default();
        let batch = builder.finish(Some((self.producer_id.0, self.epoch, *sequence)));
        *sequence += records.len() as i32;
        let partition = PartitionProduceData::default().with_index(index).with_records(Some(batch));
        let request = ProduceRequest::default()
            .with_transactional_id(Some(self.id.clone().into()))
            .with_acks(-1)
            .with_timeout_ms(1000)
            .with_topic_data(vec![TopicProduceData::default().with_name(name).with_partition_data(vec![partition])]);
        Ok(((place, self.version(*dice::one_of(&[7, 11]), 12), request), records))
    }

    fn version(&self, original: i16, version_2: i16) -> i16 {
        if self.protocol == Protocol::Original { original } else { version_2 }
    }

    fn go_on_as(&mut self, producer_id: ProducerId, epoch: i16) {
        (self.producer_id, self.epoch) = (producer_id, epoch);
        self.sequences.clear();
    }

    fn echo<T: Request + 'static>(&self, request: (Place, i16, T)) {
        if self.echoes && dice::one_in(4) {
            self.client.send_late(request, 3000);
        }
    }
}
