//! The records of a consumer group: two for the group, and three for each member.

use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::{BufMut, Bytes};
use quoll_wire::protocol::StrBytes;

use crate::coordination::{OWN_TAG, Record, key};
use crate::coordination::{Put, Reader};
use crate::groups::by_topic;
use crate::groups::consumer::{
    ClassicProfile, Consumer, Member, Partition, Partitions, Profile, Progress, Subscription,
};
use crate::ids::TopicId;
use crate::settings::Assignor;

const EPOCH_KEY: i16 = 3;
const PROFILE_KEY: i16 = 5;
const ASSIGNMENT_EPOCH_KEY: i16 = 6;
const TARGET_KEY: i16 = 7;
const PROGRESS_KEY: i16 = 8;
const VERSION: i16 = 0;

/// One of these stands before a struct that may be null.
const NULL: u8 = 0;
const PRESENT: u8 = 1;

const STABLE: i8 = 0;
const UNREVOKED: i8 = 1;
const UNRELEASED: i8 = 2;

pub(in crate::groups) enum Stored {
    Epoch {
        epoch: i32,
        topics_hash: i64,
        topics_version: u64,
    },
    AssignmentEpoch(i32, i64),
    Profile(StrBytes, Box<Profile>),
    Target(StrBytes, Partitions),
    Progress(StrBytes, Progress),
    /// A member's records are deleted together, so any one of the tombstones will do. The same goes for a group.
    NoMember(StrBytes),
    NoGroup,
}

fn record(kind: i16, names: &[&str], put: impl FnOnce(&mut Vec<u8>)) -> Record {
    let mut value = VERSION.to_be_bytes().to_vec();
    put(&mut value);
    Record { key: key(kind, names), value: Some(value) }
}

pub(in crate::groups) fn epoch(group: &Consumer) -> Record {
    record(EPOCH_KEY, &[&group.id], |out| {
        out.put_i32(group.epoch);
        let (hash, version) = (group.topics_hash.to_be_bytes(), group.topics_version.to_be_bytes());
        out.put_tags(&[(0, Some(&hash)), (OWN_TAG, Some(&version))]);
    })
}

pub(in crate::groups) fn assignment_epoch(group: &Consumer) -> Record {
    record(ASSIGNMENT_EPOCH_KEY, &[&group.id], |out| {
        out.put_i32(group.assignment_epoch);
        out.put_tags(&[(0, Some(&group.assigned_ms.to_be_bytes()))]);
    })
}

pub(in crate::groups) fn profile(group: &str, id: &str, Member { profile, .. }: &Member) -> Record {
    let classic = profile.classic.as_ref().map(|classic| {
        let mut out = vec![PRESENT];
        out.put_timeout(classic.session_timeout);
        out.put_list(classic.protocols.iter(), |out, (name, metadata)| {
            out.put_compact_text(Some(name));
            out.put_compact(Some(metadata));
            out.put_tags(&[]);
        });
        out.put_tags(&[]);
        out
    });
    record(PROFILE_KEY, &[group, id], |out| {
        out.put_compact_text(profile.instance_id.as_deref());
        out.put_compact_text(profile.rack_id.as_deref());
        out.put_compact_text(Some(&profile.client_id));
        out.put_compact_text(Some(&profile.client_host));
        out.put_list(profile.subscription.names.iter(), |out, name| out.put_compact_text(Some(name)));
        out.put_compact_text(Some(profile.subscription.pattern.as_deref().unwrap_or_default()));
        out.put_timeout(profile.rebalance_timeout);
        out.put_compact_text(profile.assignor.map(Assignor::name));
        out.put_tags(&[(0, Some(classic.as_deref().unwrap_or(&[NULL])))]);
    })
}

pub(in crate::groups) fn target(group: &str, id: &str, member: &Member) -> Record {
    record(TARGET_KEY, &[group, id], |out| {
        out.put_list(by_topic(member.target.iter().copied()).into_iter(), |out, (topic, indexes)| {
            out.put_slice(topic.as_bytes());
            out.put_list(indexes.into_iter(), Vec::put_i32);
            out.put_tags(&[]);
        });
        out.put_tags(&[]);
    })
}

pub(in crate::groups) fn progress(group: &str, id: &str, Member { progress, target, .. }: &Member) -> Record {
    record(PROGRESS_KEY, &[group, id], |out| {
        out.put_i32(progress.epoch);
        out.put_i32(progress.previous_epoch);
        out.put_i8(match (progress.revoking.is_empty(), progress.assigned.len() < target.len()) {
            (false, _) => UNREVOKED,
            (true, true) => UNRELEASED,
            (true, false) => STABLE,
        });
        for held in [&progress.assigned, &progress.revoking] {
            let topics = by_topic(held.iter().map(|((topic, index), epoch)| (*topic, (*index, *epoch))));
            out.put_list(topics.into_iter(), |out, (topic, partitions)| {
                let mut epochs = Vec::new();
                epochs.put_list(partitions.iter().map(|(_, epoch)| *epoch), Vec::put_i32);
                out.put_slice(topic.as_bytes());
                out.put_list(partitions.iter().map(|(index, _)| *index), Vec::put_i32);
                out.put_tags(&[(0, Some(&epochs))]);
            });
        }
        out.put_tags(&[]);
    })
}

pub(in crate::groups) fn member(group: &str, id: &str, member: &Member) -> [Record; 3] {
    [profile, target, progress].map(|record| record(group, id, member))
}

