//! What members subscribe to, and the topics that this comes to. Members that ask for the same share one entry.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use quoll_wire::protocol::StrBytes;
use siphasher::sip::SipHasher13;

use super::assignors::Pool;
use crate::access::{Kind, Operation, Requester};
use crate::coordination::Pattern;
use crate::ids::{GroupId, TopicId};
use crate::metadata::Metadata;

/// What a name or a match costs in memory, beyond its text.
const ENTRY_BYTES: usize = 64;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::groups) struct Subscription {
    pub(in crate::groups) names: BTreeSet<StrBytes>,
    pub(in crate::groups) pattern: Option<StrBytes>,
}

#[derive(Default)]
pub(super) struct Matches {
    topics: BTreeSet<TopicId>,
    topics_version: u64,
    /// The pattern finds only what this member may describe. It is not stored, but learned from a heartbeat.
    subscriber: Option<(StrBytes, Arc<Requester>)>,
    acls_version: u64,
    /// The pattern has been tried on the topics that were created before this Raft group.
    tried_up_to: GroupId,
}

#[derive(Default)]
pub(super) struct Subscriptions {
    all: BTreeMap<Rc<Subscription>, Matches>,
    bytes: usize,
}

impl Subscription {
    /// In a record.
    pub(super) fn bytes(&self) -> usize {
        self.names.iter().chain(&self.pattern).map(|text| text.len() + 2).sum()
    }
}

impl Matches {
    fn start_afresh(&mut self) {
        *self = Self { subscriber: self.subscriber.take(), ..Self::default() };
    }

    /// Returns `false` if the pattern is so slow that it has to go on another time.
    pub(super) fn update(&mut self, subscription: &Subscription, metadata: &Metadata) -> bool {
        let acls = &metadata.access.acls;
        if subscription.pattern.is_some() && self.acls_version != acls.version() {
            self.start_afresh();
            self.acls_version = acls.version();
        }
        if self.topics_version == metadata.topics_version() {
            return true;
        }
        self.topics.retain(|id| metadata.topics.contains_key(id));
        self.topics.extend(subscription.names.iter().filter_map(|name| Some(metadata.topic(name)?.id)));
        if let Some(Ok(mut pattern)) = subscription.pattern.as_deref().map(Pattern::compile) {
            let by_age = metadata.topics.values().filter_map(|topic| Some((topic.partitions.first()?.group, topic)));
            for (group, topic) in BTreeMap::from_iter(by_age.filter(|(group, _)| *group >= self.tried_up_to)) {
                if pattern.is_spent() {
                    self.tried_up_to = group;
                    return false;
                }
                let may_know = |(_, who): &(_, Arc<Requester>)| {
                    who.operations(acls, Kind::Topic, &topic.name).has(Operation::Describe)
                };
                let is_found = pattern.matches(&topic.name) && self.subscriber.as_ref().is_none_or(may_know);
                self.topics.extend(is_found.then_some(topic.id));
            }
        }
        (self.topics_version, self.tried_up_to) = (metadata.topics_version(), metadata.next_group());
        true
    }

    pub(super) fn partition_count(&self, metadata: &Metadata) -> usize {
        self.topics.iter().map(|id| partition_count(metadata, id)).sum()
    }

    pub(super) fn bytes(&self, subscription: &Subscription) -> usize {
        ENTRY_BYTES * (subscription.names.len() + self.topics.len())
    }
}

fn partition_count(metadata: &Metadata, id: &TopicId) -> usize {
    metadata.topics.get(id).map_or(0, |topic| topic.partitions.len())
}

impl Subscriptions {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn has(&self, subscription: &Subscription) -> bool {
        self.all.contains_key(subscription)
    }

    pub(super) fn pattern_count(&self) -> usize {
        self.all.keys().filter(|subscription| subscription.pattern.is_some()).count()
    }

    /// The one copy of this subscription.
    pub(super) fn share(&mut self, subscription: Rc<Subscription>, matches: Option<Matches>) -> Rc<Subscription> {
        if let Some((shared, _)) = self.all.get_key_value(&subscription) {
            return shared.clone();
        }
        let matches = matches.unwrap_or_default();
        self.bytes += matches.bytes(&subscription);
        self.all.insert(subscription.clone(), matches);
        subscription
    }

