//! Two make-believe brokers on loopback. They share one log in memory, and misbehave to order.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use quoll_io::runtime::{Listener, Native, Runtime, Stream};
use quoll_net::client::Address;
use quoll_net::frames::{FrameReader, write_chunks};
use quoll_wire::batch::{self, Builder, Compression, Header};
use quoll_wire::messages::api_versions_response::ApiVersion;
use quoll_wire::messages::create_topics_response::CreatableTopicResult;
use quoll_wire::messages::delete_groups_response::DeletableGroupResult;
use quoll_wire::messages::delete_topics_response::DeletableTopicResult;
use quoll_wire::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use quoll_wire::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use quoll_wire::messages::metadata_response::*;
use quoll_wire::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use quoll_wire::messages::*;
use quoll_wire::request::{self, Parsed, Request};
use quoll_wire::{ResponseError, api, response};

pub(crate) const STALL: Duration = Duration::from_millis(1500);
const LATEST: i64 = -1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// These strike the fifth batch.
    Lose,
    Double,
    Swap,
    Alter,
    Damage,
    Forget,
    Refuse,
    Stall,
    /// Serves no batch after the fourth.
    Withhold,
    /// Again and again: moves the leaders, hangs up after a write, or calls a write that it made timed out.
    Churn,
    /// Answers every write after the fourth with a retriable error.
    Outage,
}

#[derive(Default)]
pub(crate) struct State {
    pub addresses: Vec<Address>,
    pub topic: Option<Vec<Vec<Bytes>>>,
    pub start_offset: i64,
    /// For each request, the records in each of its batches.
    pub requests: Vec<Vec<i32>>,
    /// By group, the offsets in each of its commits.
    pub commits: BTreeMap<String, Vec<Vec<i64>>>,
    fault: Option<Fault>,
    epoch: i32,
    batches: usize,
    producers: i64,
    /// By producer and partition.
    appended: BTreeMap<(i64, i32), Vec<Appended>>,
}

/// A batch's base sequence, next sequence and base offset.
type Appended = (i32, i32, i64);

pub(crate) fn start(fault: Option<Fault>) -> Rc<RefCell<State>> {
    let state = Rc::new(RefCell::new(State { fault, ..State::default() }));
    for node in 0..2 {
        let (listener, state) = (Native::listen(([127, 0, 0, 1], 0).into()).unwrap(), state.clone());
        state.borrow_mut().addresses.push(listener.local_addr().into());
        Native::spawn(async move {
            loop {
                Native::spawn(serve(node, Native::attach(listener.accept().await.unwrap().0), state.clone()));
            }
        });
    }
    state
}

async fn serve(node: i32, stream: impl Stream, state: Rc<RefCell<State>>) {
    let mut frames = FrameReader::default();
    while let Ok(frame) = frames.next(&stream, 100 << 20).await {
        let Ok(Parsed::Request(request)) = request::parse(frame) else { panic!("a bad request") };
        let (fault, count) = (state.borrow().fault, state.borrow().requests.len());
        let strike = fault.filter(|_| request.head.key == ApiKey::Produce);
        if strike == Some(Fault::Stall) && count == 4 {
            Native::sleep(STALL).await;
        } else if request.head.key == ApiKey::Fetch {
            Native::sleep(Duration::from_millis(2)).await;
        }
        let reply = state.borrow_mut().answer(node, &request);
        if strike == Some(Fault::Churn) && count % 23 == 7 {
            return;
        }
        let _ = write_chunks(&stream, &mut reply.into_iter().collect()).await;
    }
}

