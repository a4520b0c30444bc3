//! Producers that commit, abort, vanish and are replaced, while faults strike and the logs are cleaned.

use futures_util::future::{join, join_all, join3};
use quoll_core::groups::OFFSETS_TOPIC;
use quoll_io::runtime::Bug;
use quoll_io::runtime::sim::World;
use quoll_wire::ResponseError::{self, InvalidProducerEpoch, InvalidTxnState, ProducerFenced};

use super::books::{Fate, Seat};
use super::consumer::{Consumer, check_offset};
use super::producer::{Producer, Protocol};
use super::{PARTITIONS, Stage};
use crate::scenario::{Lane, TOPIC};
use crate::seeds::{for_each_seed, is_caught, run_seed};
use crate::{admin, dice, faults, leaders, witness};

const SEATS: [(Seat, Protocol); 4] = [
    (("a", 0), Protocol::Original),
    (("a", 1), Protocol::Version2),
    (("b", 0), Protocol::Original),
    (("b", 1), Protocol::Version2),
];

fn any_partition() -> i32 {
    dice::within(0..PARTITIONS as usize) as i32
}

async fn start<'a>(stage: &'a Stage, id: String, protocol: Protocol) -> Producer<'a> {
    let mut producer = Producer::new(stage, id, protocol);
    producer.echoes = true;
    producer.init().await;
    producer
}

/// One producer after another sits here, until one has committed after the last fault.
async fn work(stage: &Stage, seat: Seat, protocol: Protocol) {
    let mut producer = start(stage, format!("{seat:?}"), protocol).await;
    loop {
        let is_last = stage.scenario.is_ending.get();
        producer.begin();
        let transaction = producer.transaction;
        let outcome = transact(stage, &mut producer, seat).await;
        if is_last && stage.books.borrow().fate(transaction) == Fate::Committed {
            return check_offset(stage, &producer.client, seat, true).await;
        }
        // The original protocol would take a late request for one of the next transaction.
        if outcome.is_err() || (protocol == Protocol::Original && producer.client.has_strays.get()) || dice::one_in(10)
        {
            producer.init().await;
        }
        if dice::one_in(2) {
            check_offset(stage, &producer.client, seat, false).await;
        }
        dice::pause(4000).await;
    }
}

/// Fails if the producer needs a new epoch.
async fn transact<'a>(stage: &'a Stage, producer: &mut Producer<'a>, seat: Seat) -> Result<(), ResponseError> {
    let is_fenced = |error: &ResponseError| assert!([ProducerFenced, InvalidProducerEpoch].contains(error), "{error}");
    for _ in 0..dice::within(1..4) {
        producer.write(any_partition()).await.inspect_err(is_fenced)?;
        dice::pause(500).await;
    }
    if dice::one_in(2) {
        producer.send_offset(seat).await.inspect_err(is_fenced)?;
    }
    let (id, protocol) = (producer.id.to_string(), producer.protocol);
    let ended = match dice::within(0..24) {
        0 => {
            *producer = start(stage, format!("{seat:?} after {}", producer.transaction), protocol).await;
            Ok(())
        }
        1 => {
            let mut zombie = std::mem::replace(producer, start(stage, id, protocol).await);
            stage.books.borrow_mut().settle(zombie.transaction, Fate::Aborted, "its producer was replaced");
            is_fenced(&zombie.write(any_partition()).await.unwrap_err());
            assert_eq!(zombie.end(true).await, Err(ProducerFenced));
            Ok(())
        }
        2 => {
            let commit = async {
                dice::pause(20).await;
                producer.end(true).await
            };
            let (_, successor) = join(commit, start(stage, id, protocol)).await;
            *producer = successor;
            Ok(())
        }
        3..6 => {
            producer.lose_write(any_partition()).await.inspect_err(is_fenced)?;
            producer.end(false).await
        }
        6..10 => producer.end(false).await,
        _ => producer.end(true).await,
    };
    match ended {
        // Its answer to the commit of a transaction that has timed out.
        Err(InvalidTxnState) if protocol == Protocol::Version2 => ended,
        _ => ended.inspect_err(is_fenced),
    }
}

async fn work_and_check(stage: &Stage, deletes_records: bool) {
    let (scenario, client) = (&stage.scenario, stage.scenario.client());
    stage.create(TOPIC).await;
    let topic = scenario.persist(async |_| client.refresh(TOPIC).await).await;
    let lane = |index| Lane { scenario, client: scenario.client(), topic: topic.clone(), partition: index as usize };
    join3(
        join_all(SEATS.map(|(seat, protocol)| work(stage, seat, protocol))),
        join_all((0..PARTITIONS).map(async |index| Consumer::new(stage, TOPIC, index).roam().await)),
        join_all((0..PARTITIONS).filter(|_| deletes_records).map(lane).map(admin::delete_records)),
    )
    .await;
    leaders::until_whole(scenario).await;
    stage.read_all().await;
    for (host, index) in scenario.hosts.iter().flat_map(|host| [(host, 0), (host, 1)]) {
        Consumer::new(stage, OFFSETS_TOPIC, index).until_stable(host).await;
    }
}

/// The internal topics are always compacted.
async fn random_faults(world: World) {
    let (policy, retention_bytes, deletes_records) = *dice::one_of(&[
        ("delete", "-1", false),
        ("delete", "-1", true),
        ("delete", "10000", false),
        ("compact", "-1", false),
        ("compact", "-1", false),
        ("compact,delete", "-1", true),
    ]);
    let settings = [("log.roll.ms", "1000"), ("log.cleanup.policy", policy), ("log.retention.bytes", retention_bytes)];
    let stage = Stage::new(world, *dice::one_of(&[1, 3, 3, 3, 3]), &settings);
    let clients = Box::pin(work_and_check(&stage, deletes_records));
    stage.scenario.run_beside(faults::strike_at_random(&stage.scenario), clients).await;
}

#[test]
fn transactions_are_all_or_nothing_through_random_faults() {
    for_each_seed(30, random_faults);
}

#[test]
fn transactions_meet_snapshots_compaction_and_damage() {
    let mut missing = vec!["snapshot", "compaction", "renewed"];
    let meets_the_last = |seed| {
        run_seed(seed, random_faults);
        missing.retain(|event| witness::count(event) == 0);
        missing.is_empty()
    };
    assert!((0..50).any(meets_the_last), "no seed has reached {missing:?}");
}

#[test]
fn a_last_stable_offset_that_is_off_by_one_is_caught() {
    assert!(is_caught(3, &["a record was read, though nobody has asked to commit it"], async |world| {
        world.plant(Bug::StableOffsetOffByOne);
        random_faults(world).await;
    }));
}
