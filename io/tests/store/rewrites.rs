//! A rewrite replaces a run of segments whole or not at all, and leaves no stray file either way.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::future::join;
use quoll_core::ids::{LogIndex, Offset};
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Machine, Sim, World};
use quoll_io::store::{Entry, Log, Rewrite, Seek};

use crate::support::{
    LARGE, Node, Producer, SMALL, batch, descriptor, files, numbered, on_a_machine, seeds, settle, with_node,
};

/// Six entries fill one.
const SEGMENT_BYTES: u64 = 48 << 10;
const COUNT: u64 = 26;
/// The second to fourth segments are rewritten.
const AFTER: LogIndex = LogIndex(6);
const THROUGH: LogIndex = LogIndex(24);

fn old_entries() -> impl Iterator<Item = Entry> {
    (1..=COUNT).map(|index| numbered(index, LARGE))
}

/// That leaves gaps at both ends and within.
fn is_dropped(entry: &Entry) -> bool {
    AFTER < entry.index && entry.index <= THROUGH && entry.index.0 % 3 != 2
}

fn kept() -> Vec<Entry> {
    old_entries().filter(|entry| AFTER < entry.index && entry.index <= THROUGH && !is_dropped(entry)).collect()
}

async fn fill(node: &Node) -> Rc<Producer> {
    let producer = Producer::of(node.create(descriptor(1)));
    producer.log.set_segment_bytes(SEGMENT_BYTES);
    producer.append(COUNT as usize, LARGE).await;
    settle().await;
    assert_eq!(Vec::from_iter(producer.log.spans().iter().map(|span| span.last_index.0)), [6, 12, 18, 24, 26]);
    producer
}

async fn begin(log: &Log<Sim>, entries: &[Entry]) -> Rewrite<Sim> {
    let mut rewrite = log.rewrite(AFTER, THROUGH).unwrap();
    for part in entries.chunks(2) {
        rewrite.add(part).await.unwrap();
    }
    rewrite
}

/// The entries up to `COUNT` that are left.
async fn read(log: &Log<Sim>) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    while entries.last().is_none_or(|last| last.index.0 < COUNT) {
        let next = entries.last().map_or(Offset(0), Entry::end_offset);
        entries.push(log.read(Seek::Offset(next), 0).await.unwrap().remove(0));
    }
    entries
}

/// Returns whether the swap was durable before the crash, and the last entry that was.
async fn crash_while_rewriting(machine: &Machine, crash: fn(&Machine, u64), operation: u64) -> (bool, u64) {
    let (is_durable, acknowledged) = (Rc::new(Cell::new(false)), Rc::new(Cell::new(COUNT)));
    let (disk, has_flushed, last) = (machine.clone(), is_durable.clone(), acknowledged.clone());
    let work = async move || {
        let node = Node::open(1).await.unwrap();
        let producer = fill(&node).await;
        crash(&disk, operation);
        let rewrite = async {
            let mut rewrite = producer.log.rewrite(AFTER, THROUGH).unwrap();
            // The new segments are smaller, so that there are several.
            producer.log.set_segment_bytes(SEGMENT_BYTES / 2);
            rewrite.add(&kept()).await?;
            rewrite.finish(THROUGH).await?;
            node.stores[0].flushed().await;
            has_flushed.set(true);
            Some(())
        };
        let append = async {
            for bytes in [SMALL, LARGE, LARGE, SMALL] {
                last.set(producer.append(1, bytes).await[0].index.0);
            }
        };
        Sim::before(Sim::now() + std::time::Duration::from_secs(2), join(rewrite, append)).await;
        settle().await;
    };
    machine.run(work).await;
    crash(machine, u64::MAX / 2);
    (is_durable.get(), acknowledged.get())
}

