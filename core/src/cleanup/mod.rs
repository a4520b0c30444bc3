//! When a partition's old records go: which segments expire, when one is closed, and how far compaction may reach.

mod keys;
#[cfg(test)]
mod tests;

pub use self::keys::LatestOffsets;
use crate::ids::{LogIndex, Offset};

/// A topic's settings for all this.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Policy {
    /// `None` without a limit, or if `cleanup.policy` lacks `delete`. So is the next.
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<u64>,
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub segment_jitter_ms: i64,
    pub compaction: Option<Compaction>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compaction {
    pub tombstone_ms: i64,
    pub min_lag_ms: i64,
    pub max_lag_ms: i64,
    pub min_dirty_ratio: f64,
}

/// A segment. The last one counts the entries that are on their way into it.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub last_index: LogIndex,
    pub end_offset: Offset,
    pub bytes: u64,
    /// The largest timestamp of a record, or if none has one, when it was last written.
    pub newest_ms: i64,
    pub created_ms: i64,
    pub is_sealed: bool,
}

impl Policy {
    /// Where the log should start, if that is later than `start`. Only whole segments go, and only from the front.
    pub fn new_start(&self, spans: &[Span], start: Offset, last_stable: Offset, now_ms: i64) -> Option<Offset> {
        let live = &spans[spans.partition_point(|span| span.end_offset <= start)..];
        let mut rest_bytes: u64 = live.iter().map(|span| span.bytes).sum();
        let is_expired = |span: &&Span| {
            rest_bytes -= span.bytes;
            let is_old = self.retention_ms.is_some_and(|limit| now_ms.saturating_sub(span.newest_ms) > limit);
            span.end_offset <= last_stable && (is_old || self.retention_bytes.is_some_and(|limit| rest_bytes >= limit))
        };
        live.iter().take_while(is_expired).last().map(|span| span.end_offset)
    }

    /// Where each run of segments ends that compaction rewrites as one, up to the segment that holds `last`.
    pub fn runs(&self, spans: &[Span], last: LogIndex) -> Vec<LogIndex> {
        let count = spans.partition_point(|span| span.last_index < last) + 1;
        let (mut ends, mut bytes, mut period) = (Vec::new(), 0, None);
        for span in spans.iter().take(count).take_while(|span| span.is_sealed) {
            // A segment that kept taking in newer ones would never expire.
            let own_period = self.retention_ms.and_then(|limit| span.newest_ms.checked_div(limit));
            bytes += span.bytes;
            if bytes <= self.segment_bytes && own_period == period {
                ends.pop();
            } else {
                (bytes, period) = (span.bytes, own_period);
            }
            ends.push(span.last_index);
        }
        ends
    }

    /// How long a segment stays open. `luck` is any number that differs between partitions.
    pub fn open_ms(&self, luck: u64) -> i64 {
        let jitter = luck.checked_rem(self.segment_jitter_ms.min(self.segment_ms).unsigned_abs()).unwrap_or(0);
        (self.segment_ms - jitter as i64).min(self.compaction.map_or(i64::MAX, |compaction| compaction.max_lag_ms))
    }
}

impl Compaction {
    /// The last entry that may be compacted, if it is time to. Those up to `clean` have been, and none after `limit` may.
    pub fn reach(&self, spans: &[Span], clean: LogIndex, limit: LogIndex, now_ms: i64) -> Option<LogIndex> {
        let (clean, rest) = spans.split_at(spans.partition_point(|span| span.last_index <= clean));
        let is_ripe = |span: &&Span| self.min_lag_ms == 0 || now_ms.saturating_sub(span.newest_ms) >= self.min_lag_ms;
        let ripe = rest.iter().take_while(|span| span.is_sealed && span.last_index <= limit && is_ripe(span)).count();
        let (dirty, bytes) = (&rest[..ripe], |spans: &[Span]| spans.iter().map(|span| span.bytes).sum::<u64>() as f64);
        let first = dirty.first()?;
        let is_overdue = now_ms.saturating_sub(first.created_ms.min(first.newest_ms)) >= self.max_lag_ms;
        let is_worthwhile = bytes(dirty) >= self.min_dirty_ratio * (bytes(clean) + bytes(dirty));
        dirty.last().filter(|_| is_overdue || is_worthwhile).map(|last| last.last_index)
    }
}