impl State {
    fn answer(&mut self, node: i32, request: &Request) -> Option<Bytes> {
        let to = request.head.reply_to();
        let reply = match to.key {
            ApiKey::ApiVersions => {
                let offer =
                    |api: &api::Api| ApiVersion::default().with_api_key(api.key as i16).with_max_version(api.max);
                response::encode(
                    to,
                    &ApiVersionsResponse::default().with_api_keys(api::SERVED.iter().map(offer).collect()),
                )
            }
            ApiKey::Metadata => response::encode(to, &self.metadata()),
            ApiKey::CreateTopics => {
                let partitions = request.decode::<CreateTopicsRequest>().unwrap().topics[0].num_partitions;
                let code = self.topic.as_ref().map_or(0, |_| ResponseError::TopicAlreadyExists.code());
                self.topic.get_or_insert(vec![Vec::new(); partitions as usize]);
                let result = CreatableTopicResult::default().with_error_code(code);
                response::encode(to, &CreateTopicsResponse::default().with_topics(vec![result]))
            }
            ApiKey::DeleteTopics => {
                self.topic = None;
                response::encode(
                    to,
                    &DeleteTopicsResponse::default().with_responses(vec![DeletableTopicResult::default()]),
                )
            }
            ApiKey::InitProducerId => {
                self.producers += 1;
                response::encode(to, &InitProducerIdResponse::default().with_producer_id(self.producers.into()))
            }
            ApiKey::Produce => response::encode(to, &self.produce(node, request.decode().unwrap())?),
            ApiKey::Fetch => response::encode(to, &self.fetch(node, request.decode().unwrap())),
            ApiKey::ListOffsets => response::encode(to, &self.list_offsets(node, request.decode().unwrap())),
            ApiKey::FindCoordinator => {
                let Address { host, port } = self.addresses[0].clone();
                response::encode(to, &FindCoordinatorResponse::default().with_host(host.into()).with_port(port.into()))
            }
            ApiKey::OffsetCommit => {
                let commit = request.decode::<OffsetCommitRequest>().unwrap();
                if self.topic.is_some() {
                    let offsets = commit.topics[0].partitions.iter().map(|partition| partition.committed_offset);
                    self.commits.entry(commit.group_id.to_string()).or_default().push(offsets.collect());
                }
                response::encode(to, &OffsetCommitResponse::default())
            }
            ApiKey::DeleteGroups => {
                self.commits.remove(request.decode::<DeleteGroupsRequest>().unwrap().groups_names[0].as_str());
                response::encode(
                    to,
                    &DeleteGroupsResponse::default().with_results(vec![DeletableGroupResult::default()]),
                )
            }
            other => panic!("{other:?} was not expected"),
        };
        Some(reply.unwrap())
    }

    fn leader(&self, partition: i32) -> i32 {
        (partition + self.epoch) % 2
    }

    fn log(&mut self, node: i32, partition: i32) -> Result<&mut Vec<Bytes>, ResponseError> {
        let leads = self.leader(partition) == node;
        let log = &mut self.topic.as_mut().ok_or(ResponseError::UnknownTopicId)?[partition as usize];
        if leads { Ok(log) } else { Err(ResponseError::NotLeaderOrFollower) }
    }

    fn metadata(&self) -> MetadataResponse {
        let brokers = (0..).zip(self.addresses.clone()).map(|(id, Address { host, port })| {
            MetadataResponseBroker::default().with_node_id(id.into()).with_host(host.into()).with_port(port.into())
        });
        let partitions = (0..self.topic.as_ref().map_or(0, Vec::len) as i32).map(|index| {
            let partition = MetadataResponsePartition::default().with_partition_index(index);
            partition.with_leader_id(self.leader(index).into()).with_leader_epoch(self.epoch)
        });
        let code = self.topic.as_ref().map_or(ResponseError::UnknownTopicOrPartition.code(), |_| 0);
        let topic = MetadataResponseTopic::default().with_error_code(code).with_partitions(partitions.collect());
        MetadataResponse::default().with_brokers(brokers.collect()).with_topics(vec![topic])
    }

    fn produce(&mut self, node: i32, mut request: ProduceRequest) -> Option<ProduceResponse> {
        let batches = request.topic_data.remove(0).partition_data;
        self.requests.push(batches.iter().map(|data| count(data.records.as_ref().unwrap()) as i32).collect());
        if self.fault == Some(Fault::Churn) && self.requests.len().is_multiple_of(17) {
            self.epoch += 1;
        }
        let results = batches.into_iter().map(|data| {
            let result = PartitionProduceResponse::default().with_index(data.index);
            match self.append(node, data.index, data.records.unwrap()) {
                Ok(offset) => result.with_base_offset(offset),
                Err(error) => result.with_error_code(error.code()),
            }
        });
        let topic = TopicProduceResponse::default().with_partition_responses(results.collect());
        (request.acks != 0).then(|| ProduceResponse::default().with_responses(vec![topic]))
    }

