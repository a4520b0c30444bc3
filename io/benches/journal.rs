//! Group commits of small appends, through the real store and onto the real disk.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;

use divan::Bencher;
use divan::counter::ItemsCount;
use futures_channel::mpsc::{UnboundedReceiver, unbounded};
use futures_util::StreamExt;
use quoll_core::ids::{GroupId, LogIndex, NodeId, Offset, ReplicaId, Slot, Term};
use quoll_io::Signal;
use quoll_io::runtime::{Native, Runtime};
use quoll_io::store::{Applied, Descriptor, Epoch, Folder, Kind, Limits, Log, NewEntry, Owner, Store};
use quoll_wire::batch::{Builder, Compression};

const APPENDS_PER_COMMIT: usize = 288;
/// So that handing a sample to the shard is a small part of its time.
const COMMITS_PER_SAMPLE: usize = 16;
const RECORD_BYTES: usize = 1024;
const MEMORY_BYTES: usize = 512 << 20;
const ORIGIN: Epoch = Epoch { term: Term(1), index: LogIndex(0), offset: Offset(0) };

fn main() {
    divan::main();
}

#[divan::bench(args = [1, 288])]
fn group_commits(bencher: Bencher, logs: usize) {
    // Not the system's temporary folder, which may be in memory.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (root, (order, orders), (report, reports)) = (folder.path().to_owned(), unbounded(), mpsc::channel());
    let shard = thread::spawn(move || Native::run(None, || serve(&root, logs, orders, report)).unwrap());
    let sample = move || {
        order.unbounded_send(()).unwrap();
        reports.recv().unwrap();
    };
    // The first one waits for the store to open.
    sample();
    bencher.counter(ItemsCount::new(COMMITS_PER_SAMPLE * APPENDS_PER_COMMIT)).bench_local(sample);
    shard.join().unwrap();
}

/// Runs a sample for each order, and reports when it is durable.
async fn serve(root: &Path, logs: usize, mut orders: UnboundedReceiver<()>, report: mpsc::Sender<()>) {
    let limits = Limits::within(MEMORY_BYTES);
    let mut folder = Folder::<Native>::open(root, NodeId(1), None).await.unwrap();
    let location = folder.divide(1, &limits).await.unwrap().remove(0);
    let (store, _) = Store::<Native>::open(&location, limits).await.unwrap();
    let appenders: Vec<_> = (0..logs as u64).map(|id| Appender::new(&store, id)).collect();
    Native::spawn(async move { panic!("{}", store.failure().await) });
    let mut builder = Builder::new(Compression::None);
    builder.push(0, None, Some(&[b'q'; RECORD_BYTES]));
    let batch = builder.finish(None);

    while orders.next().await.is_some() {
        for _ in 0..COMMITS_PER_SAMPLE {
            appenders.iter().cycle().take(APPENDS_PER_COMMIT).for_each(|appender| appender.append(&batch));
            for appender in &appenders {
                appender.until_durable().await;
            }
        }
        report.send(()).unwrap();
    }
}

/// Stands in for a Raft group of one, which applies each entry as soon as it is durable.
struct Appender {
    log: Log<Native>,
    durable: Cell<LogIndex>,
    has_advanced: Signal,
}

impl Appender {
    fn new(store: &Rc<Store<Native>>, id: u64) -> Rc<Self> {
        let name = format!("bench-{id}");
        let descriptor = Descriptor { replica: ReplicaId(id), group: GroupId(id), slot: Slot(id as u32), name };
        let log = store.create(descriptor, ORIGIN, Vec::new());
        let appender = Rc::new(Self { log, durable: Cell::new(ORIGIN.index), has_advanced: Signal::default() });
        appender.log.set_owner(Rc::<Self>::downgrade(&appender));
        appender
    }

    fn append(&self, batch: &[u8]) {
        let (index, base_offset) = (self.log.last_index().next(), self.log.end_offset().0.to_be_bytes());
        let payload = [&base_offset, &batch[base_offset.len()..]].concat().into();
        self.log.write(None, [NewEntry { index, term: ORIGIN.term, kind: Kind::Batch, payload }], index.0);
    }

    async fn until_durable(&self) {
        while self.durable.get() < self.log.last_index() {
            self.has_advanced.wait().await;
        }
    }
}

impl Owner for Appender {
    fn on_durable(&self, ticket: u64) {
        self.durable.set(LogIndex(ticket));
        self.log.set_applied(LogIndex(ticket));
        self.has_advanced.raise();
    }

    fn applied(&self) -> Option<Applied> {
        Some(Applied { index: self.durable.get(), state: Vec::new() })
    }
}
