//! Random work on many logs, by one process after another, each of which ends badly at a random disk operation.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{select, select_all};
use quoll_core::ids::{LogIndex, Offset, ReplicaId, Term};
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Machine, Sim, World};
use quoll_io::store::{Entry, Error, Kind, Log, Seek, Vote};

use crate::model::{Model, Version, Witness, end_offset};
use crate::support::{LARGE, Node, as_new, batch, descriptor, read_all, seeds, settle};

const PROCESSES: usize = 10;
const MAX_STEPS: usize = 500;
const MAX_TIMESTAMP: usize = 1000;

/// Every log that was ever created. It outlives the processes.
type Witnesses = Rc<RefCell<BTreeMap<ReplicaId, Rc<Witness>>>>;

fn below(bound: usize) -> usize {
    Sim::random() as usize % bound
}

fn assert_injected(error: &Error) {
    assert!(matches!(error, Error::Io { cause, .. } if cause.raw_os_error() == Some(libc::EIO)), "{error}");
}

#[derive(Clone)]
struct Replica {
    log: Log<Sim>,
    witness: Rc<Witness>,
}

impl Replica {
    fn new(log: Log<Sim>, witness: Rc<Witness>) -> Self {
        log.set_owner(Rc::<Witness>::downgrade(&witness));
        log.set_segment_bytes([1, 10_000, 40_000, 1 << 20][below(4)]);
        Self { log, witness }
    }

    /// Writes an entry for each size. A new term may replace entries that are not committed, as on a follower.
    fn write(&self, has_new_term: bool, sizes: &[usize]) {
        let mut model = self.witness.0.borrow_mut();
        let Version { ticket, mut vote, mut entries, .. } = model.latest().clone();
        if has_new_term {
            vote = Vote { term: Term(vote.term.0 + 1), candidate: ReplicaId(below(4) as u64), ..vote };
            if !sizes.is_empty() {
                entries.truncate(entries.len() - below(entries.len() - model.committed + 1));
            }
        }
        let kept = entries.len();
        for &size in sizes {
            let (offset, value) = (end_offset(&entries), Sim::random().to_le_bytes().repeat(size / 8));
            let (kind, payload) = match below(10) {
                0 if size < LARGE => (Kind::Noop, Bytes::new()),
                1 => (Kind::Command, value.into()),
                _ => (Kind::Batch, batch(offset, below(MAX_TIMESTAMP) as i64, 1 + below(3), &value)),
            };
            entries.push(Entry { index: LogIndex(entries.len() as u64 + 1), term: vote.term, kind, offset, payload });
        }
        self.log.write(has_new_term.then_some(vote), entries[kept..].iter().map(as_new), ticket + 1);
        model.versions.push_back(Version { ticket: ticket + 1, vote, entries, kept });
    }

    /// Applies all that is durable, but for the last `lag` entries.
    fn apply(&self, lag: usize) {
        let mut model = self.witness.0.borrow_mut();
        let through = model.durable_at(model.versions.len() - 1).saturating_sub(lag).max(model.applied);
        let found = self.log.unapplied(LogIndex(model.applied as u64 + 1)..LogIndex(through as u64 + 1), usize::MAX);
        assert_eq!(found.len(), through - model.applied);
        for (found, written) in found.iter().zip(&model.latest().entries[model.applied..]) {
            assert!(written.payload.starts_with(&found.payload) && found.end_offset() == written.end_offset());
            assert!(Entry { payload: written.payload.clone(), ..*found } == *written);
        }
        (model.applied, model.committed) = (through, through.max(model.committed));
        self.log.set_applied(LogIndex(through as u64));
    }

    fn trim(&self, start: Offset) {
        let mut model = self.witness.0.borrow_mut();
        model.log_start = model.log_start.max(start);
        drop(model);
        self.log.trim(start);
    }

    fn some_offset(&self) -> Offset {
        Offset(below(self.log.end_offset().0 as usize + 2) as i64)
    }

