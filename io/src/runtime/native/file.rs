//! Files opened with O_DIRECT and O_DSYNC, off the shard. The backend makes single calls on them, and all that makes
//! those durable and whole is here.

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::{fs, io};

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use rustix::fs::{OFlags, fcntl_setfl, fstatfs};
use rustix::io::Errno;

use super::helpers::{FILE_WORK, REMOVALS};
use super::shard::{self, Reactor};
use super::tasks::AtShardEnd;
use super::{epoll, uring};
use crate::runtime::{BLOCK_BYTES, File, OpenMode, assert_block_boundary, assert_whole_blocks};

/// Longer reads are made in parts, so that a length far past the end of the file allocates little.
const MAX_READ_BYTES: usize = 8 << 20;

pub struct DirectFile {
    handle: Handle,
    is_direct: bool,
}

enum Handle {
    IoUring(uring::File),
    Epoll(epoll::File),
}

pub struct Buffer(Memory);

enum Memory {
    IoUring(uring::Buffer),
    Epoll(epoll::Buffer),
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Memory::IoUring(memory) => memory.as_mut(),
            Memory::Epoll(memory) => memory.as_mut(),
        }
    }
}

impl DirectFile {
    pub(super) async fn open(path: &Path, mode: OpenMode) -> io::Result<Self> {
        let (opened, metadata, is_direct) = FILE_WORK.run_on(path, move |path| open_blocking(path, mode)).await?;
        let handle = match shard::with(|shard| shard.reactor.clone()) {
            Reactor::IoUring(reactor) => Handle::IoUring(uring::File::adopt(&reactor, opened).await?),
            Reactor::Epoll(reactor) => Handle::Epoll(epoll::File::adopt(&reactor, opened, &metadata)),
        };
        Ok(Self { handle, is_direct })
    }
}

/// The flag tells whether the file bypasses the page cache.
fn open_blocking(path: &Path, mode: OpenMode) -> io::Result<(fs::File, fs::Metadata, bool)> {
    let create = mode == OpenMode::Create;
    let mut options = fs::OpenOptions::new();
    let file = options.read(true).write(true).create(create).truncate(create).custom_flags(libc::O_DSYNC).open(path)?;
    // Newer kernels accept O_DIRECT on tmpfs, where it means nothing.
    let is_direct = fstatfs(&file)?.f_type != libc::TMPFS_MAGIC as rustix::fs::FsWord
        && match fcntl_setfl(&file, OFlags::DIRECT) {
            Ok(()) => true,
            Err(Errno::INVAL) => false,
            Err(error) => return Err(error.into()),
        };
    let metadata = file.metadata()?;
    Ok((file, metadata, is_direct))
}

/// Closing a removed file frees all its blocks, which takes too long for a shard.
pub(super) fn close(file: impl Send + 'static) {
    // Without a helper thread, the file is closed here.
    let _ = REMOVALS.submit(move || drop(file));
}

/// What a write that may have been short has left, from a block boundary on.
pub(super) fn unwritten(bytes: &[u8], written: usize) -> Vec<u8> {
    bytes[written - written % BLOCK_BYTES..].to_vec()
}

/// Runs an operation to its end even if the caller gives up, and makes the shard's end wait for it. Otherwise a write
/// could land after the folder's lock has gone, and glommio would free a buffer that the kernel is still using.
pub(super) async fn to_completion<T: 'static>(operation: LocalBoxFuture<'static, T>) -> T {
    struct InFlight<T: 'static>(Option<LocalBoxFuture<'static, T>>);

    impl<T> Drop for InFlight<T> {
        fn drop(&mut self) {
            if let Some(operation) = self.0.take() {
                let rest = Box::pin(async move { drop(operation.await) });
                shard::try_with(|shard| shard.tasks.spawn(rest, AtShardEnd::Finish));
            }
        }
    }

    let mut in_flight = InFlight(None);
    let output = in_flight.0.insert(operation).await;
    in_flight.0 = None;
    output
}

impl File for DirectFile {
    type Buffer = Buffer;

    fn buffer(&self, len: usize) -> Buffer {
        assert_whole_blocks(len);
        Buffer(match self.handle {
            Handle::IoUring(_) => Memory::IoUring(uring::File::buffer(len)),
            Handle::Epoll(_) => Memory::Epoll(epoll::File::buffer(len)),
        })
    }

    async fn write_at(&self, mut buffer: Buffer, mut position: u64) -> io::Result<()> {
        assert_block_boundary(position);
        loop {
            let len = buffer.as_mut().len();
            let rest = match (&self.handle, buffer.0) {
                (Handle::IoUring(file), Memory::IoUring(memory)) => file.write(memory, position).await?,
                (Handle::Epoll(file), Memory::Epoll(memory)) => file.write(memory, position).await?,
                _ => unreachable!("a shard's files have one backend"),
            };
            if rest.is_empty() {
                return Ok(());
            }
            if rest.len() == len {
                return Err(io::Error::new(io::ErrorKind::StorageFull, "the disk took less than a block of a write"));
            }
            buffer = self.buffer(rest.len());
            buffer.as_mut().copy_from_slice(&rest);
            position += (len - rest.len()) as u64;
        }
    }

    async fn read_at(&self, position: u64, len: usize) -> io::Result<Bytes> {
        // The bytes are copied out, as glommio's buffers cannot leave the shard, and whole blocks hold more than them.
        let mut bytes = Vec::new();
        while bytes.len() < len {
            let next = position + bytes.len() as u64;
            // The kernel takes a position of all ones to mean the file's cursor, and no file is this long.
            if next > i64::MAX as u64 - 2 * MAX_READ_BYTES as u64 {
                break;
            }
            let skipped = (next % BLOCK_BYTES as u64) as usize;
            let wanted = (len - bytes.len()).min(MAX_READ_BYTES);
            let (start, blocks_len) = (next - skipped as u64, (skipped + wanted).next_multiple_of(BLOCK_BYTES));
            let mut keep = |blocks: &[u8]| {
                let found = blocks.get(skipped..blocks.len().min(skipped + wanted)).unwrap_or_default();
                bytes.extend_from_slice(found);
                found.len()
            };
            let kept = match &self.handle {
                Handle::IoUring(file) => keep(&file.read(start, blocks_len).await?),
                Handle::Epoll(file) => keep(file.read(start, blocks_len).await?.as_ref()),
            };
            if kept == 0 {
                break;
            }
        }
        Ok(bytes.into())
    }

    async fn sync(&self) -> io::Result<()> {
        match &self.handle {
            Handle::IoUring(file) => file.sync().await,
            Handle::Epoll(file) => file.sync().await,
        }
    }

    async fn allocate(&self, len: u64) -> io::Result<()> {
        let reserved = match &self.handle {
            _ if len == 0 => Ok(()),
            Handle::IoUring(file) => file.reserve(len).await,
            Handle::Epoll(file) => file.reserve(len).await,
        };
        if reserved.as_ref().err().and_then(io::Error::raw_os_error) != Some(libc::EOPNOTSUPP) {
            return reserved;
        }
        match &self.handle {
            _ if self.size().await? >= len => Ok(()),
            Handle::IoUring(file) => file.resize(len).await,
            Handle::Epoll(file) => file.resize(len).await,
        }
    }

    async fn size(&self) -> io::Result<u64> {
        match &self.handle {
            Handle::IoUring(file) => file.size().await,
            Handle::Epoll(file) => file.size().await,
        }
    }

    fn is_direct(&self) -> bool {
        self.is_direct
    }
}
