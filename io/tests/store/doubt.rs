//! Damage to what recovery needs puts logs in doubt, and drops nothing.

use std::ops::Range;
use std::path::PathBuf;

use quoll_core::ids::{LogIndex, Offset, ReplicaId, Term};
use quoll_io::runtime::BLOCK_BYTES;
use quoll_io::runtime::sim::{Machine, Sim};
use quoll_io::store::{Doubt, Entry, Error, Inspection, Kind};

use crate::damage::{fill, flip, locate};
use crate::support::{
    LARGE, Node, Producer, ROOT, SMALL, as_new, descriptor, files, numbered, on_a_machine, read_all, recover, settle,
    with_node,
};

fn harm(machine: &Machine, extension: &str, entry: &Entry) {
    let (path, position) = locate(machine, extension, entry);
    flip(machine, &path, position + 70);
}

/// Whether logs may be missing, the first gap, and each log's doubt. Changes nothing.
async fn inspect(machine: &Machine) -> (bool, Option<Error>, Vec<Option<Doubt>>) {
    let look = async || {
        let (store, logs) = Inspection::<Sim>::open(ROOT.as_ref(), false).await.unwrap().shards.remove(0).unwrap();
        (store.may_lack_logs(), store.journal_gaps().first().cloned(), logs.iter().map(|log| log.doubt()).collect())
    };
    machine.run(look).await.unwrap()
}

fn doubt(sound_until: u64, lacks_end: bool) -> Option<Doubt> {
    Some(Doubt { sound_until: LogIndex(sound_until), lacks_end })
}

/// Logs 1 and 2 take turns, and are never checkpointed again. Returns the entries of log 1.
async fn fill_two(machine: &Machine, bytes: usize) -> Vec<Entry> {
    with_node(machine, async move |node| {
        let [first, second] = [1, 2].map(|id| Producer::of(node.create(descriptor(id))));
        settle().await;
        let mut entries = Vec::new();
        for _ in 0..4 {
            entries.extend(first.append(1, bytes).await);
            second.append(1, SMALL / 2).await;
        }
        settle().await;
        entries
    })
    .await
}

async fn salvage(machine: &Machine, gives_up: bool) -> Vec<Range<Offset>> {
    let salvage = async move || {
        let mut inspection = Inspection::<Sim>::open(ROOT.as_ref(), gives_up).await.unwrap();
        let (store, logs) = inspection.shards.remove(0).unwrap();
        let lost = logs[0].salvage(gives_up).await.unwrap();
        if gives_up {
            logs[0].hand_to(ReplicaId(1), Term(9), logs[0].checkpointed());
            store.flushed().await;
        }
        lost
    };
    machine.run(salvage).await.unwrap()
}

#[test]
fn any_damage_to_a_commit_with_a_successor_is_found_even_if_that_is_only_a_seal() {
    on_a_machine(async |machine| {
        let entries = fill(&machine, 3, SMALL).await;
        for entry in &entries {
            let (path, payload) = locate(&machine, "journal", entry);
            for position in payload - payload % BLOCK_BYTES..payload + entry.payload.len() {
                flip(&machine, &path, position);
                let (may_lack_logs, gap, doubts) = inspect(&machine).await;
                assert!(may_lack_logs && gap.unwrap().to_string().contains("a commit is unreadable"));
                assert!(doubts.iter().all(|doubt| doubt.unwrap().sound_until < entry.index), "{doubts:?}");
                flip(&machine, &path, position);
            }
        }
        assert!(matches!(inspect(&machine).await, (false, None, doubts) if doubts == [None]));
    });
}

#[test]
fn a_missing_journal_file_is_found_and_the_journal_goes_on() {
    for lost in [0, 1] {
        on_a_machine(async |machine| {
            fill(&machine, 12, SMALL).await;
            machine.delete(files(&machine, "journal").swap_remove(lost));
            assert!(matches!(inspect(&machine).await, (true, Some(Error::Damaged { .. }), _)));
            with_node(&machine, async |node| Producer::of(node.create(descriptor(2))).append(100, SMALL).await).await;
            let (may_lack_logs, _, doubts) = inspect(&machine).await;
            assert!(may_lack_logs && doubts.len() == 1 + lost && doubts[lost].is_none(), "{doubts:?}");
        });
    }
}

#[test]
fn a_log_that_goes_straight_on_after_the_gap_is_sound_to_its_end() {
    on_a_machine(async |machine| {
        let entries = fill_two(&machine, SMALL).await;
        harm(&machine, "journal", &entries[2]);
        assert_eq!(inspect(&machine).await.2, [doubt(2, false), doubt(4, false)]);
    });
}

#[test]
fn entries_after_a_lost_truncation_are_not_sound() {
    on_a_machine(async |machine| {
        let entries = fill_two(&machine, SMALL).await;
        let [replacement, next] = [4, 5].map(|index| Entry { term: Term(3), ..numbered(index, 2 * SMALL) });
        let later = [replacement.clone(), next];
        with_node(&machine, async move |node| {
            for entry in &later {
                node.logs[0].write(None, [as_new(entry)], 0);
                settle().await;
            }
        })
        .await;
        harm(&machine, "journal", &replacement);
        let kept = with_node(&machine, async |node| {
            node.logs[0].hand_to(ReplicaId(9), Term(0), node.logs[0].checkpointed());
            settle().await;
            read_all(&node.logs[0]).await.unwrap()
        });
        assert_eq!(kept.await, entries);
        let holder = with_node(&machine, async |node| (node.logs[0].holder(), node.logs[0].doubt())).await;
        assert_eq!(holder, (ReplicaId(9), None));
    });
}

