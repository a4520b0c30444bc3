//! The groups of one partition of `__consumer_offsets`: their members, and their committed offsets.
//!
//! A request changes the state at once, and leaves in its [`Turn`] the records that say so. The state thus runs ahead
//! of the log. Its driver must hold every answer until all records so far are committed, and must throw the state away
//! if they may not be. Replaying the records gives the state back, apart from a classic rebalance that was under way.

mod admin;
mod classic;
mod consumer;
mod members;
mod offsets;
mod pending;
mod progress;
mod records;
mod requests;
#[cfg(test)]
mod tests;
mod transactional;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use quoll_wire::ResponseError;
use quoll_wire::messages::{JoinGroupResponse, SyncGroupResponse};
use quoll_wire::protocol::StrBytes;

pub use self::classic::Joiner;
use self::members::Members;
use self::offsets::Offsets;
pub use self::offsets::{Committed, TopicOffsets};
pub use self::progress::Progress;
use self::records::Stored;
use crate::coordination::{MAX_TEXT_BYTES, Record, copy, millis};
use crate::ids::TopicId;
use crate::metadata::Metadata;
use crate::settings::GroupSettings;

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// What a group costs in memory, beyond its name, members and offsets.
const GROUP_BYTES: usize = 1024;
/// What a member costs, beyond its texts and bytes.
const MEMBER_BYTES: usize = 1024;
/// Bounds the records of a group's members, and the answers that describe them.
const MAX_GROUP_BYTES: usize = 32 << 20;
/// A classic join, and an assignment, look at every member.
const MAX_MEMBERS: usize = 5000;
/// Of an instance, a rack, a protocol and their like. A longer client id is cut short.
const MAX_NAME_BYTES: usize = 4096;
/// The protocol type of members that consume topics.
const CONSUMER_TYPE: &str = "consumer";

/// Stands for a request whose answer may have to wait for other members.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Joined(JoinGroupResponse),
    Synced(SyncGroupResponse),
}

/// What the groups are told of the world for one step, and what comes of that step.
pub struct Turn<'a> {
    pub settings: &'a GroupSettings,
    pub metadata: &'a Metadata,
    /// On a clock that never jumps.
    pub now: Duration,
    pub wall_clock_ms: i64,
    /// How much more memory the groups may take.
    pub room_bytes: usize,
    pub records: Vec<Record>,
    /// Each ticket is answered exactly once, in its own turn or a later one.
    pub answers: Vec<(Ticket, Answer)>,
}

#[derive(Default)]
pub struct Groups {
    by_id: BTreeMap<StrBytes, Group>,
    /// No later than each group's first deadline. A heartbeat only puts a deadline off, so it need not touch this.
    alarms: BTreeSet<(Duration, StrBytes)>,
    /// The groups that each producer's open transaction has offsets for.
    by_producer: BTreeMap<i64, BTreeSet<StrBytes>>,
    bytes: usize,
}

/// Offsets belong to the group, whichever protocol its members speak.
struct Group {
    id: StrBytes,
    members: Members,
    offsets: Offsets,
    alarm: Option<Duration>,
    /// Its part of [`Groups::bytes`], without the offsets.
    counted_bytes: usize,
}

impl Groups {
    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes in one record of the log. `None` if it is of a kind or version that this release does not write.
    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Option<()> {
        let (id, stored) = records::read(key, value)?;
        let group = self.by_id.entry(id.clone()).or_insert_with(|| Group::new(id.clone()));
        match stored {
            Stored::Offset(topic, partition, Some(committed)) => group.offsets.insert(&topic, partition, committed),
            Stored::Offset(topic, partition, None) => drop(group.offsets.remove(&topic, partition)),
            Stored::Members(Some(classic)) => group.members = Members::Classic(*classic),
            Stored::Members(None) if matches!(group.members, Members::Classic(_)) => group.members = Members::none(&id),
            Stored::Members(None) => {}
            Stored::Consumer(stored) => group.members.replay(&id, stored),
        }
        // Whatever compaction has left of a deleted group comes to this.
        if group.offsets.is_empty() && !group.members.have_records() {
            self.by_id.remove(&id);
        }
        Some(())
    }

