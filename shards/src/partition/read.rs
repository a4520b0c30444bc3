//! Serving committed batches to consumers.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use quoll_core::ids::{NodeId, Offset, TopicId};
use quoll_core::metadata::GroupName;
use quoll_io::runtime::Runtime;
use quoll_io::store::{Entry, Kind, Seek};
use quoll_wire::ResponseError::{self, KafkaStorageError, NotLeaderOrFollower, OffsetNotAvailable, OffsetOutOfRange};

use super::Partition;
use crate::fetch::Reader;
use crate::watch::Mark;

const COMPLAIN_EVERY: Duration = Duration::from_secs(30);
/// Less than this from disk is copied, since it would keep a far larger buffer for as long as its reader takes.
const SMALL_READ_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub offset: Offset,
    pub max_bytes: usize,
    pub current_leader_epoch: Option<i32>,
    pub last_fetched_epoch: Option<i32>,
}

#[derive(Debug, Default)]
pub struct Fetched {
    pub(crate) topic: TopicId,
    pub high_watermark: Offset,
    pub last_stable: Offset,
    pub log_start: Offset,
    /// The epoch that the consumer last read from ended before its offset: here.
    pub diverging: Option<(i32, Offset)>,
    /// The consumer is to read from this follower instead.
    pub nearer: Option<NodeId>,
    pub batches: Vec<Bytes>,
    /// For a consumer that reads committed: the producer id and first offset of each aborted transaction among them.
    pub aborted: Vec<(i64, i64)>,
    /// The same read would give the same answer, without records, until its mark changes.
    pub is_quiet: bool,
}

impl<R: Runtime> Partition<R> {
    /// Without `max_bytes`, reports only where the log starts and ends.
    pub(crate) async fn read(
        &self,
        wanted: &Wanted,
        reader: &Reader,
        max_bytes: Option<usize>,
        mark: &Arc<Mark>,
    ) -> Result<Fetched, ResponseError> {
        self.check_epoch(wanted.current_leader_epoch)?;
        let is_leader = self.lead.borrow().is_some();
        if !is_leader && (!reader.may_use_follower || !self.group.has_leader()) {
            return Err(NotLeaderOrFollower);
        }
        // Only a leader that is sure of its lead may say that an offset or an epoch does not exist.
        let is_beyond =
            || wanted.offset > self.bounds().high_watermark && wanted.offset > self.group.log().end_offset();
        if is_beyond() || self.divergence(wanted) != Ok(None) {
            is_leader.then_some(()).ok_or(OffsetNotAvailable)?;
            self.confirm_lead(wanted.current_leader_epoch).await?;
        }
        let mut fetched = Fetched { diverging: self.divergence(wanted)?, ..self.bounds() };
        if wanted.offset < fetched.log_start || (fetched.diverging.is_none() && is_beyond()) {
            return Err(OffsetOutOfRange);
        }
        fetched.nearer = self.nearer_follower(reader).filter(|_| is_leader);
        if fetched.diverging.is_some() || fetched.nearer.is_some() {
            mark.count(usize::MAX);
            return Ok(fetched);
        }
        self.marks.borrow_mut().add(mark);
        let end = if reader.reads_committed { fetched.last_stable } else { fetched.high_watermark };
        if wanted.offset >= end {
            // A follower's answer, and the choice of one, can change without a word to the marks.
            return Ok(Fetched { is_quiet: self.lead.borrow().is_some() && reader.nearer.is_none(), ..fetched });
        }

        let mut reached = wanted.offset;
        if let Some(max_bytes) = max_bytes {
            let edition = self.search.edition();
            let entries = self.read_log(Seek::Offset(wanted.offset), max_bytes).await;
            // Records may have been deleted while the disk was read.
            if wanted.offset < self.state.borrow().log_start {
                return Err(OffsetOutOfRange);
            }
            let mut entries = entries?;
            entries.retain(|entry| entry.offset < end && entry.kind == Kind::Batch);
            if reader.reads_committed {
                match self.aborted_among(&entries, edition).await? {
                    Some(aborted) => fetched.aborted.extend(aborted.iter().map(|it| (it.producer_id, it.first.0))),
                    None => entries.clear(),
                }
            }
            for entry in entries {
                reached = entry.end_offset();
                fetched.batches.push(entry.payload);
            }
        }
        // Waiting would gain nothing if there is more already than this read could take.
        let bytes = if reached < end { usize::MAX } else { fetched.batches.iter().map(Bytes::len).sum() };
        mark.count(bytes);
        Ok(fetched)
    }

    pub(super) async fn read_log(&self, seek: Seek, max_bytes: usize) -> Result<Vec<Entry>, ResponseError> {
        let log = self.group.log();
        let count = |waits| self.shard.upgrade().map(|shard| shard.meters.count_read(waits));
        if let Some(entries) = log.read_cached(seek, max_bytes) {
            count(false);
            return Ok(entries);
        }
        let floor = log.floor();
        // Boxed, so that the many reads from memory do not carry the state of one from disk.
        let mut read = Box::pin(log.read(seek, max_bytes));
        // What the read cache has comes at once.
        let at_once = read.as_mut().now_or_never();
        count(at_once.is_none());
        let outcome = if let Some(outcome) = at_once { outcome } else { read.await };
        let mut entries = outcome.map_err(|error| {
            if log.is_removed() {
                return NotLeaderOrFollower;
            }
            if log.floor() == floor && R::now() >= self.next_complaint.get() {
                self.next_complaint.set(R::now() + COMPLAIN_EVERY);
                tracing::error!("a read of {} failed: {error}", log.descriptor().name);
            }
            KafkaStorageError
        })?;
        if entries.iter().map(|entry| entry.payload.len()).sum::<usize>() < SMALL_READ_BYTES {
            entries.iter_mut().for_each(|entry| entry.payload = Bytes::copy_from_slice(&entry.payload));
        }
        Ok(entries)
    }

    pub(super) fn bounds(&self) -> Fetched {
        let state = self.state.borrow();
        let (high_watermark, last_stable, log_start) =
            (state.high_watermark, state.last_stable::<R>(), state.log_start);
        Fetched { topic: self.topic(), high_watermark, last_stable, log_start, ..Fetched::default() }
    }

    /// The high watermark, if this replica believes that it leads.
    pub(crate) fn end_as_leader(&self) -> Option<Offset> {
        self.lead.borrow().is_some().then(|| self.state.borrow().high_watermark)
    }

    pub(crate) fn topic(&self) -> TopicId {
        let GroupName::Partition(topic, _) = self.name else { unreachable!("the controller is no partition") };
        topic
    }

    fn nearer_follower(&self, reader: &Reader) -> Option<NodeId> {
        let in_rack = reader.nearer.as_ref()?;
        let follower = self.group.close_followers().into_iter().find(|follower| in_rack.contains(follower))?;
        self.group.share_commits();
        Some(follower)
    }

    fn divergence(&self, wanted: &Wanted) -> Result<Option<(i32, Offset)>, ResponseError> {
        let Some(last_fetched) = wanted.last_fetched_epoch else { return Ok(None) };
        let (epoch, end) = self.epoch_end(last_fetched).ok_or(OffsetOutOfRange)?;
        Ok((epoch < last_fetched || end < wanted.offset).then_some((epoch, end)))
    }
}
