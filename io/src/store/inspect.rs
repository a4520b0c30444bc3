//! Opens the data folder of a node that is down.

use std::path::Path;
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
        let folder = Folder::look_at(root).await?;
        // Segments are read one after the other.
        let (limits, mut shards) = (Limits { open_files: 1, ..Limits::within(CACHE_BYTES) }, Vec::new());
        for location in folder.shards() {
            let limits = limits.clone();
            shards.push(if may_write { take(&location, limits).await } else { read(&location, limits).await });
        }
        Ok(Self { folder, shards })
    }
}

/// With every segment sealed, and no deletion under way.
async fn take<R: Runtime>(location: &Location, limits: Limits) -> Result<Shard<R>> {
    let (store, logs) = Store::<R>::open(location, limits).await?;
    logs.iter().for_each(|log| log.state.borrow_mut().seal());
    let is_deleting = || store.logs.borrow().values().any(|state| state.borrow().is_removed);
    crate::until(&store.extent_written, || !is_deleting() || store.failure.borrow().is_some()).await;
    let failure = store.failure.borrow().clone();
    failure.map_or(Ok((store, logs)), Err)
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
