//! Disks that fill, more producers than there is memory for, and connections that come too fast.

use std::time::Duration;

use futures_util::future::join_all;
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Sim, World};
use quoll_wire::ResponseError::KafkaStorageError;
use quoll_wire::messages::describe_producers_request::TopicRequest;
use quoll_wire::messages::{DescribeProducersRequest, MetadataRequest, TopicName};

use crate::nodes::{self, Host, Roles};
use crate::scenario::{TOPIC, patiently};
use crate::seeds::for_each_seed;
use crate::trio::{ALL, Trio, eventually, wait};
use crate::{admin, witness};

const RESERVE_BYTES: u64 = 4 << 20;

async fn with_reserve(world: &World, bytes: u64) -> Trio {
    let mut hosts = Host::cluster(world, &[Roles::Both; 3]);
    for host in &mut hosts {
        host.set("quoll.disk.reserve.bytes", &bytes.to_string());
        host.set("log.retention.check.interval.ms", "200");
        host.set("offsets.topic.num.partitions", "1");
    }
    Trio::start(hosts).await
}

/// Returns the sequence that was refused.
async fn fill_until_refused(trio: &Trio, first: i32) -> i32 {
    for sequence in first..first + 2000 {
        match trio.produce(1, ALL, sequence).await {
            Ok(offset) => assert_eq!(offset, i64::from(sequence)),
            Err(code) => {
                assert_eq!(code, KafkaStorageError.code());
                return sequence;
            }
        }
        Sim::sleep(Duration::from_millis(20)).await;
    }
    panic!("no write was refused");
}

#[test]
fn a_nearly_full_disk_refuses_only_producers_until_records_are_deleted() {
    for full in [1, 2] {
        for_each_seed(2, async |world| {
            let trio = with_reserve(&world, RESERVE_BYTES).await;
            trio.fill(1, 0..600).await;
            trio.host(full).machine.leave_free(Some(RESERVE_BYTES + 200_000));
            wait(1).await;
            let end = fill_until_refused(&trio, 600).await;
            assert!(witness::has_warned("producers are refused") && !witness::has_warned("waiting to"));

            let client = nodes::client(&[trio.host(1)]);
            let offsets = [(TOPIC.to_owned(), [(0, 7)].into())].into();
            client.commit_offsets("readers", &offsets, patiently()).await.unwrap();
            assert_eq!(client.committed_offsets("readers", patiently()).await.unwrap(), offsets);
            assert!(trio.fetch(full, 7).await.records.is_some_and(|records| !records.is_empty()));
            assert_eq!(trio.produce(1, ALL, end).await, Err(KafkaStorageError.code()));

            trio.delete_before(1, end.into()).await;
            eventually("there is room", async || trio.produce(1, ALL, end).await == Ok(end.into())).await;
        });
    }
}

#[test]
fn deleting_a_topic_makes_room() {
    for_each_seed(2, async |world| {
        let trio = with_reserve(&world, RESERVE_BYTES).await;
        trio.fill(1, 0..600).await;
        trio.host(1).machine.leave_free(Some(RESERVE_BYTES + 200_000));
        wait(1).await;
        fill_until_refused(&trio, 600).await;

        let client = nodes::client(&[trio.host(1)]);
        client.delete_topic(TOPIC, patiently()).await.unwrap();
        admin::create_topic(&client, TOPIC, 1, 3).await;
        let is_taken = async |id| trio.produce(id, ALL, 0).await == Ok(0);
        eventually("there is room", async || is_taken(1).await || is_taken(2).await || is_taken(3).await).await;
    });
}

#[test]
fn a_new_producers_second_batch_does_not_overtake_a_first_that_was_refused() {
    for_each_seed(2, async |world| {
        let trio = with_reserve(&world, RESERVE_BYTES).await;
        trio.host(1).machine.leave_free(Some(RESERVE_BYTES - 1));
        wait(2).await;
        let end = fill_until_refused(&trio, 0).await;
        assert_eq!(trio.produce_as(2, 1, ALL, 0).await, Err(KafkaStorageError.code()));
        trio.host(1).machine.leave_free(Some(2 * RESERVE_BYTES));
        wait(1).await;
        assert_eq!(trio.produce_as(2, 1, ALL, 1).await, Err(KafkaStorageError.code()));
        for sequence in 0..2 {
            assert_eq!(trio.produce_as(2, 1, ALL, sequence).await, Ok((end + sequence).into()));
        }
    });
}

