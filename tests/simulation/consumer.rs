//! Reads one partition and its offsets, and holds all of it against the ledger.

use std::ops::ControlFlow;

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_net::client::{Connection, Error};
use quoll_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use quoll_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use quoll_wire::messages::{FetchRequest, ListOffsetsRequest};
use quoll_wire::{ResponseError, batch};

use crate::dice;
use crate::ledger::Stamp;
use crate::nodes::{Host, REQUEST_TIMEOUT};
use crate::scenario::Lane;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

pub(crate) async fn consume(lane: Lane<'_>) {
    let mut position = 0;
    while !lane.scenario.is_ending.get() {
        position = read(&lane, position).await;
        match dice::within(0..20) {
            0 => position = dice::within(0..lane.ledger().end as usize + 1) as i64,
            1 => drop(start(&lane).await),
            2..6 => drop(end(&lane).await),
            _ => lane.scenario.think().await,
        }
    }
}

/// Once nothing is written any more: every record that was not deleted is on every replica, and no other.
pub(crate) async fn read_all(lane: Lane<'_>, replicas: &[&Host]) {
    let (start, end) = (start(&lane).await, end(&lane).await);
    for replica in replicas {
        let mut position = start;
        while position < end {
            let fetch = async |connection: &Connection<Sim>| fetch(&lane, connection, position).await;
            position = lane.scenario.persist(async |_| lane.ask(replica, fetch).await).await;
        }
    }
    lane.ledger().assert_complete();
}

async fn start(lane: &Lane<'_>) -> i64 {
    let deleted = lane.ledger().deleted;
    let start = lane.ask_leader(async |connection| list_offset(lane, connection, EARLIEST).await).await;
    assert!(start <= lane.ledger().deletable, "the log starts at {start}, and nobody asked for that");
    assert!(start >= deleted, "the start of the log went back from {deleted} to {start}");
    start
}

async fn end(lane: &Lane<'_>) -> i64 {
    let known = lane.ledger().end;
    let end = lane.ask_leader(async |connection| list_offset(lane, connection, LATEST).await).await;
    assert!(end >= known, "the end offset went back from {known} to {end}");
    let mut ledger = lane.ledger();
    ledger.end = ledger.end.max(end);
    end
}

async fn list_offset(lane: &Lane<'_>, connection: &Connection<Sim>, timestamp: i64) -> Result<i64, Error> {
    let partition =
        ListOffsetsPartition::default().with_partition_index(lane.partition as i32).with_timestamp(timestamp);
    let topic = ListOffsetsTopic::default().with_name(lane.topic.name.clone()).with_partitions(vec![partition]);
    let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
    let response = connection.send(&request, Sim::now() + REQUEST_TIMEOUT).await?;
    let result = &response.topics[0].partitions[0];
    Error::check(result.error_code, None).map(|()| result.offset)
}

/// Returns the next position.
async fn read(lane: &Lane<'_>, position: i64) -> i64 {
    lane.ask_leader(async |connection| fetch(lane, connection, position).await).await
}

async fn fetch(lane: &Lane<'_>, connection: &Connection<Sim>, mut position: i64) -> Result<i64, Error> {
    let partition = FetchPartition::default()
        .with_partition(lane.partition as i32)
        .with_fetch_offset(position)
        .with_partition_max_bytes(*dice::one_of(&[1, 5000, 1 << 20]));
    let topic = FetchTopic::default().with_topic_id(lane.topic.id).with_partitions(vec![partition]);
    let request = FetchRequest::default().with_max_wait_ms(1000).with_min_bytes(1).with_topics(vec![topic]);
    let mut response = connection.send(&request, Sim::now() + REQUEST_TIMEOUT).await?;
    let result = response.responses.remove(0).partitions.remove(0);

    let mut ledger = lane.ledger();
    if result.error_code == ResponseError::OffsetOutOfRange.code() {
        assert!(position < ledger.deletable, "offset {position} is not out of range");
        return Ok(ledger.deletable);
    }
    assert!(![5, 7].contains(&result.error_code), "error {} ends a Java consumer", result.error_code);
    Error::check(result.error_code, None)?;
    for batch in batch::split(result.records.unwrap()) {
        assert!(batch::is_intact(&batch));
        let see = |record: batch::Record<'_>| {
            assert!(record.offset <= position, "offset {position} was passed over");
            assert!(record.offset < result.high_watermark, "offset {} is past the high watermark", record.offset);
            ledger.see(record.offset, Stamp::of(record.value.unwrap()));
            position = position.max(record.offset + 1);
            ControlFlow::Continue(())
        };
        batch::for_each_record(&batch, see).unwrap();
    }
    ledger.end = ledger.end.max(result.high_watermark);
    Ok(position)
}
