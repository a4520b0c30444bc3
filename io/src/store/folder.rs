//! A data folder: its lock, its identity and the names of what it holds.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::ids::NodeId;
use quoll_core::metadata::Founding;
use quoll_wire::crc32c;
use uuid::Uuid;

use super::bounds::Bounded;
use super::error::{Context, Error, Result};
use super::files::{NamedFile, create_dir, remove_dir, rename, sync_dir};
use super::{Folders, Limits, reshard};
use crate::runtime::{BLOCK_BYTES, OpenMode, Runtime};

const MAGIC: [u8; 8] = *b"QUOLLDIR";
const FORMAT: u32 = 1;
const IDENTITY: &str = "identity";
const NEXT_IDENTITY: &str = "identity.next";
const MAX_IDENTITY_BYTES: usize = 128 << 10;

/// The part of the identity file that every format keeps.
#[derive(BorshSerialize, BorshDeserialize)]
struct Envelope {
    magic: [u8; 8],
    format: u32,
    body: Vec<u8>,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
struct Identity {
    id: Uuid,
    node: NodeId,
    journals: Journals,
    founding: Option<Founding>,
    role: Role,
}

/// What a folder is among those of its node.
#[derive(Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(super) enum Role {
    /// With the ids of the others that may have logs.
    Home(BTreeSet<Uuid>),
    /// With the id of its home.
    Beside(Uuid),
    /// Any home may take it.
    Free,
}

/// The set of journals that is in force, one for each shard.
#[derive(Clone, Copy, Debug, Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Journals {
    pub(super) generation: u64,
    pub(super) count: u32,
    /// Unknown to clients, so that no record's bytes can pass for a commit.
    pub(super) salt: u64,
}

impl Journals {
    /// Links number a node's shards in 16 bits.
    fn is_sound(&self) -> bool {
        self.generation.is_in_bounds() && u16::try_from(self.count).is_ok()
    }
}

/// Where one shard's store lives.
#[derive(Clone, Debug)]
pub struct Location {
    pub(super) root: PathBuf,
    pub(super) journals: Journals,
    pub(super) shard: usize,
    pub(super) drive: usize,
}

impl Location {
    pub(super) fn journal_dir(&self) -> PathBuf {
        journals_dir(&self.root).join(self.journals.generation.to_string()).join(self.shard.to_string())
    }

    pub(super) fn logs_dir(&self) -> PathBuf {
        self.root.join("logs")
    }
}

fn journals_dir(root: &Path) -> PathBuf {
    root.join("journals")
}

/// Locked for as long as this value lives.
pub struct Folder<R: Runtime> {
    root: PathBuf,
    identity: Identity,
    /// How many intact ones of the identity the disk has.
    copies: usize,
    is_direct: bool,
    _lock: R::Lock,
}

impl<R: Runtime> Folder<R> {
    /// For a node that has no other.
    pub async fn open(root: &Path, node: NodeId, cluster_id: Option<&str>) -> Result<Self> {
        Folders::open(&[root.to_owned()], node, cluster_id).await.map(|folders| folders.home)
    }

    /// Locks the folder, and refuses it if it is another node's. Writes nothing into it.
    pub(super) async fn examine(root: &Path, node: NodeId, cluster_id: Option<&str>) -> Result<Self> {
        let refuse = |reason: String| Err(Error::refused(root, reason));
        create_dir::<R>(root).await?;
        let lock = lock::<R>(root, "stop that one, or set log.dirs to other folders, each listed once").await?;

        let names = R::list_dir(root).await.during("list", root)?;
        if !names.iter().any(|name| name == IDENTITY) {
            if names.iter().any(|name| name == "meta.properties") {
                return refuse("belongs to Apache Kafka; set log.dirs to an empty folder".into());
            }
            let is_harmless =
                |name: &&String| name.starts_with('.') || ["lost+found", NEXT_IDENTITY].contains(&&***name);
            if let Some(name) = names.iter().find(|name| !is_harmless(name)) {
                return refuse(format!("holds {name:?} but no {IDENTITY:?} file; set log.dirs to an empty folder"));
            }
            let (id, journals) = (crate::random_uuid::<R>(), Journals::default());
            let identity = Identity { id, node, journals, founding: None, role: Role::Free };
            return Ok(Self { root: root.to_owned(), identity, copies: 0, is_direct: false, _lock: lock });
        }

        let folder = Self::read(root, lock).await?;
        let identity = &folder.identity;
        if identity.node != node {
            let owner = identity.node;
            return refuse(format!("belongs to node {owner}, not {node}; set node.id={owner} or use another folder"));
        }
        if let (Some(founding), Some(wanted)) = (&identity.founding, cluster_id)
            && founding.cluster_id != wanted
        {
            let stored = &founding.cluster_id;
            return refuse(format!("belongs to cluster {stored:?}, not {wanted:?}; correct or unset CLUSTER_ID"));
        }
        Ok(folder)
    }