#[test]
fn a_node_whose_disk_is_quite_full_gives_up_its_lead_and_comes_back_by_itself() {
    for_each_seed(5, async |world| {
        let mut hosts = Host::cluster(&world, &[Roles::Both; 3]);
        // Some of them have nothing to write.
        hosts[0].shard_counts = &[1, 3, 3];
        hosts.iter_mut().for_each(|host| host.set("quoll.disk.reserve.bytes", "0"));
        let trio = Trio::start(hosts).await;
        trio.host(1).machine.leave_free(Some(0));
        let mut end = 0;
        while trio.produce(1, ALL, end).await.is_ok() {
            end += 1;
            assert!(end < 1000, "the disk does not fill");
        }
        trio.until_led_by(2, 2).await;
        trio.fill(2, end..end + 5).await;
        assert!(witness::has_warned("No space left"));
        let is_gone = async || trio.ask(2, &MetadataRequest::default(), 12).await.brokers.len() == 2;
        eventually("all its shards have fallen silent", is_gone).await;

        trio.host(1).machine.leave_free(None);
        trio.until_led_by(1, 3).await;
        trio.until_serves(1, 0..i64::from(end) + 5).await;
    });
}

#[test]
fn a_node_that_starts_on_a_full_disk_waits_for_room() {
    for is_wiped in [false, true] {
        for_each_seed(2, async |world| {
            let mut hosts = Host::cluster(&world, &[Roles::Both; 3]);
            hosts[1].shard_counts = &[1];
            let mut trio = Trio::start(hosts).await;
            trio.fill(1, 0..5).await;
            trio.hosts[1].shard_counts = &[2];
            let machine = &trio.host(2).machine;
            machine.cut_power();
            if is_wiped {
                machine.wipe();
            }
            machine.leave_free(Some(0));
            trio.host(2).boot();
            wait(10).await;
            assert!(witness::has_warned("waiting to create"));
            machine.leave_free(None);
            trio.until_serves(2, 0..5).await;
        });
    }
}

#[test]
fn of_too_many_producers_the_oldest_are_forgotten() {
    const LIMIT: usize = 20;
    for_each_seed(3, async |world| {
        let mut hosts = Host::cluster(&world, &[Roles::Both; 3]);
        hosts.iter_mut().for_each(|host| host.max_producers = Some(LIMIT));
        let trio = Trio::start(hosts).await;
        for producer in 0..100 {
            assert_eq!(trio.produce_as(producer, 1, ALL, 0).await, Ok(producer));
            Sim::sleep(Duration::from_millis(5)).await;
        }
        wait(1).await;
        let topic = TopicRequest::default().with_name(TopicName(TOPIC.into())).with_partition_indexes(vec![0]);
        let request = DescribeProducersRequest::default().with_topics(vec![topic]);
        for id in 1..=3 {
            let known = trio.ask(id, &request, 0).await.topics.remove(0).partitions.remove(0).active_producers;
            assert!((LIMIT / 2..=LIMIT).contains(&known.len()), "{} are known", known.len());
            assert!(known.iter().map(|producer| producer.producer_id.0).eq(100 - known.len() as i64..100));
        }
        assert_eq!(trio.produce_as(95, 1, ALL, 0).await, Ok(95));
    });
}

#[test]
fn new_connections_keep_to_their_rate() {
    for_each_seed(3, async |world| {
        let mut hosts = Host::cluster(&world, &[Roles::Both]);
        hosts[0].set("max.connection.creation.rate", "20");
        hosts[0].boot();
        wait(5).await;
        let start = Sim::now();
        let connect = async |_| {
            nodes::client(&[&hosts[0]]).refresh_brokers().await.unwrap();
            Sim::now() - start
        };
        let waits = join_all((0..45).map(connect)).await;
        let served_within = |ms| waits.iter().filter(|wait| **wait < Duration::from_millis(ms)).count();
        // A second's worth may come at once.
        assert!((20..=25).contains(&served_within(250)) && (35..=40).contains(&served_within(1000)), "{waits:?}");
    });
}
