//! Listing, describing and deleting groups, and clearing up after them.

use quoll_wire::ResponseError::{self, GroupIdNotFound, NonEmptyGroup};
use quoll_wire::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use quoll_wire::messages::list_groups_response::ListedGroup;
use quoll_wire::protocol::StrBytes;

use super::classic::{Member, State};
use super::{Committed, Group, Groups, Turn};
use crate::metadata::Metadata;

impl Groups {
    pub fn list(&self) -> Vec<ListedGroup> {
        let listed = |group: &Group| {
            ListedGroup::default()
                .with_group_id(group.id.clone().into())
                .with_protocol_type(group.members.protocol_type.clone())
                .with_group_state(group.members.state.name().into())
                .with_group_type("classic".into())
        };
        self.by_id.values().map(listed).collect()
    }

    pub fn describe(&self, id: &StrBytes) -> Result<DescribedGroup, ResponseError> {
        let group = &self.by_id.get(id).ok_or(GroupIdNotFound)?.members;
        let protocol = group.protocol.as_ref().filter(|_| group.state == State::Stable);
        let describe = |(id, member): (&StrBytes, &Member)| {
            DescribedGroupMember::default()
                .with_member_id(id.clone())
                .with_group_instance_id(member.instance_id.clone())
                .with_client_id(member.client_id.clone())
                .with_client_host(member.client_host.clone())
                .with_member_metadata(member.metadata(protocol))
                .with_member_assignment(member.assignment.clone())
        };
        Ok(DescribedGroup::default()
            .with_group_state(group.state.name().into())
            .with_protocol_type(group.protocol_type.clone())
            .with_protocol_data(protocol.cloned().unwrap_or_default())
            .with_members(group.members.iter().map(describe).collect()))
    }

    pub fn delete(&mut self, turn: &mut Turn<'_>, id: &StrBytes) -> Result<(), ResponseError> {
        if self.by_id.get(id).ok_or(GroupIdNotFound)?.members.state != State::Empty {
            return Err(NonEmptyGroup);
        }
        self.remove(turn, id);
        Ok(())
    }

    /// Deletes the offsets that have been kept for long enough, and then the groups that have nothing left.
    pub fn expire(&mut self, turn: &mut Turn<'_>) {
        for id in self.ids() {
            if self.change_offsets(&id, |group| group.expire(turn)) == Some(true) {
                self.remove(turn, &id);
            }
        }
    }

    /// Whether the metadata has every topic that has offsets here. If not, it may just be out of date.
    pub fn has_only_topics_of(&self, metadata: &Metadata) -> bool {
        self.by_id.values().all(|group| group.offsets.has_only_topics_of(metadata))
    }

    /// The metadata must be no older than any with which an offset was committed.
    pub fn forget_deleted_topics(&mut self, turn: &mut Turn<'_>) {
        let metadata = turn.metadata;
        let affected = self.by_id.values().filter(|group| !group.offsets.has_only_topics_of(metadata));
        for id in affected.map(|group| group.id.clone()).collect::<Vec<_>>() {
            let is_gone = |_: &StrBytes, committed: &Committed| !metadata.topics.contains_key(&committed.topic_id);
            self.change_offsets(&id, |group| group.offsets.delete_where(turn, is_gone));
        }
    }
}

impl Group {
    /// Returns whether nothing is left of it.
    fn expire(&mut self, turn: &mut Turn<'_>) -> bool {
        let (now_ms, retention_ms, members) = (turn.wall_clock_ms, turn.settings.offsets_retention_ms, &self.members);
        let (in_use, emptied_ms) = match members.state {
            State::Empty => (Some(Default::default()), members.changed_ms),
            State::Stable => (members.subscribed_topics(), -1),
            State::PreparingRebalance | State::CompletingRebalance => (None, -1),
        };
        let Some(in_use) = in_use else { return false };
        self.offsets.delete_where(turn, |topic, committed| {
            let usual_end_ms = committed.committed_ms.max(emptied_ms).saturating_add(retention_ms);
            !in_use.contains(topic) && committed.expires_ms.unwrap_or(usual_end_ms) <= now_ms
        });
        self.offsets.is_empty() && members.first_deadline().is_none()
    }
}
