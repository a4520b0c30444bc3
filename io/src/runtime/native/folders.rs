//! The blocking calls on folders, which run on helper threads.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{self, Path};

/// Each folder is made durable before anything is created in it. So of those that exist only the deepest can still be
/// unflushed, left by a killed process or being made by another shard.
pub(super) fn create(folder: &Path) -> io::Result<()> {
    let folder = path::absolute(folder)?;
    let Some(parent) = folder.parent() else { return Ok(()) };
    if folder.is_dir() {
        // A parent that we may not read or write got no entry from us.
        let foreign = [ErrorKind::PermissionDenied, ErrorKind::ReadOnlyFilesystem, ErrorKind::InvalidInput];
        return sync(parent).or_else(|error| if foreign.contains(&error.kind()) { Ok(()) } else { Err(error) });
    }
    create(parent)?;
    fs::create_dir_all(&folder)?;
    sync(parent)
}

pub(super) fn list(folder: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort_unstable();
    Ok(names)
}

pub(super) fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub(super) fn space(folder: &Path) -> io::Result<(u64, u64)> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok((disk.f_blocks.saturating_mul(disk.f_frsize), disk.f_bavail.saturating_mul(disk.f_frsize)))
}

pub(super) fn lock(folder: &Path) -> io::Result<Lock> {
    let folder = File::open(folder)?;
    folder.try_lock()?;
    Ok(Lock(folder))
}

pub struct Lock(File);

impl Drop for Lock {
    /// Closing alone would leave the lock with any child process that is just starting.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
