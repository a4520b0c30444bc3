//! Opens the data folders of a node that is down.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::error::{Error, Result};
use super::{Folder, Limits, Location, Log, Store, recovery};
use crate::runtime::Runtime;

const CACHE_BYTES: usize = 64 << 20;

type Shard<R> = (Rc<Store<R>>, Vec<Log<R>>);

pub struct Inspection<R: Runtime> {
    pub folder: Folder<R>,
    /// Each shard's store and logs, or why those cannot be read.
    pub shards: Vec<Result<Shard<R>>>,
}

impl<R: Runtime> Inspection<R> {
    /// Changes nothing in the folder unless it `may_write`.
    pub async fn open(root: &Path, may_write: bool) -> Result<Self> {
        Ok(Self::of(Folder::look_at(root).await?, may_write).await)
    }

    /// The same for the folders of one node, of which its home is returned first. Also says how many are missing.
    pub async fn open_all(roots: &[PathBuf], may_write: bool) -> Result<(Vec<Self>, usize)> {
        let (mut folders, mut inspections) = (Vec::new(), Vec::new());
        for root in roots {
            folders.push(Folder::<R>::look_at(root).await?);
        }
        folders.sort_by_key(|folder| !folder.is_home());
        let Some((home, others)) = folders.split_first() else { return Ok((inspections, 0)) };
        if !home.is_home() {
            return Err(Error::refused(home.root(), "does not have its node's metadata; name the one that has, too"));
        }
        home.check_kin(others.iter())?;
        let missing = home.others().iter().filter(|id| others.iter().all(|other| other.id() != **id)).count();
        for folder in folders {
            inspections.push(Self::of(folder, may_write).await);
        }
        Ok((inspections, missing))
    }

    async fn of(folder: Folder<R>, may_write: bool) -> Self {
        // Segments are read one after the other.
        let (limits, mut shards) = (Limits { open_files: 1, ..Limits::within(CACHE_BYTES) }, Vec::new());
        for location in folder.shards() {
            let limits = limits.clone();
            shards.push(if may_write { take(&location, limits).await } else { read(&location, limits).await });
        }
        Self { folder, shards }
    }
}

/// With every segment sealed, and no deletion under way.
async fn take<R: Runtime>(location: &Location, limits: Limits) -> Result<Shard<R>> {
    let (store, logs) = Store::<R>::open(location, limits).await?;
    logs.iter().for_each(|log| log.state.borrow_mut().seal());
    store.deleted().await?;
    Ok((store, logs))
}

async fn read<R: Runtime>(location: &Location, limits: Limits) -> Result<Shard<R>> {
    let (mut replayed, writer) = recovery::replay::<R>(location, &limits).await?;
    replayed.logs.retain(|_, state| !state.is_removed);
    let (store, logs) = Store::holding(replayed, location, &writer, limits);
    // A store that has failed writes nothing.
    store.fail(Error::Refused { path: location.root.clone(), reason: "is only being inspected".into() });
    recovery::load_unapplied(&logs, &store.limits).await?;
    Ok((store, logs))
}
