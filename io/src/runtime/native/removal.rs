//! Removes files so that writers barely notice.
//!
//! Freeing a large file at once can hold the whole disk up, above all where the file system discards what it frees. So a
//! file loses its name at once, and its blocks a few at a time.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use async_lock::Semaphore;

use super::helpers::FREEING;

const STEP_BYTES: u64 = 1 << 20;
/// For reads that were under way.
const GRACE: Duration = Duration::from_secs(1);

/// Each waiting file is open. Past this, the caller frees the file itself, which slows it down.
static MAY_WAIT: Semaphore = Semaphore::new(64);

pub(super) fn remove_file(path: &Path) -> io::Result<()> {
    let file = File::options().write(true).open(path);
    fs::remove_file(path)?;
    // A backup may have a hard link to it.
    let is_large_and_ours = |file: &File| file.metadata().is_ok_and(|it| it.nlink() == 0 && it.len() > STEP_BYTES);
    let Some(file) = file.ok().filter(is_large_and_ours) else { return Ok(()) };
    let Some(place) = MAY_WAIT.try_acquire() else { return free(&file) };
    let due = Instant::now() + GRACE;
    FREEING.submit(move || {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        // Closing frees the rest.
        free(&file).ok();
        drop((file, place));
    })
}

pub(super) fn remove_dir(path: &Path) -> io::Result<()> {
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            remove_file(&entry.path())?;
        }
    }
    fs::remove_dir_all(path)
}

/// After each step, the disk is left alone for as long as that took.
fn free(file: &File) -> io::Result<()> {
    for step in (0..file.metadata()?.len().div_ceil(STEP_BYTES)).rev() {
        let began = Instant::now();
        file.set_len(step * STEP_BYTES)?;
        thread::sleep(began.elapsed());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_file_is_emptied_unless_it_has_another_name() {
        let folder = tempfile::tempdir().unwrap();
        let (data, backup, len) = (folder.path().join("data"), folder.path().join("backup"), 3 * STEP_BYTES);
        fs::create_dir(&data).unwrap();
        let [linked, alone] = ["linked", "alone"].map(|name| File::create(data.join(name)).unwrap());
        [&linked, &alone].iter().for_each(|file| file.set_len(len).unwrap());
        fs::hard_link(data.join("linked"), &backup).unwrap();

        remove_file(&data.join("linked")).unwrap();
        remove_dir(&data).unwrap();
        assert!(!data.exists());
        let deadline = Instant::now() + Duration::from_secs(60);
        while alone.metadata().unwrap().len() > 0 {
            assert!(Instant::now() < deadline);
            thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(backup.metadata().unwrap().len(), len);
    }
}
