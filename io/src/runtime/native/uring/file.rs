//! Calls on an open file, through io_uring.
//!
//! Glommio's `open` would block the shard, panic if the file vanished meanwhile, fail where there is no direct I/O, and
//! spin on devices that can be polled. As it cannot adopt a descriptor, it opens one blank file in memory, and each of
//! ours takes the place of a duplicate of that.

use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::rc::Rc;
use std::{fs, io};

use glommio::io::{DmaBuffer, DmaFile, OwnedDmaFile, ReadResult};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{DupFlags, dup3};

use super::{Reactor, os_error};
use crate::runtime::native::file::{close, to_completion, unwritten};
use crate::runtime::native::shard;

pub(crate) type Buffer = DmaBuffer;

pub(crate) struct File(Rc<Descriptor>);

/// Shared with the operations in flight, so that it is closed after the last of them.
struct Descriptor(Option<DmaFile>);

impl Descriptor {
    fn file(&self) -> &DmaFile {
        self.0.as_ref().expect("it is taken only when dropped")
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        close(self.0.take().map(OwnedDmaFile::from));
    }
}

impl File {
    pub(crate) async fn adopt(reactor: &Reactor, opened: fs::File) -> io::Result<Self> {
        if reactor.blank_file.get().is_none() {
            shard::with(shard::Shard::submit_soon);
            drop(reactor.blank_file.set(to_completion(Box::pin(open_blank())).await?));
        }
        let file = reactor.blank_file.get().expect("it was just set").dup().map_err(os_error)?;
        // SAFETY: `file` keeps the descriptor open, and this second handle to it is never dropped.
        let mut place = ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(file.as_raw_fd()) });
        dup3(&opened, &mut place, DupFlags::CLOEXEC)?;
        Ok(Self(Rc::new(Descriptor(Some(file)))))
    }

    pub(crate) fn buffer(len: usize) -> Buffer {
        glommio::allocate_dma_buffer_global(len)
    }

    /// Returns what is left to write.
    pub(crate) async fn write(&self, buffer: Buffer, position: u64) -> io::Result<Vec<u8>> {
        let whole = Rc::new(buffer);
        let lent = whole.clone();
        let written = self.submit(async move |file| file.write_rc_at(lent, position).await).await?;
        Ok(unwritten(whole.as_bytes(), written))
    }

    pub(crate) async fn read(&self, position: u64, len: usize) -> io::Result<ReadResult> {
        self.submit(async move |file| file.read_at_aligned(position, len).await).await
    }

    pub(crate) async fn sync(&self) -> io::Result<()> {
        self.submit(async |file| file.fdatasync().await).await
    }

    pub(crate) async fn reserve(&self, len: u64) -> io::Result<()> {
        self.submit(async move |file| file.pre_allocate(len, false).await).await
    }

    pub(crate) async fn resize(&self, len: u64) -> io::Result<()> {
        self.submit(async move |file| file.truncate(len).await).await
    }

    pub(crate) async fn size(&self) -> io::Result<u64> {
        self.submit(async |file| file.file_size().await).await
    }

    async fn submit<T: 'static>(
        &self,
        operation: impl AsyncFnOnce(&DmaFile) -> glommio::Result<T, ()> + 'static,
    ) -> io::Result<T> {
        let descriptor = self.0.clone();
        shard::with(shard::Shard::submit_soon);
        to_completion(Box::pin(async move { operation(descriptor.file()).await.map_err(os_error) })).await
    }
}

async fn open_blank() -> io::Result<DmaFile> {
    let memory = memfd_create("blank", MemfdFlags::CLOEXEC)?;
    let opened = DmaFile::open(format!("/proc/self/fd/{}", memory.as_raw_fd())).await;
    opened.map_err(|error| io::Error::other(format!("cannot open files, is /proc mounted? {}", os_error(error))))
}
