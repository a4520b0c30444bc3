//! Plans where replicas should go, to empty some brokers or to even all of them out.
//!
//! It counts replicas, not bytes. Evening out each topic comes close, since a topic's partitions tend to be alike.

use std::collections::BTreeMap;

pub struct Broker {
    pub rack: Option<String>,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It may be given replicas.
    Open,
    /// It keeps what it has, and gets no more.
    Closed,
    Leaving,
}

pub type Brokers = BTreeMap<i32, Broker>;
/// By topic and partition, the brokers that hold it, with the preferred leader first.
pub type Layout = Vec<Vec<Vec<i32>>>;

/// A partition that has more replicas than there are brokers left to take them.
#[derive(Debug, PartialEq, Eq)]
pub struct Unplaceable {
    pub topic: usize,
}

/// Replicas or leads on each broker.
#[derive(Default)]
struct Counts(BTreeMap<i32, i64>);

/// A topic's counts matter more than the cluster's.
struct Loads<'a> {
    in_topic: Counts,
    in_all: &'a mut Counts,
}

/// Moves only the replicas of leaving brokers.
pub fn evacuate(brokers: &Brokers, layout: &mut Layout) -> Result<(), Unplaceable> {
    let mut in_all = Counts::of(layout.iter().flatten().flatten());
    for (topic, partitions) in layout.iter_mut().enumerate() {
        let mut loads = Loads { in_topic: Counts::of(partitions.iter().flatten()), in_all: &mut in_all };
        for replicas in partitions {
            while let Some(rank) = replicas.iter().position(|id| has_role(brokers, *id, Role::Leaving)) {
                let to = best_place(brokers, &loads, replicas, rank).ok_or(Unplaceable { topic })?;
                loads.shift(std::mem::replace(&mut replicas[rank], to), to);
            }
        }
    }
    Ok(())
}

/// Spreads replicas over racks, then over the open brokers, and then does the same for the preferred leaders.
pub fn even_out(brokers: &Brokers, layout: &mut Layout) {
    // Each step lowers a sum of squares, and raises none that matters more, so these end.
    while spread_replicas(brokers, layout) {}
    while spread_leads(brokers, layout) {}
}

fn spread_replicas(brokers: &Brokers, layout: &mut Layout) -> bool {
    let (mut in_all, mut has_changed) = (Counts::of(layout.iter().flatten().flatten()), false);
    for partitions in layout {
        let mut loads = Loads { in_topic: Counts::of(partitions.iter().flatten()), in_all: &mut in_all };
        for replicas in partitions {
            for rank in (0..replicas.len()).rev() {
                let from = replicas[rank];
                let cost = |id, own| (rack_mates(brokers, replicas, rank, id), loads.without(id, own));
                let better = best_place(brokers, &loads, replicas, rank).filter(|to| cost(*to, 0) < cost(from, 1));
                if let Some(to) = better.filter(|_| has_role(brokers, from, Role::Open)) {
                    loads.shift(from, to);
                    (replicas[rank], has_changed) = (to, true);
                }
            }
        }
    }
    has_changed
}

fn spread_leads(brokers: &Brokers, layout: &mut Layout) -> bool {
    let leads = |partitions: &[Vec<i32>]| Vec::from_iter(partitions.iter().filter_map(|ids| ids.first().copied()));
    let (mut in_all, mut has_changed) = (Counts::of(layout.iter().flatten().filter_map(|ids| ids.first())), false);
    for partitions in layout {
        let mut loads = Loads { in_topic: Counts::of(&leads(partitions)), in_all: &mut in_all };
        for replicas in partitions {
            let others = (1..replicas.len()).filter(|rank| has_role(brokers, replicas[*rank], Role::Open));
            let best = others.min_by_key(|rank| loads.without(replicas[*rank], 0));
            if let Some(rank) = best.filter(|rank| loads.without(replicas[*rank], 0) < loads.without(replicas[0], 1)) {
                loads.shift(replicas[0], replicas[rank]);
                replicas.swap(0, rank);
                has_changed = true;
            }
        }
    }
    has_changed
}

/// For the replica of this rank, apart from where it is.
fn best_place(brokers: &Brokers, loads: &Loads<'_>, replicas: &[i32], rank: usize) -> Option<i32> {
    let open = brokers.iter().filter(|(id, broker)| broker.role == Role::Open && !replicas.contains(id));
    open.map(|(id, _)| *id).min_by_key(|id| (rack_mates(brokers, replicas, rank, *id), loads.without(*id, 0)))
}

