//! Going through all committed offsets in small steps, between which the groups may change.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use quoll_wire::protocol::StrBytes;

use super::Groups;
use crate::ids::Offset;
use crate::metadata::{Metadata, Topic};

/// How far one group has come in one topic.
pub struct Progress {
    pub group: StrBytes,
    pub topic: Arc<Topic>,
    /// By partition, for those that have a committed offset.
    pub offsets: Vec<(i32, Offset)>,
    topic_name: StrBytes,
}

impl Groups {
    /// The first, or the one after `last`, in order of group and topic. Only topics that still exist count.
    pub fn progress_after(&self, last: Option<&Progress>, metadata: &Metadata) -> Option<Progress> {
        let first_group = last.map_or(Unbounded, |last| Included(&last.group));
        self.by_id.range::<StrBytes, _>((first_group, Unbounded)).find_map(|(id, group)| {
            let first_topic = last.filter(|last| last.group == *id).map_or(Unbounded, |it| Excluded(&it.topic_name));
            group.offsets.by_topic.range::<StrBytes, _>((first_topic, Unbounded)).find_map(|(name, partitions)| {
                let topic = metadata.topic(name)?.clone();
                // Clients commit -1 to say that they have no position.
                let current = partitions.iter().filter(|(_, it)| it.topic_id == topic.id && it.offset >= 0);
                let offsets = current.map(|(index, committed)| (*index, Offset(committed.offset))).collect();
                Some(Progress { group: id.clone(), topic, offsets, topic_name: name.clone() })
            })
        })
    }
}