    /// Whatever happens to the log meanwhile may change the answer, but for committed entries that are not trimmed.
    async fn read(self) {
        let seek = match below(3) {
            0 => Seek::Index(LogIndex(below(self.log.last_index().0 as usize + 2) as u64)),
            1 => Seek::Offset(self.some_offset()),
            _ => Seek::Time { timestamp: below(MAX_TIMESTAMP + 10) as i64, from: self.some_offset() },
        };
        let (floor, max_bytes) = (self.log.floor(), [0, 700, 30_000][below(3)]);
        let (expected, ticket, committed) = {
            let model = self.witness.0.borrow();
            (model.entries_from(floor, seek), model.latest().ticket, model.committed as u64)
        };
        let outcome = self.log.read(seek, max_bytes).await;
        let settled = if self.witness.0.borrow().latest().ticket == ticket { u64::MAX } else { committed };
        let first = expected.first().map_or(u64::MAX, |first| first.index.0);
        if self.log.is_removed() || self.log.floor() != floor || first > settled {
            return;
        }
        let Ok(mut found) = outcome.inspect_err(assert_injected) else { return };
        assert!(found.len() < 2 || found.iter().map(|entry| entry.payload.len()).sum::<usize>() <= max_bytes);
        found.retain(|entry| entry.index.0 <= settled);
        let indexes: Vec<_> = found.iter().map(|entry| entry.index.0).collect();
        assert!(
            expected.starts_with(&found) && found.is_empty() == expected.is_empty(),
            "{seek:?} gave {indexes:?}, and should start at {first}"
        );
    }

    async fn until_durable(&self) {
        while self.witness.0.borrow().versions.len() > 1 {
            Sim::sleep(Duration::from_millis(1)).await;
        }
    }
}

struct Process {
    node: Rc<Node>,
    replicas: Vec<Replica>,
    witnesses: Witnesses,
}

impl Process {
    async fn recover(shard_count: usize, witnesses: Witnesses) -> Result<Self, Error> {
        let node = Node::open(shard_count).await?;
        let mut absent = witnesses.borrow().clone();
        let mut replicas = Vec::new();
        for log in &node.logs {
            let id = log.descriptor().replica;
            assert_eq!(log.descriptor(), descriptor(id.0));
            let witness = absent.remove(&id).expect("a log was never created, or is there twice");
            let found = read_all(log).await?;
            witness.0.borrow_mut().recover(log, &found);
            replicas.push(Replica::new(log.clone(), witness));
        }
        for (id, witness) in absent {
            let mut model = witness.0.borrow_mut();
            assert!(model.must_be_gone || model.may_be_gone || !model.must_exist, "log {id} is lost");
            model.must_be_gone = true;
        }
        Ok(Self { node: Rc::new(node), replicas, witnesses })
    }

    fn create(&mut self) {
        let descriptor = descriptor(self.witnesses.borrow().len() as u64 + 1);
        let witness = Rc::new(Witness(RefCell::new(Model::new())));
        self.witnesses.borrow_mut().insert(descriptor.replica, witness.clone());
        self.replicas.push(Replica::new(self.node.create(descriptor), witness));
    }

    fn remove(&mut self, position: usize) {
        let Replica { log, witness } = self.replicas.swap_remove(position);
        witness.0.borrow_mut().may_be_gone = true;
        log.remove();
        let store = self.node.store_of(&log.descriptor()).clone();
        Sim::spawn(async move {
            store.flushed().await;
            witness.0.borrow_mut().must_be_gone = true;
        });
    }