pub(in crate::groups) fn no_member(group: &str, id: &str) -> [Record; 3] {
    [PROGRESS_KEY, TARGET_KEY, PROFILE_KEY].map(|kind| Record { key: key(kind, &[group, id]), value: None })
}

pub(in crate::groups) fn group(group: &Consumer) -> impl Iterator<Item = Record> {
    let members = group.members.iter().flat_map(|(id, each)| member(&group.id, id, each));
    [epoch(group), assignment_epoch(group)].into_iter().chain(members)
}

pub(in crate::groups) fn no_group(group: &Consumer) -> impl Iterator<Item = Record> {
    let own = [ASSIGNMENT_EPOCH_KEY, EPOCH_KEY].map(|kind| Record { key: key(kind, &[&group.id]), value: None });
    group.members.keys().flat_map(|id| no_member(&group.id, id)).chain(own)
}

/// `key` is what follows the group's name.
pub(super) fn read(kind: i16, mut key: Reader<'_>, value: Option<Reader<'_>>) -> Option<Stored> {
    let Some(mut value) = value else {
        return match kind {
            EPOCH_KEY | ASSIGNMENT_EPOCH_KEY => Some(Stored::NoGroup),
            PROFILE_KEY | TARGET_KEY | PROGRESS_KEY => Some(Stored::NoMember(key.text()??)),
            _ => None,
        };
    };
    value.version(VERSION)?;
    let number = |field: Option<Reader<'_>>| field.map_or(Some(0), |mut field| field.i64());
    Some(match kind {
        EPOCH_KEY => {
            let (epoch, [hash, version]) = (value.i32()?, value.tags([0, OWN_TAG])?);
            Stored::Epoch { epoch, topics_hash: number(hash)?, topics_version: number(version)? as u64 }
        }
        ASSIGNMENT_EPOCH_KEY => {
            let (epoch, [time]) = (value.i32()?, value.tags([0])?);
            Stored::AssignmentEpoch(epoch, number(time)?)
        }
        PROFILE_KEY => Stored::Profile(key.text()??, value.profile()?.into()),
        TARGET_KEY => {
            let (target, []) = (value.partitions()?, value.tags([])?);
            Stored::Target(key.text()??, target.into_keys().collect())
        }
        PROGRESS_KEY => {
            let (epoch, previous_epoch, _state) = (value.i32()?, value.i32()?, value.take(1)?);
            let (assigned, revoking, []) = (value.partitions()?, value.partitions()?, value.tags([])?);
            Stored::Progress(key.text()??, Progress { epoch, previous_epoch, assigned, revoking })
        }
        _ => return None,
    })
}

impl Stored {
    pub(in crate::groups) fn is_tombstone(&self) -> bool {
        matches!(self, Self::NoMember(_) | Self::NoGroup)
    }

    /// Each record stands alone, since compaction may have taken any of those before it.
    pub(in crate::groups) fn apply(self, group: &mut Consumer) {
        match self {
            Self::Epoch { epoch, topics_hash, topics_version } => {
                (group.epoch, group.topics_hash, group.topics_version) = (epoch, topics_hash, topics_version);
            }
            Self::AssignmentEpoch(epoch, time) => (group.assignment_epoch, group.assigned_ms) = (epoch, time),
            Self::Profile(id, profile) => group.members.entry(id).or_default().profile = *profile,
            Self::Target(id, target) => group.members.entry(id).or_default().target = target,
            Self::Progress(id, progress) => group.members.entry(id).or_default().progress = progress,
            Self::NoMember(id) => drop(group.members.remove(&id)),
            Self::NoGroup => {}
        }
    }
}

impl Reader<'_> {
    fn profile(mut self) -> Option<Profile> {
        Some(Profile {
            instance_id: self.compact_text()?,
            rack_id: self.compact_text()?,
            client_id: self.compact_text()??,
            client_host: self.compact_text()??,
            subscription: Rc::new(Subscription {
                names: self.list(|reader| reader.compact_text()?)?,
                pattern: self.compact_text()?.filter(|pattern| !pattern.is_empty()),
            }),
            rebalance_timeout: self.timeout()?,
            assignor: self.compact_text()?.and_then(|name| Assignor::named(&name)),
            classic: match self.tags([0])? {
                [Some(Reader([PRESENT, field @ ..]))] => Some(Reader(field).classic_profile()?),
                _ => None,
            },
        })
    }

    fn classic_profile(mut self) -> Option<ClassicProfile> {
        let protocol = |reader: &mut Self| {
            let (name, metadata, []) = (reader.compact_text()??, reader.compact()??, reader.tags([])?);
            Some((name, Bytes::copy_from_slice(metadata)))
        };
        Some(ClassicProfile { session_timeout: self.timeout()?, protocols: self.list(protocol)? })
    }

    /// Each with its epoch, or else zero.
    fn partitions(&mut self) -> Option<BTreeMap<Partition, i32>> {
        let topics: Vec<_> = self.list(|reader| {
            let topic = TopicId::from_slice(reader.take(16)?).ok()?;
            let (indexes, [epochs]): (Vec<_>, _) = (reader.list(Reader::i32)?, reader.tags([0])?);
            let epochs = epochs.map_or(Some(Vec::new()), |mut field| field.list(Reader::i32))?;
            Some(
                indexes
                    .into_iter()
                    .map(move |index| (topic, index))
                    .zip(epochs.into_iter().chain(std::iter::repeat(0))),
            )
        })?;
        Some(topics.into_iter().flatten().collect())
    }
}
