//! Files whose checksums are right and whose contents are not. They are refused or borne, and never panic or hang us.

use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::ids::LogIndex;
use quoll_io::runtime::BLOCK_BYTES;
use quoll_io::runtime::sim::{Machine, World};
use quoll_io::store::{Error, Seek};

use crate::damage::flip;
use crate::forgery::{self, Commit, Descriptor, Epoch, Extent, Image, RECORD_HEADER_BYTES, Vote, tag};
use crate::samples::Sample;
use crate::support::{Node, as_new, descriptor, files, numbered, on_a_machine, settle, with_node};
use crate::usage;

const IDENTITY: &str = "/data/identity";
const HUGE: u64 = 1 << 60;
/// Where an entry's frame has these fields.
const INDEX_AT: usize = 12;
const TERM_AT: usize = 20;
const OFFSET_AT: usize = 28;
const BASE_OFFSET_AT: usize = 36;

#[derive(Debug, PartialEq)]
enum Outcome {
    Refused,
    InDoubt,
    Sound,
}

/// Once for a node's work, and once for a salvage.
fn outcome(sample: Sample, forge: impl Fn(&Machine)) -> Outcome {
    let [outcome, _] = [false, true].map(|salvages| {
        World::run(0, async |world| {
            let machine = world.machine("node");
            sample.write(&machine).await;
            forge(&machine);
            machine.run(async move || recover(salvages).await).await.unwrap()
        })
    });
    outcome
}

async fn recover(salvages: bool) -> Outcome {
    let node = match Node::open(1).await {
        Err(Error::Damaged { .. }) => return Outcome::Refused,
        node => node.unwrap(),
    };
    let log = &node.logs[0];
    let outcome = if log.doubt().is_some() { Outcome::InDoubt } else { Outcome::Sound };
    usage::read_every_way(log).await;
    if salvages {
        usage::salvage(log).await
    } else {
        usage::write_every_way(log).await
    }
    outcome
}

fn change_journal(machine: &Machine, change: impl Fn(&mut Vec<Commit>)) {
    let mut commits = forgery::read_journal(machine);
    change(&mut commits);
    forgery::write_journal(machine, &machine.read(IDENTITY), &commits);
}

/// The journal then ends with the last record that has this tag.
fn change_last<T: BorshDeserialize + BorshSerialize>(commits: &mut Vec<Commit>, tag: u8, change: impl Fn(&mut T)) {
    while commits.pop_if(|commit| commit.records.iter().all(|record| record[0] != tag)).is_some() {}
    let records = &mut commits.last_mut().unwrap().records;
    while records.pop_if(|record| record[0] != tag).is_some() {}
    let record = records.last_mut().unwrap();
    let mut rest = &record[RECORD_HEADER_BYTES..];
    let mut content = T::deserialize(&mut rest).unwrap();
    change(&mut content);
    *record = [&record[..RECORD_HEADER_BYTES], &quoll_io::encode(&content), rest].concat();
}

fn with_last<T: BorshDeserialize + BorshSerialize>(sample: Sample, tag: u8, change: impl Fn(&mut T)) -> Outcome {
    outcome(sample, |machine| change_journal(machine, |commits| change_last(commits, tag, &change)))
}

fn put(bytes: &mut [u8], position: usize, number: u64) {
    bytes[position..][..8].copy_from_slice(&number.to_le_bytes());
}

fn change_file(machine: &Machine, path: &Path, change: impl Fn(&mut [u8])) {
    let mut bytes = machine.read(path);
    change(&mut bytes);
    forgery::reseal(path, &mut bytes);
    machine.overwrite(path, 0, &bytes);
}

#[test]
fn a_forgery_that_changes_nothing_opens() {
    for sample in Sample::ALL {
        let forge = |machine: &Machine| {
            change_journal(machine, |_| ());
            for path in [files(machine, "segment"), files(machine, "index"), vec![IDENTITY.into()]].concat() {
                let before = machine.read(&path);
                change_file(machine, &path, |_| ());
                assert!(machine.read(&path) == before);
            }
        };
        assert_eq!(outcome(sample, forge), Outcome::Sound);
    }
}

