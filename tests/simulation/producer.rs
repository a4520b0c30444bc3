//! An idempotent producer for one partition, which retries until each batch is acknowledged.

use std::cell::RefCell;
use std::collections::VecDeque;

use bytes::Bytes;
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_net::client::{Connection, Error};
use quoll_wire::batch::{Builder, Compression};
use quoll_wire::messages::ProduceRequest;
use quoll_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};

use crate::dice;
use crate::ledger::Stamp;
use crate::nodes::REQUEST_TIMEOUT;
use crate::scenario::{Lane, patiently};

const MAX_IN_FLIGHT: usize = 5;

struct Batch {
    stamps: Vec<Stamp>,
    bytes: Bytes,
}

pub(crate) async fn produce(lane: Lane<'_>) {
    let (producer, epoch) = lane.client.new_producer_id(patiently()).await.unwrap();
    assert!(lane.scenario.producer_ids.borrow_mut().insert(producer), "producer id {producer} was given twice");
    let (pending, mut sequences) = (RefCell::new(VecDeque::new()), 0..);
    // A broker takes any sequence from a producer that it does not know, so the first batch goes alone.
    let mut burst = 1;
    while !lane.scenario.is_ending.get() {
        for _ in 0..burst {
            let stamp = |sequence| Stamp { producer, sequence, len: dice::scaled(4000) as u32 };
            let stamps: Vec<_> = sequences.by_ref().take(dice::within(1..4)).map(stamp).collect();
            let mut builder = Builder::new(Compression::None);
            stamps.iter().for_each(|stamp| builder.push(Sim::wall_clock_ms(), None, Some(&stamp.value())));
            let bytes = builder.finish(Some((producer, epoch, stamps[0].sequence)));
            pending.borrow_mut().push_back(Batch { stamps, bytes });
        }
        lane.ask_leader(async |connection| send(&lane, connection, &pending).await).await;
        burst = dice::within(1..MAX_IN_FLIGHT + 1);
        lane.scenario.think().await;
    }
}

async fn send(lane: &Lane<'_>, connection: &Connection<Sim>, pending: &RefCell<VecDeque<Batch>>) -> Result<(), Error> {
    let request = |batch: &Batch| {
        let partition =
            PartitionProduceData::default().with_index(lane.partition as i32).with_records(Some(batch.bytes.clone()));
        let topic = TopicProduceData::default().with_topic_id(lane.topic.id).with_partition_data(vec![partition]);
        ProduceRequest::default().with_acks(*dice::one_of(&[-1, 1])).with_timeout_ms(1000).with_topic_data(vec![topic])
    };
    let deadline = Sim::now() + REQUEST_TIMEOUT;
    let answers: Vec<_> = pending.borrow().iter().map(|batch| connection.send(&request(batch), deadline)).collect();
    for answer in answers {
        let response = answer.await?;
        let result = &response.responses[0].partition_responses[0];
        Error::check(result.error_code, None)?;
        let batch = pending.borrow_mut().pop_front().unwrap();
        (result.base_offset..).zip(batch.stamps).for_each(|(offset, stamp)| lane.ledger().see(offset, stamp));
    }
    Ok(())
}