    /// Returns once the identity is durable, with these.
    pub(super) async fn settle(&mut self, role: Role, founding: Option<Founding>) -> Result<()> {
        if self.copies == 1 {
            tracing::warn!("one copy in {:?} is damaged, and is written again", self.root.join(IDENTITY));
        }
        if self.copies < 2 || (&role, &founding) != (self.role(), &self.identity.founding) {
            return self.replace_identity(Identity { role, founding, ..self.identity.clone() }).await;
        }
        // A killed process may have renamed the identity into place without living to flush that.
        sync_dir::<R>(&self.root).await
    }

    /// Whichever node's it is. Changes nothing.
    pub(super) async fn look_at(root: &Path) -> Result<Self> {
        let lock = lock::<R>(root, "stop its node first").await?;
        if !R::list_dir(root).await.during("list", root)?.iter().any(|name| name == IDENTITY) {
            let reason = format!("has no {IDENTITY:?} file; name the folder that log.dirs names");
            return Err(Error::Refused { path: root.to_owned(), reason });
        }
        Self::read(root, lock).await
    }

    async fn read(root: &Path, lock: R::Lock) -> Result<Self> {
        let file = NamedFile::<R>::open(root.join(IDENTITY), OpenMode::Existing).await?;
        let bytes = file.read(0, MAX_IDENTITY_BYTES).await?;
        let mut copies = (0..bytes.len()).step_by(BLOCK_BYTES).filter_map(|start| open_envelope(&bytes[start..]));
        let envelope = copies.next().ok_or_else(|| Error::damaged(&file.path, 0, "its checksum is wrong"))?;
        let copies = 1 + copies.count();
        if envelope.format != FORMAT {
            let format = envelope.format;
            let reason = format!("has format {format}, and this release reads format {FORMAT}; run a newer Quoll");
            return Err(Error::Refused { path: root.to_owned(), reason });
        }
        let identity = borsh::from_slice(&envelope.body).ok().filter(|read: &Identity| read.journals.is_sound());
        let identity = identity.ok_or_else(|| Error::damaged(&file.path, 0, "it cannot be decoded"))?;
        Ok(Self { root: root.to_owned(), identity, copies, is_direct: file.is_direct(), _lock: lock })
    }

