//! The contract on files and folders.

use std::io::ErrorKind;
use std::path::Path;

use futures_util::future::try_join_all;
use quoll_io::runtime::{BLOCK_BYTES, File, OpenMode, Runtime};

use crate::support::{create, pattern, write};

contract! {
    written_bytes_are_read_at_any_position,
    holes_and_allocated_space_read_as_zeros,
    many_writes_can_be_in_flight,
    creating_empties_a_file,
    an_open_file_outlives_its_name,
    folders_are_made_listed_renamed_and_removed,
    missing_and_mistaken_paths_are_refused,
    a_folder_is_locked_once,
}

async fn written_bytes_are_read_at_any_position<R: Runtime>(folder: &Path) {
    let bytes = pattern(3 * BLOCK_BYTES);
    drop(create::<R>(folder.join("a"), &bytes).await);
    let file = R::open(&folder.join("a"), OpenMode::Existing).await.unwrap();
    file.sync().await.unwrap();
    assert_eq!(file.size().await.unwrap(), bytes.len() as u64);
    for (position, len) in [(0, bytes.len()), (1, 1), (4095, 2), (5000, 0), (5000, 1 << 40), (bytes.len(), 9)] {
        let expected = &bytes[position..bytes.len().min(position + len)];
        assert_eq!(file.read_at(position as u64, len).await.unwrap(), expected);
    }
    assert!(file.read_at(u64::MAX, usize::MAX).await.unwrap().is_empty());
}

async fn holes_and_allocated_space_read_as_zeros<R: Runtime>(folder: &Path) {
    let file = R::open(&folder.join("a"), OpenMode::Create).await.unwrap();
    write(&file, BLOCK_BYTES, &[7; BLOCK_BYTES]).await.unwrap();
    for len in [3 * BLOCK_BYTES as u64, 1, 0] {
        file.allocate(len).await.unwrap();
    }
    let expected = [[0; BLOCK_BYTES], [7; BLOCK_BYTES], [0; BLOCK_BYTES]].concat();
    assert_eq!(file.read_at(0, 1 << 20).await.unwrap(), expected);
}

async fn many_writes_can_be_in_flight<R: Runtime>(folder: &Path) {
    let file = R::open(&folder.join("a"), OpenMode::Create).await.unwrap();
    let bytes = pattern(300 * BLOCK_BYTES);
    let writes = bytes.chunks(BLOCK_BYTES).enumerate().map(|(index, block)| write(&file, index * BLOCK_BYTES, block));
    try_join_all(writes).await.unwrap();
    assert_eq!(file.read_at(0, bytes.len()).await.unwrap(), bytes);
}

async fn creating_empties_a_file<R: Runtime>(folder: &Path) {
    let old = create::<R>(folder.join("a"), &[1; BLOCK_BYTES]).await;
    let new = R::open(&folder.join("a"), OpenMode::Create).await.unwrap();
    assert_eq!((old.size().await.unwrap(), new.size().await.unwrap()), (0, 0));
}

async fn an_open_file_outlives_its_name<R: Runtime>(folder: &Path) {
    let (a, b) = (folder.join("a"), folder.join("b"));
    let (moved, replaced) = (create::<R>(&a, &[1; BLOCK_BYTES]).await, create::<R>(&b, &[2; BLOCK_BYTES]).await);
    R::rename(&a, &b).await.unwrap();
    assert_eq!(R::list_dir(folder).await.unwrap(), ["b"]);
    assert_eq!(R::open(&b, OpenMode::Existing).await.unwrap().read_at(0, 1).await.unwrap(), [1][..]);
    R::remove_file(&b).await.unwrap();
    assert!(R::list_dir(folder).await.unwrap().is_empty());
    assert_eq!(moved.read_at(0, 1).await.unwrap(), [1][..]);
    assert_eq!(replaced.read_at(0, 1).await.unwrap(), [2][..]);
}

async fn folders_are_made_listed_renamed_and_removed<R: Runtime>(folder: &Path) {
    for name in ["c/d/e", "a", "b", "a"] {
        R::create_dir(&folder.join(name)).await.unwrap();
    }
    create::<R>(folder.join("c/d/file"), &[1; BLOCK_BYTES]).await;
    R::sync_dir(&folder.join("c/d")).await.unwrap();
    assert_eq!(R::list_dir(folder).await.unwrap(), ["a", "b", "c"]);
    assert_eq!(R::rename(&folder.join("a"), &folder.join("c")).await.unwrap_err().kind(), ErrorKind::DirectoryNotEmpty);
    R::rename(&folder.join("c"), &folder.join("b/f")).await.unwrap();
    assert_eq!(R::list_dir(&folder.join("b/./f/d/e/..")).await.unwrap(), ["e", "file"]);
    R::remove_dir(&folder.join("b")).await.unwrap();
    assert_eq!(R::list_dir(folder).await.unwrap(), ["a"]);
}

async fn missing_and_mistaken_paths_are_refused<R: Runtime>(folder: &Path) {
    let (missing, file) = (folder.join("missing"), folder.join("file"));
    create::<R>(&file, &[1; BLOCK_BYTES]).await;
    let not_found = [
        R::open(&missing, OpenMode::Existing).await.err(),
        R::open(&missing.join("a"), OpenMode::Create).await.err(),
        R::list_dir(&missing).await.err(),
        R::sync_dir(&missing).await.err(),
        R::rename(&missing, &file).await.err(),
        R::rename(&file, &missing.join("a")).await.err(),
        R::remove_file(&missing).await.err(),
        R::remove_dir(&missing).await.err(),
        R::lock_dir(&missing).await.err(),
    ];
    assert_eq!(not_found.map(|error| error.unwrap().kind()), [ErrorKind::NotFound; 9]);
    assert_eq!(R::list_dir(&file).await.unwrap_err().kind(), ErrorKind::NotADirectory);
    assert_eq!(R::remove_dir(&file).await.unwrap_err().kind(), ErrorKind::NotADirectory);
    assert_eq!(R::create_dir(&file).await.unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(R::remove_file(folder).await.unwrap_err().kind(), ErrorKind::IsADirectory);
    assert_eq!(R::open(folder, OpenMode::Existing).await.err().unwrap().kind(), ErrorKind::IsADirectory);
}

async fn a_folder_is_locked_once<R: Runtime>(folder: &Path) {
    let lock = R::lock_dir(folder).await.unwrap();
    assert_eq!(R::lock_dir(folder).await.err().unwrap().kind(), ErrorKind::WouldBlock);
    assert!(R::list_dir(folder).await.unwrap().is_empty());
    drop(lock);
    R::lock_dir(folder).await.unwrap();
}
