//! What a task sees of its machine's disk.

use std::future::pending;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;
use futures_channel::oneshot::Receiver;

use super::clock::Clock;
use super::contents::{Blocks, Contents, Inode};
use super::disk::Disk;
use super::folders::Folders;
use super::state::{self, State};
use crate::runtime::{BLOCK_BYTES, File, assert_block_boundary, assert_whole_blocks};

/// Starts an operation and waits for it. A process that has ended starts nothing, and waits for ever.
async fn operate<T>(start: impl FnOnce(&mut Disk, &mut Clock) -> Receiver<T>) -> T {
    let started = state::with(|State { scheduler, machines, clock, .. }| {
        scheduler.is_running(scheduler.current).then(|| start(&mut machines[scheduler.current.machine].disk, clock))
    });
    if let Some(started) = started
        && let Ok(outcome) = started.await
    {
        return outcome;
    }
    pending().await
}

pub(super) async fn on_path<T: 'static>(
    path: &Path,
    effect: impl FnOnce(&mut Folders, &Path) -> io::Result<T> + 'static,
) -> io::Result<T> {
    let owned = path.to_owned();
    operate(|disk, clock| disk.start(clock, path, move |folders| effect(folders, &owned))).await
}

pub(super) fn space() -> Option<(u64, u64)> {
    state::with(|state| state.machines[state.scheduler.current.machine].disk.space())
}

pub struct SimFile {
    /// As it was opened.
    pub(super) path: PathBuf,
    pub(super) inode: Inode,
    pub(super) _handle: Rc<()>,
}

pub struct SimBuffer(Vec<u8>);

impl AsMut<[u8]> for SimBuffer {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl SimFile {
    fn check_space_until(&self, end: u64) -> io::Result<()> {
        let growth = end.saturating_sub(self.inode.borrow().len());
        let fits = growth == 0 || space().is_none_or(|(_, free)| growth <= free);
        fits.then_some(()).ok_or_else(|| io::Error::from_raw_os_error(libc::ENOSPC))
    }

    async fn on_contents<T: 'static>(&self, effect: impl FnOnce(&mut Contents) -> T + 'static) -> io::Result<T> {
        let inode = self.inode.clone();
        operate(|disk, clock| disk.start(clock, &self.path, move |_| Ok(effect(&mut inode.borrow_mut())))).await
    }
}

impl File for SimFile {
    type Buffer = SimBuffer;

    fn buffer(&self, len: usize) -> SimBuffer {
        assert_whole_blocks(len);
        let junk = state::with(|state| state.clock.dice.roll()) as u8 | 1;
        SimBuffer(vec![junk; len])
    }

    async fn write_at(&self, buffer: SimBuffer, position: u64) -> io::Result<()> {
        assert_block_boundary(position);
        let bytes = Bytes::from(buffer.0);
        self.check_space_until(position + bytes.len() as u64)?;
        operate(|disk, clock| {
            // The first block stands for the rest, as hashing all would slow every run down.
            clock.record((position, bytes.len(), &bytes[..BLOCK_BYTES]));
            disk.start_write(clock, &self.path, self.inode.clone(), Blocks::new(position, &bytes))
        })
        .await
    }

    async fn read_at(&self, position: u64, len: usize) -> io::Result<Bytes> {
        self.on_contents(move |contents| contents.read(position, len).into()).await
    }

    async fn sync(&self) -> io::Result<()> {
        self.on_contents(Contents::sync).await
    }

    async fn allocate(&self, len: u64) -> io::Result<()> {
        self.check_space_until(len)?;
        self.on_contents(move |contents| contents.grow(len)).await
    }

    async fn size(&self) -> io::Result<u64> {
        self.on_contents(|contents| contents.len()).await
    }

    fn is_direct(&self) -> bool {
        true
    }
}