#[test]
fn doubt_outlasts_checkpoints_and_a_new_shard_count_until_it_is_dealt_with() {
    on_a_machine(async |machine| {
        let entries = fill_two(&machine, SMALL).await;
        harm(&machine, "journal", &entries[2]);
        let check = |shard_count, id, may_lack_logs| {
            async move || {
                let node = Node::open(shard_count).await.unwrap();
                assert!(node.stores.iter().all(|store| store.may_lack_logs() == may_lack_logs));
                assert_eq!(node.logs.iter().filter(|log| log.doubt().is_some()).count(), 2);
                Producer::of(node.create(descriptor(id))).append(100, SMALL).await;
                if id == 5 {
                    node.stores.iter().for_each(|store| store.note_all_logs_present());
                }
                settle().await;
            }
        };
        for (shard_count, id, may_lack_logs) in [(1, 3, true), (1, 4, true), (3, 5, true), (3, 6, false)] {
            machine.run(check(shard_count, id, may_lack_logs)).await.unwrap();
        }
    });
}

#[test]
fn a_salvage_gives_up_only_the_lost_offsets() {
    for (bytes, extension) in [(SMALL, "journal"), (LARGE, "segment")] {
        on_a_machine(async |machine| {
            let mut entries = fill_two(&machine, bytes).await;
            harm(&machine, extension, &entries.remove(2));
            assert_eq!(inspect(&machine).await.2[0], doubt(2, false));
            for gives_up in [false, true] {
                assert_eq!(salvage(&machine, gives_up).await, Vec::from([Offset(2)..Offset(3)]));
            }
            assert_eq!(inspect(&machine).await.2[0], None);
            let mut found = recover(&machine).await.unwrap();
            found.retain(|entry| entry.kind == Kind::Batch);
            assert!(found == entries);
        });
    }
}

/// Each with a body, in order, by its file and position.
fn commits(machine: &Machine) -> Vec<(PathBuf, usize)> {
    let in_file = |path: PathBuf| {
        let bytes = machine.read(&path);
        let has_body =
            move |start: &usize| bytes[start + 4..start + 6] == *b"QJ" && bytes[start + 32..start + 40] != [0; 8];
        (0..machine.read(&path).len()).step_by(BLOCK_BYTES).filter(has_body).map(move |start| (path.clone(), start))
    };
    files(machine, "journal").into_iter().flat_map(in_file).collect()
}

#[test]
fn a_lost_pointer_to_a_segment_loses_nothing() {
    on_a_machine(async |machine| {
        let entries = fill_two(&machine, LARGE).await;
        // The first commit creates the logs, and then they take turns.
        let (path, position) = commits(&machine).swap_remove(3);
        flip(&machine, &path, position + 50);
        assert_eq!(inspect(&machine).await.2[0], doubt(4, false));
        assert_eq!(salvage(&machine, true).await, []);
        assert!(recover(&machine).await.unwrap() == entries);
    });
}

#[test]
fn whichever_commit_is_lost_the_store_opens_again_and_again_with_a_sound_start() {
    for lost in 1..14 {
        on_a_machine(async |machine| {
            let entries = with_node(&machine, async |node| {
                let producer = Producer::of(node.create(descriptor(1)));
                let mut entries = Vec::new();
                for round in 0..10 {
                    entries.push(producer.send(1500));
                    entries.extend(producer.append(1, if round % 4 == 3 { LARGE } else { 1000 }).await);
                }
                settle().await;
                entries
            });
            let entries = entries.await;
            let mut commits = commits(&machine);
            let (path, position) = commits.swap_remove(lost % commits.len());
            flip(&machine, &path, position + 50);
            for shard_count in [1, 1, 2, 1] {
                machine.run(async move || Node::open(shard_count).await.map(drop)).await.unwrap().unwrap();
            }
            let kept = with_node(&machine, async |node| {
                let log = node.logs.first()?;
                log.hand_to(ReplicaId(9), Term(0), log.checkpointed());
                Some(read_all(log).await.unwrap())
            });
            assert!(entries.starts_with(&kept.await.unwrap_or_default()));
        });
    }
}

#[test]
fn a_log_whose_folder_is_lost_can_be_handed_over() {
    on_a_machine(async |machine| {
        fill_two(&machine, LARGE).await;
        machine.delete("/data/logs/orders-1.1");
        with_node(&machine, async |node| {
            assert_eq!(node.logs[0].doubt(), doubt(0, false));
            node.logs[0].hand_to(ReplicaId(9), Term(0), node.logs[0].checkpointed());
            settle().await;
            assert_eq!(Producer::of(node.logs[0].clone()).append(1, LARGE).await, [numbered(1, LARGE)]);
        })
        .await;
    });
}
