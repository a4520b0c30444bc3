//! Files opened with O_DIRECT and O_DSYNC, read and written through io_uring.
//!
//! We open files ourselves, off the shard. Glommio's `open` would block the shard, panic if the file vanished meanwhile,
//! fail where there is no direct I/O, and spin on devices that can be polled. As it cannot adopt a descriptor, it opens
//! one blank file in memory, and each of ours takes the place of a duplicate of that.

use std::fs;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use glommio::io::{DmaBuffer, DmaFile, OwnedDmaFile};
use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, fstatfs, memfd_create};
use rustix::io::{DupFlags, Errno, dup3};

use super::helpers::{FILE_WORK, REMOVALS};
use super::tasks::AtShardEnd;
use super::{os_error, shard};
use crate::runtime::{BLOCK_BYTES, File, OpenMode, assert_block_boundary, assert_whole_blocks};

/// Longer reads are made in parts, so that a length far past the end of the file allocates little.
const MAX_READ_BYTES: usize = 8 << 20;

pub struct DirectFile {
    descriptor: Rc<Descriptor>,
    is_direct: bool,
}

/// Shared with the operations in flight, so that it is closed after the last of them.
struct Descriptor(Option<DmaFile>);

impl Descriptor {
    fn file(&self) -> &DmaFile {
        self.0.as_ref().expect("it is taken only when dropped")
    }
}

impl Drop for Descriptor {
    /// Closing a removed file frees all its blocks, which takes too long for a shard.
    fn drop(&mut self) {
        let file = self.0.take().map(OwnedDmaFile::from);
        // Without a helper thread, the file is closed here.
        let _ = REMOVALS.submit(move || drop(file));
    }
}

impl DirectFile {
    pub(super) async fn open(path: &Path, mode: OpenMode) -> io::Result<Self> {
        let (opened, is_direct) = FILE_WORK.run_on(path, move |path| open_blocking(path, mode)).await?;
        if shard::with(|shard| shard.blank_file.get().is_none()) {
            let blank = to_completion(Box::pin(open_blank())).await?;
            shard::with(|shard| drop(shard.blank_file.set(blank)));
        }
        let file = shard::with(|shard| shard.blank_file.get().expect("it was just set").dup()).map_err(os_error)?;
        // SAFETY: `file` keeps the descriptor open, and this second handle to it is never dropped.
        let mut place = ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(file.as_raw_fd()) });
        dup3(&opened, &mut place, DupFlags::CLOEXEC)?;
        Ok(Self { descriptor: Rc::new(Descriptor(Some(file))), is_direct })
    }

    async fn submit<T: 'static>(
        &self,
        operation: impl AsyncFnOnce(&DmaFile) -> glommio::Result<T, ()> + 'static,
    ) -> io::Result<T> {
        let descriptor = self.descriptor.clone();
        to_completion(Box::pin(async move { operation(descriptor.file()).await.map_err(os_error) })).await
    }
}

/// The file, and whether it bypasses the page cache.
fn open_blocking(path: &Path, mode: OpenMode) -> io::Result<(fs::File, bool)> {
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
    Ok((file, is_direct))
}

async fn open_blank() -> io::Result<DmaFile> {
    let memory = memfd_create("blank", MemfdFlags::CLOEXEC)?;
    let opened = DmaFile::open(format!("/proc/self/fd/{}", memory.as_raw_fd())).await;
    opened.map_err(|error| io::Error::other(format!("cannot open files, is /proc mounted? {}", os_error(error))))
}

/// Runs an operation to its end even if the caller gives up, and makes the shard's end wait for it. Glommio would free
/// its buffer along with the executor, while the kernel may still be using it.
async fn to_completion<T: 'static>(operation: LocalBoxFuture<'static, T>) -> T {
    struct InFlight<T: 'static>(Option<LocalBoxFuture<'static, T>>);

    impl<T> Drop for InFlight<T> {
        fn drop(&mut self) {
            if let Some(operation) = self.0.take() {
                let rest = Box::pin(async move { drop(operation.await) });
                shard::try_with(|shard| shard.tasks.spawn(rest, AtShardEnd::Finish));
            }
        }
    }

    shard::with(shard::Shard::submit_soon);
    let mut in_flight = InFlight(None);
    let output = in_flight.0.insert(operation).await;
    in_flight.0 = None;
    output
}

impl File for DirectFile {
    type Buffer = DmaBuffer;

    fn buffer(&self, len: usize) -> DmaBuffer {
        assert_whole_blocks(len);
        glommio::allocate_dma_buffer_global(len)
    }

    async fn write_at(&self, mut buffer: DmaBuffer, mut position: u64) -> io::Result<()> {
        assert_block_boundary(position);
        loop {
            let whole = Rc::new(buffer);
            let lent = whole.clone();
            let written = self.submit(async move |file| file.write_rc_at(lent, position).await).await?;
            if written == whole.len() {
                return Ok(());
            }
            let done = written - written % BLOCK_BYTES;
            if done == 0 {
                return Err(io::Error::new(io::ErrorKind::StorageFull, "the disk took less than a block of a write"));
            }
            buffer = self.buffer(whole.len() - done);
            buffer.as_mut().copy_from_slice(&whole.as_bytes()[done..]);
            position += done as u64;
        }
    }

    async fn read_at(&self, position: u64, len: usize) -> io::Result<Bytes> {
        // Glommio's buffers cannot leave the shard, so the bytes are copied out.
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
            let blocks = self.submit(async move |file| file.read_at_aligned(start, blocks_len).await).await?;
            if blocks.len() <= skipped {
                break;
            }
            bytes.extend_from_slice(&blocks[skipped..blocks.len().min(skipped + wanted)]);
        }
        Ok(bytes.into())
    }

    async fn sync(&self) -> io::Result<()> {
        self.submit(async |file| file.fdatasync().await).await
    }

    async fn allocate(&self, len: u64) -> io::Result<()> {
        if len == 0 {
            return Ok(());
        }
        match self.submit(async move |file| file.pre_allocate(len, false).await).await {
            Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {
                if self.size().await? < len {
                    self.submit(async move |file| file.truncate(len).await).await?;
                }
                Ok(())
            }
            result => result,
        }
    }

    async fn size(&self) -> io::Result<u64> {
        self.submit(async |file| file.file_size().await).await
    }

    fn is_direct(&self) -> bool {
        self.is_direct
    }
}