    /// A pattern goes by the rights of one of its members, for as long as that one `still_subscribes`. Returns whether
    /// they are other rights from now on.
    pub(super) fn attribute(
        &mut self,
        subscription: &Subscription,
        (member, requester): (&StrBytes, &Arc<Requester>),
        still_subscribes: impl FnOnce(&StrBytes) -> bool,
    ) -> bool {
        let Some(matches) = subscription.pattern.as_ref().and_then(|_| self.all.get_mut(subscription)) else {
            return false;
        };
        if matches.subscriber.as_ref().is_some_and(|(other, _)| other != member && still_subscribes(other)) {
            return false;
        }
        let old = matches.subscriber.replace((member.clone(), requester.clone()));
        let has_changed = old.is_none_or(|(_, old)| old != *requester);
        if has_changed {
            self.bytes -= ENTRY_BYTES * matches.topics.len();
            matches.start_afresh();
        }
        has_changed
    }

    pub(super) fn has_unattributed_pattern(&self) -> bool {
        self.all.iter().any(|(subscription, matches)| subscription.pattern.is_some() && matches.subscriber.is_none())
    }

    /// Takes a member's copy back, and forgets the subscription if ours is the only other one.
    pub(super) fn release(&mut self, subscription: Rc<Subscription>) {
        if Rc::strong_count(&subscription) == 2 {
            self.bytes -= self.all.remove(&subscription).map_or(0, |matches| matches.bytes(&subscription));
        }
    }

    /// Brings the matches up to date. The methods below need it to succeed.
    pub(super) fn refresh(&mut self, metadata: &Metadata) -> bool {
        let is_complete = self.all.iter_mut().all(|(subscription, matches)| matches.update(subscription, metadata));
        self.bytes = self.all.iter().map(|(subscription, matches)| matches.bytes(subscription)).sum();
        is_complete
    }

    pub(super) fn names(&self, metadata: &Metadata) -> BTreeSet<StrBytes> {
        self.topics().into_iter().filter_map(|id| Some(metadata.topics.get(id)?.name.clone().into())).collect()
    }

    /// Zero for no topics.
    pub(super) fn hash(&self, metadata: &Metadata) -> i64 {
        let hash = |id: &TopicId| SipHasher13::new_with_keys(partition_count(metadata, id) as u64, 0).hash(id.as_ref());
        self.topics().into_iter().map(hash).fold(0, u64::wrapping_add) as i64
    }

    /// `members` has each member's shared subscription, and the pools know a member by its place there.
    pub(super) fn pools<'a>(
        &self,
        metadata: &Metadata,
        members: impl Iterator<Item = &'a Rc<Subscription>>,
    ) -> Vec<Pool> {
        let places: BTreeMap<_, _> = self.all.keys().map(Rc::as_ptr).zip(0..).collect();
        let mut subscribers = vec![Vec::new(); self.all.len()];
        members.enumerate().for_each(|(member, it)| subscribers[places[&Rc::as_ptr(it)]].push(member));
        let mut wanted_by = BTreeMap::<TopicId, Vec<usize>>::new();
        for (place, matches) in self.all.values().enumerate() {
            matches.topics.iter().for_each(|id| wanted_by.entry(*id).or_default().push(place));
        }
        let mut alike = BTreeMap::<Vec<usize>, Vec<_>>::new();
        for (id, places) in wanted_by {
            alike.entry(places).or_default().push((id, partition_count(metadata, &id)));
        }
        let pool = |(places, topics): (Vec<usize>, _)| {
            let mut members: Vec<usize> = places.into_iter().flat_map(|place| &subscribers[place]).copied().collect();
            members.sort_unstable();
            Pool { topics, members }
        };
        alike.into_iter().map(pool).collect()
    }

    fn topics(&self) -> BTreeSet<&TopicId> {
        self.all.values().flat_map(|matches| &matches.topics).collect()
    }
}
