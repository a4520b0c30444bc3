//! The subscriptions and assignments that classic members of type `consumer` pass through the coordinator.

use std::collections::BTreeSet;

use bytes::{BufMut, Bytes};
use quoll_wire::protocol::StrBytes;

use crate::coordination::{Put, Reader};
use crate::groups::by_topic;
use crate::groups::consumer::{Partition, Partitions};
use crate::metadata::{Metadata, Topic};

/// Anything larger counts as malformed, since reading it would hold the shard up.
const MAX_BYTES: usize = 4 << 20;
const FIRST_VERSION_WITH_OWNED: i16 = 1;
const FIRST_VERSION_WITH_RACK: i16 = 3;
const NEWEST_VERSION: i16 = 3;

type Named = Vec<(StrBytes, Vec<i32>)>;

#[derive(Default)]
pub(in crate::groups) struct Subscribed {
    pub(in crate::groups) topics: BTreeSet<StrBytes>,
    pub(in crate::groups) owned: Named,
    pub(in crate::groups) rack_id: Option<StrBytes>,
}

fn open(bytes: &[u8]) -> Option<(i16, Reader<'_>)> {
    let mut reader = Reader((bytes.len() <= MAX_BYTES).then_some(bytes)?);
    Some((reader.i16().filter(|version| *version >= 0)?, reader))
}

fn read_topics(reader: &mut Reader<'_>) -> Option<BTreeSet<StrBytes>> {
    (0..reader.i32()?).map(|_| reader.text()?).collect()
}

fn read_named(reader: &mut Reader<'_>) -> Option<Named> {
    let count = reader.i32()?;
    let mut topic = || Some((reader.text()??, (0..reader.i32()?).map(|_| reader.i32()).collect::<Option<_>>()?));
    (0..count).map(|_| topic()).collect()
}

fn read_user_data<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let len = reader.i32()?;
    reader.take(len.max(0) as usize)
}

/// All versions of a subscription start alike.
pub(in crate::groups) fn topics(subscription: &[u8]) -> Option<BTreeSet<StrBytes>> {
    read_topics(&mut open(subscription)?.1)
}

pub(in crate::groups) fn subscription(bytes: &[u8]) -> Option<Subscribed> {
    let (version, mut reader) = open(bytes)?;
    let mut subscribed = Subscribed { topics: read_topics(&mut reader)?, ..Subscribed::default() };
    read_user_data(&mut reader)?;
    if version >= FIRST_VERSION_WITH_OWNED {
        subscribed.owned = read_named(&mut reader)?;
    }
    if version >= FIRST_VERSION_WITH_RACK {
        let _generation = reader.i32()?;
        subscribed.rack_id = reader.text()?.filter(|rack| !rack.is_empty());
    }
    Some(subscribed)
}

/// `None` also if it has user data, which a consumer group would lose.
pub(in crate::groups) fn plain_assignment(bytes: &[u8]) -> Option<Named> {
    if bytes.is_empty() {
        return Some(Named::new());
    }
    let (_, mut reader) = open(bytes)?;
    let named = read_named(&mut reader)?;
    read_user_data(&mut reader)?.is_empty().then_some(named)
}

/// In the version of the member's subscription.
pub(in crate::groups) fn assignment<'a>(
    subscription: &[u8],
    partitions: impl Iterator<Item = &'a Partition>,
    metadata: &Metadata,
) -> Bytes {
    let (mut out, topics) = (Vec::new(), by_name(partitions, metadata));
    out.put_i16(open(subscription).map_or(0, |(version, _)| version.min(NEWEST_VERSION)));
    out.put_i32(topics.len() as i32);
    for (topic, indexes) in topics {
        out.put_text(Some(&topic.name));
        out.put_i32(indexes.len() as i32);
        indexes.into_iter().for_each(|index| out.put_i32(index));
    }
    let no_user_data = -1;
    out.put_i32(no_user_data);
    out.into()
}

/// Without those that do not exist.
pub(in crate::groups) fn find(named: &Named, metadata: &Metadata) -> Partitions {
    let mut found = Partitions::new();
    for (topic, indexes) in named.iter().filter_map(|(name, indexes)| Some((metadata.topic(name)?, indexes))) {
        let existing = indexes.iter().filter(|index| (**index as usize) < topic.partitions.len());
        found.extend(existing.map(|index| (topic.id, *index)));
    }
    found
}

/// Without the topics that have been deleted.
pub(in crate::groups) fn by_name<'a, 'm>(
    partitions: impl Iterator<Item = &'a Partition>,
    metadata: &'m Metadata,
) -> Vec<(&'m Topic, Vec<i32>)> {
    let topics = by_topic(partitions.copied()).into_iter();
    topics.filter_map(|(id, indexes)| Some((&**metadata.topics.get(&id)?, indexes))).collect()
}
