//! A disk that tears writes, changes bytes, loses files or fails.

use std::path::{Path, PathBuf};

use quoll_core::ids::LogIndex;
use quoll_io::runtime::BLOCK_BYTES;
use quoll_io::runtime::sim::Machine;
use quoll_io::store::{Entry, Error, Seek};

use crate::support::{LARGE, Producer, SMALL, descriptor, files, numbered, on_a_machine, recover, settle, with_node};

pub(crate) fn flip(machine: &Machine, path: &Path, position: usize) {
    machine.overwrite(path, position as u64, &[machine.read(path)[position] ^ 0x10]);
}

/// The file and position of an entry's payload.
pub(crate) fn locate(machine: &Machine, extension: &str, entry: &Entry) -> (PathBuf, usize) {
    let position = |path: &Path| machine.read(path).windows(entry.payload.len()).position(|it| it == entry.payload);
    files(machine, extension).into_iter().find_map(|path| position(&path).map(|position| (path, position))).unwrap()
}

/// Leaves one log, all applied and checkpointed, and a sealed journal.
pub(crate) async fn fill(machine: &Machine, count: usize, bytes: usize) -> Vec<Entry> {
    with_node(machine, async move |node| {
        let producer = Producer::of(node.create(descriptor(1)));
        let entries = producer.append(count, bytes).await;
        if bytes == LARGE {
            producer.log.checkpoint();
        }
        settle().await;
        entries
    })
    .await
}

#[test]
fn a_torn_last_commit_is_cut_and_the_log_goes_on() {
    on_a_machine(async |machine| {
        let mut entries =
            with_node(&machine, async |node| Producer::of(node.create(descriptor(1))).append(3, SMALL).await).await;
        let (path, position) = locate(&machine, "journal", &entries.pop().unwrap());
        flip(&machine, &path, position);
        assert_eq!(recover(&machine).await.unwrap(), entries);

        entries.extend(
            with_node(&machine, async |node| Producer::of(node.logs[0].clone()).append(2, 2 * SMALL).await).await,
        );
        assert_eq!(recover(&machine).await.unwrap(), entries);
    });
}

#[test]
fn damaged_segment_bytes_are_never_served_and_all_others_are() {
    on_a_machine(async |machine| {
        let entries = fill(&machine, 5, LARGE).await;
        let (path, payload) = locate(&machine, "segment", &entries[2]);
        for position in (payload - 36..payload + 70).chain([payload + entries[2].payload.len() - 1]) {
            flip(&machine, &path, position);
            let entries = entries.clone();
            with_node(&machine, async move |node| {
                let read = async |index| node.logs[0].read(Seek::Index(LogIndex(index)), usize::MAX).await;
                assert_eq!(read(1).await.unwrap(), entries[..2]);
                assert!(matches!(read(3).await, Err(Error::Damaged { .. })));
                assert_eq!(read(4).await.unwrap(), entries[3..]);
            })
            .await;
            flip(&machine, &path, position);
        }
    });
}

#[test]
fn an_intact_entry_in_the_wrong_place_is_not_served() {
    on_a_machine(async |machine| {
        fill(&machine, 3, LARGE).await;
        let path = &files(&machine, "segment")[0];
        machine.overwrite(path, 2 * BLOCK_BYTES as u64, &machine.read(path)[..2 * BLOCK_BYTES]);
        assert!(recover(&machine).await.unwrap_err().to_string().contains("it holds other entries"));
    });
}

#[test]
fn a_damaged_or_lost_index_is_rebuilt() {
    on_a_machine(async |machine| {
        let entries = fill(&machine, 140, LARGE).await;
        let path = &files(&machine, "index")[0];
        let intact = machine.read(path);
        flip(&machine, path, 100);
        assert!(recover(&machine).await.unwrap() == entries && machine.read(path) == intact);
        machine.delete(path);
        assert!(recover(&machine).await.unwrap() == entries && machine.read(path) == intact);
    });
}

#[test]
fn a_failed_write_stops_the_store() {
    for bytes in [SMALL, LARGE] {
        on_a_machine(async |machine| {
            let disk = machine.clone();
            with_node(&machine, async move |node| {
                let [first, second] = [1, 2].map(|id| Producer::of(node.create(descriptor(id))));
                first.append(1, bytes).await;
                settle().await;
                disk.fail_io_after(1);
                first.send(bytes);
                assert!(matches!(node.stores[0].failure().await, Error::Io { action: "write", .. }));

                let operations = disk.io_count();
                first.send(SMALL);
                second.send(LARGE);
                settle().await;
                assert_eq!((first.durable.get(), second.durable.get(), disk.io_count()), (1, 0, operations));
            })
            .await;
            assert_eq!(recover(&machine).await.unwrap()[0], numbered(1, bytes));
        });
    }
}
