//! Calls on an open file, which helper threads make. Each call owns its buffer and shares the descriptor.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;
use std::sync::Arc;
use std::{fs, io};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::{pread, pwrite, retry_on_intr};

use super::Reactor;
use crate::runtime::BLOCK_BYTES;
use crate::runtime::native::file::{close, to_completion, unwritten};
use crate::runtime::native::helpers::Pool;

/// Four times the segment writes that a log store allows itself, so that a journal commit finds a thread.
const WRITE_THREADS: usize = 32;
const READ_THREADS: usize = 8;

/// One shard's threads for one file system. A write waits for no read, no other shard and no other drive.
pub(super) struct Drive {
    writes: Arc<Pool>,
    reads: Arc<Pool>,
}

impl Default for Drive {
    fn default() -> Self {
        Self { writes: Pool::new("quoll-writes", WRITE_THREADS), reads: Pool::new("quoll-reads", READ_THREADS) }
    }
}

/// Block-aligned memory that can go to another thread.
pub(crate) struct Buffer {
    memory: Vec<u8>,
    aligned: Range<usize>,
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.memory[self.aligned.clone()]
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.aligned.clone()]
    }
}

pub(crate) struct File {
    descriptor: Arc<Descriptor>,
    drive: Rc<Drive>,
}

/// Shared with the calls in flight, so that it is closed after the last of them.
struct Descriptor(Option<fs::File>);

impl Drop for Descriptor {
    fn drop(&mut self) {
        close(self.0.take());
    }
}

impl File {
    pub(crate) fn adopt(reactor: &Reactor, opened: fs::File, metadata: &fs::Metadata) -> Self {
        let drive = reactor.drives.borrow_mut().entry(metadata.dev()).or_default().clone();
        Self { descriptor: Arc::new(Descriptor(Some(opened))), drive }
    }

    pub(crate) fn buffer(len: usize) -> Buffer {
        let memory = vec![0; len + BLOCK_BYTES];
        let start = memory.as_ptr().addr().next_multiple_of(BLOCK_BYTES) - memory.as_ptr().addr();
        Buffer { memory, aligned: start..start + len }
    }

    /// Returns what is left to write.
    pub(crate) async fn write(&self, buffer: Buffer, position: u64) -> io::Result<Vec<u8>> {
        self.submit(&self.drive.writes, move |file| {
            let written = retry_on_intr(|| pwrite(file, buffer.as_ref(), position))?;
            Ok(unwritten(buffer.as_ref(), written))
        })
        .await
    }

    pub(crate) async fn read(&self, position: u64, len: usize) -> io::Result<Buffer> {
        // Taken here, since the allocator would keep what each helper thread has once used.
        let mut buffer = Self::buffer(len);
        self.submit(&self.drive.reads, move |file| {
            let read = retry_on_intr(|| pread(file, buffer.as_mut(), position))?;
            buffer.aligned.end = buffer.aligned.start + read;
            Ok(buffer)
        })
        .await
    }

    pub(crate) async fn sync(&self) -> io::Result<()> {
        self.submit(&self.drive.writes, fs::File::sync_data).await
    }

    pub(crate) async fn reserve(&self, len: u64) -> io::Result<()> {
        let reserve = move |file: &fs::File| Ok(retry_on_intr(|| fallocate(file, FallocateFlags::empty(), 0, len))?);
        self.submit(&self.drive.writes, reserve).await
    }

    pub(crate) async fn resize(&self, len: u64) -> io::Result<()> {
        self.submit(&self.drive.writes, move |file| file.set_len(len)).await
    }

    pub(crate) async fn size(&self) -> io::Result<u64> {
        self.submit(&self.drive.reads, |file| Ok(file.metadata()?.len())).await
    }

    async fn submit<T: Send + 'static>(
        &self,
        pool: &Arc<Pool>,
        call: impl FnOnce(&fs::File) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (pool, descriptor) = (pool.clone(), self.descriptor.clone());
        let call = move || call(descriptor.0.as_ref().expect("it is taken only when dropped"));
        to_completion(Box::pin(async move { pool.run(call).await })).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::FutureExt;
    use quoll_core::settings::RuntimeChoice;

    use super::*;
    use crate::runtime::Native;

    /// Holds each of a pool's threads until the result is dropped.
    fn occupy(pool: &Arc<Pool>, threads: usize) -> Vec<mpsc::Sender<()>> {
        let hold = |_| {
            let (held, released) = mpsc::channel();
            assert!(pool.run(move || Ok(released.recv())).now_or_never().is_none());
            held
        };
        (0..threads).map(hold).collect()
    }

    #[test]
    fn a_write_waits_for_no_read_and_for_no_other_drive() {
        let test = async || {
            let (reactor, _) = Reactor::new().unwrap();
            let adopt = |file: fs::File| File::adopt(&reactor, file.try_clone().unwrap(), &file.metadata().unwrap());
            let (file, elsewhere) = (adopt(tempfile::tempfile().unwrap()), adopt(fs::File::open("/proc").unwrap()));
            let held = (occupy(&file.drive.reads, READ_THREADS), occupy(&elsewhere.drive.writes, WRITE_THREADS));
            let mut size = Box::pin(file.size());
            assert!((&mut size).now_or_never().is_none());
            assert!(file.write(File::buffer(BLOCK_BYTES), 0).await.unwrap().is_empty());
            drop(held);
            assert_eq!(size.await.unwrap(), BLOCK_BYTES as u64);
        };
        Native::run_with(RuntimeChoice::Epoll, None, test).unwrap();
    }
}
