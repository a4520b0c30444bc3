//! Single events in the life of a transaction.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Sim, World};
use quoll_wire::ResponseError::InvalidProducerIdMapping;
use quoll_wire::batch::{self, Header};

use super::books::Fate;
use super::client::Place;
use super::consumer::{Consumer, READ_UNCOMMITTED, check_offset};
use super::producer::{Producer, Protocol, TIMEOUT_MS};
use super::{PARTITIONS, Stage};
use crate::nodes::Host;
use crate::scenario::{Lane, TOPIC, patiently};
use crate::seeds::run_seed;
use crate::trio::{eventually, wait};
use crate::{admin, leaders};

const HOUR_MS: i64 = 3_600_000;
/// Nothing is compacted until the clocks jump.
const HOURLY_COMPACTION: [(&str, &str); 2] = [("log.cleanup.policy", "compact,delete"), ("log.roll.hours", "1")];

fn for_each_protocol(script: impl AsyncFn(World, Protocol)) {
    for (seed, protocol) in (0..).zip([Protocol::Original, Protocol::Version2]) {
        run_seed(seed, async |world| {
            world.set_time_limit(Duration::from_secs(300));
            script(world, protocol).await;
        });
    }
}

impl Stage {
    async fn start(world: World, nodes: usize, settings: &[(&'static str, &str)]) -> Self {
        let stage = Self::new(world, nodes, settings);
        stage.scenario.hosts.iter().for_each(Host::boot);
        stage.create(TOPIC).await;
        leaders::until_whole(&stage.scenario).await;
        stage
    }

    /// With a transaction begun.
    async fn producer(&self, id: &'static str, protocol: Protocol, timeout_ms: i32) -> Producer<'_> {
        let mut producer = Producer::new(self, id, protocol);
        producer.timeout_ms = timeout_ms;
        producer.init().await;
        producer.begin();
        producer
    }

    async fn host_of(&self, producer: &Producer<'_>, place: &Place) -> &Host {
        let address = producer.client.locate(place).await.unwrap();
        self.scenario.hosts.iter().find(|host| host.address() == address).unwrap()
    }

    /// Until partition 0 holds only each key's last committed record from `start` on, and those records' markers.
    async fn until_compacted(&self, start: i64) {
        let (host, consumer) = (self.scenario.host(1), Consumer::new(self, TOPIC, 0));
        let mut last = BTreeMap::new();
        for ((_, offset), record) in self.books.borrow().records.range((0, start)..(1, 0)) {
            let is_committed = self.books.borrow().fate(record.transaction) == Fate::Committed;
            last.extend(is_committed.then_some((record.key, (*offset, record.transaction))));
        }
        let markers = BTreeSet::from_iter(last.values().map(|(_, transaction)| transaction)).len();
        eventually("the log is compacted", async || {
            host.machine.jump_clock(2 * HOUR_MS);
            wait(1).await;
            let (mut position, mut count) = (start, 0);
            loop {
                let told = consumer.fetch(host, position, READ_UNCOMMITTED, i32::MAX).await.unwrap().1;
                for batch in batch::split(told.records.unwrap()) {
                    let header = Header::of(&batch).unwrap();
                    count += header.record_count() as usize;
                    position = header.base_offset() + i64::from(header.last_offset_delta()) + 1;
                }
                if position >= told.high_watermark {
                    return count == last.len() + markers;
                }
            }
        })
        .await;
    }
}

#[test]
fn aborts_too_old_to_be_remembered_are_neither_read_nor_kept() {
    for_each_protocol(async |world, protocol| {
        let stage = Stage::start(world, 1, &HOURLY_COMPACTION).await;
        let mut brief = stage.producer("brief", protocol, TIMEOUT_MS).await;
        let mut long = stage.producer("long", protocol, 60 * TIMEOUT_MS).await;
        for round in 1..=1400 {
            brief.max_record_bytes = if round < 300 { 20_000 } else { 8 };
            brief.write(0).await.unwrap();
            brief.end(round % 7 == 0 && round < 300).await.unwrap();
            brief.begin();
            if round % 20 == 0 && round <= 300 {
                long.write(0).await.unwrap();
            }
            if round % 100 == 0 && round <= 300 {
                long.end(round != 200).await.unwrap();
                long.begin();
            }
        }
        stage.read_all().await;
        stage.until_compacted(0).await;
        stage.read_all().await;
    });
}

#[test]
fn compaction_goes_on_when_the_log_starts_deep_in_a_transaction() {
    for_each_protocol(async |world, protocol| {
        let stage = Stage::start(world, 1, &HOURLY_COMPACTION).await;
        let (scenario, mut producer) = (&stage.scenario, stage.producer("only", protocol, 60 * TIMEOUT_MS).await);
        producer.max_record_bytes = 100_000;
        for _ in 0..60 {
            producer.write(0).await.unwrap();
        }
        let (client, start) = (scenario.client(), scenario.ledger(0).end);
        let lane = Lane { scenario, topic: client.refresh(TOPIC).await.unwrap(), client, partition: 0 };
        for commits in [false, true] {
            producer.write(0).await.unwrap();
            producer.end(commits).await.unwrap();
            producer.begin();
        }
        admin::delete_before(&lane, start).await;
        stage.read_all().await;
        stage.until_compacted(start).await;
    });
}

#[test]
fn the_next_coordinator_writes_the_markers_of_a_decision() {
    for commits in [true, false] {
        for_each_protocol(async |world, protocol| {
            let stage = Stage::start(world.clone(), 3, &[]).await;
            let mut producer = stage.producer("only", protocol, 100 * TIMEOUT_MS).await;
            let (coordinator, mut others) = (stage.host_of(&producer, &producer.coordinator()).await, Vec::new());
            for index in 0..PARTITIONS {
                producer.write(index).await.unwrap();
                let leader = stage.host_of(&producer, &Place::Partition(TOPIC, index)).await;
                others.extend((leader.machine != coordinator.machine).then_some((index, leader)));
            }
            producer.send_offset(("a", 0)).await.unwrap();
            let (index, leader) = others[0];
            world.cut(&coordinator.machine, &leader.machine);
            producer.end(commits).await.unwrap();
            coordinator.machine.cut_power();
            assert_eq!(Consumer::new(&stage, TOPIC, index).ends(leader).await.unwrap().0, 0);

            stage.read_all().await;
            check_offset(&stage, &producer.client, ("a", 0), true).await;
        });
    }
}

#[test]
fn partitions_that_are_down_keep_no_other_from_its_marker() {
    /// A third of them is more than get their markers at a time.
    const WIDTH: i32 = 400;
    run_seed(0, async |world| {
        let stage = Stage::start(world, 3, &[]).await;
        admin::create_topic(&stage.scenario.client(), "wide", WIDTH as usize, 1).await;
        let mut producer = stage.producer("only", Protocol::Version2, 100 * TIMEOUT_MS).await;
        producer.max_record_bytes = 8;
        for index in 0..WIDTH {
            producer.write_to("wide", index).await.unwrap();
        }
        let coordinator = stage.host_of(&producer, &producer.coordinator()).await;
        let last = stage.host_of(&producer, &Place::Partition("wide", WIDTH - 1)).await;
        let is_spared = |host: &&Host| [coordinator, last].iter().any(|it| it.machine == host.machine);
        stage.scenario.hosts.iter().find(|host| !is_spared(host)).unwrap().machine.cut_power();
        producer.end(true).await.unwrap();
        let consumer = Consumer::new(&stage, "wide", WIDTH - 1);
        eventually("the marker arrives", async || consumer.ends(last).await.unwrap().0 > 0).await;
    });
}

/// No coordinator exists yet, so only a write that is refused without asking one gets a final answer.
#[test]
fn an_id_that_is_too_long_goes_on_no_errand() {
    run_seed(0, async |world| {
        let stage = Stage::start(world, 1, &[]).await;
        let mut producer = Producer::new(&stage, "x".repeat(1 << 15), Protocol::Version2);
        let refusal = Sim::before(Sim::now() + Duration::from_secs(1), producer.write(0)).await;
        assert_eq!(refusal, Some(Err(InvalidProducerIdMapping)));
    });
}

#[test]
fn a_transaction_outlives_one_of_its_topics() {
    for_each_protocol(async |world, protocol| {
        let stage = Stage::start(world, 3, &[]).await;
        let mut producer = stage.producer("only", protocol, 100 * TIMEOUT_MS).await;
        stage.create("passing").await;
        for index in 0..PARTITIONS {
            producer.write_to("passing", index).await.unwrap();
            producer.write(index).await.unwrap();
        }
        stage.scenario.client().delete_topic("passing", patiently()).await.unwrap();
        stage.create("passing").await;
        for _ in 0..2 {
            producer.write(0).await.unwrap();
            producer.end(true).await.unwrap();
            producer.begin();
        }
        stage.read_all().await;
        // The new topic of that name has had no marker.
        for host in &stage.scenario.hosts {
            assert_eq!(Consumer::new(&stage, "passing", 0).until_stable(host).await, 0);
        }
    });
}

#[test]
fn an_abandoned_transaction_is_aborted_on_time_even_by_another_coordinator() {
    for fails_over in [false, true] {
        for_each_protocol(async |world, protocol| {
            let stage = Stage::start(world, 3, &[]).await;
            let mut producer = stage.producer("only", protocol, TIMEOUT_MS).await;
            check_offset(&stage, &producer.client, ("a", 0), true).await;
            let (began, timeout) = (Sim::now(), Duration::from_millis(TIMEOUT_MS as u64));
            producer.write(0).await.unwrap();
            producer.send_offset(("a", 0)).await.unwrap();
            if fails_over {
                wait(2).await;
                stage.host_of(&producer, &producer.coordinator()).await.machine.cut_power();
            }
            let survivor = stage.scenario.hosts.iter().find(|host| host.machine.is_up()).unwrap();
            Consumer::new(&stage, TOPIC, 0).until_stable(survivor).await;
            let taken = Sim::now() - began;
            assert!((timeout..timeout + Duration::from_secs(1)).contains(&taken), "it was aborted after {taken:?}");
            check_offset(&stage, &producer.client, ("a", 0), true).await;
            assert!(producer.end(true).await.is_err());
            stage.read_all().await;
        });
    }
}
