//! Listing, describing and deleting groups, and clearing up after them.

use quoll_wire::ResponseError::{self, GroupIdNotFound, NonEmptyGroup};
use quoll_wire::messages::consumer_group_describe_response;
use quoll_wire::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use quoll_wire::messages::list_groups_response::ListedGroup;
use quoll_wire::protocol::StrBytes;

use super::classic::{Member, State};
use super::{CONSUMER_TYPE, Committed, Group, Groups, Members, Turn};
use crate::metadata::Metadata;

impl Groups {
    pub fn list(&self) -> Vec<ListedGroup> {
        let listed = |group: &Group| {
            let (group_type, protocol_type, state) = match &group.members {
                Members::Classic(group) => ("classic", group.protocol_type.clone(), group.state.name()),
                Members::Consumer(group) => ("consumer", CONSUMER_TYPE.into(), group.state()),
            };
            ListedGroup::default()
                .with_group_id(group.id.clone().into())
                .with_protocol_type(protocol_type)
                .with_group_state(state.into())
                .with_group_type(group_type.into())
        };
        self.by_id.values().map(listed).collect()
    }

    pub fn describe(&self, id: &StrBytes) -> Result<DescribedGroup, ResponseError> {
        let Some(Members::Classic(group)) = self.members(id) else { return Err(GroupIdNotFound) };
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

    pub fn describe_consumer_group(
        &self,
        turn: &Turn<'_>,
        id: &StrBytes,
    ) -> Result<consumer_group_describe_response::DescribedGroup, ResponseError> {
        let Some(Members::Consumer(group)) = self.members(id) else { return Err(GroupIdNotFound) };
        Ok(group.describe(turn))
    }

    pub fn delete(&mut self, turn: &mut Turn<'_>, id: &StrBytes) -> Result<(), ResponseError> {
        if !self.members(id).ok_or(GroupIdNotFound)?.is_empty() {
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
            let is_gone = |committed: &Committed| !metadata.topics.contains_key(&committed.topic_id);
            self.change_offsets(&id, |group| group.offsets.delete_all_where(turn, is_gone));
        }
    }
}

impl Group {
    /// Returns whether nothing is left of it.
    fn expire(&mut self, turn: &mut Turn<'_>) -> bool {
        if matches!(&self.members, Members::Classic(group) if !matches!(group.state, State::Empty | State::Stable)) {
            return false;
        }
        let Some(in_use) = self.members.subscribed_topics(turn.metadata) else { return false };
        let (now_ms, retention_ms) = (turn.wall_clock_ms, turn.settings.offsets_retention_ms);
        let emptied_ms = self.members.emptied_ms().unwrap_or(-1);
        self.offsets.delete_settled_where(turn, |topic, committed| {
            let usual_end_ms = committed.committed_ms.max(emptied_ms).saturating_add(retention_ms);
            !in_use.contains(topic) && committed.expires_ms.unwrap_or(usual_end_ms) <= now_ms
        });
        self.offsets.is_empty() && self.members.alarm().is_none()
    }
}