    async fn work(&mut self, machine: &Machine, max_logs: usize) {
        let (large_odds, pause_odds) = ([2, 10, 1000][below(3)], [1, 3, 20][below(3)]);
        let size = || if below(large_odds) == 0 { LARGE + below(LARGE) } else { below(600) };
        for _ in 0..below(MAX_STEPS) {
            if self.replicas.is_empty() || (self.replicas.len() < max_logs && below(10) == 0) {
                self.create();
            }
            let position = below(self.replicas.len());
            let replica = self.replicas[position].clone();
            let floor = replica.log.floor();
            match below(100) {
                0..50 => replica.write(below(6) == 0, &(0..below(5)).map(|_| size()).collect::<Vec<_>>()),
                50..68 => replica.apply([0, 3, 20][below(3)]),
                68..72 => replica.trim(replica.some_offset()),
                72..74 => replica.log.checkpoint(),
                74..76 => replica.witness.0.borrow_mut().is_mute = below(3) == 0,
                76..84 => replica.clone().read().await,
                84..92 => Sim::spawn(replica.clone().read()),
                92..94 => replica.until_durable().await,
                94 if below(3) == 0 => self.remove(position),
                _ => replica.witness.0.borrow().check_outline(&replica.log),
            }
            // Deleting files takes so few operations that a crash at a random one would seldom hit them.
            if (replica.log.floor() != floor || replica.log.is_removed()) && below(4) == 0 {
                machine.cut_power_after_io(2 + below(5) as u64);
            }
            if below(pause_odds) == 0 {
                Sim::sleep(Duration::from_micros(below(600) as u64)).await;
            }
        }
    }

    /// Trims every log to its end, which must leave no file, whatever the crashes left lying around.
    async fn empty_logs(&self, machine: &Machine) {
        for replica in &self.replicas {
            replica.witness.0.borrow_mut().is_mute = false;
            replica.write(false, &[LARGE]);
            replica.until_durable().await;
            replica.apply(0);
            settle().await;
            replica.trim(replica.log.end_offset());
        }
        settle().await;
        let left: Vec<_> = machine.files().into_iter().filter(|path| path.starts_with("/data/logs")).collect();
        assert!(left.is_empty(), "{left:?} are left");
    }
}

async fn live(machine: Machine, shard_count: usize, max_logs: usize, witnesses: Witnesses) {
    let Ok(mut process) = Process::recover(shard_count, witnesses).await.inspect_err(assert_injected) else { return };
    let node = process.node.clone();
    let failure = async {
        assert_injected(&select_all(node.stores.iter().map(|store| Box::pin(store.failure()))).await.0);
    };
    select(pin!(process.work(&machine, max_logs)), pin!(failure)).await;
}

/// Returns when the process has ended: by a power cut, a kill, a failed operation, or in the middle of its writes.
async fn end_badly(machine: &Machine) {
    let count = 1 + below([30, 300, 3000][below(3)]) as u64;
    let mut kill_at = u64::MAX;
    match below(5) {
        0 | 1 => machine.cut_power_after_io(count),
        2 | 3 => kill_at = machine.io_count() + count,
        _ => machine.fail_io_after(count),
    }
    while machine.is_up() && machine.io_count() < kill_at {
        Sim::sleep(Duration::from_micros(100)).await;
    }
    machine.kill();
    machine.cut_power_after_io(u64::MAX);
    machine.fail_io_after(u64::MAX);
    if below(3) == 0 {
        machine.cut_power();
    }
}

#[test]
fn what_was_reported_durable_survives_any_crash_and_nothing_else_appears() {
    for seed in seeds(100) {
        World::run(seed, async |world| {
            world.set_time_limit(Duration::from_secs(120));
            let (machine, witnesses) = (world.machine("node"), Witnesses::default());
            let (mut shard_count, max_logs) = (1, [1, 4, 20][below(3)]);
            for _ in 0..PROCESSES {
                if below(4) == 0 {
                    shard_count = 1 + below(3);
                }
                let (itself, witnesses) = (machine.clone(), witnesses.clone());
                machine.boot(move || live(itself, shard_count, max_logs, witnesses));
                end_badly(&machine).await;
            }
            let disk = machine.clone();
            let finish = async move || Process::recover(shard_count, witnesses).await.unwrap().empty_logs(&disk).await;
            machine.run(finish).await.unwrap();
        });
    }
}
