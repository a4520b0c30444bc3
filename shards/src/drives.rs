//! A node's data folders. Each shard has a store in each, and a failure in one takes down only the replicas there.

use std::path::{self, PathBuf};
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use quoll_core::settings::Settings;
use quoll_io::runtime::Runtime;
use quoll_io::store::{Error, Folders, Store};

use crate::shard::Shard;

/// The one with the controller's log.
pub(crate) const HOME: usize = 0;

pub(crate) struct Drive {
    root: PathBuf,
    pub(crate) takes_replicas: bool,
    has_failed: AtomicBool,
}

/// One data folder, for operators.
#[derive(Clone, Debug)]
pub struct DriveState {
    pub path: PathBuf,
    /// False for a folder that only `metadata.log.dir` names.
    pub takes_replicas: bool,
    pub has_failed: bool,
    /// Of its file system. Both are `None` if it has failed, or has no size.
    pub total_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
}

impl Drive {
    pub(crate) fn all<R: Runtime>(folders: &Folders<R>, settings: &Settings) -> Vec<Self> {
        let drive = |root: &PathBuf| Self {
            root: root.clone(),
            takes_replicas: settings.data_dirs.contains(root),
            has_failed: AtomicBool::new(false),
        };
        let drives = Vec::from_iter(folders.roots().map(drive));
        let home = &drives[HOME].root;
        if let Some(wanted) = settings.metadata_dir.as_ref().filter(|wanted| *wanted != home) {
            tracing::warn!("metadata.log.dir is {wanted:?}, but this node's metadata is in {home:?}, and stays there");
        }
        if let count @ 1.. = folders.missing_count() {
            tracing::warn!("{count} data folder(s) that this node has used are empty, unreadable or no longer listed");
        }
        drives
    }

    pub(crate) fn path(&self) -> PathBuf {
        path::absolute(&self.root).unwrap_or_else(|_| self.root.clone())
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.has_failed.load(SeqCst)
    }
}

impl<R: Runtime> Shard<R> {
    /// The node's data folders, from any shard. The one with its metadata comes first.
    pub async fn drives(&self) -> Vec<DriveState> {
        let describe = async |drive: &Drive| {
            let (path, has_failed) = (drive.path(), drive.has_failed());
            let space = if has_failed { None } else { R::disk_space(&drive.root).await.ok() };
            let (total_bytes, free_bytes) = space.unzip();
            DriveState { path, takes_replicas: drive.takes_replicas, has_failed, total_bytes, free_bytes }
        };
        join_all(self.common.drives.iter().map(describe)).await
    }

    pub(crate) fn working_stores(&self) -> impl Iterator<Item = &Rc<Store<R>>> {
        self.stores.iter().filter(|store| !store.has_failed())
    }

    pub(crate) fn has_failed_drive(&self) -> bool {
        self.working_stores().count() < self.common.drives.len()
    }

    /// The one with the fewest partitions, of those with room. Shards break ties differently, so even a few spread.
    pub(crate) fn store_for_new_log(&self) -> Option<&Rc<Store<R>>> {
        let drives = &self.common.drives;
        let rank = |store: &&Rc<Store<R>>| {
            let has_controller = (self.index, store.drive()) == (0, HOME);
            let turn = (store.drive() + drives.len() - self.index % drives.len()) % drives.len();
            (store.room().is_short, store.log_count().saturating_sub(has_controller.into()), turn)
        };
        self.working_stores().filter(|store| drives[store.drive()].takes_replicas).min_by_key(rank)
    }

    /// Returns whether every drive works, and so has all that this shard had written.
    pub(crate) async fn flush_drives(&self) -> bool {
        join_all(self.stores.iter().map(|store| store.unless_failed(store.flushed()))).await;
        !self.has_failed_drive()
    }

    /// Runs on shard 0, once every shard has acted on metadata, and so has put what those folders held in doubt.
    pub(crate) async fn forget_missing_folders(self: &Rc<Self>, folders: &mut Folders<R>) -> Result<(), Error> {
        if folders.missing_count() == 0 {
            return Ok(());
        }
        for shard in 0..self.shard_count() {
            if !self.call(shard, async |shard| shard.flush_drives().await).await {
                return Ok(());
            }
        }
        folders.forget_missing().await
    }

    /// Every shard gives the drive up, since what it holds is no longer known.
    pub(crate) async fn lose_drive(self: Rc<Self>, drive: usize, error: Error) {
        let drives = &self.common.drives;
        let root = &drives[drive].root;
        if drives[drive].has_failed.swap(true, SeqCst) {
            return;
        } else if drives.len() == 1 {
            return self.fail(error).await;
        } else if drive == HOME {
            return self
                .fail(format!("the data folder {root:?}, with this node's metadata, has failed: {error}"))
                .await;
        } else if drives.iter().all(|drive| !drive.takes_replicas || drive.has_failed()) {
            return self.fail(format!("every folder of log.dirs has failed: {error}")).await;
        }
        tracing::error!("the data folder {root:?} has failed, and its replicas are offline: {error}");
        self.call_all(async move |shard: Rc<Self>| shard.take_offline(drive, error).await).await;
    }

    async fn take_offline(&self, drive: usize, error: Error) {
        self.stores.iter().filter(|store| store.drive() == drive).for_each(|store| store.fail(error.clone()));
        for partition in self.all_partitions() {
            let log = partition.group.log();
            if log.store().drive() == drive && !log.is_removed() {
                self.partitions.borrow_mut().remove(&log.descriptor().group);
                partition.group.go_offline();
            }
            R::yield_if_needed().await;
        }
    }
}
