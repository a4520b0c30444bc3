//! Deletes the folders of logs that a damaged journal has forgotten, once their partitions have been refilled.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use quoll_io::runtime::Runtime;
use quoll_io::store::{Descriptor, Error};

use crate::shard::Shard;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// A refill usually takes less than the pauses up to this one.
const WARN_AT_PAUSE: Duration = Duration::from_secs(64);

impl<R: Runtime> Shard<R> {
    /// Only a start can find a journal damaged, so this ends when none is left.
    pub(crate) async fn clear_leftovers(self: Rc<Self>) {
        self.ready().await;
        let mut pause = FIRST_PAUSE;
        loop {
            match self.delete_replaced_folders().await {
                Ok(kept) if kept.is_empty() => return,
                Ok(kept) if pause == WARN_AT_PAUSE => {
                    let (count, first) = (kept.len(), &kept[0]);
                    tracing::warn!(
                        "{count} folder(s) in `logs`, such as {first:?}, belong to no replica, and are kept"
                    );
                }
                Ok(_) => {}
                Err(error) => self.complain(error),
            }
            R::sleep(pause).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    /// Returns the leftovers that may still be the last copy of something.
    async fn delete_replaced_folders(self: &Rc<Self>) -> Result<Vec<String>, Error> {
        // Listed first, so that a folder which is made meanwhile is not taken for a leftover.
        let (mut listings, mut refilled) = (Vec::new(), BTreeSet::new());
        for store in self.working_stores() {
            listings.push((store, store.list_folders().await?));
        }
        let list_logs = async |shard: Rc<Self>| {
            BTreeMap::from_iter(shard.working_stores().map(|store| (store.drive(), store.logs_with_folders())))
        };
        for shard in 0..self.shard_count() {
            let mut logs = self.call(shard, list_logs).await;
            listings.retain(|(store, _)| logs.contains_key(&store.drive()));
            for (store, leftovers) in &mut listings {
                for (log, is_in_doubt) in logs.remove(&store.drive()).unwrap_or_default() {
                    leftovers.remove(&(log.name.clone(), log.replica));
                    refilled.extend((!is_in_doubt && self.is_in_sync_with_others(&log)).then_some(log.name));
                    R::yield_if_needed().await;
                }
            }
        }
        let mut kept = Vec::new();
        for (store, leftovers) in listings {
            for (name, replica) in leftovers {
                if refilled.contains(&name) {
                    store.remove_folder(&name, replica).await?;
                    tracing::info!("deleted what was left of an earlier replica of {name}");
                } else {
                    kept.push(format!("{name}.{replica}"));
                }
            }
        }
        Ok(kept)
    }

    fn is_in_sync_with_others(&self, log: &Descriptor) -> bool {
        let led = self.leadership(log.group).filter(|leadership| leadership.leader.is_some());
        led.is_some_and(|led| led.in_sync.len() > 1 && led.in_sync.contains(&self.settings().node_id))
    }
}
