//! What ConsumerGroupDescribe and ListGroups say.

use quoll_wire::messages::consumer_group_describe_response::{self as response, Assignment, DescribedGroup};
use quoll_wire::protocol::StrBytes;

use super::{Consumer, Member, Partition};
use crate::groups::Turn;
use crate::groups::records::embedded::by_name;
use crate::metadata::Metadata;

impl Consumer {
    pub(in crate::groups) fn state(&self) -> &'static str {
        if self.members.is_empty() {
            "Empty"
        } else if self.epoch != self.assignment_epoch {
            "Assigning"
        } else if self.members.values().all(|member| member.has_reached(self.assignment_epoch)) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub(in crate::groups) fn describe(&self, turn: &Turn<'_>) -> DescribedGroup {
        let describe = |(id, Member { profile, target, progress, .. }): (&StrBytes, &Member)| {
            response::Member::default()
                .with_member_id(id.clone())
                .with_instance_id(profile.instance_id.clone())
                .with_rack_id(profile.rack_id.clone())
                .with_member_epoch(progress.epoch)
                .with_client_id(profile.client_id.clone())
                .with_client_host(profile.client_host.clone())
                .with_subscribed_topic_names(profile.subscription.names.iter().cloned().map(Into::into).collect())
                .with_subscribed_topic_regex(Some(profile.subscription.pattern.clone().unwrap_or_default()))
                .with_assignment(assignment(progress.held(), turn.metadata))
                .with_target_assignment(assignment(target.iter(), turn.metadata))
                .with_member_type(profile.classic.is_none().into())
        };
        DescribedGroup::default()
            .with_group_state(self.state().into())
            .with_group_epoch(self.epoch)
            .with_assignment_epoch(self.assignment_epoch)
            .with_assignor_name(self.assignor(&turn.settings.consumer).name().into())
            .with_members(self.members.iter().map(describe).collect())
    }
}

fn assignment<'a>(partitions: impl Iterator<Item = &'a Partition>, metadata: &Metadata) -> Assignment {
    let topics = by_name(partitions, metadata).into_iter().map(|(topic, indexes)| {
        response::TopicPartitions::default()
            .with_topic_id(topic.id)
            .with_topic_name(StrBytes::from(topic.name.clone()).into())
            .with_partitions(indexes)
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
