//! Produce. Batches are checked here, on the connection's shard, and appended on their partitions' shards.
//!
//! Every level of `acks` waits for the flush; with 0 only the reply is left out.

use std::collections::VecDeque;
use std::rc::Rc;

use quoll_core::access::Operation::Write;
use quoll_core::ids::Producer;
use quoll_core::metadata::is_internal;
use quoll_io::runtime::Runtime;
use quoll_shards::{Answer, Append, Appended, Enlistment, Grant, Joining, Permit, Target, TopicView};
use quoll_wire::ResponseError::{self, *};
use quoll_wire::batch::{self, Checked, Rejection, Rules};
use quoll_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use quoll_wire::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use quoll_wire::messages::{ProduceRequest, ProduceResponse, TransactionalId};
use quoll_wire::request::Request;

use super::Subject;
use super::{Client, Hangup, Held, Reply, deadline, text};

const FIRST_VERSION_WITH_HINTS: i16 = 10;
const FIRST_VERSION_WITH_ABORTABLE: i16 = 11;
/// Its partitions, to its transaction.
const FIRST_VERSION_THAT_ADDS: i16 = 12;
const FIRST_VERSION_WITH_IDS: i16 = 13;

/// A partition's place in the response, and the answer that belongs there.
type Awaited = ((usize, usize), Answer<Appended>);

/// Returns once the batches are on their way, with the future of the reply.
pub(crate) async fn start<R: Runtime>(
    client: &Rc<Client<R>>,
    request: &Request,
    mut memory: Grant,
    elements: Option<Grant>,
) -> Result<impl Future<Output = Result<Reply, Hangup>> + use<R>, Hangup> {
    let to = request.head.reply_to();
    let ProduceRequest { transactional_id, acks, timeout_ms, topic_data, .. } = request.decode()?;
    let (view, deadline) = (client.shard.view(), deadline::<R>(timeout_ms));
    let (mut response, mut awaited) = (ProduceResponse::default(), VecDeque::<Awaited>::new());
    let (mut held, throttle_ms) = (Vec::new(), client.throttle_ms());
    let allowed = check_transactional_id(client, transactional_id.as_ref(), &topic_data);
    for data in topic_data {
        let topic = allowed.and_then(|()| match to.version {
            FIRST_VERSION_WITH_IDS.. => client.topic_with_id(&view, Write, data.topic_id),
            _ => client.topic(&view, Write, &data.name),
        });
        let mut partitions = Vec::with_capacity(data.partition_data.len());
        for data in data.partition_data {
            let sent_bytes = data.records.as_ref().map_or(0, |records| records.len());
            // Stands unless an answer comes in time.
            let mut partition = PartitionProduceResponse::default()
                .with_index(data.index)
                .with_base_offset(-1)
                .with_error_code(RequestTimedOut.code());
            match topic
                .and_then(|topic| Ok((topic.topic.id, check::<R>(topic, data, acks, to.version, &mut partition)?)))
            {
                Ok((topic_id, (target, append))) => {
                    // The topic's codec may take more room than the producer's.
                    let stored_bytes = append.batch.as_ref().map_or(0, |batch| batch.header().total_bytes());
                    memory.resize(memory.amount() + stored_bytes.saturating_sub(sent_bytes));
                    let place = (response.responses.len(), partitions.len());
                    match append.batch.as_ref().map(Checked::header).ok().filter(|header| header.is_transactional()) {
                        Some(header) => {
                            let (partition, sequence) = ((topic_id, partition.index), header.base_sequence());
                            held.push((place, Producer::of(header), Joining { partition, target, sequence }, append));
                        }
                        None => awaited.push_back((place, client.shard.append(target, append).await)),
                    }
                }
                Err(error) => partition.error_code = error.code(),
            }
            partitions.push(partition);
            R::yield_if_needed().await;
        }
        let topic = TopicProduceResponse::default().with_name(data.name).with_topic_id(data.topic_id);
        response.responses.push(topic.with_partition_responses(partitions));
    }

    if !held.is_empty() {
        // The connection waits for this, so that no later batch gets ahead.
        let wanted = Vec::from_iter(held.iter().map(|(_, producer, joining, _)| (*producer, *joining)));
        let permits = Box::pin(permit(client, transactional_id, to.version, wanted)).await;
        for ((place, _, joining, append), permit) in held.into_iter().zip(permits) {
            match permit.map(|permit| Append { permit: Some(permit), ..append }) {
                Ok(append) => awaited.push_back((place, client.shard.append(joining.target, append).await)),
                Err(error) => {
                    let told = &mut response.responses[place.0].partition_responses[place.1];
                    (told.error_code, told.error_message) = (error.code(), why_not_permitted(error).map(Into::into));
                }
            }
        }
    }

    let client = client.clone();
    Ok(async move {
        let batches = memory.split_off();
        if R::before(deadline, collect(&mut awaited, &mut response)).await.is_none() {
            // The batches stay in memory until their writes end, whether or not the producer waits for that.
            R::spawn(async move {
                futures_util::future::join_all(awaited.into_iter().map(|(_, answer)| answer)).await;
                drop(batches);
            });
        }
        if acks != 0 {
            if to.version >= FIRST_VERSION_WITH_HINTS {
                add_leader_hints(&client, &mut response, to.version);
            }
            let reply = Reply::new(to, &response.with_throttle_time_ms(throttle_ms))?;
            memory.resize(reply.bytes());
            return Ok(Reply { request: Held { frame: Some(memory), elements }, ..reply });
        }
        let mut partitions = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        let failed = partitions.find(|partition| partition.error_code != 0);
        failed.map_or_else(|| Ok(Reply::default()), |failed| Err(Hangup::UnacknowledgedFailure(failed.error_code)))
    })
}

