//! A data folder of format 1, with every kind of file and record, must open for ever.
//!
//! `format-1.txt` holds its files in hexadecimal, without the rows that are all zeros. It is never written again: a
//! new format adds a file of its own, which the test for the current format makes if `QUOLL_NEW_FORMAT` names it.

use std::fmt::Write;
use std::time::Duration;

use quoll_core::ids::{LogIndex, Offset, ReplicaId, Term};
use quoll_core::metadata::Founding;
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Machine, Sim, World};
use quoll_io::store::{Entry, Epoch, Folder, Kind, Vote};
use uuid::Uuid;

use crate::support::{
    NODE, ORIGIN, Producer, ROOT, SMALL, as_new, batch, descriptor, files, read_all, settle, state_at, with_node,
};

const ROW_BYTES: usize = 48;
const VOTE: Vote = Vote { term: Term(3), candidate: ReplicaId(7), commit: LogIndex(12) };
const STORED: u64 = 12;

fn founding() -> Founding {
    Founding { cluster_id: "golden".into(), id: Uuid::max(), feature_level: 1, seeds: vec![(NODE, Uuid::nil())] }
}

/// Batches that are large enough for a segment, then one entry of each kind for the journal.
fn entries() -> Vec<Entry> {
    let stored = (0..STORED).map(|_| (Term(2), Kind::Batch, 4100));
    let journaled = [Kind::Noop, Kind::Membership, Kind::Command, Kind::Batch].map(|kind| (Term(3), kind, SMALL));
    let entry = |(index, (term, kind, bytes))| {
        let offset = Offset(STORED.min(index - 1) as i64);
        let payload = match kind {
            Kind::Batch => batch(offset, index as i64, 1, &vec![0; bytes]),
            Kind::Noop => "".into(),
            Kind::Membership | Kind::Command => "opaque".into(),
        };
        Entry { index: LogIndex(index), term, kind, offset, payload }
    };
    (1..).zip(stored.chain(journaled)).map(entry).collect()
}

async fn write_folder(machine: &Machine) {
    let join = async || Folder::<Sim>::open(ROOT.as_ref(), NODE, None).await?.join(founding()).await;
    machine.run(join).await.unwrap().unwrap();
    with_node(machine, async |node| {
        let producer = Producer::of(node.create(descriptor(1)));
        producer.log.set_segment_bytes(80 << 10);
        let entries = entries();
        let (stored, journaled) = entries.split_at(STORED as usize);
        for entry in stored {
            producer.log.write(None, [as_new(entry)], entry.index.0);
            while producer.durable.get() < entry.index.0 {
                Sim::sleep(Duration::from_micros(200)).await;
            }
        }
        settle().await;
        node.create(descriptor(2)).remove();
        producer.log.checkpoint();
        producer.log.write(Some(VOTE), journaled.iter().map(as_new), STORED);
        settle().await;
    })
    .await;
}

async fn check_folder(machine: &Machine) {
    let open = async || Folder::<Sim>::open(ROOT.as_ref(), NODE, None).await.unwrap().founding().cloned();
    assert_eq!(machine.run(open).await.unwrap(), Some(founding()));
    // An index that cannot be read would be rebuilt in silence.
    let index = &files(machine, "index")[0];
    let index_before = machine.read(index);
    with_node(machine, async |node| {
        let [log] = &node.logs[..] else { panic!("there are {} logs", node.logs.len()) };
        assert_eq!((log.descriptor(), log.vote()), (descriptor(1), VOTE));
        assert_eq!(log.checkpointed(), state_at(LogIndex(STORED)));
        let epoch = |term, index, offset| Epoch { term: Term(term), index: LogIndex(index), offset: Offset(offset) };
        assert_eq!(log.epochs(), [ORIGIN, epoch(2, 1, 0), epoch(3, 13, 12)]);
        assert!(read_all(log).await.unwrap() == entries());
    })
    .await;
    assert!(machine.read(index) == index_before);
}

fn dump(machine: &Machine) -> String {
    let mut text = String::new();
    for path in machine.files() {
        let bytes = machine.read(&path);
        writeln!(text, "{} {}", path.display(), bytes.len()).unwrap();
        for (row, bytes) in bytes.chunks(ROW_BYTES).enumerate().filter(|(_, bytes)| bytes.iter().any(|byte| *byte != 0))
        {
            let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            writeln!(text, "{} {digits}", row * ROW_BYTES).unwrap();
        }
    }
    text
}

fn restore(machine: &Machine, dump: &str) {
    let mut path = "";
    for (left, right) in dump.lines().map(|line| line.split_once(' ').unwrap()) {
        if let Ok(position) = left.parse() {
            let byte = |start: usize| u8::from_str_radix(&right[start..start + 2], 16).unwrap();
            machine.overwrite(path, position, &(0..right.len()).step_by(2).map(byte).collect::<Vec<_>>());
        } else {
            path = left;
            machine.overwrite(path, 0, &vec![0; right.parse().unwrap()]);
        }
    }
}

#[test]
fn the_current_format_opens() {
    World::run(0, async |world| {
        let machine = world.machine("node");
        write_folder(&machine).await;
        if let Some(path) = std::env::var_os("QUOLL_NEW_FORMAT") {
            std::fs::write(path, dump(&machine)).unwrap();
        }
        check_folder(&machine).await;
    });
}

#[test]
fn format_1_opens() {
    World::run(0, async |world| {
        let machine = world.machine("node");
        restore(&machine, include_str!("format-1.txt"));
        check_folder(&machine).await;
    });
}
