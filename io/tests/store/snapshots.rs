//! A snapshot replaces a log whole or not at all, and leaves no stray file either way.

use std::cell::Cell;
use std::rc::Rc;

use quoll_core::ids::{LogIndex, Offset};
use quoll_io::runtime::sim::{Machine, Sim, World};
use quoll_io::store::{Entry, Log, Snapshot, Vote};

use crate::support::{
    LARGE, Node, Producer, SMALL, descriptor, files, on_a_machine, read_all, seeds, settle, state_at, with_node,
};

const SEGMENT_BYTES: u64 = 32 << 10;
const LAST: LogIndex = LogIndex(24);

/// Of a log whose first segments are gone, with the entries that it still has.
async fn snapshot_from(machine: &Machine) -> (Snapshot, Vec<Entry>) {
    with_node(machine, async |node| {
        let producer = Producer::of(node.create(descriptor(1)));
        producer.log.set_segment_bytes(SEGMENT_BYTES);
        producer.append(LAST.0 as usize, LARGE).await;
        settle().await;
        producer.log.trim(Offset(10));
        assert!(producer.log.floor() > LogIndex(3));
        (producer.log.snapshot().unwrap().0, read_all(&producer.log).await.unwrap())
    })
    .await
}

async fn install(log: &Log<Sim>, (snapshot, entries): (Snapshot, Vec<Entry>)) {
    log.set_segment_bytes(SEGMENT_BYTES);
    let mut staged = log.stage(snapshot).unwrap();
    for part in entries.chunks(3) {
        staged.add(part).await.unwrap();
    }
    staged.install(Vote::default());
}

/// What a new process finds, and how many segment files it leaves.
async fn recover(machine: &Machine) -> (Vec<Entry>, usize) {
    let entries = with_node(machine, async |node| {
        settle().await;
        let (log, entries) = (&node.logs[0], read_all(&node.logs[0]).await.unwrap());
        assert!(log.last_index() < LAST || log.checkpointed().state == state_at(LAST).state);
        entries
    });
    (entries.await, files(machine, "segment").len())
}

/// Returns the old and the new contents, and whether the new ones were durable before the cut.
async fn cut_while_installing(world: &World, old_bytes: usize, operation: u64) -> ([Vec<Entry>; 2], bool) {
    let (source, machine) = (snapshot_from(&world.machine("leader")).await, world.machine("follower"));
    let old =
        with_node(&machine, async move |node| Producer::of(node.create(descriptor(1))).append(2, old_bytes).await);
    let contents = [old.await, source.1.clone()];
    let is_durable = Rc::new(Cell::new(false));
    let (disk, has_flushed) = (machine.clone(), is_durable.clone());
    let work = async move || {
        let node = Node::open(1).await.unwrap();
        disk.cut_power_after_io(operation);
        install(&node.logs[0], source).await;
        node.stores[0].flushed().await;
        has_flushed.set(true);
        settle().await;
    };
    machine.run(work).await;
    machine.cut_power_after_io(u64::MAX / 2);
    (contents, is_durable.get())
}

#[test]
fn a_power_cut_at_any_io_leaves_the_old_log_or_the_new_and_no_other_file() {
    const OPERATIONS: u64 = 80;
    // Small entries stay in the journal, so that log has no folder yet.
    for (seed, (old_bytes, old_files)) in seeds(3).flat_map(|seed| [(seed, (SMALL, 0)), (seed, (LARGE, 1))]) {
        let is_replaced = |operation| {
            World::run(seed * OPERATIONS + operation, async |world| {
                let ([old, new], is_durable) = cut_while_installing(&world, old_bytes, operation).await;
                let (found, file_count) = recover(&world.machine("follower")).await;
                let is_replaced = is_durable || found != old;
                let expected = if is_replaced { (new, 3) } else { (old, old_files) };
                assert_eq!((found.len(), file_count), (expected.0.len(), expected.1), "cut at {operation}");
                assert!(found == expected.0, "cut at {operation}");
                is_replaced
            })
        };
        let outcomes: Vec<_> = (1..=OPERATIONS).map(is_replaced).collect();
        assert!(!outcomes[0] && outcomes.ends_with(&[true; 20]), "the cuts do not span the installation");
    }
}

#[test]
fn a_snapshot_that_is_given_up_leaves_no_file_even_if_its_log_is_removed() {
    for (seed, removes) in seeds(3).flat_map(|seed| [(seed, false), (seed, true)]) {
        World::run(seed, async |world| {
            let ((snapshot, entries), machine) = (snapshot_from(&world.machine("leader")).await, world.machine("node"));
            let disk = machine.clone();
            with_node(&machine, async move |node| {
                let log = node.create(descriptor(1));
                let mut staged = log.stage(snapshot).unwrap();
                assert!(staged.add(&entries[1..3]).await.is_none(), "a gap was accepted");
                staged.add(&entries[..3]).await.unwrap();
                assert!(!staged.is_complete() && files(&disk, "segment").len() == 1);
                if removes {
                    log.remove();
                    assert!(staged.add(&entries[3..]).await.is_none());
                }
                drop(staged);
                settle().await;
                assert!(files(&disk, "segment").is_empty());
            })
            .await;
        });
    }
}

#[test]
fn a_log_is_not_trimmed_while_a_snapshot_is_read_from_it() {
    on_a_machine(async |machine| {
        with_node(&machine, async |node| {
            let producer = Producer::of(node.create(descriptor(1)));
            producer.append(2, LARGE).await;
            settle().await;
            let pinned = producer.log.snapshot();
            producer.log.trim(Offset(2));
            assert_eq!(producer.log.floor(), LogIndex(0));
            drop(pinned);
            producer.log.trim(Offset(2));
            assert_eq!(producer.log.floor(), LogIndex(2));
        })
        .await;
    });
}