/// One transactional batch that may not be written fails the whole request.
fn check_transactional_id<R: Runtime>(
    client: &Client<R>,
    id: Option<&TransactionalId>,
    topics: &[TopicProduceData],
) -> Result<(), ResponseError> {
    let mut batches = topics.iter().flat_map(|topic| &topic.partition_data).filter_map(|data| data.records.as_ref());
    if !batches.any(|batch| batch::Header::of(batch).is_some_and(|header| header.is_transactional())) {
        return Ok(());
    }
    client.require(Write, Subject::TransactionalId(id.ok_or(TransactionalIdAuthorizationFailed)?))
}

fn check<R: Runtime>(
    topic: &TopicView,
    data: PartitionProduceData,
    acks: i16,
    version: i16,
    response: &mut PartitionProduceResponse,
) -> Result<(Target, Append), ResponseError> {
    let target = match topic.target(data.index) {
        Err(UnknownTopicOrPartition) => Err(UnknownTopicOrPartition),
        _ if !(-1..=1).contains(&acks) => Err(InvalidRequiredAcks),
        _ if is_internal(&topic.topic.name) => Err(InvalidTopicException),
        target => target,
    };
    let (target, settings) = (target?, &topic.settings);
    let rules = Rules {
        produce_version: version,
        max_batch_bytes: settings.max_message_bytes,
        segment_bytes: settings.segment_bytes as usize,
        require_keys: settings.is_compacted,
        log_append_time: settings.log_append_time,
        now_ms: R::wall_clock_ms(),
        timestamp_before_max_ms: settings.timestamp_before_max_ms,
        timestamp_after_max_ms: settings.timestamp_after_max_ms,
    };
    let recompress = |batch: Checked| match settings.compression {
        Some(compression) => batch.recompress(compression, settings.compression_level, rules.max_batch_bytes),
        None => Ok(batch),
    };
    let batch = match batch::check(data.records.unwrap_or_default(), &rules).and_then(recompress) {
        Ok(batch) => Ok(batch),
        Err(rejection) => {
            let (error, tells_log_start) = (rejection.error, rejection.is_of_contents);
            explain(response, rejection);
            if tells_log_start { Err(error) } else { return Err(error) }
        }
    };
    Ok((target, Append { batch, log_append_time: settings.log_append_time, wants_all: acks == -1, permit: None }))
}