#[test]
fn a_crash_at_any_io_leaves_the_old_segments_or_the_new_and_all_that_was_appended_meanwhile() {
    const OPERATIONS: u64 = 70;
    let crashes: [fn(&Machine, u64); 2] = [Machine::cut_power_after_io, Machine::fail_io_after];
    for (seed, crash) in seeds(2).flat_map(|seed| crashes.map(|crash| (seed, crash))) {
        let is_replaced = |operation| {
            World::run(seed * OPERATIONS + operation, async |world| {
                let machine = world.machine("node");
                let (is_durable, acknowledged) = crash_while_rewriting(&machine, crash, operation).await;
                let disk = machine.clone();
                with_node(&machine, async move |node| {
                    settle().await;
                    let log = &node.logs[0];
                    let is_replaced = is_durable || log.floor() > LogIndex(0);
                    let expected = old_entries().filter(|entry| !(is_replaced && is_dropped(entry)));
                    assert!(read(log).await.into_iter().eq(expected), "crash at {operation}");
                    assert!(!is_replaced || (log.floor() == THROUGH && log.checkpointed().index >= THROUGH));
                    assert!(log.last_index().0 >= acknowledged, "crash at {operation}");

                    // An append that was cut short may have left a file, which the next trim finds.
                    let live = log.spans().iter().filter(|span| span.bytes >= LARGE as u64).count();
                    let spare = usize::from(acknowledged < COUNT + 3);
                    assert!((live..=live + spare).contains(&files(&disk, "segment").len()), "crash at {operation}");
                    is_replaced
                })
                .await
            })
        };
        let outcomes: Vec<_> = (1..=OPERATIONS).map(is_replaced).collect();
        assert!(!outcomes[0] && outcomes.ends_with(&[true; 20]), "the crashes do not span the rewrite: {outcomes:?}");
    }
}

fn on_a_full_log(check: impl AsyncFn(&Log<Sim>, Machine) + Copy + 'static) {
    on_a_machine(async |machine| {
        let disk = machine.clone();
        with_node(&machine, async move |node| {
            let producer = fill(node).await;
            check(&producer.log, disk).await;
        })
        .await;
    });
}

#[test]
fn only_whole_sealed_segments_are_rewritten() {
    on_a_full_log(async |log, _| {
        let can = |(after, through)| log.rewrite(LogIndex(after), LogIndex(through)).is_some();
        assert_eq!([(6, 18), (7, 18), (6, 19), (6, COUNT)].map(can), [true, false, false, false]);
    });
}

#[test]
fn a_rewrite_gives_way_to_a_snapshot_a_trim_and_a_removal() {
    on_a_full_log(async |log, disk| {
        let (rewrite, pinned) = (begin(log, &kept()).await, log.snapshot());
        assert!(rewrite.finish(THROUGH).await.is_none());
        drop(pinned);
        assert!(read(log).await.into_iter().eq(old_entries()));

        let rewrite = begin(log, &kept()).await;
        let mut overtaken = log.rewrite(LogIndex(12), THROUGH).unwrap();
        log.trim(Offset(12));
        assert!(rewrite.finish(THROUGH).await.is_none());
        assert!(read(log).await.into_iter().eq(old_entries().skip(12)));
        settle().await;
        assert_eq!(files(&disk, "segment").len(), 3);

        overtaken.add(&kept()[2..]).await.unwrap();
        log.remove();
        assert!(overtaken.finish(THROUGH).await.is_none());
        settle().await;
        assert!(files(&disk, "segment").is_empty());
    });
}

#[test]
fn a_read_that_meets_the_swap_misses_nothing_that_is_kept() {
    on_a_full_log(async |log, _| {
        let (rewrite, is_done) = (begin(log, &kept()).await, Cell::new(false));
        let swap = async {
            Sim::sleep(std::time::Duration::from_micros(Sim::random() % 10_000)).await;
            rewrite.finish(THROUGH).await.unwrap();
            is_done.set(true);
        };
        let read_along = async {
            while !is_done.get() {
                let is_kept = |entry: &Entry| !is_dropped(entry);
                assert!(read(log).await.into_iter().filter(is_kept).eq(old_entries().filter(is_kept)));
            }
        };
        join(swap, read_along).await;
    });
}

#[test]
fn records_without_a_timestamp_are_no_younger_for_a_rewrite() {
    on_a_full_log(async |log, disk| {
        let written_by_ms = Sim::wall_clock_ms();
        disk.jump_clock(1_000_000);
        let timeless = kept().into_iter().map(|entry| Entry { payload: batch(entry.offset, -1, 1, b"v"), ..entry });
        begin(log, &Vec::from_iter(timeless)).await.finish(THROUGH).await.unwrap();
        assert!((written_by_ms - 2000..=written_by_ms).contains(&log.spans()[1].newest_ms));
    });
}
