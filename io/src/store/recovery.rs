//! Rebuilds a shard's logs after a restart, from the journal's live files and the segment bytes that no checkpoint
//! covers. Both are bounded, so the time taken does not grow with the data stored.

use std::collections::{BTreeMap, BTreeSet};

use quoll_core::ids::ReplicaId;

use super::Location;
use super::error::{Error, Result};
use super::journal::{self, Record, Writer};
use super::log::{Epoch, Log, Seek, State};
use crate::runtime::Runtime;

const BYTES_PER_READ: usize = 1 << 20;

/// The logs as the journal leaves them, each with only the entries that are in no segment.
pub(super) async fn replay<R: Runtime>(location: &Location) -> Result<(BTreeMap<ReplicaId, State>, Writer<R>)> {
    let mut logs = BTreeMap::<ReplicaId, State>::new();
    // A log's first records may follow an image whose file has been recycled. A later image must then come.
    let mut without_image = BTreeSet::new();
    let writer = journal::read::<R>(location, |file, replica, record| {
        let mut replaced = match (record, logs.get_mut(&replica)) {
            (Record::Image(image), _) => State::from_image(*image),
            (Record::Removal(descriptor), _) => {
                State { is_removed: true, ..State::starting_at(descriptor, Epoch::default(), Vec::new()) }
            }
            (_, None) => {
                without_image.insert(replica);
                return Some(());
            }
            (Record::Vote(vote), Some(log)) => {
                log.image.vote = vote;
                return Some(());
            }
            (Record::Entry(entry), Some(log)) => {
                log.journaled = entry.index;
                return log.push(entry);
            }
            (Record::Extent(extent), Some(log)) => {
                log.add_extent(&extent)?;
                while log.tail.pop_front_if(|entry| entry.index <= extent.end.index).is_some() {}
                return Some(());
            }
        };
        replaced.image_file = file;
        without_image.remove(&replica);
        logs.insert(replica, replaced);
        Some(())
    })
    .await?;
    if !without_image.is_empty() || logs.values().any(|log| log.applied > log.end().index) {
        return Err(Error::damaged(&location.journal_dir(), 0, "a log's checkpoint is missing or incomplete"));
    }
    Ok((logs, writer))
}

/// Brings back, as stubs, the entries in segments that the owner will apply again.
pub(super) async fn load_unapplied<R: Runtime>(log: &Log<R>) -> Result<()> {
    let (mut loaded, stored) = (log.state.borrow().applied, log.state.borrow().image.stored.index);
    let mut stubs = Vec::new();
    while loaded < stored {
        let entries = log.read(Seek::Index(loaded.next()), BYTES_PER_READ).await?;
        let before = loaded;
        for entry in entries.iter().take_while(|entry| entry.index <= stored) {
            if entry.index == loaded.next() {
                loaded = entry.index;
                log.store.count_stored(entry.frame_bytes());
                stubs.push(entry.stub());
            }
        }
        if loaded == before {
            return Err(Error::damaged(&log.dir(), 0, "entries that the journal refers to are missing"));
        }
    }
    let mut state = log.state.borrow_mut();
    stubs.into_iter().rev().for_each(|stub| state.tail.push_front(stub));
    state.evict_through = stored;
    Ok(())
}
