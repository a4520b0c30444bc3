//! Keeps only the latest record of each key. Every replica compacts its own log.
//!
//! A pass notes the latest offset of each key after the log's floor, for as many keys as fit its memory. It then rewrites
//! the segments up to there, oldest first, and raises the floor. A tombstone goes only in a later pass than the records
//! that it deletes. A replica that missed it is by then behind its leader's floor, and has its whole log replaced.
//!
//! Aborted and deleted records go at once. A marker is treated like a tombstone, from when none of its transaction's records is left.

use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow;

use bytes::Bytes;
use quoll_core::cleanup::{Compaction, LatestOffsets, Span};
use quoll_core::ids::{LogIndex, Offset};
use quoll_core::producers::Extent;
use quoll_io::runtime::{Instant, Runtime};
use quoll_io::store::{Entry, Log, Rewrite, Seek};
use quoll_wire::batch::{self, Header, Record, Rejection};

use super::Partition;

const PIECE_BYTES: usize = 256 << 10;
const WRITE_BYTES: usize = 1 << 20;

struct Pass<'a, R: Runtime> {
    log: &'a Log<R>,
    partition: &'a Partition<R>,
    now_ms: i64,
    tombstone_ms: i64,
    /// The floor when the pass began.
    clean: LogIndex,
    latest: LatestOffsets,
    /// The last entry whose keys are noted, and the offset after the last such batch.
    reached: (LogIndex, Offset),
    next_horizon_ms: Option<i64>,
    /// Among the entries that were last read.
    aborted: Vec<Extent>,
    /// The producers that have had records kept since their last marker.
    unmarked: BTreeSet<i64>,
    /// When the shard was last left to its clients.
    rested: Instant,
}

impl<R: Runtime> Partition<R> {
    /// Closes a segment that has waited long enough, and says how far compaction should then go, if it is due.
    pub(crate) fn prepare_compaction(&self) -> Option<(Compaction, LogIndex)> {
        let (log, compaction) = (self.group.log(), self.cleaning.policy.get().compaction?);
        let (spans, now_ms) = (log.spans(), R::wall_clock_ms());
        self.roll_if_due(&spans);
        // Going past a follower that is catching up would cost it a snapshot.
        let limit = self.group.slowest_follower().unwrap_or(LogIndex(u64::MAX)).min(self.group.applied_index());
        let decided_until = self.state.borrow().decided_until();
        let decided = spans.iter().take_while(|span| span.end_offset <= decided_until).last();
        let limit = limit.min(decided.map_or(LogIndex(0), |span| span.last_index));
        let has_due_tombstones = self.state.borrow().next_horizon_ms.is_some_and(|horizon| horizon <= now_ms);
        let reach = compaction.reach(&spans, log.floor(), limit, now_ms);
        Some((compaction, reach.or(has_due_tombstones.then(|| log.floor()))?))
    }

    pub(crate) async fn compact(&self, memory_bytes: usize) {
        let Some(_turn) = self.group.try_rewriting_turn() else { return };
        let (log, Some((compaction, reach))) = (self.group.log(), self.prepare_compaction()) else { return };
        self.cleaning.is_outdated.set(false);
        loop {
            let floor = log.floor();
            match Box::pin(self.pass(&compaction, reach, memory_bytes)).await {
                Err(error) if error.kind() != io::ErrorKind::Interrupted && !log.is_removed() => {
                    let trouble = format!("cannot compact {}: {error}", log.descriptor().name);
                    return self.shard.upgrade().map_or((), |shard| shard.complain(trouble));
                }
                // The keys did not all fit.
                Ok(()) if floor < log.floor() && log.floor() < reach => {}
                _ => return,
            }
        }
    }

    async fn pass(&self, compaction: &Compaction, reach: LogIndex, memory_bytes: usize) -> io::Result<()> {
        let log = self.group.log();
        self.search.outdate();
        let mut pass = Pass {
            log,
            partition: self,
            now_ms: R::wall_clock_ms(),
            tombstone_ms: compaction.tombstone_ms,
            clean: log.floor(),
            latest: LatestOffsets::new(0, (0, 0)),
            reached: (log.floor(), Offset(0)),
            next_horizon_ms: None,
            aborted: Vec::new(),
            unmarked: BTreeSet::new(),
            rested: R::now(),
        };
        let spans = log.spans();
        pass.note_keys(&spans, reach, LatestOffsets::capacity_within(memory_bytes)).await?;
        // A pass that is only for tombstones has noted no batch.
        let covered = spans.iter().rfind(|span| span.last_index <= pass.reached.0);
        pass.reached.1 = pass.reached.1.max(covered.map_or(Offset(0), |span| span.end_offset));
        let mut after = LogIndex(0);
        for through in self.cleaning.policy.get().runs(&spans, pass.reached.0) {
            let rewrite = pass.rewrite(after, through).await?;
            pass.check_is_current()?;
            // The swap stores the state.
            let known = self.state.borrow().next_horizon_ms;
            self.state.borrow_mut().next_horizon_ms = known.into_iter().chain(pass.next_horizon_ms).min();
            rewrite.finish(through.min(pass.reached.0)).await.ok_or(io::ErrorKind::Interrupted)?;
            after = through;
        }
        pass.check_is_current()?;
        self.state.borrow_mut().next_horizon_ms = pass.next_horizon_ms;
        tracing::debug!(name: "compaction", floor = log.floor().0, "compacted {}", log.descriptor().name);
        Ok(())
    }
}

fn unreadable(rejection: Rejection) -> io::Error {
    io::Error::other(rejection.message)
}

