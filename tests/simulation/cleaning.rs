//! Retention and compaction, on clusters that suffer faults.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use futures_util::future::join;
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Sim, World};
use quoll_net::client::{Connection, Error};
use quoll_wire::batch::{self, Builder, Compression};
use quoll_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use quoll_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use quoll_wire::messages::{FetchRequest, ProduceRequest};

use crate::nodes::{Host, REQUEST_TIMEOUT, Roles};
use crate::scenario::{Lane, Scenario, TOPIC, patiently};
use crate::seeds::{for_each_seed, run_seed};
use crate::trio::{Trio, eventually, wait};
use crate::{admin, dice, faults, leaders};

const KEYS: usize = 300;

/// Records by offset. `None` is a tombstone.
type Records = BTreeMap<i64, (Vec<u8>, Option<Vec<u8>>)>;

fn three_nodes(world: &World, settings: &[(&'static str, &str)]) -> Vec<Host> {
    let mut hosts = Host::cluster(world, &[Roles::Both; 3]);
    let quick = [("log.cleaner.backoff.ms", "200"), ("log.retention.check.interval.ms", "200")];
    for (name, value) in quick.iter().chain(settings) {
        hosts.iter_mut().for_each(|host| host.set(name, value));
    }
    hosts
}

#[test]
fn every_replica_ends_with_each_keys_last_value() {
    for_each_seed(60, async |world| {
        let settings = [
            ("log.cleanup.policy", "compact"),
            ("log.roll.ms", "300"),
            ("log.cleaner.delete.retention.ms", "500"),
            ("log.cleaner.min.cleanable.ratio", "0"),
        ];
        let scenario = Scenario::new(world.clone(), three_nodes(&world, &settings), 3);
        scenario.run_beside(faults::strike_at_random(&scenario), compact_and_check(&scenario)).await;
    });
}

async fn compact_and_check(scenario: &Scenario) {
    let client = scenario.client();
    admin::create_topic(&client, TOPIC, 1, 3).await;
    let topic = scenario.persist(async |_| client.refresh(TOPIC).await).await;
    let lane = || Lane { scenario, client: scenario.client(), topic: topic.clone(), partition: 0 };
    let (written, reader) = (RefCell::new(Records::new()), lane());
    let read_along = async {
        while !scenario.is_ending.get() {
            let read = reader.ask_leader(async |connection| read_all(&reader, connection).await).await;
            assert!(read.iter().all(|(offset, record)| written.borrow().get(offset).is_none_or(|sent| sent == record)));
            wait(1).await;
        }
    };
    join(write(&lane(), &written), read_along).await;

    let written = written.into_inner();
    let last: BTreeMap<_, _> = written.iter().map(|(offset, (key, _))| (key, *offset)).collect();
    let mut expected = written.clone();
    expected.retain(|offset, (key, value)| last[key] == *offset && value.is_some());
    for replica in &leaders::until_whole(scenario).await[0] {
        // Whatever a clock has done, every segment is now old and every tombstone is soon due.
        while reader.ask(replica, async |connection| read_all(&reader, connection).await).await.as_ref()
            != Ok(&expected)
        {
            replica.machine.jump_clock(100_000_000);
            wait(1).await;
        }
    }
}

async fn write(lane: &Lane<'_>, written: &RefCell<Records>) {
    let (producer, epoch) = lane.client.new_producer_id(patiently()).await.unwrap();
    while !lane.scenario.is_ending.get() {
        let (first, mut builder) = (written.borrow().len(), Builder::new(*dice::one_of(&Compression::ALL)));
        let record = |number: usize| {
            let value = (!dice::one_in(4)).then(|| number.to_le_bytes().repeat(dice::scaled(50)));
            (dice::scaled(KEYS).to_string().into_bytes(), value)
        };
        let records: Vec<_> = (first..first + dice::within(1..30)).map(record).collect();
        records.iter().for_each(|(key, value)| builder.push(Sim::wall_clock_ms(), Some(key), value.as_deref()));
        let batch = builder.finish(Some((producer, epoch, first as i32)));
        let partition = PartitionProduceData::default().with_records(Some(batch));
        let topic = TopicProduceData::default().with_topic_id(lane.topic.id).with_partition_data(vec![partition]);
        let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(1000).with_topic_data(vec![topic]);
        let offset = lane.ask_leader(async |connection| {
            let response = connection.send(&request, Sim::now() + REQUEST_TIMEOUT).await?;
            let result = &response.responses[0].partition_responses[0];
            Error::check(result.error_code, None).map(|()| result.base_offset)
        });
        assert_eq!(offset.await, first as i64);
        written.borrow_mut().extend((first as i64..).zip(records));
        lane.ledger().end = first as i64;
        lane.scenario.think().await;
    }
}

/// Moves on by batches, as clients do, and must get to the end that way.
async fn read_all(lane: &Lane<'_>, connection: &Connection<Sim>) -> Result<Records, Error> {
    let (mut records, mut position) = (Records::new(), 0);
    loop {
        let partition = FetchPartition::default().with_fetch_offset(position).with_partition_max_bytes(1 << 20);
        let topic = FetchTopic::default().with_topic_id(lane.topic.id).with_partitions(vec![partition]);
        let request = FetchRequest::default().with_topics(vec![topic]);
        let mut response = connection.send(&request, Sim::now() + REQUEST_TIMEOUT).await?;
        let result = response.responses.remove(0).partitions.remove(0);
        Error::check(result.error_code, None)?;
        if position >= result.high_watermark {
            return Ok(records);
        }
        let before = position;
        for batch in batch::split(result.records.unwrap()) {
            assert!(batch::is_intact(&batch));
            let keep = |record: batch::Record<'_>| {
                records.insert(record.offset, (record.key.unwrap().to_vec(), record.value.map(<[u8]>::to_vec)));
                ControlFlow::Continue(())
            };
            batch::for_each_record(&batch, keep).unwrap();
            let header = batch::Header::of(&batch).unwrap();
            position = header.base_offset() + i64::from(header.last_offset_delta()) + 1;
        }
        assert!(position > before, "a consumer is stuck at offset {position} of {}", result.high_watermark);
    }
}

fn segment_count(host: &Host) -> usize {
    let is_the_topics = |path: &&std::path::PathBuf| path.to_str().unwrap().contains(TOPIC);
    host.machine.files().iter().filter(is_the_topics).count()
}

#[test]
fn old_segments_go_from_every_replica_and_offsets_carry_on() {
    run_seed(1, async |world| {
        let settings = [("log.roll.ms", "2000"), ("log.retention.ms", "20000")];
        let trio = Trio::start(three_nodes(&world, &settings)).await;
        trio.fill(1, 0..10).await;
        wait(12).await;
        trio.fill(1, 10..20).await;
        trio.until_serves(2, 0..20).await;
        wait(9).await;
        trio.until_serves(2, 10..20).await;

        eventually("the files are gone", async || trio.hosts.iter().all(|host| segment_count(host) == 0)).await;
        trio.hosts.iter().for_each(|host| host.machine.cut_power());
        trio.hosts.iter().for_each(Host::boot);
        trio.until_led_by(1, 3).await;
        trio.fill(1, 20..25).await;
        trio.until_serves(3, 20..25).await;
    });
}

#[test]
fn a_partition_keeps_at_least_its_retention_bytes() {
    run_seed(1, async |world| {
        let trio =
            Trio::start(three_nodes(&world, &[("log.roll.ms", "1000"), ("log.retention.bytes", "100000")])).await;
        for first in [0, 10, 20, 30, 40] {
            trio.fill(1, first..first + 10).await;
            wait(3).await;
        }
        trio.until_serves(3, 20..50).await;
    });
}