async fn permit<R: Runtime>(
    client: &Client<R>,
    transactional_id: Option<TransactionalId>,
    version: i16,
    wanted: Vec<(Producer, Joining)>,
) -> Vec<Result<Permit, ResponseError>> {
    let (producer, adds) = (wanted[0].0, version >= FIRST_VERSION_THAT_ADDS);
    let Some(id) = transactional_id else { return vec![Err(TransactionalIdAuthorizationFailed); wanted.len()] };
    if wanted.iter().any(|(other, _)| *other != producer) {
        return vec![Err(InvalidProducerIdMapping); wanted.len()];
    }
    let translate = |error| match error {
        TransactionAbortable if version < FIRST_VERSION_WITH_ABORTABLE => InvalidTxnState,
        ConcurrentTransactions if adds => error,
        // Every client retries this one.
        ConcurrentTransactions | CoordinatorNotAvailable => NotEnoughReplicas,
        _ => error,
    };
    let who = Enlistment { transactional_id: id.to_string(), producer, adds };
    let permits = client.shard.permit(&who, &Vec::from_iter(wanted.into_iter().map(|(_, joining)| joining))).await;
    permits.into_iter().map(|permit| permit.map_err(translate)).collect()
}

fn why_not_permitted(error: ResponseError) -> Option<&'static str> {
    match error {
        InvalidTxnState | TransactionAbortable => Some("The partition is not part of an open transaction."),
        InvalidProducerIdMapping => Some("A batch's producer id is not that of the transactional id."),
        NotEnoughReplicas => Some("The transaction's coordinator cannot check the write at the moment."),
        _ => None,
    }
}

fn add_leader_hints<R: Runtime>(client: &Client<R>, response: &mut ProduceResponse, version: i16) {
    let view = client.shard.view();
    for told in &mut response.responses {
        for partition in
            told.partition_responses.iter_mut().filter(|told| told.error_code == NotLeaderOrFollower.code())
        {
            let topic = if version >= FIRST_VERSION_WITH_IDS {
                view.topic_with_id(told.topic_id)
            } else {
                view.topic(&told.name)
            };
            let Some((leader, epoch)) = topic.ok().and_then(|topic| client.leader_hint(topic, partition.index)) else {
                continue;
            };
            partition.current_leader =
                LeaderIdAndEpoch::default().with_leader_id(leader.node_id.into()).with_leader_epoch(epoch);
            if response.node_endpoints.iter().all(|known| known.node_id != leader.node_id) {
                let endpoint = NodeEndpoint::default().with_node_id(leader.node_id.into()).with_rack(leader.rack);
                response.node_endpoints.push(endpoint.with_host(leader.host).with_port(leader.port));
            }
        }
    }
}

fn explain(partition: &mut PartitionProduceResponse, rejection: Rejection) {
    let record_error = |(index, message)| {
        BatchIndexAndErrorMessage::default().with_batch_index(index).with_batch_index_error_message(Some(text(message)))
    };
    partition.error_message = Some(text(rejection.message));
    partition.record_errors = rejection.records.into_iter().map(record_error).collect();
}

/// If it is dropped unfinished, the answers that are still to come stay in `awaited`.
async fn collect(awaited: &mut VecDeque<Awaited>, response: &mut ProduceResponse) {
    while let Some(((topic, partition), answer)) = awaited.front_mut() {
        let partition = &mut response.responses[*topic].partition_responses[*partition];
        let offset = answer.await.and_then(|appended| {
            partition.log_start_offset = appended.log_start.0;
            partition.log_append_time_ms = appended.timestamp.unwrap_or(-1);
            appended.offset
        });
        (partition.error_code, partition.base_offset) =
            offset.map_or_else(|error| (error.code(), -1), |offset| (0, offset.0));
        awaited.pop_front();
    }
}
