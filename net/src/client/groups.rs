//! Looks at consumer groups from outside, classic or KIP-848, and changes their offsets.

use std::collections::BTreeMap;

use bytes::Buf;
use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::ResponseError::{GroupIdNotFound, UnknownServerError, UnsupportedVersion};
use quoll_wire::messages::list_groups_response::ListedGroup;
use quoll_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use quoll_wire::messages::{
    ConsumerGroupDescribeRequest, DeleteGroupsRequest, DescribeGroupsRequest, GroupId, ListGroupsRequest,
    OffsetCommitRequest, OffsetFetchRequest,
};
use quoll_wire::protocol::StrBytes;

use super::cluster::{pause_or_give_up, topic_name};
use super::{Cluster, Connection, Error, Offsets, Target};

pub type TopicPartition = (String, usize);

#[derive(Clone, Debug)]
pub struct Group {
    /// `classic`, or `consumer` for KIP-848.
    pub kind: &'static str,
    pub state: String,
    pub assignor: String,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    /// Empty for a member that is not a consumer.
    pub partitions: Vec<TopicPartition>,
}

impl<R: Runtime> Cluster<R> {
    /// Sorted by name. Each broker knows only the groups that it coordinates, so all must answer.
    pub async fn list_groups(&self, deadline: Instant) -> Result<Vec<ListedGroup>, Error> {
        let ask_all = async || {
            self.refresh_brokers().await?;
            let mut groups = BTreeMap::new();
            for address in self.brokers().values() {
                let connection = self.connection(address).await?;
                let response = connection.send(&ListGroupsRequest::default(), self.attempt_deadline()).await?;
                Error::check(response.error_code, None)?;
                groups.extend(response.groups.into_iter().map(|group| (group.group_id.clone(), group)));
            }
            Ok(groups.into_values().collect())
        };
        loop {
            match ask_all().await {
                Ok(groups) => return Ok(groups),
                Err(error) => pause_or_give_up::<R>(error, deadline).await?,
            }
        }
    }

    /// `None` if there is no such group.
    pub async fn describe_group(&self, name: &str, deadline: Instant) -> Result<Option<Group>, Error> {
        self.retry(Target::Coordinator(name), deadline, async |connection| {
            let as_consumer_group = || describe_consumer_group(connection, name, self.attempt_deadline());
            if let Some(group) = as_consumer_group().await? {
                return Ok(Some(group));
            }
            match describe_classic_group(connection, name, self.attempt_deadline()).await? {
                // It may have changed its protocol between the two questions.
                None => as_consumer_group().await,
                group => Ok(group),
            }
        })
        .await
    }

    /// By topic.
    pub async fn committed_offsets(&self, group: &str, deadline: Instant) -> Result<BTreeMap<String, Offsets>, Error> {
        let request = OffsetFetchRequest::default().with_group_id(group_id(group)).with_topics(None);
        self.retry(Target::Coordinator(group), deadline, async |connection| {
            // Later versions differ only in taking many groups.
            let version = connection.version::<OffsetFetchRequest>()?.min(7);
            let response = connection.send_version(version, &request, self.attempt_deadline()).await?;
            Error::check(response.error_code, None)?;
            let mut committed = BTreeMap::<_, Offsets>::new();
            for topic in &response.topics {
                for told in &topic.partitions {
                    Error::check(told.error_code, None)?;
                    if let (Ok(index), offset @ 0..) = (told.partition_index.try_into(), told.committed_offset) {
                        committed.entry(topic.name.to_string()).or_default().insert(index, offset);
                    }
                }
            }
            Ok(committed)
        })
        .await
    }

    /// Brokers refuse this while the group has members.
    pub async fn commit_offsets(
        &self,
        group: &str,
        offsets: &BTreeMap<String, Offsets>,
        deadline: Instant,
    ) -> Result<(), Error> {
        let topics = offsets.iter().map(|(name, offsets)| {
            let partitions = offsets.iter().map(|(&index, &offset)| {
                OffsetCommitRequestPartition::default().with_partition_index(index as i32).with_committed_offset(offset)
            });
            OffsetCommitRequestTopic::default().with_name(topic_name(name)).with_partitions(partitions.collect())
        });
        let request = OffsetCommitRequest::default().with_group_id(group_id(group)).with_topics(topics.collect());
        let committed = self.ask(Target::Coordinator(group), &request, deadline, |response| {
            let told = response.topics.iter().flat_map(|topic| &topic.partitions);
            told.map(|partition| partition.error_code).find(|code| *code != 0).unwrap_or(0)
        });
        committed.await.map(drop)
    }

