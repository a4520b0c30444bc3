//! Finds the allowance that connections on any shard share. Only finding takes a lock, and a connection keeps what it finds.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use quoll_core::access::Allowance;

/// Clients can make up any number of ids. Past this, those that are new share one allowance.
const MAX_ALLOWANCES: usize = 100_000;
/// So that no search for unused ones is long.
const CHECKED_PER_INSERT: usize = 4;

#[derive(Default)]
pub(crate) struct Allowances {
    /// Keyed, so that nobody can choose an id that spends another's allowance.
    hasher: RandomState,
    by_hash: Mutex<BTreeMap<u64, Arc<Allowance>>>,
    overflow: Arc<Allowance>,
}

impl Allowances {
    pub(crate) fn find(&self, key: impl Hash, now: Duration) -> Arc<Allowance> {
        let hash = self.hasher.hash_one(key);
        let mut all = self.by_hash.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = all.get(&hash) {
            return known.clone();
        }
        // Hashes are random, so a new one's neighbours are a fair sample.
        let neighbours = all.range(hash..).chain(all.range(..hash)).take(CHECKED_PER_INSERT);
        let unused =
            neighbours.filter(|(_, one)| Arc::strong_count(one) == 1 && one.debt(now, Duration::ZERO).is_zero());
        for hash in Vec::from_iter(unused.map(|(hash, _)| *hash)) {
            all.remove(&hash);
        }
        if all.len() < MAX_ALLOWANCES { all.entry(hash).or_default().clone() } else { self.overflow.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_debt_outlasts_its_connections_and_made_up_ids() {
        let all = Allowances::default();
        all.find("alice", SECOND).spend(SECOND, 5 * SECOND, Duration::ZERO);
        (0..10_000).for_each(|id| drop(all.find(id, SECOND)));
        assert_eq!(all.find("alice", SECOND).debt(SECOND, Duration::ZERO), 5 * SECOND);
        assert!(all.by_hash.lock().unwrap().len() < 10);
    }

    #[test]
    fn there_is_a_limit_to_those_in_debt() {
        let all = Allowances::default();
        (0..MAX_ALLOWANCES + 3).for_each(|id| _ = all.find(id, SECOND).spend(SECOND, SECOND, Duration::ZERO));
        assert_eq!(all.by_hash.lock().unwrap().len(), MAX_ALLOWANCES);
        assert_eq!(all.find("late", SECOND).debt(SECOND, Duration::ZERO), 3 * SECOND);
    }
}
