//! Keeps an eye on the disk's free space, so that producers are refused while everything else still has room,
//! and wins back what no log accounts for.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::ids::ReplicaId;

use super::error::{Context, Result, unless_gone};
use super::files::remove_dir;
use super::{Descriptor, State, Store};
use crate::runtime::Runtime;

const MAX_USUAL_RESERVE_BYTES: u64 = 4 << 30;
/// No disk fills faster, so the next look comes before the reserve is reached.
const FASTEST_BYTES_PER_SECOND: f64 = 10e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The free space, against the reserve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Room {
    /// Producers are refused.
    pub is_short: bool,
    /// For compaction, repairs and catching up, which may take half of the reserve.
    pub usable_bytes: u64,
}

impl Default for Room {
    /// Of a disk that has not been measured.
    fn default() -> Self {
        Self { is_short: false, usable_bytes: u64::MAX }
    }
}

impl Room {
    /// What holds for both disks.
    pub fn least(self, other: Self) -> Self {
        Self { is_short: self.is_short || other.is_short, usable_bytes: self.usable_bytes.min(other.usable_bytes) }
    }

    fn next(self, free_bytes: u64, reserve_bytes: u64) -> Self {
        // Otherwise each segment that is deleted would let producers in for a moment.
        let margin = if self.is_short { reserve_bytes / 8 } else { 0 };
        Self {
            is_short: free_bytes < reserve_bytes + margin,
            usable_bytes: free_bytes.saturating_sub(reserve_bytes / 2),
        }
    }
}

impl<R: Runtime> Store<R> {
    pub fn room(&self) -> Room {
        self.room.get()
    }

    /// The name and the replica of each log's folder on the disk, whichever shard's it is.
    pub async fn list_folders(&self) -> Result<BTreeSet<(String, ReplicaId)>> {
        let parse = |folder: &String| {
            let (name, replica) = folder.rsplit_once('.')?;
            Some((name.to_owned(), ReplicaId(replica.parse().ok()?)))
        };
        Ok(R::list_dir(&self.logs_dir).await.during("list", &self.logs_dir)?.iter().filter_map(parse).collect())
    }

    /// Those that are still being deleted too, and whether each is in doubt or gone.
    pub fn logs_with_folders(&self) -> Vec<(Descriptor, bool)> {
        let describe = |log: &State| (log.image.descriptor.clone(), log.image.doubt.is_some() || log.is_removed);
        self.logs.borrow().values().map(|log| describe(&log.borrow())).collect()
    }

    /// No log of any shard may have it.
    pub async fn remove_folder(&self, name: &str, replica: ReplicaId) -> Result<()> {
        let dir = self.logs_dir.join(format!("{name}.{replica}"));
        unless_gone(remove_dir::<R>(&dir).await)
    }

    /// The reserve is a tenth of the file system, up to 4 GiB, unless one is given.
    pub async fn watch_space(self: Rc<Self>, reserve_bytes: Option<u64>, tells_operator: bool) {
        while !self.has_failed() {
            let (total, free) = match R::disk_space(&self.logs_dir).await {
                // Some file systems have no size.
                Ok((0, _)) | Err(_) => (u64::MAX, u64::MAX),
                Ok(space) => space,
            };
            let reserve = reserve_bytes.unwrap_or((total / 10).min(MAX_USUAL_RESERVE_BYTES));
            let (spare, room) = (free.saturating_sub(reserve), self.room().next(free, reserve));
            // Other shards share it.
            self.reservable_bytes.set(spare / 8);
            match (self.room.replace(room).is_short, room.is_short) {
                (false, true) if tells_operator => tracing::warn!(
                    "the disk of {:?} has {free} bytes free, less than quoll.disk.reserve.bytes ({reserve}); \
                     producers are refused until there is room",
                    self.logs_dir
                ),
                (true, false) if tells_operator => tracing::info!("the disk of {:?} has room again", self.logs_dir),
                _ => {}
            }
            let until_reserve = Duration::from_secs_f64(spare as f64 / FASTEST_BYTES_PER_SECOND);
            R::sleep(until_reserve.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    /// Whether a segment may take this much more than it needs yet.
    pub(super) fn may_reserve(&self, bytes: u64) -> bool {
        self.reservable_bytes.get().checked_sub(bytes).map(|left| self.reservable_bytes.set(left)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::Room;

    #[test]
    fn producers_are_let_in_again_only_well_above_the_reserve() {
        let mut room = Room::default();
        for (free, is_short, usable_bytes) in
            [(800, false, 400), (799, true, 399), (300, true, 0), (899, true, 499), (900, false, 500)]
        {
            room = room.next(free, 800);
            assert_eq!(room, Room { is_short, usable_bytes }, "with {free} free");
        }
    }
}
