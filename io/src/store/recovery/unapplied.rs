//! Brings back, as stubs, the entries in segments that a log's owner will apply again.

use std::collections::BTreeMap;
use std::ops::Range;

use quoll_core::ids::{LogIndex, Offset};

use crate::runtime::Runtime;
use crate::store::Limits;
use crate::store::entry::Entry;
use crate::store::error::{Error, Result};
use crate::store::log::{Log, Seek};

const BYTES_PER_READ: usize = 1 << 20;

struct Stubs<'a, R: Runtime> {
    log: &'a Log<R>,
    entries: Vec<Entry>,
    next: LogIndex,
    /// What the entries that are still to come may use.
    offsets: Range<Offset>,
    fillers_left: &'a mut usize,
}

/// No-ops stand in for those that are damaged, and put the log in doubt.
pub(crate) async fn load_unapplied<R: Runtime>(logs: &[Log<R>], limits: &Limits) -> Result<()> {
    let mut fillers_left = limits.max_fillers();
    for log in logs {
        load(log, &mut fillers_left).await?;
    }
    Ok(())
}

async fn load<R: Runtime>(log: &Log<R>, fillers_left: &mut usize) -> Result<()> {
    let (next, offsets, stored) = {
        let image = &log.state.borrow().image;
        let offsets = image.applied_offset.min(image.stored.offset)..image.stored.offset;
        (image.applied.index.next(), offsets, image.stored.index)
    };
    let (mut stubs, mut damage) = (Stubs { log, entries: Vec::new(), next, offsets, fillers_left }, BTreeMap::new());
    while stubs.next <= stored {
        let wanted = stubs.next;
        match log.read(Seek::Index(wanted), BYTES_PER_READ).await {
            Ok(entries) => {
                entries.iter().take_while(|entry| entry.index <= stored).try_for_each(|entry| stubs.add(entry))?
            }
            Err(error) if !error.is_damage() => return Err(error),
            Err(_) => {}
        }
        if stubs.next == wanted {
            let segment = log.segments().into_iter().rfind(|segment| log.first_index_in(*segment) <= Some(wanted));
            if let Some(segment) = segment.filter(|segment| !damage.contains_key(segment)) {
                damage.insert(segment, log.verify(segment, async |_| ()).await);
            }
            let around = damage.values().flatten().find(|found| found.entries.contains(&wanted));
            stubs.fill_until(around.map_or(wanted.next(), |found| found.entries.end))?;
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
    fn add(&mut self, entry: &Entry) -> Result<()> {
        if entry.index != self.next {
            return Ok(());
        }
        // After a lost write, what an earlier process left there may have the same index.
        let has_place = self.offsets.start <= entry.offset && entry.end_offset() <= self.offsets.end;
        if self.log.term(entry.index) != Some(entry.term) || !has_place {
            return self.fill_until(self.next.next());
        }
        self.log.store.count_stored(entry.frame_bytes());
        self.entries.push(entry.stub());
        (self.next, self.offsets.start) = (entry.index.next(), entry.end_offset());
        Ok(())
    }

    fn fill_until(&mut self, end: LogIndex) -> Result<()> {
        let too_many = || Error::damaged(&self.log.dir(), 0, "it lacks more entries than a log can have left to apply");
        *self.fillers_left = self.fillers_left.checked_sub(end - self.next).ok_or_else(too_many)?;
        self.log.state.borrow_mut().doubt(LogIndex(self.next.0 - 1), false);
        let filler = |index| Entry::filler(index, self.log.term(index).unwrap_or_default(), self.offsets.start);
        self.entries.extend((self.next.0..end.0).map(LogIndex).map(filler));
        self.next = end;
        Ok(())
    }
}
