//! Makes what can be made of a log's records after a gap in the journal.
//!
//! The gap may have held a truncation. So later entries are sound only while they directly follow sound ones of the
//! same term: one leader wrote both, which rules that out.

use quoll_core::ids::LogIndex;

use super::continue_with;
use crate::store::entry::{Entry, Kind};
use crate::store::journal::Record;
use crate::store::log::{End, Extent, Point, State};

/// `None` if the record does not fit, and then no later one can be trusted to.
pub(super) fn resume_with(log: &mut State, record: Record, fillers_left: &mut usize) -> Option<()> {
    let (before, is_extent) = (log.end().index, matches!(record, Record::Extent(_)));
    let stays_sound = match &record {
        // Its commit index may be about entries that replaced ours.
        Record::Vote(vote) => {
            log.image.vote.term = log.image.vote.term.max(vote.term);
            return Some(());
        }
        Record::Entry(entry) => fill_up_to(log, entry, fillers_left)?,
        Record::Extent(extent) => bridge_to(log, extent)?,
        _ => return None,
    };
    continue_with(log, record)?;
    if is_extent {
        align_tail(log)?;
    }
    let end = log.end().index;
    let doubt = log.image.doubt.as_mut()?;
    if end > before {
        doubt.lacks_end = false;
        doubt.sound_until = if stays_sound && doubt.sound_until == before { end } else { doubt.sound_until };
    }
    Some(())
}

/// A later extent may yet bring back the entries that are missing.
fn fill_up_to(log: &mut State, entry: &Entry, fillers_left: &mut usize) -> Option<bool> {
    let end = log.end();
    let (term, missing) = (log.term(end.index)?, entry.index - end.index.next());
    *fillers_left = fillers_left.checked_sub(missing)?;
    for index in end.index.next().0..entry.index.0 {
        continue_with(log, Record::Entry(Entry::filler(LogIndex(index), term, end.offset)))?;
    }
    Some(missing == 0 && entry.term == term)
}

/// An extent may have brought back some of the lost entries, or replaced ours. What is left must still follow it.
fn align_tail(log: &mut State) -> Option<()> {
    let stored = log.image.stored;
    let fillers = log.tail.iter_mut().take_while(|entry| entry.kind == Kind::Noop);
    fillers.for_each(|filler| filler.offset = filler.offset.max(stored.offset));
    let first_real = log.tail.iter().find(|entry| entry.kind != Kind::Noop);
    if first_real.is_some_and(|entry| entry.offset < stored.offset) {
        log.truncate(stored.index.max(log.applied).next());
        return None;
    }
    Some(())
}

/// Takes in the extents that the gap held, if they were in this one's segment. Each entry is checked when it is loaded.
fn bridge_to(log: &mut State, extent: &Extent) -> Option<bool> {
    let image = &mut log.image;
    (image.stored.index < extent.end.index).then_some(())?;
    if extent.position == 0 {
        (extent.points.first()?.index == image.stored.index.next()).then_some(())?;
    } else {
        if extent.segment >= image.next_segment {
            let End { index, offset } = image.stored;
            let points = vec![Point { position: 0, index: index.next(), offset, max_timestamp_before: -1 }];
            Extent { position: 0, len: 0, end: image.stored, points, ..extent.clone() }.add_to(&mut image.segments)?;
        }
        let open = image.segments.last_mut().filter(|last| last.number == extent.segment && !last.is_sealed)?;
        (open.len <= extent.position).then_some(())?;
        open.len = extent.position;
    }
    Some(extent.epochs.iter().all(|epoch| image.epochs.contains(epoch)))
}