    fn append(&mut self, node: i32, partition: i32, batch: Bytes) -> Result<i64, ResponseError> {
        let offset = self.log(node, partition)?.iter().map(count).sum();
        let header = Header::of(&batch).unwrap();
        let (first, next) = (header.base_sequence(), header.last_sequence() + 1);
        let appended = self.appended.entry((header.producer_id(), partition)).or_default();
        if let Some(&(.., offset)) = appended.iter().rev().take(5).find(|known| (known.0, known.1) == (first, next)) {
            return Ok(offset);
        } else if appended.last().is_some_and(|last| last.1 != first) {
            return Err(ResponseError::OutOfOrderSequenceNumber);
        }
        self.batches += 1;
        let log = &mut self.topic.as_mut().unwrap()[partition as usize];
        match (self.fault, self.batches) {
            (Some(Fault::Lose), 5) => {}
            (Some(Fault::Double), 5) => log.extend([batch.clone(), batch]),
            (Some(Fault::Swap), 5) => log.insert(log.len() - 1, batch),
            (Some(Fault::Alter), 5) => log.push(altered(&batch)),
            (Some(Fault::Damage), 5) => log.push([&batch[..batch.len() - 2], b"!\0"].concat().into()),
            (Some(Fault::Forget), 5) => return Ok(offset),
            (Some(Fault::Refuse), 5) => return Err(ResponseError::MessageTooLarge),
            (Some(Fault::Outage), 5..) => return Err(ResponseError::NotEnoughReplicas),
            (Some(Fault::Churn), count) if count.is_multiple_of(13) => return Err(ResponseError::NotEnoughReplicas),
            _ => log.push(batch),
        }
        appended.push((first, next, offset));
        let is_late = self.fault == Some(Fault::Churn) && self.batches.is_multiple_of(11);
        if is_late { Err(ResponseError::RequestTimedOut) } else { Ok(offset) }
    }

    fn list_offsets(&mut self, node: i32, mut request: ListOffsetsRequest) -> ListOffsetsResponse {
        let partitions = request.topics.remove(0).partitions.into_iter().map(|wanted| {
            let end = self.log(node, wanted.partition_index).unwrap().iter().map(count).sum();
            let told = ListOffsetsPartitionResponse::default().with_partition_index(wanted.partition_index);
            told.with_offset(if wanted.timestamp == LATEST { end } else { self.start_offset })
        });
        let topic = ListOffsetsTopicResponse::default().with_partitions(partitions.collect());
        ListOffsetsResponse::default().with_topics(vec![topic])
    }

    fn fetch(&mut self, node: i32, mut request: FetchRequest) -> FetchResponse {
        let served = if self.fault == Some(Fault::Withhold) { 4 } else { usize::MAX };
        let partitions = request.topics.remove(0).partitions.into_iter().map(|wanted| {
            let data = PartitionData::default().with_partition_index(wanted.partition);
            let log = match self.log(node, wanted.partition) {
                Ok(log) => log,
                Err(error) => return data.with_error_code(error.code()),
            };
            let (mut records, mut offset) = (Vec::new(), 0);
            for batch in log.iter().take(served) {
                if offset >= wanted.fetch_offset {
                    records.extend(offset.to_be_bytes());
                    records.extend(&batch[8..]);
                }
                offset += count(batch);
            }
            data.with_records(Some(records.into()))
        });
        FetchResponse::default()
            .with_responses(vec![FetchableTopicResponse::default().with_partitions(partitions.collect())])
    }
}

pub(crate) fn count(batch: &Bytes) -> i64 {
    Header::of(batch).unwrap().record_count().into()
}

/// A sound batch, in which the last byte of each value is another.
fn altered(batch: &[u8]) -> Bytes {
    let mut builder = Builder::new(Compression::None);
    let alter = |record: batch::Record<'_>| {
        let mut value = record.value.unwrap().to_vec();
        *value.last_mut().unwrap() ^= 1;
        builder.push(record.timestamp, record.key, Some(&value));
        ControlFlow::Continue(())
    };
    batch::for_each_record(batch, alter).unwrap();
    builder.finish(None)
}
