//! Gives up what is damaged in the folders of a node that is down, where no other node can restore it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use quoll_core::ids::{GroupId, Offset};
use quoll_core::metadata::{Member, Metadata, Placement};
use quoll_io::runtime::Runtime;
use quoll_io::store::{self, Inspection, Log, Store};
use quoll_raft::{create_log, refound, saved_machine};
use uuid::Uuid;

use crate::controller::{metadata_in, refound_controller};
use crate::replicas::{inherits, log_name, precedence};

#[derive(Clone, Debug, Default)]
pub struct Salvage {
    /// Otherwise it only tells what it would give up.
    pub gives_up: bool,
    /// Logs that have other replicas, and whose damaged segments are given up all the same.
    pub replicated: Vec<String>,
    /// The controller has lost its majority for good, and is to go on from this voter.
    pub refounds_controller: bool,
    /// It may go ahead without some of the node's folders.
    pub is_partial: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loss {
    Offsets(Range<Offset>),
    /// The log may have gone on past this offset.
    AnyFrom(Offset),
    /// The metadata may lack changes, apart from its topics that are named.
    Changes,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SalvageError {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("the controller's log cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("{0}")]
    Refused(String),
}

/// Each with its log's name.
type Losses = Vec<(String, Loss)>;

struct Salvager<'a, R: Runtime> {
    wanted: &'a Salvage,
    folder: Uuid,
    /// By folder and shard.
    stores: Vec<Vec<Rc<Store<R>>>>,
    has_all_folders: bool,
    /// The newest of each group, until its turn has come.
    logs: BTreeMap<GroupId, Log<R>>,
    losses: Losses,
}

fn refuse<T>(reason: impl Into<String>) -> Result<T, SalvageError> {
    Err(SalvageError::Refused(reason.into()))
}

impl Salvage {
    /// A salvage that is interrupted can be run again.
    pub async fn run<R: Runtime>(&self, roots: &[PathBuf]) -> Result<Losses, SalvageError> {
        let (inspections, missing) = Inspection::<R>::open_all(roots, self.gives_up).await?;
        if missing > 0 && !self.is_partial {
            return refuse(format!("the node has {missing} more folder(s); name all, or add --partial if one is lost"));
        }
        let (mut folders, mut stores, mut logs) = (Vec::new(), Vec::new(), Vec::new());
        for Inspection { folder, shards } in inspections {
            let (its_stores, its_logs): (Vec<_>, Vec<_>) = shards.into_iter().collect::<Result<_, _>>()?;
            folders.push(folder);
            stores.push(its_stores);
            logs.extend(its_logs.concat());
        }
        let Some(folder) = folders.first() else { return refuse("name the node's folders") };
        if let Some(name) = self.replicated.iter().find(|name| logs.iter().all(|log| log.descriptor().name != **name)) {
            return refuse(format!("there is no log {name:?}; `quoll inspect list` shows them"));
        }
        logs.sort_by_key(precedence);
        let mut logs = BTreeMap::from_iter(logs.into_iter().map(|log| (log.descriptor().group, log)));
        let controller = logs.remove(&GroupId::CONTROLLER).filter(|log| log.last_index().0 > 0);
        let (Some(founding), Some(controller)) = (folder.founding(), controller) else {
            return refuse("the folder has no log of the controller; if other nodes have, start this one first");
        };
        let metadata = metadata_in(&controller, founding)?;
        let is_voter = metadata.controller.voters.iter().any(|voter| voter.folder == folder.id());
        let is_alone = is_voter && metadata.controller.voters.len() == 1;
        let refounds = self.refounds_controller || (is_alone && controller.doubt().is_some());
        if refounds && !is_voter {
            return refuse("the folder has none of the controller's voters; choose one that has");
        } else if !refounds && controller.doubt().is_some() {
            return refuse("the controller's log is damaged; start the node first, so that the others refill it");
        }

        let mut salvager = Salvager {
            wanted: self,
            folder: folder.id(),
            stores,
            has_all_folders: missing == 0,
            logs,
            losses: Vec::new(),
        };
        salvager.salvage_partitions(&metadata).await?;
        if refounds || is_alone || self.replicated.contains(&controller.descriptor().name) {
            controller.salvage(self.gives_up).await?;
        }
        if refounds {
            salvager.losses.push((controller.descriptor().name, Loss::Changes));
            // The node deletes the logs that the metadata does not know.
            let unknown = salvager.logs.values().map(|log| (log.descriptor().name, Loss::AnyFrom(Offset(0))));
            salvager.losses.extend(unknown);
        }
        if self.gives_up {
            refounds.then(|| refound_controller(&controller, &metadata, folder.id()));
            salvager.flush().await?;
        }
        Ok(salvager.losses)
    }
}

impl<R: Runtime> Salvager<'_, R> {
    async fn salvage_partitions(&mut self, metadata: &Metadata) -> Result<(), SalvageError> {
        for topic in metadata.topics.values() {
            for (partition, placement) in (0..).zip(&topic.partitions) {
                let Some(me) = placement.member_in(self.folder) else { continue };
                let (name, is_alone) = (log_name(&topic.name, partition), placement.members().count() == 1);
                match self.logs.remove(&placement.group).filter(|log| inherits(me, placement, log)) {
                    // It stands in for the log of a folder that may come back.
                    Some(log) if is_alone && log.last_index().0 == 0 => {}
                    Some(log) if is_alone => self.salvage_log(&log, me, placement).await?,
                    Some(log) if self.wanted.replicated.contains(&name) => match log.doubt() {
                        Some(_) => {
                            return refuse(format!(
                                "{name} is in doubt; only its leader or an unclean election can bring it back"
                            ));
                        }
                        None => self.salvage_log(&log, me, placement).await?,
                    },
                    None if is_alone && self.has_all_folders => self.start_over(name, me, placement),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    async fn salvage_log(&mut self, log: &Log<R>, me: &Member, placement: &Placement) -> Result<(), SalvageError> {
        let (name, doubt) = (log.descriptor().name, log.doubt());
        let lost = log.salvage(self.wanted.gives_up).await?.into_iter().map(Loss::Offsets);
        let end = doubt.filter(|doubt| doubt.lacks_end).map(|_| Loss::AnyFrom(log.end_offset()));
        self.losses.extend(lost.chain(end).map(|loss| (name.clone(), loss)));
        if self.wanted.gives_up && doubt.is_some() {
            let first_term = log.vote().term.max(placement.first_term).past_unseen();
            refound(
                log,
                me,
                &Placement { first_term, ..placement.clone() },
                log.checkpointed().index,
                saved_machine(log)?,
            );
        }
        Ok(())
    }

    /// A log is also missing if the node stopped just before it would have created it.
    fn start_over(&mut self, name: String, me: &Member, placement: &Placement) {
        let mut stores = self.stores.iter().filter_map(|shards| shards.get(me.slot.shard(shards.len().max(1))));
        if let Some(store) = stores.find(|store| store.may_lack_logs()) {
            self.losses.push((name.clone(), Loss::AnyFrom(Offset(0))));
            if self.wanted.gives_up {
                let first_term = placement.first_term.past_unseen();
                create_log(store, name, me, &Placement { founders: vec![*me], first_term, ..placement.clone() });
            }
        }
    }

    async fn flush(&self) -> Result<(), store::Error> {
        // The second commit seals the first.
        for store in self.stores.iter().chain(&self.stores).flatten() {
            store.unless_failed(store.flushed()).await?;
        }
        Ok(())
    }
}
