//! The simulated disk really loses what was not flushed, and nothing else.

use std::future::pending;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use quoll_io::runtime::sim::{Machine, Sim, World};
use quoll_io::runtime::{BLOCK_BYTES, File, OpenMode, Runtime};

use crate::support::{create, ms, outcomes, write};

const OLD: [u8; 2 * BLOCK_BYTES] = [1; _];
const NEW: [u8; 2 * BLOCK_BYTES] = [2; _];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Lost,
    CutShort,
    Scattered,
    Kept,
}

const ANY_FATE: [Fate; 4] = [Fate::Lost, Fate::CutShort, Fate::Scattered, Fate::Kept];

/// What has become of a write of `NEW` over `OLD`.
fn fate(node: &Machine) -> Fate {
    let bytes = node.read("/a");
    assert!(bytes.chunks(512).all(|sector| sector == &OLD[..512] || sector == &NEW[..512]));
    match bytes {
        _ if bytes == OLD => Fate::Lost,
        _ if bytes == NEW => Fate::Kept,
        _ if bytes.iter().rev().is_sorted() => Fate::CutShort,
        _ => Fate::Scattered,
    }
}

fn node_with_old_file(world: &World) -> Machine {
    let node = world.machine("node");
    node.overwrite("/a", 0, &OLD);
    node
}

async fn open() -> <Sim as Runtime>::File {
    Sim::open("/a".as_ref(), OpenMode::Existing).await.unwrap()
}

async fn write_new() {
    write(&open().await, 0, &NEW).await.unwrap();
}

async fn killed_while_writing(world: &World) -> Machine {
    let node = node_with_old_file(world);
    node.set_disk_delay(ms(100));
    node.boot(write_new);
    Sim::sleep(ms(150)).await;
    assert_eq!(fate(&node), Fate::Lost, "a write in flight cannot be read yet");
    node.kill();
    assert_eq!(fate(&node), Fate::Kept);
    node
}

/// The names that can be left by a power cut after `work`.
fn names_after<F: Future<Output = ()> + 'static>(work: fn() -> F) -> Vec<String> {
    outcomes(async |world| {
        let node = node_with_old_file(&world);
        node.run(work).await.unwrap();
        node.cut_power();
        let describe = |path: &PathBuf| format!("{}={}", path.display(), node.read(path)[0]);
        node.files().iter().map(describe).collect::<Vec<_>>().join(" ")
    })
}

#[test]
fn a_power_cut_loses_keeps_or_tears_a_write_in_flight() {
    let fates = outcomes(async |world| {
        let node = node_with_old_file(&world);
        node.cut_power_after_io(2);
        assert_eq!(node.run(write_new).await, None);
        assert_eq!((node.io_count(), node.is_up()), (2, false));
        fate(&node)
    });
    assert_eq!(fates, ANY_FATE);
}

#[test]
fn a_write_that_has_returned_survives() {
    let fates = outcomes(async |world| {
        let node = node_with_old_file(&world);
        node.run(write_new).await.unwrap();
        node.cut_power();
        fate(&node)
    });
    assert_eq!(fates, [Fate::Kept]);
}

#[test]
fn what_a_killed_process_wrote_is_visible_but_durable_only_after_a_sync() {
    let fates_after = |syncs| {
        outcomes(async |world| {
            let node = killed_while_writing(&world).await;
            let recover = move || async move {
                let file = open().await;
                if syncs { file.sync().await } else { file.size().await.map(drop) }
            };
            node.run(recover).await.unwrap().unwrap();
            node.cut_power();
            fate(&node)
        })
    };
    assert_eq!(fates_after(false), ANY_FATE);
    assert_eq!(fates_after(true), [Fate::Kept]);
}

#[test]
fn a_write_flushes_its_own_blocks_only_and_older_ones_never_come_back() {
    let second_blocks = outcomes(async |world| {
        let node = killed_while_writing(&world).await;
        node.run(|| async { write(&open().await, 0, &[3; BLOCK_BYTES]).await.unwrap() }).await;
        node.cut_power();
        let bytes = node.read("/a");
        assert_eq!(bytes[..BLOCK_BYTES], [3; BLOCK_BYTES]);
        bytes[BLOCK_BYTES]
    });
    assert_eq!(second_blocks, [1, 2]);
}

#[test]
fn emptying_and_growing_a_file_can_be_lost() {
    let lengths = outcomes(async |world| {
        let node = node_with_old_file(&world);
        node.run(|| async { Sim::open("/a".as_ref(), OpenMode::Create).await.unwrap().allocate(5).await.unwrap() })
            .await;
        node.cut_power();
        node.read("/a")
    });
    assert_eq!(lengths, [&[][..], &[0; 5], &OLD]);
}