    /// Refuses the others unless all are, or may become, folders of this home.
    pub(super) fn check_kin<'a>(&'a self, others: impl Iterator<Item = &'a Self>) -> Result<()> {
        let (mut ids, mut founding) = (BTreeSet::from([self.id()]), self.founding());
        for other in others {
            founding = founding.or(other.founding());
            let reason = if !ids.insert(other.id()) {
                "is a copy of another one that is listed; list only one of them".into()
            } else if ![Role::Beside(self.id()), Role::Free].contains(other.role()) {
                format!("belongs to another node than {:?}, or an earlier one with its id; leave one out", self.root)
            } else if other.founding().is_some_and(|its| Some(its) != founding) {
                "belongs to another cluster than the other folders; leave it out".into()
            } else {
                continue;
            };
            return Err(Error::Refused { path: other.root.clone(), reason });
        }
        Ok(())
    }

    /// Frees the folder of a node that is down from a home that is lost for good, so that a new home takes it in.
    pub async fn release(root: &Path) -> Result<()> {
        let mut folder = Self::look_at(root).await?;
        if folder.is_home() {
            return Err(Error::refused(root, "is the one with its node's metadata, so it needs no other"));
        }
        // If the old home does return, it must not count on the logs that were here.
        let id = crate::random_uuid::<R>();
        folder.replace_identity(Identity { id, role: Role::Free, ..folder.identity.clone() }).await
    }

    pub(super) fn root(&self) -> &PathBuf {
        &self.root
    }

    pub(super) fn role(&self) -> &Role {
        &self.identity.role
    }

    /// Whether it has the controller's log, and gives its node an identity.
    pub fn is_home(&self) -> bool {
        matches!(self.role(), Role::Home(_))
    }

    pub(super) fn is_new(&self) -> bool {
        self.copies == 0
    }

    /// Of a home: the ids of the other folders that may have logs of its node.
    pub(super) fn others(&self) -> BTreeSet<Uuid> {
        if let Role::Home(others) = self.role() { others.clone() } else { BTreeSet::new() }
    }

    pub fn node(&self) -> NodeId {
        self.identity.node
    }

    /// Tells this folder from any other that the node has had or will have.
    pub fn id(&self) -> Uuid {
        self.identity.id
    }

    pub(super) fn is_direct(&self) -> bool {
        self.is_direct
    }

    pub fn founding(&self) -> Option<&Founding> {
        self.identity.founding.as_ref()
    }

    /// Binds the folder to one cluster for good.
    pub async fn join(&mut self, founding: Founding) -> Result<()> {
        self.replace_identity(Identity { founding: Some(founding), ..self.identity.clone() }).await
    }

    /// Gives each shard a journal. If their number has changed, the logs are dealt out again first.
    pub async fn divide(&mut self, shard_count: usize, limits: &Limits) -> Result<Vec<Location>> {
        self.remove_stale_journals().await?;
        let old = self.identity.journals;
        if old.count as usize != shard_count {
            let journals = Journals { generation: old.generation + 1, count: shard_count as u32, salt: R::random() };
            reshard::copy::<R>(&self.locations(old), &self.locations(journals), limits).await?;
            self.replace_identity(Identity { journals, ..self.identity.clone() }).await?;
            self.remove_stale_journals().await?;
        }
        Ok(self.shards())
    }

    pub(super) fn shards(&self) -> Vec<Location> {
        self.locations(self.identity.journals)
    }

    fn locations(&self, journals: Journals) -> Vec<Location> {
        let locate = |shard| Location { root: self.root.clone(), journals, shard, drive: 0 };
        (0..journals.count as usize).map(locate).collect()
    }

    async fn remove_stale_journals(&self) -> Result<()> {
        let dir = journals_dir(&self.root);
        create_dir::<R>(&dir).await?;
        for name in R::list_dir(&dir).await.during("list", &dir)? {
            if name.parse().is_ok_and(|generation: u64| generation != self.identity.journals.generation) {
                let stale = dir.join(name);
                remove_dir::<R>(&stale).await?;
                sync_dir::<R>(&dir).await?;
            }
        }
        Ok(())
    }

    async fn replace_identity(&mut self, identity: Identity) -> Result<()> {
        let mut copy = crate::encode(&Envelope { magic: MAGIC, format: FORMAT, body: crate::encode(&identity) });
        copy.extend(crc32c(0, &copy).to_le_bytes());
        copy.resize(copy.len().next_multiple_of(BLOCK_BYTES), 0);
        let next = NamedFile::<R>::open(self.root.join(NEXT_IDENTITY), OpenMode::Create).await?;
        next.write(0, &[&copy, &copy]).await?;
        rename::<R>(&next.path, &self.root.join(IDENTITY)).await?;
        sync_dir::<R>(&self.root).await?;
        (self.identity, self.copies, self.is_direct) = (identity, 2, next.is_direct());
        Ok(())
    }
}

async fn lock<R: Runtime>(root: &Path, remedy: &str) -> Result<R::Lock> {
    match R::lock_dir(root).await {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            Err(Error::Refused { path: root.to_owned(), reason: format!("is in use by another process; {remedy}") })
        }
        lock => lock.during("lock", root),
    }
}

fn open_envelope(bytes: &[u8]) -> Option<Envelope> {
    let mut rest = bytes;
    let envelope = Envelope::deserialize(&mut rest).ok()?;
    let crc = crc32c(0, &bytes[..bytes.len() - rest.len()]);
    (envelope.magic == MAGIC && rest.starts_with(&crc.to_le_bytes())).then_some(envelope)
}

/// The node and the cluster that the bytes of an identity file name, if this release can read them.
pub fn folder_owner(bytes: &[u8]) -> Option<(NodeId, Option<String>)> {
    let envelope = (0..bytes.len()).step_by(BLOCK_BYTES).find_map(|start| open_envelope(&bytes[start..]))?;
    let identity: Identity = borsh::from_slice(&envelope.body).ok().filter(|_| envelope.format == FORMAT)?;
    Some((identity.node, identity.founding.map(|founding| founding.cluster_id)))
}
