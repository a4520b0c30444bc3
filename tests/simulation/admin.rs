//! Deletes records, and creates and deletes topics, beside the other clients.

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_net::client::{Cluster, Error, NewTopic, RETRY_PAUSE};
use quoll_wire::ResponseError::{InvalidReplicationFactor, TopicAlreadyExists};
use quoll_wire::messages::DeleteRecordsRequest;
use quoll_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};

use crate::dice;
use crate::nodes::REQUEST_TIMEOUT;
use crate::scenario::{Lane, Scenario, patiently};

pub(crate) async fn delete_records(lane: Lane<'_>) {
    while !lane.scenario.is_ending.get() {
        dice::pause(4000).await;
        let offset = dice::within(0..lane.ledger().end as usize + 1) as i64;
        delete_before(&lane, offset).await;
    }
}

pub(crate) async fn delete_before(lane: &Lane<'_>, offset: i64) {
    let deletable = lane.ledger().deletable;
    lane.ledger().deletable = deletable.max(offset);
    let partition = DeleteRecordsPartition::default().with_partition_index(lane.partition as i32).with_offset(offset);
    let topic = DeleteRecordsTopic::default().with_name(lane.topic.name.clone()).with_partitions(vec![partition]);
    let request = DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(1000);
    let start = lane.ask_leader(async |connection| {
        let response = connection.send(&request, Sim::now() + REQUEST_TIMEOUT).await?;
        let result = &response.topics[0].partitions[0];
        Error::check(result.error_code, None).map(|()| result.low_watermark)
    });
    let start = start.await;
    assert!((offset..=lane.ledger().deletable).contains(&start), "deleting before {offset} gave {start}");
    lane.ledger().deleted = start;
}

/// Returns each topic's name, and whether it must exist.
pub(crate) async fn churn_topics(scenario: &Scenario) -> Vec<(String, bool)> {
    let (client, mut topics) = (scenario.client(), Vec::new());
    while !scenario.is_ending.get() {
        let (name, stays) = (format!("passing-{}", topics.len()), dice::one_in(3));
        let began = Sim::now();
        create_topic(&client, &name, dice::within(1..3), scenario.factor).await;
        // A request that was given up may still be carried out, and would bring the topic back.
        let stays = stays || Sim::now() - began >= RETRY_PAUSE;
        dice::pause(2000).await;
        if !stays {
            scenario.persist(async |deadline| client.delete_topic(&name, deadline).await).await;
        }
        topics.push((name, stays));
        Sim::sleep(REQUEST_TIMEOUT).await;
    }
    topics
}

pub(crate) async fn create_topic(client: &Cluster<Sim>, name: &str, partitions: usize, factor: usize) {
    let topic = NewTopic {
        name: name.into(),
        partitions: partitions as i32,
        replication_factor: Some(factor as i16),
        settings: Vec::new(),
    };
    let deadline = patiently();
    loop {
        match client.create_topic(&topic, Sim::now() + REQUEST_TIMEOUT).await {
            Ok(()) => break,
            Err(error) if error.code() == Some(TopicAlreadyExists) => break,
            // Some brokers may not have registered yet.
            Err(error) if error.is_retriable() || error.code() == Some(InvalidReplicationFactor) => {
                assert!(Sim::now() < deadline, "cannot create {name}: {error}");
                Sim::sleep(RETRY_PAUSE).await;
            }
            Err(error) => panic!("cannot create {name}: {error}"),
        }
    }
    tracing::info!(name: "new topic", "{name} exists");
}