    /// Ends the replay. Each member gets a whole session in which to find this coordinator.
    pub fn resume(&mut self, now: Duration, settings: &GroupSettings) {
        for id in self.ids() {
            self.change(&id, |group| group.members.resume(now, settings));
        }
        self.bytes = self.by_id.values().map(|group| group.counted_bytes + group.offsets.bytes()).sum();
    }

    /// When [`Self::wake`] is next due.
    pub fn alarm(&self) -> Option<Duration> {
        self.alarms.first().map(|(due, _)| *due)
    }

    /// Acts on the deadlines that have passed.
    pub fn wake(&mut self, turn: &mut Turn<'_>) {
        let due: Vec<_> = self.alarms.iter().take_while(|(due, _)| *due <= turn.now).cloned().collect();
        for (_, id) in due {
            self.change(&id, |group| {
                group.members.wake(turn);
                group.members.downgrade_if_due(turn);
            });
        }
    }

    fn members(&self, id: &StrBytes) -> Option<&Members> {
        self.by_id.get(id).map(|group| &group.members)
    }

    fn ids(&self) -> Vec<StrBytes> {
        self.by_id.keys().cloned().collect()
    }

    /// Returns how much memory a new group of this name would take, or zero if it exists.
    fn cost_of(&self, id: &StrBytes) -> usize {
        if self.by_id.contains_key(id) { 0 } else { GROUP_BYTES + id.len() }
    }

    fn create_if_missing(&mut self, id: &StrBytes) {
        if !self.by_id.contains_key(id) {
            let group = Group::new(copy(id));
            self.bytes += group.counted_bytes;
            self.by_id.insert(group.id.clone(), group);
        }
    }

    /// The way to a group's members, which keeps its alarm and its size up to date.
    fn change<T>(&mut self, id: &StrBytes, change: impl FnOnce(&mut Group) -> T) -> Option<T> {
        let group = self.by_id.get_mut(id)?;
        let output = change(group);
        let (alarm, bytes) = (group.members.alarm(), GROUP_BYTES + id.len() + group.members.bytes());
        if alarm != group.alarm {
            std::mem::replace(&mut group.alarm, alarm).inspect(|old| _ = self.alarms.remove(&(*old, group.id.clone())));
            self.alarms.extend(alarm.map(|alarm| (alarm, group.id.clone())));
        }
        self.bytes = (self.bytes + bytes).saturating_sub(std::mem::replace(&mut group.counted_bytes, bytes));
        Some(output)
    }

    /// The same for its offsets.
    fn change_offsets<T>(&mut self, id: &StrBytes, change: impl FnOnce(&mut Group) -> T) -> Option<T> {
        let group = self.by_id.get_mut(id)?;
        let before = group.offsets.bytes();
        let output = change(group);
        // Nothing is counted until the replay ends.
        self.bytes = (self.bytes + group.offsets.bytes()).saturating_sub(before);
        Some(output)
    }

    fn remove(&mut self, turn: &mut Turn<'_>, id: &StrBytes) {
        self.change_offsets(id, |group| group.offsets.delete_all_where(turn, |_| true));
        self.change(id, |group| group.members.replace(turn, Members::none(id)));
        self.bytes -= self.by_id.remove(id).map_or(0, |group| group.counted_bytes);
    }
}

impl Group {
    fn new(id: StrBytes) -> Self {
        let (members, offsets) = (Members::none(&id), Offsets::new(id.clone()));
        Self { counted_bytes: GROUP_BYTES + id.len(), id, members, offsets, alarm: None }
    }
}

fn by_topic<T>(items: impl Iterator<Item = (TopicId, T)>) -> BTreeMap<TopicId, Vec<T>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    items.for_each(|(topic, item)| topics.entry(topic).or_default().push(item));
    topics
}

/// Zero for no error.
pub fn code_of(outcome: Result<(), ResponseError>) -> i16 {
    outcome.err().map_or(0, |error| error.code())
}