impl<R: Runtime> Pass<'_, R> {
    fn check_is_current(&self) -> io::Result<()> {
        if self.partition.cleaning.is_outdated.get() { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    }

    async fn note_keys(&mut self, spans: &[Span], reach: LogIndex, capacity: usize) -> io::Result<()> {
        let end = spans.iter().find(|span| span.last_index >= reach).map_or(0, |span| span.end_offset.0);
        while self.reached.0 < reach {
            let entries = self.read(self.reached.0, reach).await?;
            entries.first().ok_or(io::ErrorKind::Interrupted)?;
            for entry in entries {
                if let Some(count) = entry.batch().map(|batch| batch.record_count().max(0) as usize) {
                    if self.reached.1 == Offset(0) {
                        // The first batch always fits, or the pass would get nowhere.
                        let keys = capacity.min((end - entry.offset.0) as usize).max(count);
                        self.latest = LatestOffsets::new(keys, (R::random(), R::random()));
                    } else if self.latest.room() < count {
                        return Ok(());
                    }
                    let has_no_keys = self.is_void(&entry) || entry.batch().is_some_and(Header::is_control);
                    let note = |record: Record<'_>| {
                        record.key.inspect(|key| self.latest.put(key, Offset(record.offset)));
                        ControlFlow::Continue(())
                    };
                    if !has_no_keys {
                        batch::for_each_record(&entry.payload, note).map_err(unreadable)?;
                    }
                    self.reached.1 = entry.end_offset();
                }
                self.reached.0 = entry.index;
                R::yield_if_needed().await;
            }
        }
        Ok(())
    }

    async fn rewrite(&mut self, mut after: LogIndex, through: LogIndex) -> io::Result<Rewrite<R>> {
        let mut rewrite = self.log.rewrite(after, through).ok_or(io::ErrorKind::Interrupted)?;
        let (mut kept, mut kept_bytes) = (Vec::new(), 0);
        loop {
            let entries = self.read(after, through).await?;
            let Some(last) = entries.last() else { break };
            after = last.index;
            for entry in entries {
                if let Some(entry) = self.filter(entry)? {
                    kept_bytes += size_of::<Entry>() + entry.payload.len();
                    // A slice would hold all that was read with it.
                    kept.push(Entry { payload: Bytes::copy_from_slice(&entry.payload), ..entry });
                }
                R::yield_if_needed().await;
            }
            if kept_bytes >= WRITE_BYTES {
                rewrite.add(&std::mem::take(&mut kept)).await.ok_or(io::ErrorKind::Interrupted)?;
                kept_bytes = 0;
            }
        }
        rewrite.add(&kept).await.ok_or(io::ErrorKind::Interrupted)?;
        Ok(rewrite)
    }

    fn filter(&mut self, entry: Entry) -> io::Result<Option<Entry>> {
        let (Some(old), true) = (entry.batch(), entry.index <= self.reached.0) else {
            return Ok((entry.index > self.reached.0).then_some(entry));
        };
        let (is_marker, producer_id) = (old.is_control(), old.producer_id());
        if is_marker && self.unmarked.remove(&producer_id) {
            return Ok(Some(entry));
        }
        // Only a horizon that a pass has set counts, and no pass has been after the floor.
        let drops_tombstones = entry.index <= self.clean && old.delete_horizon_ms().is_some_and(|ms| ms <= self.now_ms);
        let is_void = self.is_void(&entry);
        let keep = |record: &Record<'_>| {
            if is_marker || is_void {
                return is_marker && !drops_tombstones;
            }
            let is_latest = record.key.is_some_and(|key| !self.latest.is_superseded(key, Offset(record.offset)));
            is_latest && (record.value.is_some() || !drops_tombstones)
        };
        let horizon_ms = self.now_ms.saturating_add(self.tombstone_ms);
        let entry = Entry { payload: batch::retain(&entry.payload, horizon_ms, keep).map_err(unreadable)?, ..entry };
        let Some(new) = entry.batch() else { return Ok(None) };
        self.next_horizon_ms = self.next_horizon_ms.into_iter().chain(new.delete_horizon_ms()).min();
        self.unmarked.extend((new.is_transactional() && !is_marker && new.record_count() > 0).then_some(producer_id));
        // A consumer gets to the end only by way of a batch that ends there, even an empty one.
        Ok((new.record_count() > 0 || entry.end_offset() >= self.reached.1).then_some(entry))
    }

    /// Whether it was aborted, or lies before the log's start, where that is no longer known.
    fn is_void(&self, entry: &Entry) -> bool {
        let producer_id = entry.batch().filter(|batch| batch.is_transactional()).map(Header::producer_id);
        entry.end_offset() <= self.partition.bounds().log_start
            || producer_id.is_some_and(|id| self.aborted.iter().any(|aborted| aborted.holds(id, entry.offset)))
    }

    /// Leaves the shard and its disk to the clients for as long as the last piece took.
    async fn read(&mut self, after: LogIndex, through: LogIndex) -> io::Result<Vec<Entry>> {
        R::sleep(R::now() - self.rested).await;
        self.rested = R::now();
        let mut entries = self.log.read(Seek::Index(after.next()), PIECE_BYTES).await.map_err(io::Error::other)?;
        entries.retain(|entry| entry.index <= through);
        let aborted = self.partition.aborted_among(&entries, self.partition.search.edition()).await;
        self.aborted = aborted.map_err(io::Error::other)?.ok_or(io::ErrorKind::Interrupted)?;
        self.check_is_current()?;
        Ok(entries)
    }
}
