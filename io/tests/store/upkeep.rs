//! Files, open files and recovery time stay bounded.

use std::time::Duration;

use quoll_core::ids::{LogIndex, Offset};
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_io::store::Vote;

use crate::support::{LARGE, Producer, SMALL, descriptor, files, on_a_machine, read_all, recover, settle, with_node};

#[test]
fn neither_recovery_nor_the_journal_grows_with_the_data_stored() {
    for bytes in [SMALL * 10, LARGE] {
        on_a_machine(async |machine| {
            with_node(&machine, async |node| Producer::of(node.create(descriptor(1))).append(1, SMALL).await).await;
            for _ in 0..8 {
                with_node(&machine, async move |node| Producer::of(node.logs[0].clone()).append(250, bytes).await)
                    .await;
                let before = machine.io_count();
                with_node(&machine, async |_| ()).await;
                // Reading all that one round wrote would take 250.
                let operations = machine.io_count() - before;
                assert!(operations < 100, "recovery took {operations} operations");
                let journal_bytes: usize = files(&machine, "journal").iter().map(|path| machine.read(path).len()).sum();
                assert!(journal_bytes < 640 << 10, "the journal has {journal_bytes} bytes");
            }
            assert_eq!(recover(&machine).await.unwrap().len(), 2001);
        });
    }
}

#[test]
fn small_appends_that_add_up_within_one_commit_are_written_once() {
    for (per_commit, is_last_journaled) in [(1, true), (8, false)] {
        on_a_machine(async |machine| {
            let entries = with_node(&machine, async move |node| {
                let (producer, mut entries) = (Producer::of(node.create(descriptor(1))), Vec::new());
                while entries.len() < 8 {
                    entries.extend((0..per_commit).map(|_| producer.send(SMALL * 5)));
                    settle().await;
                }
                entries
            })
            .await;
            let journal = Vec::from_iter(files(&machine, "journal").iter().flat_map(|path| machine.read(path)));
            let last = &entries[7].payload[..];
            assert_eq!(journal.windows(last.len()).any(|bytes| bytes == last), is_last_journaled);
            assert_eq!(recover(&machine).await.unwrap(), entries);
        });
    }
}

#[test]
fn trimmed_segments_and_removed_logs_leave_the_disk() {
    on_a_machine(async |machine| {
        let disk = machine.clone();
        with_node(&machine, async move |node| {
            let producer = Producer::of(node.create(descriptor(1)));
            producer.log.set_segment_bytes(80 << 10);
            let entries = producer.append(35, LARGE).await;
            settle().await;
            let counts = || (files(&disk, "segment").len(), files(&disk, "index").len());
            assert_eq!(counts(), (4, 3));

            producer.log.trim(Offset(25));
            settle().await;
            assert_eq!((counts(), producer.log.floor()), ((2, 1), LogIndex(20)));
            assert_eq!(read_all(&producer.log).await.unwrap(), entries[20..]);

            producer.log.remove();
            settle().await;
            assert_eq!(counts(), (0, 0));
            assert!(Sim::list_dir("/data/logs".as_ref()).await.unwrap().is_empty());
        })
        .await;
    });
}

#[test]
fn a_trim_keeps_the_entries_that_no_stored_state_covers() {
    on_a_machine(async |machine| {
        let entries = with_node(&machine, async |node| {
            let log = node.create(descriptor(1));
            let entries = Producer::of(log.clone()).append(2, LARGE).await;
            log.trim(Offset(2));
            settle().await;
            entries
        })
        .await;
        assert_eq!(recover(&machine).await.unwrap(), entries);
    });
}

#[test]
fn a_removed_log_takes_no_more_writes() {
    on_a_machine(async |machine| {
        let disk = machine.clone();
        with_node(&machine, async move |node| {
            let log = node.create(descriptor(1));
            log.remove();
            settle().await;
            let operations = disk.io_count();
            log.write(Some(Vote::default()), [], 1);
            settle().await;
            assert_eq!(disk.io_count(), operations);
        })
        .await;
    });
}

#[test]
fn logs_at_rest_hold_no_open_file() {
    on_a_machine(async |machine| {
        let disk = machine.clone();
        with_node(&machine, async move |node| {
            for id in 1..20 {
                Producer::of(node.create(descriptor(id))).append(1, LARGE).await;
            }
            settle().await;
            let while_busy = disk.open_file_count();
            Sim::sleep(Duration::from_secs(11)).await;
            assert_eq!(disk.open_file_count(), while_busy - 2, "the limit is two open segments");
            assert!(disk.open_file_count() <= files(&disk, "journal").len());
        })
        .await;
    });
}
