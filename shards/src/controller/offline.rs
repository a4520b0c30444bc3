//! The controller's log in the folder of a node that is down.

use std::io;
use std::sync::Arc;

use quoll_core::metadata::{Founding, Metadata};
use quoll_io::runtime::Runtime;
use quoll_io::store::Log;
use uuid::Uuid;

use super::{apply, restore, save};

/// After all of its entries, committed or not.
pub(crate) fn metadata_in<R: Runtime>(log: &Log<R>, founding: &Founding) -> io::Result<Arc<Metadata>> {
    let saved = quoll_raft::saved_machine(log)?;
    let mut metadata = if saved.is_empty() { Arc::new(Metadata::founded(founding)) } else { restore(&saved)? };
    let unapplied = log.checkpointed().index.next()..log.last_index().next();
    apply(&mut metadata, &log.unapplied(unapplied, usize::MAX))?;
    Ok(metadata)
}

/// Makes the salvaged log that of the controller's only voter. `None` unless `folder` has one of its voters.
pub(crate) fn refound_controller<R: Runtime>(log: &Log<R>, metadata: &Metadata, folder: Uuid) -> Option<()> {
    let mut metadata = metadata.clone();
    let me = metadata.refound_controller(folder, log.vote().term)?;
    let metadata = Arc::new(metadata);
    quoll_raft::refound(log, &me, &metadata.controller, log.last_index(), save(&metadata));
    Some(())
}