#[test]
fn an_image_that_no_log_can_have_is_refused() {
    let cases: [fn(&mut Image); _] = [
        |image| image.descriptor.replica += 1,
        |image| image.descriptor.name = "../../elsewhere".into(),
        |image| image.vote.term = u64::MAX,
        |image| image.floor = image.applied + 1,
        |image| image.applied_offset = -1,
        |image| image.epochs.clear(),
        |image| image.epochs.reverse(),
        |image| _ = image.epochs.remove(0),
        |image| image.epochs.push(Epoch { term: 9, index: 99, offset: 99 }),
        |image| image.epochs[1].term = u64::MAX,
        |image| image.stored.index = u64::MAX,
        |image| image.stored.index = HUGE,
        |image| image.stored.offset = i64::MAX,
        |image| image.next_segment = 0,
        |image| image.next_segment = u64::MAX,
        |image| image.segments.push(image.segments[0].clone()),
        |image| image.segments[0].first = 99,
        |image| image.segments[0].end.index += 1,
        |image| image.segments[0].len = 0,
        |image| image.segments[0].len += 1,
        |image| image.segments[0].len = u64::MAX << 12,
        |image| image.segments[0].saved_points = u32::MAX,
        |image| image.segments[0].points[0].position = u64::MAX,
    ];
    assert_eq!(with_last(Sample::Stored, tag::IMAGE, |_: &mut Image| ()), Outcome::Sound);
    for (number, change) in cases.into_iter().enumerate() {
        assert_eq!(with_last(Sample::Stored, tag::IMAGE, change), Outcome::Refused, "case {number}");
    }
}

#[test]
fn an_extent_that_no_log_can_have_is_refused() {
    let cases: [fn(&mut Extent); _] = [
        |extent| extent.len = 0,
        |extent| extent.len += 1,
        |extent| extent.len = u64::MAX << 12,
        |extent| extent.end.index = HUGE,
        |extent| extent.end.index = u64::MAX,
        |extent| extent.end.offset = i64::MAX,
        |extent| extent.epochs.push(Epoch { term: 9, index: 99, offset: 99 }),
        |extent| extent.points[0].position = u64::MAX,
        |extent| extent.position = 0,
        |extent| (extent.position, extent.segment, extent.points[0].index) = (0, 7, 1),
    ];
    assert_eq!(with_last(Sample::Stored, tag::EXTENT, |_: &mut Extent| ()), Outcome::Sound);
    for (number, change) in cases.into_iter().enumerate() {
        assert_eq!(with_last(Sample::Stored, tag::EXTENT, change), Outcome::Refused, "case {number}");
    }
}

#[test]
fn other_records_that_no_log_can_have_are_refused() {
    let entry = |position, number| {
        with_last(Sample::Stored, tag::ENTRY, |frame: &mut [u8; BASE_OFFSET_AT]| put(frame, position, number))
    };
    assert_eq!(entry(TERM_AT, 3), Outcome::Sound);
    for outcome in [
        entry(TERM_AT, u64::MAX),
        entry(OFFSET_AT, 99),
        with_last(Sample::Journaled, tag::VOTE, |vote: &mut Vote| vote.term = u64::MAX),
        with_last(Sample::Journaled, tag::REMOVAL, |log: &mut Descriptor| log.replica = 1),
        with_last(Sample::Journaled, tag::REMOVAL, |log: &mut Descriptor| log.name = "/elsewhere".into()),
    ] {
        assert_eq!(outcome, Outcome::Refused);
    }
}

#[test]
fn doubt_does_not_reach_what_is_applied() {
    let doubt_all = |image: &mut Image| image.doubt = Some((0, false));
    assert_eq!(with_last(Sample::Stored, tag::IMAGE, doubt_all), Outcome::InDoubt);
}

#[test]
fn no_ops_for_lost_entries_are_limited_over_all_gaps() {
    let leap_often = |commits: &mut Vec<Commit>| {
        change_last(commits, tag::ENTRY, |(): &mut ()| ());
        let last = commits.last().unwrap().clone();
        for leap in 1..=100 {
            let mut record = last.records.last().unwrap().clone();
            put(&mut record, RECORD_HEADER_BYTES + INDEX_AT, leap * 10_000);
            commits.push(Commit { follows_gap: true, records: vec![record], ..last.clone() });
        }
    };
    World::run(0, async |world| {
        let machine = world.machine("node");
        Sample::Journaled.write(&machine).await;
        change_journal(&machine, leap_often);
        assert_eq!(with_node(&machine, async |node| node.logs[0].last_index()).await, LogIndex(10_000));
    });
}

#[test]
fn a_salvage_writes_no_more_no_ops_than_its_segment_can_have_held() {
    let stretch =
        |image: &mut Image| (image.segments[0].end.index, image.stored.index, image.applied) = (HUGE, HUGE, HUGE);
    let forge = |machine: &Machine| {
        change_journal(machine, |commits| change_last(commits, tag::IMAGE, stretch));
        machine.delete(&files(machine, "segment")[0]);
    };
    assert_eq!(outcome(Sample::Stored, forge), Outcome::Sound);
}

