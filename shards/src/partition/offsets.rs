//! Finding offsets by time and by leader epoch.

use std::cmp::Ordering;
use std::rc::Rc;

use quoll_core::ids::Offset;
use quoll_io::runtime::Runtime;
use quoll_io::store::Seek;
use quoll_wire::ResponseError::{self, FencedLeaderEpoch, NotLeaderOrFollower, UnknownLeaderEpoch};
use quoll_wire::batch;

use super::Partition;

#[derive(Clone, Copy, Debug)]
pub enum Lookup {
    Earliest,
    Latest,
    /// The first record with the largest timestamp.
    MaxTimestamp,
    /// The first record with at least this timestamp.
    Time(i64),
    /// Something that we never have, such as an offset in tiered storage.
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub offset: Offset,
    pub timestamp: Option<i64>,
    pub leader_epoch: i32,
}

impl<R: Runtime> Partition<R> {
    pub async fn look_up(
        self: Rc<Self>,
        (lookup, epoch, reads_committed): (Lookup, Option<i32>, bool),
    ) -> Result<Option<Found>, ResponseError> {
        self.confirm_lead(epoch).await?;
        let bounds = self.bounds();
        let end = if reads_committed { bounds.last_stable } else { bounds.high_watermark };
        let record = match lookup {
            Lookup::Earliest => return Ok(Some(self.found(bounds.log_start, None))),
            Lookup::Latest => return Ok(Some(self.found(end, None))),
            Lookup::Time(timestamp) => self.first_at_or_after(timestamp).await?,
            Lookup::MaxTimestamp => self.newest().await?,
            Lookup::Nothing => None,
        };
        Ok(record.filter(|record| record.offset < end))
    }

    /// The latest epoch up to the one asked for, and where that ended. `None` for an epoch that has not begun.
    pub async fn find_epoch_end(
        self: Rc<Self>,
        (epoch, current_leader_epoch): (i32, Option<i32>),
    ) -> Result<Option<(i32, Offset)>, ResponseError> {
        self.confirm_lead(current_leader_epoch).await?;
        Ok(self.epoch_end(epoch))
    }

    pub(super) fn epoch_end(&self, wanted: i32) -> Option<(i32, Offset)> {
        let log = self.group.log();
        let epochs = log.epochs();
        let (begun, later) = epochs.split_at(epochs.partition_point(|epoch| epoch.term.leader_epoch() <= wanted));
        let epoch = begun.last().map_or(wanted, |epoch| epoch.term.leader_epoch());
        match later.first() {
            Some(next) => (wanted >= 0).then_some((epoch, next.offset)),
            None => (epoch == wanted).then(|| (epoch, log.end_offset())),
        }
    }

    pub(super) fn check_epoch(&self, client_epoch: Option<i32>) -> Result<(), ResponseError> {
        match client_epoch.map(|epoch| epoch.cmp(&self.group.term().leader_epoch())) {
            Some(Ordering::Less) => Err(FencedLeaderEpoch),
            Some(Ordering::Greater) => Err(UnknownLeaderEpoch),
            _ => Ok(()),
        }
    }

    /// A leader that has been deposed without knowing it would say that the log ends too early.
    pub(super) async fn confirm_lead(&self, client_epoch: Option<i32>) -> Result<(), ResponseError> {
        self.check_epoch(client_epoch)?;
        self.group.confirm().await.map_err(|_| NotLeaderOrFollower)
    }

    async fn first_at_or_after(&self, timestamp: i64) -> Result<Option<Found>, ResponseError> {
        let bounds = self.bounds();
        let mut from = bounds.log_start;
        // Only the batch that holds the log start can turn out to have no such record.
        while from < bounds.high_watermark {
            let entries = self.read_log(Seek::Time { timestamp, from }, 0).await?;
            let Some(entry) = entries.first().filter(|entry| entry.offset < bounds.high_watermark) else { break };
            let record = batch::first_at_or_after(&entry.payload, timestamp, from.0);
            if let Some((offset, timestamp)) = record.map_err(|_| ResponseError::KafkaStorageError)? {
                return Ok(Some(self.found(Offset(offset), Some(timestamp))));
            }
            from = entry.end_offset();
        }
        Ok(None)
    }

    async fn newest(&self) -> Result<Option<Found>, ResponseError> {
        let Some(mut high) = self.state.borrow().max_timestamp else { return Ok(None) };
        // The largest ever is the answer, unless it was deleted. Then the one that is left lies in `low..=high`.
        let (mut low, mut guess, mut best) = (0, high, None);
        while low <= high {
            match self.first_at_or_after(guess).await? {
                Some(found) => {
                    best = Some(found);
                    let Some(above) = found.timestamp.and_then(|timestamp| timestamp.checked_add(1)) else { break };
                    low = above;
                }
                None => high = guess - 1,
            }
            guess = low.midpoint(high);
        }
        Ok(best)
    }

    fn found(&self, offset: Offset, timestamp: Option<i64>) -> Found {
        let epochs = self.group.log().epochs();
        let epoch = epochs.iter().rfind(|epoch| epoch.offset <= offset);
        Found { offset, timestamp, leader_epoch: epoch.map_or(-1, |epoch| epoch.term.leader_epoch()) }
    }
}