#[test]
fn a_rename_is_atomic_and_durable_only_after_a_sync_of_its_folder() {
    async fn replace() {
        create::<Sim>("/new", &NEW).await;
        Sim::rename("/new".as_ref(), "/a".as_ref()).await.unwrap();
    }
    async fn replace_and_sync(folder: &str) {
        Sim::create_dir(folder.as_ref()).await.unwrap();
        replace().await;
        Sim::sync_dir(folder.as_ref()).await.unwrap();
    }
    assert_eq!(names_after(replace), ["/a=1", "/a=1 /new=2", "/a=2"]);
    assert_eq!(names_after(|| replace_and_sync("/other")), ["/a=1", "/a=1 /new=2", "/a=2"]);
    assert_eq!(names_after(|| replace_and_sync("/")), ["/a=2"]);
}

#[test]
fn changes_to_different_names_are_lost_independently() {
    let names = names_after(|| async {
        create::<Sim>("/b", &NEW).await;
        Sim::remove_file("/a".as_ref()).await.unwrap();
    });
    assert_eq!(names, ["", "/a=1", "/a=1 /b=2", "/b=2"]);
}

#[test]
fn a_removed_folder_can_come_back_in_part() {
    let names = names_after(|| async {
        Sim::create_dir("/d".as_ref()).await.unwrap();
        create::<Sim>("/d/b", &NEW).await;
        Sim::rename("/a".as_ref(), "/d/a".as_ref()).await.unwrap();
        Sim::sync_dir("/d".as_ref()).await.unwrap();
        Sim::remove_dir("/d".as_ref()).await.unwrap();
    });
    assert_eq!(names, ["", "/d/a=1", "/d/a=1 /d/b=2", "/d/b=2"]);
}

#[test]
fn one_operation_fails_and_a_failed_write_is_not_durable() {
    let fates = outcomes(async |world| {
        let node = node_with_old_file(&world);
        node.fail_io_after(2);
        let work = || async {
            let file = open().await;
            assert_eq!(write(&file, 0, &NEW).await.unwrap_err().raw_os_error(), Some(libc::EIO));
            file.size().await.unwrap();
        };
        node.run(work).await.unwrap();
        node.cut_power();
        fate(&node)
    });
    assert_eq!(fates, ANY_FATE);
}

#[test]
fn a_stalled_disk_goes_on_when_its_delay_is_lifted() {
    World::run(0, async |world| {
        let node = node_with_old_file(&world);
        node.set_disk_delay(Duration::MAX);
        node.boot(write_new);
        Sim::sleep(ms(60_000)).await;
        assert_eq!(node.io_count(), 1);
        node.set_disk_delay(Duration::ZERO);
        Sim::sleep(ms(10)).await;
        assert_eq!(fate(&node), Fate::Kept);
    });
}

#[test]
fn a_scenario_can_damage_delete_and_wipe() {
    World::run(0, async |world| {
        let node = world.machine("node");
        node.overwrite("d/e/f", 0, b"hello");
        node.overwrite("/d/e/f", 4, b"!?");
        node.overwrite("/g", 0, b"");
        node.delete("/g");
        node.cut_power();
        assert_eq!(node.files(), [Path::new("/d/e/f")]);
        assert_eq!(node.read("/d/e/f"), b"hell!?");
        node.wipe();
        assert!(node.files().is_empty());
    });
}

#[test]
fn a_lock_opens_when_its_process_ends_even_if_it_was_leaked() {
    World::run(0, async |world| {
        let node = world.machine("node");
        node.boot(|| async {
            std::mem::forget(Sim::lock_dir("/".as_ref()).await.unwrap());
            assert_eq!(Sim::lock_dir("/".as_ref()).await.err().unwrap().kind(), ErrorKind::WouldBlock);
            pending().await
        });
        Sim::sleep(ms(20)).await;
        node.kill();
        assert!(node.run(|| Sim::lock_dir("/".as_ref())).await.unwrap().is_ok());
    });
}

#[test]
fn a_new_buffer_holds_junk() {
    World::run(0, async |_| assert!(!create::<Sim>("/a", &OLD).await.buffer(BLOCK_BYTES).as_mut().contains(&0)));
}

#[test]
#[should_panic(expected = "not at a block boundary")]
fn an_unaligned_write_panics() {
    World::run(0, async |_| write(&create::<Sim>("/a", &OLD).await, 512, &NEW).await.unwrap());
}

#[test]
#[should_panic(expected = "not whole blocks")]
fn a_buffer_of_part_of_a_block_panics() {
    World::run(0, async |_| drop(create::<Sim>("/a", &[1; 512]).await));
}
