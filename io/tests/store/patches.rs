//! Finding damage in a segment, and putting sound entries in its place.

use quoll_core::ids::{LogIndex, Offset, Term};
use quoll_io::runtime::sim::{Machine, Sim};
use quoll_io::store::{Entry, Inspection, Log};

use crate::support::{LARGE, Producer, ROOT, descriptor, files, on_a_machine, recover, settle, with_node};

/// Leaves one sealed segment with six entries, of which the third and the fourth are damaged.
async fn damaged(machine: &Machine) -> Vec<Entry> {
    let entries = with_node(machine, async |node| {
        let producer = Producer::of(node.create(descriptor(1)));
        let entries = producer.append(6, LARGE).await;
        producer.log.checkpoint();
        producer.log.roll();
        settle().await;
        entries
    })
    .await;
    for position in [17_000, 25_000] {
        machine.overwrite(&files(machine, "segment")[0], position, b"rot");
    }
    entries
}

async fn damaged_offsets(log: &Log<Sim>) -> Vec<(Offset, Offset)> {
    let damage = log.verify(log.segments()[0], async |_| ()).await;
    damage.into_iter().map(|damage| (damage.offsets.start, damage.offsets.end)).collect()
}

#[test]
fn a_patch_takes_only_the_logs_own_entries_and_all_of_them() {
    on_a_machine(async |machine| {
        let entries = damaged(&machine).await;
        let copy = entries.clone();
        with_node(&machine, async move |node| {
            let log = &node.logs[0];
            assert_eq!(damaged_offsets(log).await, [(Offset(2), Offset(4))]);
            let apply = async |entries: &[Entry]| {
                let mut patch = log.patch(log.segments()[0], None).unwrap();
                patch.add(entries).await?;
                patch.finish().await
            };
            let of_another_term = Vec::from_iter(copy.iter().map(|entry| Entry { term: Term(3), ..entry.clone() }));
            for wrong in [copy[..5].to_vec(), copy[1..].to_vec(), [&copy[..2], &copy[3..]].concat(), of_another_term] {
                assert_eq!(apply(&wrong).await, None);
            }
            apply(&copy).await.unwrap();
            assert_eq!(damaged_offsets(log).await, []);
            settle().await;
        })
        .await;
        assert_eq!(recover(&machine).await.unwrap(), entries);
        assert_eq!(files(&machine, "segment").len(), 1);
    });
}

#[test]
fn a_patch_from_another_replica_has_gaps_only_up_to_its_floor() {
    on_a_machine(async |machine| {
        let entries = damaged(&machine).await;
        let copy = entries.clone();
        with_node(&machine, async move |node| {
            let log = &node.logs[0];
            let apply = async |floor, entries: &[Entry]| {
                let mut patch = log.patch(log.segments()[0], Some(LogIndex(floor)))?;
                patch.add(entries).await?;
                patch.finish().await.map(|()| log.floor().0)
            };
            let compacted = [&copy[..1], &copy[4..]].concat();
            assert_eq!(apply(3, &compacted).await, None);
            assert_eq!(apply(7, &compacted).await, None);
            assert_eq!(apply(4, &compacted).await, Some(4));
            assert_eq!(apply(0, &compacted).await, None);
            assert_eq!(apply(0, &copy).await, Some(0));
            settle().await;
        })
        .await;
        assert_eq!(recover(&machine).await.unwrap(), entries);
    });
}

#[test]
fn an_inspection_changes_nothing() {
    on_a_machine(async |machine| {
        with_node(&machine, async |node| {
            let [kept, removed] = [1, 2].map(|id| Producer::of(node.create(descriptor(id))));
            kept.append(140, LARGE).await;
            removed.append(1, LARGE).await;
            settle().await;
            removed.log.remove();
            node.stores[0].flushed().await;
        })
        .await;
        machine.overwrite(&files(&machine, "index")[0], 100, b"rot");
        let contents = || Vec::from_iter(machine.files().into_iter().map(|path| (machine.read(&path), path)));
        let before = contents();
        let inspect = async || {
            let inspection = Inspection::<Sim>::open(ROOT.as_ref(), false).await.unwrap();
            let [log] = &inspection.shards[0].as_ref().unwrap().1[..] else { panic!("there is not one log") };
            assert_eq!((log.last_index(), damaged_offsets(log).await), (LogIndex(140), Vec::new()));
            settle().await;
        };
        machine.run(inspect).await.unwrap();
        assert!(contents() == before);
    });
}
