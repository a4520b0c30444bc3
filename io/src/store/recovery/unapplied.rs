//! Brings back, as stubs, the entries in segments that a log's owner will apply again.

use std::collections::BTreeMap;

use quoll_core::ids::{LogIndex, Offset};

use crate::runtime::Runtime;
use crate::store::entry::Entry;
use crate::store::error::Result;
use crate::store::log::{Log, Seek};

const BYTES_PER_READ: usize = 1 << 20;

struct Stubs<'a, R: Runtime> {
    log: &'a Log<R>,
    entries: Vec<Entry>,
    next: LogIndex,
    offset: Offset,
}

/// No-ops stand in for those that are damaged, and put the log in doubt.
pub(crate) async fn load_unapplied<R: Runtime>(log: &Log<R>) -> Result<()> {
    let (next, offset, stored) = {
        let image = &log.state.borrow().image;
        (image.applied.index.next(), image.applied_offset, image.stored.index)
    };
    let (mut stubs, mut damage) = (Stubs { log, entries: Vec::new(), next, offset }, BTreeMap::new());
    while stubs.next <= stored {
        let wanted = stubs.next;
        match log.read(Seek::Index(wanted), BYTES_PER_READ).await {
            Ok(entries) => entries.iter().take_while(|entry| entry.index <= stored).for_each(|entry| stubs.add(entry)),
            Err(error) if !error.is_damage() => return Err(error),
            Err(_) => {}
        }
        if stubs.next == wanted {
            let segment = log.segments().into_iter().rfind(|segment| log.first_index_in(*segment) <= Some(wanted));
            if let Some(segment) = segment.filter(|segment| !damage.contains_key(segment)) {
                damage.insert(segment, log.verify(segment, async |_| ()).await);
            }
            let around = damage.values().flatten().find(|found| found.entries.contains(&wanted));
            let end = around.map_or(wanted.next(), |found| found.entries.end);
            (wanted.0..end.0).for_each(|_| stubs.add_filler());
        }
    }
    let mut state = log.state.borrow_mut();
    stubs.entries.into_iter().rev().for_each(|stub| state.tail.push_front(stub));
    state.evict_through = stored;
    if state.image.doubt.is_some() {
        state.seal();
    }
    Ok(())
}

impl<R: Runtime> Stubs<'_, R> {
    fn add(&mut self, entry: &Entry) {
        if entry.index != self.next {
            return;
        }
        // After a lost write, what an earlier process left there may have the same index.
        if self.log.term(entry.index) != Some(entry.term) {
            return self.add_filler();
        }
        self.log.store.count_stored(entry.frame_bytes());
        self.entries.push(entry.stub());
        (self.next, self.offset) = (entry.index.next(), entry.end_offset());
    }

    fn add_filler(&mut self) {
        self.log.state.borrow_mut().doubt(LogIndex(self.next.0 - 1), false);
        self.entries.push(Entry::filler(self.next, self.log.term(self.next).unwrap_or_default(), self.offset));
        self.next = self.next.next();
    }
}
