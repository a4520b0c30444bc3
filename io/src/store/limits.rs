//! The sizes at which the store changes its ways. None of them is part of the format.

use super::entry;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct Limits {
    /// Journal files start at an eighth of this, and double.
    pub(super) journal_file_bytes: usize,
    /// Journal written between checkpoints, or a quarter of that with very many logs. Bounds the time that recovery takes.
    pub(super) checkpoint_bytes: usize,
    /// A checkpoint carries a tail up to this size forward in the journal, rather than pad it out in a segment.
    pub(super) carry_bytes: usize,
    /// Once a log has this much for one commit, its new entries are written once, straight to the segment.
    pub(super) direct_bytes: usize,
    /// Journaled entries of one log move to the segment from this size on.
    pub(super) write_behind_bytes: usize,
    /// One segment write holds no more than this, unless a single entry is larger.
    pub(super) extent_bytes: usize,
    /// The distance between index points, and so the unit in which segments are read.
    pub(super) window_bytes: usize,
    /// Memory for entries that are in no segment yet.
    pub(super) dirty_bytes: usize,
    /// Memory for entries that were written lately.
    pub(super) tail_cache_bytes: usize,
    /// Memory for what was read from segments. Apart from the tails, so that a catch-up reader cannot evict them.
    pub(super) read_cache_bytes: usize,
    /// Segments that are kept open.
    pub open_files: usize,
}

impl Limits {
    /// For one shard, which may use `memory_bytes`.
    pub fn within(memory_bytes: usize) -> Self {
        Self {
            journal_file_bytes: 16 * MIB,
            checkpoint_bytes: 64 * MIB,
            carry_bytes: 16 * KIB,
            direct_bytes: 128 * KIB,
            write_behind_bytes: 512 * KIB,
            extent_bytes: 4 * MIB,
            window_bytes: 256 * KIB,
            dirty_bytes: memory_bytes / 2,
            // Readers that keep up need only the last moments, and memory that is reused soon is the fastest.
            tail_cache_bytes: (memory_bytes / 4).min(256 * MIB),
            read_cache_bytes: (memory_bytes / 4).min(256 * MIB),
            open_files: 256,
        }
    }

    /// For one of a shard's stores, if it has `count` of them.
    pub fn shared_by(&self, count: usize) -> Self {
        Self {
            dirty_bytes: self.dirty_bytes / count,
            tail_cache_bytes: self.tail_cache_bytes / count,
            read_cache_bytes: self.read_cache_bytes / count,
            open_files: (self.open_files / count).max(1),
            ..*self
        }
    }

    /// The most no-ops that may stand in for lost entries in a recovery: more than it can have had to read.
    pub(super) fn max_fillers(&self) -> usize {
        4 * self.checkpoint_bytes / entry::HEADER_BYTES
    }

    /// So small that a few hundred records take every path.
    #[cfg(feature = "sim")]
    pub fn tiny() -> Self {
        Self {
            journal_file_bytes: 64 * KIB,
            checkpoint_bytes: 128 * KIB,
            carry_bytes: KIB,
            direct_bytes: 4 * KIB,
            write_behind_bytes: 6 * KIB,
            extent_bytes: 16 * KIB,
            window_bytes: 512,
            dirty_bytes: 24 * KIB,
            tail_cache_bytes: 16 * KIB,
            read_cache_bytes: 16 * KIB,
            open_files: 2,
        }
    }
}
