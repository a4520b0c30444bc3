//! Deals partitions out to members, which are known here by their places in a list.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::{Partition, Partitions};
use crate::ids::TopicId;
use crate::settings::Assignor;

/// One is enough where all members have the same topics. Others get closer to a balance with each.
const MAX_PASSES: usize = 16;

/// Topics that have the same subscribers, so that any of their partitions is as good as another.
pub(super) struct Pool {
    /// Each with its partition count.
    pub(super) topics: Vec<(TopicId, usize)>,
    /// In order, and at least one.
    pub(super) members: Vec<usize>,
}

/// What each member has of one pool.
type Shares = BTreeMap<usize, Vec<Partition>>;

pub(super) fn assign(assignor: Assignor, mut pools: Vec<Pool>, current: &[&Partitions]) -> Vec<Partitions> {
    // Partitions that few can take are placed first.
    pools.sort_by_key(|pool| pool.members.len());
    let shares = match assignor {
        Assignor::Uniform => uniform(&pools, current),
        Assignor::Range => pools.iter().map(ranges).collect(),
    };
    let mut targets = vec![Vec::new(); current.len()];
    shares.into_iter().flatten().for_each(|(member, share)| targets[member].extend(share));
    targets.into_iter().map(Partitions::from_iter).collect()
}

/// Each topic is cut into runs, so a member gets the same partitions of topics that are equally large.
fn ranges(pool: &Pool) -> Shares {
    let mut shares = Shares::new();
    for (topic, count) in &pool.topics {
        let (each, extra) = (count / pool.members.len(), count % pool.members.len());
        let start = |place: usize| (place * each + place.min(extra)) as i32;
        for (place, member) in pool.members.iter().enumerate().take(*count) {
            shares.entry(*member).or_default().extend((start(place)..start(place + 1)).map(|index| (*topic, index)));
        }
    }
    shares
}

/// Members keep what they can. The rest goes to whoever has least, and then the fullest give to the emptiest.
fn uniform(pools: &[Pool], current: &[&Partitions]) -> Vec<Shares> {
    let (mut shares, mut loads) = (vec![Shares::new(); pools.len()], vec![0; current.len()]);
    let mut topics = BTreeMap::new();
    for (at, pool) in pools.iter().enumerate() {
        topics.extend(pool.topics.iter().map(|(topic, count)| (*topic, (at, vec![true; *count]))));
    }
    for (member, partitions) in current.iter().enumerate() {
        for (topic, index) in *partitions {
            if let Some((at, are_free)) = topics.get_mut(topic)
                && pools[*at].members.binary_search(&member).is_ok()
                && are_free.get_mut(*index as usize).is_some_and(std::mem::take)
            {
                shares[*at].entry(member).or_default().push((*topic, *index));
                loads[member] += 1;
            }
        }
    }
    for (pool, shares) in pools.iter().zip(&mut shares) {
        let mut takers = Takers::new(pool, &loads);
        for (topic, _) in &pool.topics {
            let free = (0..).zip(&topics[topic].1).filter(|(_, is_free)| **is_free);
            free.for_each(|(index, _)| takers.give((*topic, index), shares, &mut loads));
        }
    }
    for _ in 0..MAX_PASSES {
        if pools.iter().zip(&mut shares).map(|(pool, shares)| level(pool, shares, &mut loads)).sum::<usize>() == 0 {
            break;
        }
    }
    shares
}

/// Returns how many partitions have moved.
fn level(pool: &Pool, shares: &mut Shares, loads: &mut [usize]) -> usize {
    let mut givers: BinaryHeap<_> = shares.keys().map(|member| (loads[*member], *member)).collect();
    let (mut takers, mut moved) = (Takers::new(pool, loads), 0);
    while let Some((load, giver)) = givers.pop().filter(|(load, _)| *load > takers.lowest_load() + 1) {
        if let Some(partition) = shares.get_mut(&giver).and_then(Vec::pop) {
            loads[giver] -= 1;
            givers.push((load - 1, giver));
            takers.give(partition, shares, loads);
            moved += 1;
        }
    }
    moved
}

/// A pool's members, the emptiest first.
struct Takers(BinaryHeap<Reverse<(usize, usize)>>);

impl Takers {
    fn new(pool: &Pool, loads: &[usize]) -> Self {
        Self(pool.members.iter().map(|member| Reverse((loads[*member], *member))).collect())
    }

    fn lowest_load(&self) -> usize {
        self.0.peek().map_or(0, |Reverse((load, _))| *load)
    }

    fn give(&mut self, partition: Partition, shares: &mut Shares, loads: &mut [usize]) {
        let Reverse((load, member)) = &mut *self.0.peek_mut().expect("a pool has a member");
        shares.entry(*member).or_default().push(partition);
        loads[*member] += 1;
        *load += 1;
    }
}
