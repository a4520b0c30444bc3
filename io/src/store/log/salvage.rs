//! Gives up what cannot be read, and keeps all else. Only for a log that no node is running, which is then of no
//! further use to this process but to be handed over.

use std::ops::Range;

use quoll_core::ids::{LogIndex, Offset};

use super::{Damage, Log, Patch, Seek};
use crate::runtime::Runtime;
use crate::store::entry::{Entry, HEADER_BYTES};
use crate::store::error::{Error, Result};

const BYTES_PER_READ: usize = 1 << 20;
const FILLERS_PER_WRITE: usize = 1 << 14;

impl<R: Runtime> Log<R> {
    /// The offsets that are lost, in order. With `gives_up`, no-ops replace their entries, so that all of the log is
    /// sound. It stays in doubt until it is handed over.
    pub async fn salvage(&self, gives_up: bool) -> Result<Vec<Range<Offset>>> {
        let mut lost = self.gaps_in_doubt();
        // Only applied entries are checked against the log's terms, and may be rewritten.
        self.set_applied(self.last_index());
        for segment in self.segments() {
            let damage = self.verify(segment, async |_| ()).await;
            if gives_up && !damage.is_empty() {
                self.cut_out(segment, &damage).await?;
            }
            lost.extend(damage.into_iter().map(|damage| damage.offsets));
        }
        if let Some(doubt) = self.state.borrow_mut().image.doubt.as_mut().filter(|_| gives_up) {
            doubt.sound_until = LogIndex(u64::MAX);
        }
        lost.retain(|range| !range.is_empty());
        lost.sort_by_key(|range| range.start);
        lost.dedup_by(|next, last| {
            let is_joined = next.start <= last.end;
            last.end = if is_joined { last.end.max(next.end) } else { last.end };
            is_joined
        });
        Ok(lost)
    }

    /// Where no-ops stand in for batches already.
    fn gaps_in_doubt(&self) -> Vec<Range<Offset>> {
        let (last_sound, state) = (self.last_sound_index(), self.state.borrow());
        let doubted = || state.tail_after(last_sound);
        doubted().zip(doubted().skip(1)).map(|(entry, next)| entry.end_offset()..next.offset).collect()
    }

    async fn cut_out(&self, segment: u64, damage: &[Damage]) -> Result<()> {
        let mut patch = self.patch(segment, None).ok_or_else(|| self.unpatched(segment))?;
        let Range { start: mut next, end } = patch.wanted();
        // No-ops are the shortest entries, so they never take more than the segment did.
        let (wanted, bytes) = (end - next.max(self.floor().next()), self.with_segment(segment, |it| it.len as usize));
        (Some(wanted) <= bytes.map(|bytes| bytes / HEADER_BYTES))
            .then_some(())
            .ok_or_else(|| self.unpatched(segment))?;
        for Damage { entries, offsets, .. } in damage {
            self.copy_into(&mut patch, segment, next..entries.start).await?;
            next = entries.end;
            // They carry the offset after the gap, so that no offset is used again.
            let filler = |index| Some(Entry::filler(LogIndex(index), self.term(LogIndex(index))?, offsets.end));
            let mut fillers = (entries.start.max(self.floor().next()).0..entries.end.0).filter_map(filler).peekable();
            while fillers.peek().is_some() {
                let some = Vec::from_iter(fillers.by_ref().take(FILLERS_PER_WRITE));
                patch.add(&some).await.ok_or_else(|| self.unpatched(segment))?;
            }
        }
        self.copy_into(&mut patch, segment, next..end).await?;
        patch.finish().await.ok_or_else(|| self.unpatched(segment))
    }

    async fn copy_into(&self, patch: &mut Patch<R>, segment: u64, mut wanted: Range<LogIndex>) -> Result<()> {
        while !wanted.is_empty() {
            let mut entries = match self.read(Seek::Index(wanted.start), BYTES_PER_READ).await {
                // Compaction has left nothing between here and the damage.
                Err(error) if error.is_damage() && wanted.start <= self.floor() => break,
                entries => entries?,
            };
            entries.retain(|entry| entry.index < wanted.end);
            let Some(last) = entries.last() else { break };
            wanted.start = last.index.next();
            patch.add(&entries).await.ok_or_else(|| self.unpatched(segment))?;
        }
        Ok(())
    }

    fn unpatched(&self, segment: u64) -> Error {
        let failure = self.store.failure.borrow().clone();
        failure.unwrap_or_else(|| Error::damaged(&self.segment_path(segment), 0, "what is left does not fit its log"))
    }
}
