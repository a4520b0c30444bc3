//! The journal's numbered files. Each is written once with zeros, and then used again and again under new numbers,
//! because overwriting changes no file system metadata and so flushes fastest.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use crate::Signal;
use crate::runtime::{BLOCK_BYTES, OpenMode, Runtime};
use crate::store::Limits;
use crate::store::bounds::MAX_GIVEN;
use crate::store::error::{Error, Result};
use crate::store::files::{NamedFile, patiently, remove_file, rename, sync_dir};

const ZEROS_PER_WRITE: usize = 256 << 10;
const SUFFIX: &str = ".journal";

pub(super) fn file_path(dir: &Path, number: u64) -> PathBuf {
    dir.join(format!("{number:012}{SUFFIX}"))
}

pub(super) fn missing(dir: &Path, number: u64) -> Error {
    Error::damaged(&file_path(dir, number), 0, "the file is missing")
}

pub(super) async fn file_numbers<R: Runtime>(dir: &Path) -> Result<BTreeSet<u64>> {
    let names = patiently::<R, _>("list", dir, async || R::list_dir(dir).await).await?;
    let numbers = BTreeSet::from_iter(names.iter().filter_map(|name| name.strip_suffix(SUFFIX)?.parse().ok()));
    match numbers.last() {
        Some(&last @ MAX_GIVEN..) => Err(Error::damaged(&file_path(dir, last), 0, "no journal file has such a number")),
        _ => Ok(numbers),
    }
}

pub(super) struct JournalFile<R: Runtime> {
    pub(super) number: u64,
    pub(super) file: NamedFile<R>,
    pub(super) size: u64,
}

/// Shared by the writer, which takes spare files, and the task that makes them.
///
/// The files on disk have consecutive numbers after any crash: dead ones, live ones, the current one, then spares.
pub(crate) struct Ring<R: Runtime> {
    pub(super) dir: PathBuf,
    pub(super) first: Cell<u64>,
    /// The first live file, as the last durable commit names it.
    pub(super) oldest: Cell<u64>,
    pub(super) current: Cell<u64>,
    pub(super) spares: RefCell<VecDeque<JournalFile<R>>>,
    pub(super) wants_spare: Cell<bool>,
    pub(crate) changed: Signal,
}

impl<R: Runtime> Ring<R> {
    pub(super) fn new(dir: PathBuf, first: u64, oldest: u64, current: u64) -> Self {
        Self {
            dir,
            first: first.into(),
            oldest: oldest.into(),
            current: current.into(),
            spares: RefCell::default(),
            wants_spare: false.into(),
            changed: Signal::default(),
        }
    }

    /// A record added now goes to this file or a later one.
    pub(crate) fn current(&self) -> u64 {
        self.current.get()
    }

    /// If the journal's files begin after the oldest that it needs.
    pub(crate) fn lost_start(&self) -> Option<Error> {
        (self.oldest.get() < self.first.get()).then(|| missing(&self.dir, self.oldest.get()))
    }

    /// Recycles dead files, and makes a new one if the writer still lacks a spare.
    pub(crate) async fn tend(&self, limits: &Limits, max_spare_bytes: usize) -> Result<()> {
        let enough_spares = max_spare_bytes / limits.journal_file_bytes;
        while self.first.get() < self.oldest.get() {
            let dead = file_path(&self.dir, self.first.get());
            let size = match NamedFile::<R>::open(dead.clone(), OpenMode::Existing).await {
                Err(error) if error.is_not_found() => {
                    // Any number of them may be missing.
                    let next = file_numbers::<R>(&self.dir).await?.range(self.first.get() + 1..).next().copied();
                    self.first.set(next.unwrap_or(u64::MAX).min(self.oldest.get()));
                    continue;
                }
                file => file?.size().await?,
            };
            let usual_size = limits.journal_file_bytes as u64;
            if (usual_size..2 * usual_size).contains(&size) && self.spares.borrow().len() < enough_spares {
                let number = self.next_number();
                let path = file_path(&self.dir, number);
                rename::<R>(&dead, &path).await?;
                sync_dir::<R>(&self.dir).await?;
                self.add_spare(JournalFile { number, file: NamedFile::open(path, OpenMode::Existing).await?, size });
            } else {
                remove_file::<R>(&dead).await?;
                sync_dir::<R>(&self.dir).await?;
            }
            self.first.update(|first| first + 1);
        }
        if self.wants_spare.get() {
            self.add_spare(self.create_file(self.next_number(), limits).await?);
        }
        Ok(())
    }

    pub(super) async fn create_file(&self, number: u64, limits: &Limits) -> Result<JournalFile<R>> {
        let size = (limits.journal_file_bytes >> 3u64.saturating_sub(number)).next_multiple_of(BLOCK_BYTES);
        let file = NamedFile::open(file_path(&self.dir, number), OpenMode::Create).await?;
        file.allocate(size as u64).await?;
        for position in (0..size).step_by(ZEROS_PER_WRITE) {
            file.write_with(position as u64, ZEROS_PER_WRITE.min(size - position), |zeros| zeros.fill(0)).await?;
        }
        sync_dir::<R>(&self.dir).await?;
        Ok(JournalFile { number, file, size: size as u64 })
    }

    fn next_number(&self) -> u64 {
        self.current.get() + self.spares.borrow().len() as u64 + 1
    }

    fn add_spare(&self, spare: JournalFile<R>) {
        self.spares.borrow_mut().push_back(spare);
        self.wants_spare.set(false);
    }
}
