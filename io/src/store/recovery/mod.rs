//! Rebuilds a shard's logs after a restart, from the journal's live files and the segment bytes that no checkpoint
//! covers. Both are bounded, so the time taken does not grow with the data stored.
//!
//! Damage in either puts logs in doubt. Nothing that can be read is dropped here.

mod past_gap;
mod unapplied;

use std::collections::{BTreeMap, BTreeSet};

use quoll_core::ids::ReplicaId;

pub(super) use self::unapplied::load_unapplied;
use super::error::{Error, Result};
use super::journal::{self, Body, Found, Record, Writer};
use super::log::{Epoch, State};
use super::{Limits, Location};
use crate::runtime::Runtime;

/// Far more than an operator can make use of.
const MAX_GAPS_TOLD: usize = 100;

/// The logs as the journal leaves them, each with only the entries that are in no segment.
pub(super) struct Replayed {
    pub(super) logs: BTreeMap<ReplicaId, State>,
    /// A gap may have held all that there was of some.
    pub(super) may_lack_logs: bool,
    pub(super) gaps: Vec<Error>,
}

#[derive(Default)]
struct Replay {
    logs: BTreeMap<ReplicaId, State>,
    /// A log's first records may follow an image whose file has been recycled. A later image must then come.
    without_image: BTreeSet<ReplicaId>,
    /// Those with a gap since their last image, and whether their records have fitted since.
    past_gap: BTreeMap<ReplicaId, bool>,
    /// The last file that shows that logs may be missing.
    lacks_as_of: Option<u64>,
    /// The journal has said that no log is missing, with an image of each.
    was_whole: bool,
    gaps: Vec<(u64, Error)>,
    fillers_left: usize,
}

pub(super) async fn replay<R: Runtime>(location: &Location, limits: &Limits) -> Result<(Replayed, Writer<R>)> {
    let mut replay = Replay { fillers_left: limits.max_fillers(), ..Replay::default() };
    let writer = journal::read::<R>(location, |file, found| match found {
        Found::Record(replica, record) => replay.take(file, replica, record),
        Found::Gap(cause) => {
            replay.cross_gap(file, cause);
            Some(())
        }
    })
    .await?;

    // Every log has an image after a gap in a file that is no longer needed.
    let is_needed = |file: u64| file >= writer.oldest_file;
    let lost_start = writer.ring.lost_start().filter(|_| !replay.was_whole);
    let may_lack_logs = lost_start.is_some() || replay.lacks_as_of.is_some_and(is_needed);
    let gaps = replay.gaps.into_iter().filter(|(file, _)| is_needed(*file)).map(|(_, cause)| cause);
    let is_incomplete = replay.logs.values().any(|log| log.applied > log.end().index);
    if is_incomplete || !(may_lack_logs || replay.without_image.is_empty()) {
        return Err(Error::damaged(&location.journal_dir(), 0, "a log's checkpoint is missing or incomplete"));
    }
    Ok((Replayed { logs: replay.logs, may_lack_logs, gaps: lost_start.into_iter().chain(gaps).collect() }, writer))
}

impl Replayed {
    /// What must be durable before any sign of the damage is overwritten. Empty if there is none.
    pub(super) fn doubts(&self) -> Body {
        let mut body = Body::default();
        if self.may_lack_logs {
            body.lacking(true);
        }
        self.logs.values().filter(|log| log.image.doubt.is_some()).for_each(|log| log.write_image(&mut body));
        body
    }
}

impl Replay {
    fn take(&mut self, file: u64, replica: ReplicaId, record: Record) -> Option<()> {
        let replaced = match record {
            Record::Image(image) => State::from_image(*image),
            Record::Removal(descriptor) => {
                State { is_removed: true, ..State::starting_at(descriptor, Epoch::default(), Vec::new()) }
            }
            Record::Lacking(may_lack_logs) => {
                self.lacks_as_of = may_lack_logs.then_some(file);
                if !may_lack_logs {
                    (self.was_whole, self.gaps, self.without_image) = (true, Vec::new(), BTreeSet::new());
                }
                return Some(());
            }
            record => return self.add(replica, record),
        };
        self.without_image.remove(&replica);
        self.past_gap.remove(&replica);
        self.logs.insert(replica, State { image_file: file, ..replaced });
        Some(())
    }

    fn add(&mut self, replica: ReplicaId, record: Record) -> Option<()> {
        match (self.logs.get_mut(&replica), self.past_gap.get_mut(&replica)) {
            (None, _) => _ = self.without_image.insert(replica),
            (Some(log), None) => {
                continue_with(log, record)?;
                log.tail.front().is_none_or(|first| log.image.stored.offset <= first.offset).then_some(())?;
            }
            (Some(log), Some(has_fitted)) => {
                *has_fitted = *has_fitted && past_gap::resume_with(log, record, &mut self.fillers_left).is_some();
                if !*has_fitted {
                    log.doubt(log.end().index, true);
                }
            }
        }
        Some(())
    }

    fn cross_gap(&mut self, file: u64, cause: Error) {
        for (replica, log) in self.logs.iter_mut().filter(|(_, log)| !log.is_removed) {
            log.doubt(log.end().index, true);
            self.past_gap.entry(*replica).or_insert(true);
        }
        self.lacks_as_of = Some(file);
        self.without_image.clear();
        if self.gaps.len() < MAX_GAPS_TOLD {
            self.gaps.push((file, cause));
        }
    }
}

/// `None` if the record cannot come next.
fn continue_with(log: &mut State, record: Record) -> Option<()> {
    match record {
        Record::Vote(vote) => log.image.vote = vote,
        Record::Entry(entry) => {
            let index = entry.index;
            log.push(entry)?;
            log.journaled = index;
        }
        Record::Extent(extent) => {
            log.add_extent(&extent)?;
            while log.tail.pop_front_if(|entry| entry.index <= extent.end.index).is_some() {}
        }
        Record::Image(_) | Record::Removal(_) | Record::Lacking(_) => return None,
    }
    Some(())
}
