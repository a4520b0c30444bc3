//! All of a node's data folders.
//!
//! One is its **home**. That has the controller's log, gives the node its identity, and lists the folders that may
//! have logs of the node, so a start knows if one of those is missing.

use std::collections::BTreeSet;
use std::path::PathBuf;

use quoll_core::ids::NodeId;
use quoll_core::metadata::Founding;
use uuid::Uuid;

use super::error::{Error, Result};
use super::folder::Role;
use super::{Folder, Limits, Location};
use crate::runtime::Runtime;

pub struct Folders<R: Runtime> {
    pub(super) home: Folder<R>,
    /// Each, or why it cannot be used.
    others: Vec<(PathBuf, Result<Folder<R>>)>,
}

impl<R: Runtime> Folders<R> {
    /// Takes empty folders into use, and the first of them as the home if the node is new. If any is not this node's,
    /// none is changed.
    pub async fn open(roots: &[PathBuf], node: NodeId, cluster_id: Option<&str>) -> Result<Self> {
        let mut others = Vec::new();
        for root in roots {
            match Folder::<R>::examine(root, node, cluster_id).await {
                Err(refusal @ Error::Refused { .. }) => return Err(refusal),
                examined => others.push((root.clone(), examined)),
            }
        }
        let home = others.remove(find_home(&others)?).1?;
        let mut folders = Self { home, others };
        folders.home.check_kin(folders.usable())?;

        let founding = folders.usable().chain([&folders.home]).find_map(Folder::founding).cloned();
        // The home comes first, since the others are of no use without it.
        folders.home.settle(Role::Home(folders.home.others()), founding.clone()).await?;
        let role = Role::Beside(folders.home.id());
        for (_, other) in &mut folders.others {
            if let Ok(folder) = other
                && let Err(error) = folder.settle(role.clone(), founding.clone()).await
            {
                *other = Err(error);
            }
        }
        let known = folders.home.others().into_iter().chain(folders.usable().map(Folder::id)).collect();
        folders.home.settle(Role::Home(known), founding).await?;
        Ok(folders)
    }

    pub fn home(&self) -> &Folder<R> {
        &self.home
    }

    /// The home comes first. A folder's place here is its **drive**.
    pub fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        [self.home.root()].into_iter().chain(self.others.iter().map(|(root, _)| root))
    }

    pub fn is_direct(&self) -> bool {
        self.usable().chain([&self.home]).all(Folder::is_direct)
    }

    pub fn founding(&self) -> Option<&Founding> {
        self.home.founding()
    }

    /// How many folders that may have logs of the node are not here, or cannot be used.
    pub fn missing_count(&self) -> usize {
        self.home.others().difference(&self.usable_ids()).count()
    }

    /// Each log that the missing folders may have had must by now be durable in another, in doubt.
    pub async fn forget_missing(&mut self) -> Result<()> {
        self.home.settle(Role::Home(self.usable_ids()), self.founding().cloned()).await
    }

    /// Binds the folders to one cluster for good.
    pub async fn join(&mut self, founding: Founding) -> Result<()> {
        self.home.join(founding.clone()).await?;
        for folder in self.others.iter_mut().filter_map(|(_, other)| other.as_mut().ok()) {
            // The home's copy is the one that counts, and the next start repeats this.
            folder.join(founding.clone()).await.unwrap_or_else(|error| tracing::error!("{error}"));
        }
        Ok(())
    }

    /// For each shard, its place on each drive, or why that drive cannot be used.
    pub async fn divide(&mut self, shard_count: usize, limits: &Limits) -> Result<Vec<Vec<Result<Location>>>> {
        let at_home = self.home.divide(shard_count, limits).await?;
        let mut shards = Vec::from_iter(at_home.into_iter().map(|location| vec![Ok(location)]));
        for (drive, (_, other)) in (1..).zip(&mut self.others) {
            let divided = match other {
                Ok(folder) => folder.divide(shard_count, limits).await,
                Err(error) => Err(error.clone()),
            };
            for (shard, locations) in shards.iter_mut().enumerate() {
                let location = divided.as_ref().map(|all| Location { drive, ..all[shard].clone() });
                locations.push(location.map_err(Error::clone));
            }
        }
        Ok(shards)
    }

    fn usable(&self) -> impl Iterator<Item = &Folder<R>> {
        self.others.iter().filter_map(|(_, other)| other.as_ref().ok())
    }

    fn usable_ids(&self) -> BTreeSet<Uuid> {
        self.usable().map(Folder::id).collect()
    }
}

/// A node is new only if every folder can be read, and none names a home.
fn find_home<R: Runtime>(all: &[(PathBuf, Result<Folder<R>>)]) -> Result<usize> {
    let position = |is_it: fn(&Folder<R>) -> bool| all.iter().position(|(_, one)| one.as_ref().is_ok_and(is_it));
    if let Some(home) = position(Folder::is_home) {
        return Ok(home);
    }
    if let Some(error) = all.iter().find_map(|(_, one)| one.as_ref().err()) {
        return Err(error.clone());
    }
    if let Some(orphan) = position(|folder| matches!(folder.role(), Role::Beside(_))) {
        let reason = "needs the folder with this node's metadata, which is empty or not listed; mount or list that, \
                      or if it is lost for good run `quoll inspect release` on this one";
        return Err(Error::refused(&all[orphan].0, reason));
    }
    let reason = "has been released; list an empty folder too, for this node's metadata";
    position(Folder::is_new).ok_or_else(|| Error::refused(&all[0].0, reason))
}
