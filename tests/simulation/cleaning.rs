//! Retention and compaction, on clusters that suffer faults.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::{join, join3};
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Sim, World};
use quoll_net::client::{Connection, Error};
use quoll_wire::batch::{self, Builder, Compression};
use quoll_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use quoll_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use quoll_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use quoll_wire::messages::{FetchRequest, IncrementalAlterConfigsRequest, ProduceRequest};

use crate::nodes::{Host, REQUEST_TIMEOUT, Roles};
use crate::scenario::{Lane, Scenario, TOPIC, patiently};
use crate::seeds::{for_each_seed, run_seed};
use crate::trio::{Trio, eventually, wait};
use crate::{admin, consumer, dice, faults, leaders, producer, witness};

const KEYS: usize = 300;
const DAY_MS: i64 = 86_400_000;
const EAGER_COMPACTION: [(&str, &str); 4] = [
    ("log.cleanup.policy", "compact"),
    ("log.roll.ms", "300"),
    ("log.cleaner.delete.retention.ms", "500"),
    ("log.cleaner.min.cleanable.ratio", "0"),
];

/// Records by offset. `None` is a tombstone.
pub(crate) type Records = BTreeMap<i64, (Vec<u8>, Option<Vec<u8>>)>;

fn three_nodes(world: &World, settings: &[(&'static str, &str)]) -> Vec<Host> {
    nodes(world, &[Roles::Both; 3], settings)
}

fn nodes(world: &World, roles: &[Roles], settings: &[(&'static str, &str)]) -> Vec<Host> {
    let mut hosts = Host::cluster(world, roles);
    let quick = [("log.cleaner.backoff.ms", "200"), ("log.retention.check.interval.ms", "200")];
    for (name, value) in quick.iter().chain(settings) {
        hosts.iter_mut().for_each(|host| host.set(name, value));
    }
    hosts
}

#[test]
fn every_replica_ends_with_each_keys_last_value() {
    for_each_seed(60, async |world| {
        let scenario = Scenario::new(world.clone(), three_nodes(&world, &EAGER_COMPACTION), 3);
        scenario.run_beside(faults::strike_at_random(&scenario), compact_and_check(&scenario)).await;
    });
}

#[test]
fn a_repair_from_a_replica_that_is_compacted_more_or_less_brings_no_record_back() {
    let repairs = AtomicUsize::new(0);
    for_each_seed(30, async |world| {
        let mut hosts = three_nodes(&world, &EAGER_COMPACTION);
        for host in &mut hosts {
            host.set("log.cleaner.backoff.ms", dice::one_of::<&str>(&["100", "1000", "4000"]));
            host.set("quoll.scrub.interval.ms", "1000");
        }
        let scenario = Scenario::new(world.clone(), hosts, 3);
        scenario.run_beside(faults::rot_one_node(&scenario), compact_and_check(&scenario)).await;
        repairs.fetch_add(witness::count("repair"), Ordering::Relaxed);
    });
    assert!(repairs.into_inner() > 0);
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
            assert!(
                read.0.iter().all(|(offset, record)| written.borrow().get(offset).is_none_or(|sent| sent == record))
            );
            wait(1).await;
        }
    };
    join(write(&lane(), &written), read_along).await;

    let written = written.into_inner();
    let last: BTreeMap<_, _> = written.iter().map(|(offset, (key, _))| (key, *offset)).collect();
    let mut expected = written.clone();
    expected.retain(|offset, (key, value)| last[key] == *offset && value.is_some());
    // Only the last batch may stay when it is empty.
    let expected = (expected, 0);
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

/// Moves on by batches, as clients do, and must get to the end that way. Also counts the empty ones before the last.
pub(crate) async fn read_all(lane: &Lane<'_>, connection: &Connection<Sim>) -> Result<(Records, usize), Error> {
    let (mut records, mut empty, mut position) = (Records::new(), 0, 0);
    loop {
        let partition = FetchPartition::default().with_fetch_offset(position).with_partition_max_bytes(1 << 20);
        let topic = FetchTopic::default().with_topic_id(lane.topic.id).with_partitions(vec![partition]);
        let request = FetchRequest::default().with_topics(vec![topic]);
        let mut response = connection.send(&request, Sim::now() + REQUEST_TIMEOUT).await?;
        let result = response.responses.remove(0).partitions.remove(0);
        Error::check(result.error_code, None)?;
        if position >= result.high_watermark {
            return Ok((records, empty));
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
            empty += usize::from(header.record_count() == 0 && position < result.high_watermark);
        }
        assert!(position > before, "a consumer is stuck at offset {position} of {}", result.high_watermark);
    }
}

/// A node may also have a data folder that it no longer uses.
fn has_no_segments(host: &Host) -> bool {
    let files = host.machine.files();
    let folders = |name: &str| {
        let named = files.iter().filter(|path| path.to_str().unwrap().contains(name));
        BTreeSet::from_iter(named.map(|path| PathBuf::from_iter(path.iter().take(2))))
    };
    folders(TOPIC) != folders("identity")
}

#[test]
fn retention_takes_all_that_has_expired_and_nothing_else() {
    for_each_seed(40, async |world| {
        let settings = [("log.roll.ms", "300"), ("log.retention.hours", "72")];
        let scenario = Scenario::new(world.clone(), three_nodes(&world, &settings), 3);
        scenario.run_beside(faults::strike_at_random(&scenario), expire_and_check(&scenario)).await;
    });
}

/// Time passes in steps of two days, far more than faults move a clock. So a record lasts for one step, and not for two.
async fn expire_and_check(scenario: &Scenario) {
    /// All of them together are shorter than a producer is remembered.
    const STEPS: usize = 8;
    /// The most that the producer has stamped with a time and not yet had acknowledged.
    const RECORDS_IN_FLIGHT: i64 = 15;
    let client = scenario.client();
    admin::create_topic(&client, TOPIC, 1, 3).await;
    let topic = scenario.persist(async |_| client.refresh(TOPIC).await).await;
    let lane = || Lane { scenario, client: scenario.client(), topic: topic.clone(), partition: 0 };
    let (checker, clients) = (lane(), scenario.world.machine("scenario"));
    let step =
        || scenario.hosts.iter().map(|host| &host.machine).chain([&clients]).for_each(|it| it.jump_clock(2 * DAY_MS));
    let grow_old = async {
        let mut old_end = 0;
        for _ in 0..STEPS {
            wait(2).await;
            let end = checker.ledger().end;
            if end >= old_end && !scenario.is_ending.get() {
                (checker.ledger().deletable, old_end) = (old_end, end + RECORDS_IN_FLIGHT);
                step();
            }
        }
    };
    join3(producer::produce(lane()), consumer::consume(lane()), grow_old).await;
    let replicas = leaders::until_whole(scenario).await.remove(0);
    consumer::read_all(lane(), &replicas).await;

    let end = checker.ledger().end;
    checker.ledger().deletable = end;
    (0..2).for_each(|_| step());
    // Without a record nothing expires, and a segment with only Raft's own entries stays.
    eventually("the files are gone", async || end == 0 || scenario.hosts.iter().all(has_no_segments)).await;
}

impl Trio {
    async fn set(&self, id: usize, name: &'static str, value: &'static str) {
        let config = AlterableConfig::default().with_name(name.into()).with_value(Some(value.into()));
        let topic = AlterConfigsResource::default().with_resource_type(2).with_resource_name(TOPIC.into());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![topic.with_configs(vec![config])]);
        assert_eq!(self.ask(id, &request, 1).await.responses[0].error_code, 0);
    }
}

/// The records have no keys, so compaction would drop them all.
#[test]
fn a_node_that_has_missed_a_change_of_settings_deletes_nothing_by_the_old_ones() {
    for (stale, old) in [(1, ("log.retention.ms", "5000")), (3, ("log.cleanup.policy", "compact"))] {
        run_seed(1, async |world| {
            let roles = [Roles::Broker, Roles::Broker, Roles::Broker, Roles::Both];
            let trio = Trio::start(nodes(&world, &roles, &[("log.roll.ms", "1000"), old])).await;
            world.cut(&trio.host(stale).machine, &trio.host(4).machine);
            world.cut(&trio.host(4).machine, &trio.host(stale).machine);
            trio.set(4, "cleanup.policy", "").await;
            wait(1).await;
            trio.fill(1, 0..10).await;
            wait(20).await;
            world.heal_all();
            wait(20).await;
            trio.until_serves(stale, 0..10).await;
        });
    }
}

#[test]
fn compaction_that_is_turned_off_while_it_runs_drops_nothing_more() {
    run_seed(1, async |world| {
        let trio = Trio::start(three_nodes(&world, &[])).await;
        trio.fill(1, 0..250).await;
        trio.set(1, "segment.ms", "1").await;
        wait(2).await;
        trio.host(3).machine.set_disk_delay(Duration::from_millis(200));
        for policy in ["compact", "delete"] {
            trio.set(1, "cleanup.policy", policy).await;
            wait(3).await;
        }
        trio.host(3).machine.set_disk_delay(Duration::ZERO);
        wait(20).await;
        trio.until_serves(3, 0..250).await;
    });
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

        eventually("the files are gone", async || trio.hosts.iter().all(has_no_segments)).await;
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