#[test]
fn journal_files_may_have_any_numbers_that_leave_room_for_more() {
    let renumbered = |file, oldest_file| {
        let add = |commits: &mut Vec<Commit>| commits.push(Commit { file, oldest_file, ..Commit::default() });
        let forge = |machine: &Machine| change_journal(machine, add);
        outcome(Sample::Journaled, forge)
    };
    assert_eq!([renumbered(u64::MAX, 0), renumbered(9, 10)], [Outcome::Refused, Outcome::Refused]);

    World::run(0, async |world| {
        let machine = world.machine("node");
        Sample::Journaled.write(&machine).await;
        change_journal(&machine, |commits| {
            let again = commits.iter().map(|commit| Commit { file: HUGE, oldest_file: HUGE, ..commit.clone() });
            commits.extend(Vec::from_iter(again));
        });
        with_node(&machine, async |_| settle().await).await;
        let operations = machine.io_count();
        assert!(operations < 500, "recycling took {operations} operations");
    });
}

#[test]
fn an_identity_with_impossible_journals_is_refused() {
    const GENERATION_AT: usize = 36;
    const SHARD_COUNT_AT: usize = 44;
    for field in [GENERATION_AT..SHARD_COUNT_AT, SHARD_COUNT_AT..SHARD_COUNT_AT + 4] {
        let forge =
            |machine: &Machine| change_file(machine, IDENTITY.as_ref(), |bytes| bytes[field.clone()].fill(0xff));
        assert_eq!(outcome(Sample::Journaled, forge), Outcome::Refused);
    }
}

#[test]
fn an_unapplied_entry_whose_offsets_are_out_of_order_is_damage() {
    for offset in [0, 99, u64::MAX] {
        let forge = |machine: &Machine| {
            change_file(machine, &files(machine, "segment")[1], |bytes| {
                put(bytes, OFFSET_AT, offset);
                put(bytes, BASE_OFFSET_AT, offset.swap_bytes());
            });
        };
        assert_eq!(outcome(Sample::Stored, forge), Outcome::InDoubt, "offset {offset}");
    }
}

#[test]
fn an_index_with_impossible_points_is_rebuilt() {
    const FIRST_POINT_AT: usize = 9;
    World::run(0, async |world| {
        let machine = world.machine("node");
        Sample::Stored.write(&machine).await;
        let path = &files(&machine, "index")[0];
        let intact = machine.read(path);
        change_file(&machine, path, |page| put(page, FIRST_POINT_AT, u64::MAX));
        with_node(&machine, async |node| drop(usage::read_every_way(&node.logs[0]).await)).await;
        assert!(machine.read(path) == intact);
    });
}

#[test]
fn a_read_never_goes_back() {
    let repeat_first = |image: &mut Image| {
        let points = &mut image.segments[0].points;
        points.push(forgery::Point { position: 2 * BLOCK_BYTES as u64, index: 1, ..points[0].clone() });
        image.segments[0].len *= 2;
    };
    World::run(0, async |world| {
        let machine = world.machine("node");
        Sample::Stored.write(&machine).await;
        change_journal(&machine, |commits| change_last(commits, tag::IMAGE, repeat_first));
        let path = &files(&machine, "segment")[0];
        machine.overwrite(path, 2 * BLOCK_BYTES as u64, &machine.read(path));
        let read = async |node: &Node| node.logs[0].read(Seek::Index(LogIndex(0)), usize::MAX).await.unwrap().len();
        assert_eq!(with_node(&machine, read).await, 11);
    });
}

#[test]
fn a_stray_segment_with_the_last_number_does_not_use_the_numbers_up() {
    on_a_machine(async |machine| {
        Sample::Stored.write(&machine).await;
        machine.overwrite(files(&machine, "segment")[0].with_file_name(format!("{}.segment", u64::MAX)), 0, &[0]);
        with_node(&machine, async |node| {
            // The first round deletes garbage, and the second begins a segment.
            usage::write_every_way(&node.logs[0]).await;
            usage::write_every_way(&node.logs[0]).await;
        })
        .await;
        with_node(&machine, async |node| assert_eq!(node.logs[0].doubt(), None)).await;
    });
}

/// This takes no forgery.
#[test]
fn no_ops_do_not_bring_back_truncated_entries_when_a_segment_and_its_index_are_damaged() {
    on_a_machine(async |machine| {
        with_node(&machine, async |node| {
            let log = node.create(descriptor(1));
            log.write(None, (1..=11).map(|index| as_new(&numbered(index, 450))), 0);
            settle().await;
            log.roll();
            settle().await;
            log.write(None, [as_new(&numbered(5, 1))], 0);
            settle().await;
        })
        .await;
        machine.delete(&files(&machine, "index")[0]);
        flip(&machine, &files(&machine, "segment")[0], 100);
        with_node(&machine, async |node| {
            let entries = node.logs[0].unapplied(LogIndex(1)..LogIndex(99), usize::MAX);
            assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.index.0)), [1, 2, 3, 4, 5]);
            assert_eq!(entries[4], numbered(5, 1));
        })
        .await;
    });
}
