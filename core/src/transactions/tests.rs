use std::sync::Arc;

use quoll_wire::ResponseError::{self, *};
use uuid::Uuid;

use super::*;
use crate::metadata::{self, Founding, Topic};
use crate::settings::Settings;

const TIMEOUT_MS: i32 = 10_000;
const WEEK_MS: u64 = 7 * 24 * 60 * 60 * 1000;
const TOPIC: Uuid = Uuid::from_u128(1);
const PARTITIONS: usize = 70_000;

type End = fn(&mut Transactions, &mut Turn<'_>, &StrBytes, Producer, bool) -> Result<Producer, ResponseError>;

/// One transactional id. Its state is replaced by what the log gives after every step.
struct Rig {
    transactions: Transactions,
    settings: TransactionSettings,
    metadata: Metadata,
    now: Duration,
    room_bytes: usize,
    producer_ids: Range<i64>,
    log: Vec<Record>,
}

fn id() -> StrBytes {
    "t".into()
}

fn producer(id: i64, epoch: i16) -> Producer {
    Producer { id, epoch }
}

impl Rig {
    /// With the producer 0 at this epoch.
    fn at(epoch: i16) -> (Self, Producer) {
        let founding = Founding { cluster_id: String::new(), id: Uuid::nil(), feature_level: 1, seeds: Vec::new() };
        let mut metadata = Metadata::founded(&founding);
        let partitions = vec![metadata.controller.clone(); PARTITIONS];
        let topic = Topic { name: "a".into(), id: TOPIC, overrides: Default::default(), partitions };
        metadata.apply(&metadata::Record::TopicCreated(Arc::new(topic)));
        let mut rig = Self {
            transactions: Transactions::default(),
            settings: Settings::from_pairs(&[]).unwrap().transactions,
            metadata,
            now: Duration::ZERO,
            room_bytes: usize::MAX,
            producer_ids: 0..10,
            log: Vec::new(),
        };
        assert_eq!(rig.init(None), Ok(producer(0, 0)));
        rig.step(|all, turn| {
            all.store(turn, &id(), Transaction { producer: producer(0, epoch), ..all.by_id[&id()].clone() })
        });
        (rig, producer(0, epoch))
    }

    fn step<T>(&mut self, work: impl FnOnce(&mut Transactions, &mut Turn<'_>) -> T) -> T {
        let wall_clock_ms = self.now.as_millis() as i64;
        let mut turn = Turn {
            settings: &self.settings,
            metadata: &self.metadata,
            now: self.now,
            wall_clock_ms,
            room_bytes: self.room_bytes,
            producer_ids: &mut self.producer_ids,
            records: Vec::new(),
        };
        let output = work(&mut self.transactions, &mut turn);
        self.log.extend(turn.records);
        let live = std::mem::take(&mut self.transactions);
        self.log.iter().for_each(|record| self.transactions.replay(&record.key, record.value.as_deref()).unwrap());
        self.transactions.resume(self.now, wall_clock_ms);
        let Transactions { by_id, deadlines, decided, bytes } = &self.transactions;
        assert_eq!((by_id, deadlines, decided, bytes), (&live.by_id, &live.deadlines, &live.decided, &live.bytes));
        output
    }

    fn init(&mut self, current: Option<Producer>) -> Result<Producer, ResponseError> {
        self.step(|all, turn| all.init(turn, &id(), TIMEOUT_MS, current))
    }

    fn add(&mut self, producer: Producer, indexes: Range<i32>) -> Result<(), ResponseError> {
        self.step(|all, turn| all.add(turn, &id(), producer, &Vec::from_iter(indexes.map(|index| (TOPIC, index)))))
    }

    fn end(&mut self, end: End, producer: Producer, commits: bool) -> Result<Producer, ResponseError> {
        self.step(|all, turn| end(all, turn, &id(), producer, commits))
    }

    /// Returns the markers' producer, whether they commit, and how many there are.
    fn finish(&mut self) -> (Producer, bool, usize) {
        let [decision] = self.transactions.take_decisions().try_into().unwrap();
        self.step(|all, turn| all.finish(turn, &decision));
        (decision.producer, decision.commits, decision.partitions.len())
    }

    fn wait(&mut self, ms: u64) {
        self.now += Duration::from_millis(ms);
        self.step(|all, turn| (all.wake(turn), all.expire(turn)));
    }

    fn state(&self) -> Option<&str> {
        self.transactions.by_id.get(&id()).map(|transaction| transaction.state.name())
    }
}

#[test]
fn the_original_protocol_keeps_its_epoch() {
    let (mut rig, first) = Rig::at(0);
    assert_eq!(rig.end(Transactions::end, first, false), Err(InvalidTxnState));
    for commits in [true, false] {
        assert_eq!(rig.transactions.verify(&id(), first, &[(TOPIC, 0)]), Err(TransactionAbortable));
        (0..2).for_each(|start| rig.add(first, start..2).unwrap());
        assert_eq!(rig.transactions.verify(&id(), first, &[(TOPIC, 0)]), Ok(()));
        assert_eq!(rig.end(Transactions::end, first, commits), Ok(first));
        assert_eq!(rig.add(first, 0..1), Err(ConcurrentTransactions));
        assert_eq!(
            [commits, !commits].map(|it| rig.end(Transactions::end, first, it)),
            [Ok(first), Err(InvalidTxnState)]
        );
        assert_eq!(rig.finish(), (first, commits, 2));
        assert_eq!(rig.end(Transactions::end, first, commits), Ok(first));
        assert_eq!(rig.end(Transactions::end, first, !commits), Err(InvalidTxnState));
    }
}

#[test]
fn in_version_2_a_late_end_does_not_touch_the_next_transaction() {
    let (mut rig, first) = Rig::at(0);
    rig.add(first, 0..1).unwrap();
    let second = rig.end(Transactions::end_epoch, first, true).unwrap();
    assert_eq!(rig.finish(), (producer(0, 1), true, 1));
    assert_eq!(rig.end(Transactions::end_epoch, first, true), Ok(second));
    rig.add(second, 0..1).unwrap();
    assert_eq!(rig.end(Transactions::end_epoch, first, true), Err(ProducerFenced));
    assert_eq!((rig.add(first, 1..2), rig.state()), (Err(ProducerFenced), Some("Ongoing")));
}

#[test]
fn in_version_2_an_empty_transaction_can_only_abort() {
    let (mut rig, first) = Rig::at(0);
    assert_eq!(rig.end(Transactions::end_epoch, first, true), Err(InvalidTxnState));
    assert_eq!(rig.end(Transactions::end_epoch, first, false), Ok(producer(0, 1)));
    assert_eq!(rig.finish(), (producer(0, 1), false, 0));
}

#[test]
fn a_successor_aborts_and_fences() {
    let (mut rig, zombie) = Rig::at(0);
    rig.add(zombie, 0..1).unwrap();
    assert_eq!(rig.init(None), Err(ConcurrentTransactions));
    assert_eq!(rig.finish(), (producer(0, 1), false, 1));
    let successor = rig.init(None).unwrap();
    rig.add(successor, 0..1).unwrap();
    assert_eq!(rig.end(Transactions::end_epoch, zombie, false), Err(ProducerFenced));
    assert_eq!((rig.init(Some(zombie)), rig.state()), (Err(ProducerFenced), Some("Ongoing")));
}

#[test]
fn only_the_last_bump_may_be_repeated() {
    for (epoch, next) in [(0, producer(0, 1)), (i16::MAX - 1, producer(1, 0))] {
        let (mut rig, first) = Rig::at(epoch);
        (0..2).for_each(|_| assert_eq!(rig.init(Some(first)), Ok(next)));
        rig.init(Some(next)).unwrap();
        assert_eq!(rig.init(Some(first)), Err(ProducerFenced));
    }
}

#[test]
fn a_late_bump_does_not_make_a_commit_look_failed() {
    let (mut rig, first) = Rig::at(0);
    let second = rig.init(Some(first)).unwrap();
    rig.add(second, 0..1).unwrap();
    rig.end(Transactions::end, second, true).unwrap();
    rig.finish();
    assert_eq!(rig.init(Some(first)), Err(ProducerFenced));
    assert_eq!(rig.end(Transactions::end, second, true), Ok(second));
}

#[test]
fn the_last_epoch_ends_with_a_new_id() {
    let (mut rig, last) = Rig::at(i16::MAX - 1);
    rig.add(last, 0..1).unwrap();
    rig.producer_ids = 0..0;
    assert_eq!(
        (rig.end(Transactions::end_epoch, last, true), rig.state()),
        (Err(CoordinatorLoadInProgress), Some("Ongoing"))
    );
    rig.producer_ids = 5..6;
    assert_eq!(rig.end(Transactions::end_epoch, last, true), Ok(producer(5, 0)));
    assert_eq!(rig.finish(), (producer(0, i16::MAX), true, 1));
    assert_eq!(rig.end(Transactions::end_epoch, last, true), Ok(producer(5, 0)));
    assert_eq!(rig.add(producer(5, 0), 0..1), Ok(()));
}

#[test]
fn time_runs_from_the_first_partition() {
    for epoch in [0, i16::MAX - 1] {
        let (mut rig, late) = Rig::at(epoch);
        rig.wait(60_000);
        rig.add(late, 0..1).unwrap();
        rig.wait(TIMEOUT_MS as u64 - 1);
        rig.add(late, 1..2).unwrap();
        rig.wait(1);
        assert_eq!(rig.finish(), (producer(0, epoch + 1), false, 2));
        assert_eq!(rig.end(Transactions::end, late, true), Err(ProducerFenced));
        let again = rig.init(Some(late)).unwrap();
        assert_eq!(rig.add(again, 0..1), Ok(()));
    }
}

#[test]
fn an_id_expires_only_while_idle() {
    let (mut rig, first) = Rig::at(0);
    rig.add(first, 0..1).unwrap();
    (0..2).for_each(|_| rig.wait(WEEK_MS));
    rig.finish();
    rig.wait(WEEK_MS - 1);
    assert_eq!(rig.state(), Some("CompleteAbort"));
    rig.wait(1);
    assert_eq!((rig.add(first, 0..1), rig.transactions.bytes()), (Err(InvalidProducerIdMapping), 0));
}

#[test]
fn what_is_past_a_limit_changes_nothing() {
    let (mut rig, first) = Rig::at(0);
    let written = rig.log.len();
    assert_eq!(rig.add(first, 0..PARTITIONS as i32), Err(TransactionAbortable));
    assert_eq!(rig.add(first, -1..1), Err(CoordinatorNotAvailable));
    let mut init = |id: String, timeout_ms, room_bytes| {
        rig.room_bytes = room_bytes;
        rig.step(|all, turn| all.init(turn, &id.into(), timeout_ms, None)).unwrap_err()
    };
    assert_eq!([0, 900_001].map(|ms| init("u".into(), ms, usize::MAX)), [InvalidTransactionTimeout; 2]);
    assert_eq!(init("u".repeat(1 << 15), 1, usize::MAX), InvalidRequest);
    assert_eq!(init("u".into(), 1, 0), PolicyViolation);
    assert_eq!((rig.add(first, 0..1), rig.log.len()), (Err(TransactionAbortable), written));
}

#[test]
fn a_record_that_is_cut_short_is_passed_over() {
    let (mut rig, last) = Rig::at(i16::MAX - 1);
    rig.add(last, 0..2).unwrap();
    rig.end(Transactions::end_epoch, last, true).unwrap();
    let Some(Record { key, value: Some(value) }) = rig.log.last() else { panic!() };
    assert!((0..value.len()).all(|len| Transactions::default().replay(key, Some(&value[..len])).is_none()));
    assert!((0..key.len()).all(|len| Transactions::default().replay(&key[..len], Some(value)).is_none()));
}