/// How many replicas that stay, apart from that of this rank, are in the rack of broker `id`.
fn rack_mates(brokers: &Brokers, replicas: &[i32], rank: usize, id: i32) -> usize {
    let rack = |id| brokers.get(&id).map(|broker| &broker.rack);
    let stays = |&(place, other): &(usize, &i32)| place != rank && !has_role(brokers, *other, Role::Leaving);
    replicas.iter().enumerate().filter(stays).filter(|(_, other)| rack(**other) == rack(id)).count()
}

fn has_role(brokers: &Brokers, id: i32, role: Role) -> bool {
    brokers.get(&id).is_some_and(|broker| broker.role == role)
}

impl Counts {
    fn of<'a>(ids: impl IntoIterator<Item = &'a i32>) -> Self {
        let mut counts = Self::default();
        ids.into_iter().for_each(|id| *counts.0.entry(*id).or_default() += 1);
        counts
    }
}

impl Loads<'_> {
    fn without(&self, id: i32, own: i64) -> [i64; 2] {
        [&self.in_topic, &*self.in_all].map(|counts| counts.0.get(&id).unwrap_or(&0) - own)
    }

    fn shift(&mut self, from: i32, to: i32) {
        for Counts(counts) in [&mut self.in_topic, &mut *self.in_all] {
            *counts.entry(from).or_default() -= 1;
            *counts.entry(to).or_default() += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::Role::{Closed, Leaving, Open};
    use super::*;

    fn brokers(roles: &[Role], racks: i32) -> Brokers {
        (1..).zip(roles).map(|(id, role)| (id, Broker { rack: Some((id % racks).to_string()), role: *role })).collect()
    }

    /// With factor 3, on brokers 1 to 3.
    fn layout(partition_counts: &[usize]) -> Layout {
        partition_counts.iter().map(|count| vec![vec![1, 2, 3]; *count]).collect()
    }

    fn spread<'a>(brokers: &Brokers, ids: impl IntoIterator<Item = &'a i32>) -> i64 {
        let counts = Counts::of(ids);
        let each = || brokers.keys().map(|id| counts.0.get(id).copied().unwrap_or(0));
        each().max().unwrap() - each().min().unwrap()
    }

    #[test]
    fn new_brokers_get_their_share_of_each_topic_and_of_the_leads() {
        let (brokers, mut layout) = (brokers(&[Open; 5], 1), layout(&[50, 1, 1, 1, 1, 7, 12]));
        even_out(&brokers, &mut layout);
        assert!(layout.iter().all(|topic| spread(&brokers, topic.iter().flatten()) <= 1));
        assert!(spread(&brokers, layout.iter().flatten().flatten()) <= 1);
        assert!(spread(&brokers, layout.iter().flatten().map(|replicas| &replicas[0])) <= 1);
        assert!(layout.iter().flatten().all(|replicas| BTreeSet::from_iter(replicas).len() == 3));

        let even = layout.clone();
        even_out(&brokers, &mut layout);
        assert_eq!(layout, even);
    }

    #[test]
    fn racks_count_for_more_than_numbers() {
        let (brokers, mut layout) = (brokers(&[Open; 5], 3), vec![vec![vec![1, 4, 2]; 12]]);
        even_out(&brokers, &mut layout);
        assert!(layout[0].iter().all(|replicas| BTreeSet::from_iter(replicas.iter().map(|id| id % 3)).len() == 3));
        assert_eq!(Counts::of(layout[0].iter().flatten()).0, [(1, 6), (2, 6), (3, 12), (4, 6), (5, 6)].into());
    }

    #[test]
    fn only_the_leaving_lose_replicas_and_only_the_open_get_them() {
        let mut layout = layout(&[4]);
        evacuate(&brokers(&[Leaving, Closed, Open, Open, Closed, Open], 1), &mut layout).unwrap();
        assert_eq!(layout[0], [[4, 2, 3], [6, 2, 3], [4, 2, 3], [6, 2, 3]]);
    }

    #[test]
    fn a_factor_beyond_the_brokers_that_stay_is_refused() {
        let mut layout = vec![vec![vec![1]], vec![vec![1, 2, 3]]];
        assert_eq!(evacuate(&brokers(&[Leaving, Open, Open, Closed], 1), &mut layout), Err(Unplaceable { topic: 1 }));
    }
}
