//! Files that know their path, and a bounded set of those that are open.

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use hashlink::LinkedHashMap;
use quoll_core::ids::ReplicaId;
use rustc_hash::FxBuildHasher;

use super::error::{Context, Result};
use crate::runtime::{BLOCK_BYTES, File, Instant, OpenMode, Runtime};

const SHORTAGE_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct NamedFile<R: Runtime> {
    pub(super) path: PathBuf,
    file: R::File,
}

impl<R: Runtime> NamedFile<R> {
    pub(super) async fn open(path: PathBuf, mode: OpenMode) -> Result<Self> {
        let file = patiently::<R, _>("open", &path, async || R::open(&path, mode).await).await?;
        Ok(Self { path, file })
    }

    /// Durably writes `parts` one after the other, and zeros up to the next block. Returns the padded length.
    pub(super) async fn write(&self, position: u64, parts: &[&[u8]]) -> Result<u64> {
        self.write_with(position, parts.iter().map(|part| part.len()).sum(), |mut target| {
            for part in parts {
                put(&mut target, part);
            }
        })
        .await
    }

    pub(super) async fn write_with(&self, position: u64, len: usize, fill: impl Fn(&mut [u8])) -> Result<u64> {
        let padded = len.next_multiple_of(BLOCK_BYTES);
        let write = async || {
            let mut buffer = self.file.buffer(padded);
            let (content, padding) = buffer.as_mut().split_at_mut(len);
            fill(content);
            padding.fill(0);
            self.file.write_at(buffer, position).await
        };
        patiently::<R, _>("write", &self.path, write).await.map(|()| padded as u64)
    }

    pub(super) async fn read(&self, position: u64, len: usize) -> Result<Bytes> {
        self.file.read_at(position, len).await.during("read", &self.path)
    }

    pub(super) async fn size(&self) -> Result<u64> {
        self.file.size().await.during("measure", &self.path)
    }

    pub(super) async fn sync(&self) -> Result<()> {
        self.file.sync().await.during("flush", &self.path)
    }

    /// Only makes later writes faster, so it does not matter if there is no space.
    pub(super) async fn allocate(&self, len: u64) -> Result<()> {
        let allocated = self.file.allocate(len).await;
        allocated
            .or_else(|error| if lacks_space(&error) { Ok(()) } else { Err(error) })
            .during("reserve space for", &self.path)
    }

    pub(super) fn is_direct(&self) -> bool {
        self.file.is_direct()
    }
}

/// Copies `bytes` to the start of `target`, and moves that start past them.
pub(super) fn put(target: &mut &mut [u8], bytes: &[u8]) {
    target.split_off_mut(..bytes.len()).expect("the buffer was sized for its parts").copy_from_slice(bytes);
}

pub(super) async fn sync_dir<R: Runtime>(path: &Path) -> Result<()> {
    // A flush that has failed is not repeated: the kernel may have dropped what it could not write.
    let sync = async || {
        R::sync_dir(path).await.map_err(|error| if lacks_space(&error) { io::Error::other(error) } else { error })
    };
    patiently::<R, _>("flush", path, sync).await
}

pub(super) async fn create_dir<R: Runtime>(path: &Path) -> Result<()> {
    patiently::<R, _>("create", path, async || R::create_dir(path).await).await
}

/// Even this needs space on some file systems.
pub(super) async fn remove_file<R: Runtime>(path: &Path) -> Result<()> {
    patiently::<R, _>("remove", path, async || R::remove_file(path).await).await
}

pub(super) async fn remove_dir<R: Runtime>(path: &Path) -> Result<()> {
    patiently::<R, _>("remove", path, async || R::remove_dir(path).await).await
}

pub(super) async fn rename<R: Runtime>(from: &Path, to: &Path) -> Result<()> {
    patiently::<R, _>("rename", from, async || R::rename(from, to).await).await
}

/// Waits out a lack of space or of open files. Each try of `call` must do all of the work again.
pub(super) async fn patiently<R: Runtime, T>(
    action: &'static str,
    path: &Path,
    call: impl AsyncFn() -> io::Result<T>,
) -> Result<T> {
    let mut has_warned = false;
    loop {
        match call().await {
            Err(error) if lacks_space(&error) || matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("waiting to {action} {path:?}: {error}");
                }
            }
            outcome => return outcome.during(action, path),
        }
        R::sleep(SHORTAGE_PAUSE).await;
    }
}

fn lacks_space(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Each segment by its replica and number.
type Key = (ReplicaId, u64);

/// The segments used last. One that is dropped from here closes when its last read or write ends.
pub(super) struct OpenSegments<R: Runtime> {
    limit: usize,
    by_last_use: RefCell<LinkedHashMap<Key, OpenSegment<R>, FxBuildHasher>>,
}

struct OpenSegment<R: Runtime> {
    file: Rc<NamedFile<R>>,
    last_use: Instant,
}

impl<R: Runtime> OpenSegments<R> {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, by_last_use: RefCell::default() }
    }

    pub(super) async fn open(&self, key: Key, mode: OpenMode, path: impl Fn() -> PathBuf) -> Result<Rc<NamedFile<R>>> {
        let known = self.by_last_use.borrow_mut().remove(&key).filter(|_| mode == OpenMode::Existing);
        let file = match known {
            Some(segment) => segment.file,
            None => Rc::new(NamedFile::open(path(), mode).await?),
        };
        let mut open = self.by_last_use.borrow_mut();
        open.insert(key, OpenSegment { file: file.clone(), last_use: R::now() });
        if open.len() > self.limit {
            open.pop_front();
        }
        Ok(file)
    }

    pub(super) fn close(&self, key: Key) {
        self.by_last_use.borrow_mut().remove(&key);
    }

    pub(super) fn close_idle(&self, idle: Duration) {
        let now = R::now();
        self.by_last_use.borrow_mut().retain(|_, segment| now - segment.last_use < idle);
    }
}
