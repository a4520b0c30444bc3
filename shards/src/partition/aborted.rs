//! Finds out which batches belong to aborted transactions.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};

use quoll_core::ids::Offset;
use quoll_core::producers::{Extent, Marker};
use quoll_io::runtime::Runtime;
use quoll_io::store::{Entry, Seek};
use quoll_wire::ResponseError;

use super::Partition;

const SEARCH_BYTES: usize = 1 << 20;
const MAX_FOUND: usize = 256;

/// For transactions too old to be remembered, whose markers are looked for in the log.
#[derive(Default)]
pub(super) struct Search {
    /// With whether each committed, so that a long one is followed to its end only once.
    found: RefCell<VecDeque<(Extent, bool)>>,
    /// Rises before a marker can leave the log, other than with all that is before it.
    edition: Cell<u64>,
}

impl Search {
    pub(super) fn edition(&self) -> u64 {
        self.edition.get()
    }

    pub(super) fn outdate(&self) {
        self.edition.update(|edition| edition + 1);
    }
}

/// The producer of a transaction's batch or marker. One that compaction has emptied may have outlived its marker.
fn producer_of(entry: &Entry) -> Option<i64> {
    entry.batch().filter(|batch| batch.is_transactional() && batch.record_count() > 0).map(|batch| batch.producer_id())
}

impl<R: Runtime> Partition<R> {
    /// The aborted transactions that own any of these stable entries, in the order in which they began. `None` if the
    /// log has changed since its `edition` at which they were read. Entries before its start are passed over.
    pub(super) async fn aborted_among(
        &self,
        entries: &[Entry],
        edition: u64,
    ) -> Result<Option<Vec<Extent>>, ResponseError> {
        let start = self.bounds().log_start;
        let entries = &entries[entries.partition_point(|entry| entry.end_offset() <= start)..];
        let batches = entries.iter().filter_map(|entry| Some((producer_of(entry)?, Offset(entry.end_offset().0 - 1))));
        let remembered = self.state.borrow().aborts.among(&Vec::from_iter(batches));
        let mut aborted = match remembered {
            Some(aborted) => Some(aborted),
            None => Box::pin(self.search(entries, edition)).await?,
        };
        aborted.iter_mut().for_each(|aborted| aborted.sort_by_key(|extent| extent.first));
        Ok(aborted)
    }

    async fn search(&self, entries: &[Entry], edition: u64) -> Result<Option<Vec<Extent>>, ResponseError> {
        let (mut open, mut ended, mut next) = (BTreeMap::new(), Vec::new(), Offset(0));
        for entry in entries {
            open.extend(producer_of(entry).filter(|id| !open.contains_key(id)).map(|id| (id, entry.offset)));
            ended.extend(close(&mut open, entry));
            next = entry.end_offset();
        }
        open.retain(|id, first| {
            let found = self.search.found.borrow().iter().find(|(extent, _)| extent.holds(*id, *first)).copied();
            found.inspect(|found| ended.push(*found)).is_none()
        });
        let end = self.bounds().high_watermark;
        while !open.is_empty() && next < end {
            let (later, from) = (self.read_log(Seek::Offset(next), SEARCH_BYTES).await?, next);
            if self.search.edition() != edition || self.bounds().log_start > from {
                return Ok(None);
            }
            for entry in later.iter().take_while(|entry| entry.offset < end) {
                if let Some(closed) = close(&mut open, entry) {
                    let mut found = self.search.found.borrow_mut();
                    found.truncate(MAX_FOUND - 1);
                    found.push_front(closed);
                    ended.push(closed);
                }
                next = entry.end_offset();
            }
            if next == from {
                break;
            }
            R::yield_if_needed().await;
        }
        Ok(Some(ended.into_iter().filter(|(_, commits)| !commits).map(|(extent, _)| extent).collect()))
    }
}

/// The transaction that this entry ends, of those that are open, and whether it commits.
fn close(open: &mut BTreeMap<i64, Offset>, entry: &Entry) -> Option<(Extent, bool)> {
    let Marker { producer, commits, .. } = entry.batch().and_then(|_| Marker::of(&entry.payload))?;
    Some((Extent { producer_id: producer.id, first: open.remove(&producer.id)?, marker: entry.offset }, commits))
}
