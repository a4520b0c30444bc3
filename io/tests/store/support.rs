//! What several of these tests need.

use std::cell::Cell;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use quoll_core::ids::{GroupId, LogIndex, NodeId, Offset, ReplicaId, Slot, Term};
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Machine, Sim, World};
use quoll_io::store::{
    Applied, Descriptor, Entry, Epoch, Error, Folder, Kind, Limits, Log, NewEntry, Owner, Seek, Store,
};
use quoll_wire::batch::{Builder, Compression};

pub(crate) const ROOT: &str = "/data";
pub(crate) const NODE: NodeId = NodeId(1);
pub(crate) const ORIGIN: Epoch = Epoch { term: Term(1), index: LogIndex(0), offset: Offset(0) };
/// A batch of this size goes straight to its segment.
pub(crate) const LARGE: usize = 5000;
pub(crate) const SMALL: usize = 100;

/// `QUOLL_SEED` alone, or else as many as `QUOLL_SEEDS` says.
pub(crate) fn seeds(usual_count: u64) -> Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.trim().parse::<u64>().expect(name));
    number("QUOLL_SEED").map_or(0..number("QUOLL_SEEDS").unwrap_or(usual_count), |seed| seed..seed + 1)
}

pub(crate) fn on_a_machine(scenario: impl AsyncFn(Machine)) {
    for seed in seeds(3) {
        World::run(seed, async |world| scenario(world.machine("node")).await);
    }
}

pub(crate) fn descriptor(id: u64) -> Descriptor {
    Descriptor { replica: ReplicaId(id), group: GroupId(id + 100), slot: Slot(id as u32), name: format!("orders-{id}") }
}

pub(crate) fn batch(offset: Offset, timestamp: i64, records: usize, value: &[u8]) -> Bytes {
    let mut builder = Builder::new(Compression::None);
    (0..records).for_each(|_| builder.push(timestamp, None, Some(value)));
    [&offset.0.to_be_bytes(), &builder.finish(None)[8..]].concat().into()
}

/// The entry at `index` of a log that holds only batches of one record.
pub(crate) fn numbered(index: u64, bytes: usize) -> Entry {
    let offset = Offset(index as i64 - 1);
    let payload = batch(offset, index as i64, 1, &vec![index as u8; bytes]);
    Entry { index: LogIndex(index), term: Term(2), kind: Kind::Batch, offset, payload }
}

pub(crate) fn as_new(entry: &Entry) -> NewEntry {
    NewEntry { index: entry.index, term: entry.term, kind: entry.kind, payload: entry.payload.clone() }
}

/// An owner's state that can be told from that at any other index.
pub(crate) fn state_at(index: LogIndex) -> Applied {
    Applied { index, state: quoll_io::encode(&index) }
}

pub(crate) async fn read_all(log: &Log<Sim>) -> Result<Vec<Entry>, Error> {
    let mut entries = Vec::new();
    while log.floor() + entries.len() < log.last_index() {
        let more = log.read(Seek::Index(log.floor().next() + entries.len()), 20_000).await?;
        assert!(!more.is_empty(), "the log ends before its last index");
        entries.extend(more);
    }
    Ok(entries)
}

/// Long enough for all background work.
pub(crate) async fn settle() {
    Sim::sleep(Duration::from_secs(1)).await;
}

pub(crate) fn files(machine: &Machine, extension: &str) -> Vec<PathBuf> {
    machine.files().into_iter().filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

/// A data folder in use.
pub(crate) struct Node {
    pub(crate) stores: Vec<Rc<Store<Sim>>>,
    pub(crate) logs: Vec<Log<Sim>>,
    _folder: Folder<Sim>,
}

impl Node {
    pub(crate) async fn open(shard_count: usize) -> Result<Self, Error> {
        let mut folder = Folder::open(ROOT.as_ref(), NODE, None).await?;
        let (mut stores, mut logs) = (Vec::new(), Vec::new());
        for location in folder.divide(shard_count, &Limits::tiny()).await? {
            let (store, recovered) = Store::open(&location, Limits::tiny()).await?;
            assert!(recovered.iter().all(|log| log.descriptor().slot.shard(shard_count) == stores.len()));
            stores.push(store);
            logs.extend(recovered);
        }
        Ok(Self { stores, logs, _folder: folder })
    }

    pub(crate) fn store_of(&self, descriptor: &Descriptor) -> &Rc<Store<Sim>> {
        &self.stores[descriptor.slot.shard(self.stores.len())]
    }

    pub(crate) fn create(&self, descriptor: Descriptor) -> Log<Sim> {
        self.store_of(&descriptor).create(descriptor.clone(), ORIGIN, state_at(ORIGIN.index).state)
    }
}

/// Runs a process with one shard to its end.
pub(crate) async fn with_node<T: 'static>(machine: &Machine, work: impl AsyncFnOnce(&Node) -> T + 'static) -> T {
    machine.run(async || work(&Node::open(1).await.unwrap()).await).await.unwrap()
}

/// What a new process reads from the only log.
pub(crate) async fn recover(machine: &Machine) -> Result<Vec<Entry>, Error> {
    machine.run(async || read_all(&Node::open(1).await?.logs[0]).await).await.unwrap()
}

/// Appends [`numbered`] entries, and applies each once it is durable.
pub(crate) struct Producer {
    pub(crate) log: Log<Sim>,
    pub(crate) durable: Cell<u64>,
}

impl Producer {
    pub(crate) fn of(log: Log<Sim>) -> Rc<Self> {
        let producer = Rc::new(Self { log, durable: Cell::new(0) });
        producer.log.set_owner(Rc::<Self>::downgrade(&producer));
        producer
    }

    pub(crate) fn send(&self, bytes: usize) -> Entry {
        let entry = numbered(self.log.last_index().0 + 1, bytes);
        self.log.write(None, [as_new(&entry)], entry.index.0);
        entry
    }

    pub(crate) async fn append(&self, count: usize, bytes: usize) -> Vec<Entry> {
        let mut entries = Vec::new();
        for _ in 0..count {
            entries.push(self.send(bytes));
            while self.durable.get() < self.log.last_index().0 {
                Sim::sleep(Duration::from_micros(200)).await;
            }
        }
        entries
    }
}

impl Owner for Producer {
    fn on_durable(&self, ticket: u64) {
        self.durable.set(ticket);
        self.log.set_applied(LogIndex(ticket));
    }

    fn applied(&self) -> Option<Applied> {
        (self.durable.get() > 0).then(|| state_at(LogIndex(self.durable.get())))
    }
}