    /// Succeeds if the group is gone already.
    pub async fn delete_group(&self, name: &str, deadline: Instant) -> Result<(), Error> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![group_id(name)]);
        let deleted = self.ask(Target::Coordinator(name), &request, deadline, |response| {
            let code = response.results.first().map_or(UnknownServerError.code(), |result| result.error_code);
            if code == GroupIdNotFound.code() { 0 } else { code }
        });
        deleted.await.map(drop)
    }
}

fn group_id(name: &str) -> GroupId {
    GroupId(name.to_owned().into())
}

/// `None` also if the group is a classic one, or the broker knows no other kind.
async fn describe_consumer_group<R: Runtime>(
    connection: &Connection<R>,
    name: &str,
    deadline: Instant,
) -> Result<Option<Group>, Error> {
    if connection.version::<ConsumerGroupDescribeRequest>().is_err() {
        return Ok(None);
    }
    let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![group_id(name)]);
    let group = connection.send(&request, deadline).await?.groups.pop().ok_or(UnknownServerError)?;
    if [GroupIdNotFound.code(), UnsupportedVersion.code()].contains(&group.error_code) {
        return Ok(None);
    }
    Error::check(group.error_code, group.error_message.as_ref())?;
    let members = group.members.iter().map(|member| {
        let partitions = member.assignment.topic_partitions.iter().flat_map(|topic| {
            topic.partitions.iter().filter_map(|&index| Some((topic.topic_name.to_string(), index.try_into().ok()?)))
        });
        Member {
            id: member.member_id.to_string(),
            instance_id: member.instance_id.as_ref().map(StrBytes::to_string),
            client_id: member.client_id.to_string(),
            host: member.client_host.to_string(),
            partitions: partitions.collect(),
        }
    });
    let (state, assignor) = (group.group_state.to_string(), group.assignor_name.to_string());
    Ok(Some(Group { kind: "consumer", state, assignor, members: members.collect() }))
}

async fn describe_classic_group<R: Runtime>(
    connection: &Connection<R>,
    name: &str,
    deadline: Instant,
) -> Result<Option<Group>, Error> {
    let request = DescribeGroupsRequest::default().with_groups(vec![group_id(name)]);
    let group = connection.send(&request, deadline).await?.groups.pop().ok_or(UnknownServerError)?;
    if group.error_code == GroupIdNotFound.code() || (group.error_code == 0 && group.group_state.as_str() == "Dead") {
        return Ok(None);
    }
    Error::check(group.error_code, group.error_message.as_ref())?;
    let are_consumers = group.protocol_type.as_str() == "consumer";
    let members = group.members.iter().map(|member| Member {
        id: member.member_id.to_string(),
        instance_id: member.group_instance_id.as_ref().map(StrBytes::to_string),
        client_id: member.client_id.to_string(),
        host: member.client_host.to_string(),
        partitions: assigned_partitions(&member.member_assignment).filter(|_| are_consumers).unwrap_or_default(),
    });
    let (state, assignor) = (group.group_state.to_string(), group.protocol_data.to_string());
    Ok(Some(Group { kind: "classic", state, assignor, members: members.collect() }))
}

/// The group's leader wrote these bytes and nobody has checked them, so they are kept from the codec.
fn assigned_partitions(mut bytes: &[u8]) -> Option<Vec<TopicPartition>> {
    const MAX_TOPIC_NAME_BYTES: u16 = 249;
    let _version = bytes.try_get_i16().ok()?;
    let mut partitions = Vec::new();
    for _ in 0..bytes.try_get_i32().ok()? {
        let length = bytes.try_get_u16().ok().filter(|length| *length <= MAX_TOPIC_NAME_BYTES)?;
        let topic = str::from_utf8(bytes.split_off(..usize::from(length))?).ok()?;
        for _ in 0..bytes.try_get_i32().ok()? {
            partitions.push((topic.to_owned(), bytes.try_get_i32().ok()?.try_into().ok()?));
        }
    }
    Some(partitions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_assignment_is_read_whole_or_not_at_all() {
        let sound = b"\0\0\0\0\0\x01\0\x01t\0\0\0\x02\0\0\0\x03\0\0\0\x05";
        assert_eq!(assigned_partitions(sound), Some(vec![("t".into(), 3), ("t".into(), 5)]));
        assert!((0..sound.len()).all(|length| assigned_partitions(&sound[..length]).is_none()));
        assert_eq!(assigned_partitions(b"\0\0\x7f\xff\xff\xff\0\x01t\x7f\xff\xff\xff"), None);
    }
}
