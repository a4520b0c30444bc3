mod classic;
mod consumer;
mod migration;
mod random;
mod rolling;
mod transactional;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use quoll_wire::ResponseError::*;
use quoll_wire::messages::consumer_group_describe_response::DescribedGroup;
use quoll_wire::messages::consumer_group_heartbeat_request::TopicPartitions;
use quoll_wire::messages::join_group_request::JoinGroupRequestProtocol;
use quoll_wire::messages::leave_group_request::MemberIdentity;
use quoll_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use quoll_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use quoll_wire::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, GroupId, HeartbeatRequest, JoinGroupRequest,
    OffsetCommitRequest, SyncGroupRequest,
};
use uuid::Uuid;

use super::consumer::Partitions;
use super::*;
use crate::access::Requester;
use crate::metadata::{self, Founding, Placement, Topic};
use crate::settings::Settings;

const SESSION: u64 = 10;
const REBALANCE: u64 = 30;
const WEEK: u64 = 7 * 24 * 60 * 60;
/// A consumer's metadata that names the topic `a`.
const WANTS_A: &[u8] = b"\0\0\0\0\0\x01\0\x01a\xff\xff\xff\xff";

/// One group, named `g`, with its log, and the topics `a` and `b`. Members are known by their client ids.
struct Rig {
    groups: Groups,
    settings: GroupSettings,
    metadata: Metadata,
    now: Duration,
    room_bytes: usize,
    requester: Arc<Requester>,
    log: Vec<Record>,
    answers: BTreeMap<Ticket, Option<Answer>>,
}

fn group() -> GroupId {
    GroupId("g".into())
}

fn joining(protocols: &[&'static str]) -> JoinGroupRequest {
    let protocol = |name: &&'static str| {
        JoinGroupRequestProtocol::default().with_name((*name).into()).with_metadata(Bytes::from_static(WANTS_A))
    };
    JoinGroupRequest::default()
        .with_group_id(group())
        .with_session_timeout_ms(SESSION as i32 * 1000)
        .with_rebalance_timeout_ms(REBALANCE as i32 * 1000)
        .with_protocol_type("consumer".into())
        .with_protocols(protocols.iter().map(protocol).collect())
}

fn as_instance(name: &'static str) -> JoinGroupRequest {
    joining(&["range"]).with_group_instance_id(Some(name.into()))
}

fn beating(id: &str, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    let request = ConsumerGroupHeartbeatRequest::default().with_group_id(group());
    request.with_member_id(id.to_owned().into()).with_member_epoch(epoch)
}

fn owning(id: &str, epoch: i32, owned: &Partitions) -> ConsumerGroupHeartbeatRequest {
    let topic = |(id, indexes)| TopicPartitions::default().with_topic_id(id).with_partitions(indexes);
    beating(id, epoch).with_topic_partitions(Some(by_topic(owned.iter().copied()).into_iter().map(topic).collect()))
}

fn entering(id: &str, topics: &[&'static str]) -> ConsumerGroupHeartbeatRequest {
    owning(id, 0, &Partitions::new())
        .with_rebalance_timeout_ms(REBALANCE as i32 * 1000)
        .with_subscribed_topic_names(Some(topics.iter().map(|name| StrBytes::from(*name).into()).collect()))
}

/// Of the topic with this id.
fn of(topic: u128, indexes: &[i32]) -> Partitions {
    indexes.iter().map(|index| (Uuid::from_u128(topic), *index)).collect()
}

impl Rig {
    fn new(settings: &[(&str, &str)]) -> Self {
        let founding = Founding { cluster_id: String::new(), id: Uuid::nil(), feature_level: 1, seeds: Vec::new() };
        let all = Settings::from_pairs(settings).unwrap();
        let mut rig = Self {
            groups: Groups::default(),
            settings: all.groups,
            metadata: Metadata::founded(&founding),
            now: Duration::ZERO,
            room_bytes: usize::MAX,
            requester: Arc::new(Requester::new("alice", [127, 0, 0, 1].into(), all.security.authorizer.as_ref())),
            log: Vec::new(),
            answers: BTreeMap::new(),
        };
        rig.create_topic("a", 1);
        rig.create_topic("b", 2);
        rig
    }

    /// Consumer groups assign at once.
    fn prompt(settings: &[(&str, &str)]) -> Self {
        Self::new(&[&[("group.consumer.assignment.interval.ms", "0")], settings].concat())
    }

    /// In generation 1, which the first of them leads.
    fn stable<const N: usize>(requests: [JoinGroupRequest; N]) -> (Self, [StrBytes; N]) {
        let mut rig = Self::prompt(&[]);
        let tickets = requests.map(|request| rig.join(3, request));
        rig.wait(6);
        let ids = tickets.map(|ticket| rig.joined(ticket).unwrap().member_id);
        ids.iter().for_each(|id| _ = rig.sync(id, 1, &ids));
        assert_eq!(rig.state(), ("Stable".into(), N));
        (rig, ids)
    }

    fn placements(&self, count: usize) -> Vec<Arc<Placement>> {
        let groups = (self.metadata.next_group().0..).take(count).map(crate::ids::GroupId);
        groups.map(|group| Arc::new(Placement { group, ..(*self.metadata.controller).clone() })).collect()
    }

    fn grow_topic(&mut self, id: u128, more: usize) {
        self.metadata.apply(&metadata::Record::PartitionsAdded(Uuid::from_u128(id), self.placements(more)));
    }

    fn delete_topic(&mut self, id: u128) {
        self.metadata.apply(&metadata::Record::TopicDeleted(Uuid::from_u128(id)));
    }

    fn create_topic(&mut self, name: &str, id: u128) {
        let partitions = self.placements(2);
        let topic = Topic { name: name.into(), id: Uuid::from_u128(id), overrides: Default::default(), partitions };
        self.metadata.apply(&metadata::Record::TopicCreated(Arc::new(topic)));
    }

    fn step<T>(&mut self, work: impl FnOnce(&mut Groups, &mut Turn<'_>) -> T) -> T {
        let mut turn = Turn {
            settings: &self.settings,
            metadata: &self.metadata,
            now: self.now,
            wall_clock_ms: self.now.as_millis() as i64,
            room_bytes: self.room_bytes,
            records: Vec::new(),
            answers: Vec::new(),
        };
        let output = work(&mut self.groups, &mut turn);
        self.log.extend(turn.records);
        for (ticket, answer) in turn.answers {
            assert_eq!(self.answers.insert(ticket, Some(answer)), Some(None), "{ticket:?} is answered once");
        }
        output
    }

    fn wait(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        while let Some(alarm) = self.groups.alarm().filter(|alarm| *alarm <= end) {
            self.now = self.now.max(alarm);
            self.step(Groups::wake);
        }
        self.now = end;
    }

    fn ticket(&mut self) -> Ticket {
        let ticket = Ticket(self.answers.len() as u64);
        self.answers.insert(ticket, None);
        ticket
    }

    fn join(&mut self, version: i16, request: JoinGroupRequest) -> Ticket {
        let ticket = self.ticket();
        let random = Uuid::from_u128(ticket.0.into());
        let joiner = Joiner {
            version,
            client_id: "client".into(),
            client_host: "/::1".into(),
            requester: self.requester.clone(),
            random,
        };
        self.step(|groups, turn| groups.join(turn, ticket, &request, &joiner));
        ticket
    }

    fn rejoin(&mut self, id: &StrBytes) -> Ticket {
        self.join(9, joining(&["range"]).with_member_id(id.clone()))
    }

    fn joined(&self, ticket: Ticket) -> Option<JoinGroupResponse> {
        self.answers[&ticket].clone().map(|answer| if let Answer::Joined(it) = answer { it } else { panic!() })
    }

    fn join_at_once(&mut self, version: i16, request: JoinGroupRequest) -> JoinGroupResponse {
        let ticket = self.join(version, request);
        self.joined(ticket).unwrap()
    }

    /// Assigns each of `members` its own id.
    fn sync(&mut self, id: &StrBytes, generation: i32, members: &[StrBytes]) -> Ticket {
        let part = |id: &StrBytes| {
            SyncGroupRequestAssignment::default().with_member_id(id.clone()).with_assignment(id.clone().into_bytes())
        };
        self.sync_with(id, generation, members.iter().map(part).collect())
    }

    fn sync_with(&mut self, id: &StrBytes, generation: i32, parts: Vec<SyncGroupRequestAssignment>) -> Ticket {
        let request = SyncGroupRequest::default().with_group_id(group()).with_member_id(id.clone());
        let request = request.with_generation_id(generation).with_assignments(parts);
        let ticket = self.ticket();
        self.step(|groups, turn| groups.sync(turn, ticket, &request));
        ticket
    }

    /// Makes a classic group in generation 1, whose one member has both partitions of `a`.
    fn lead_alone(&mut self, request: JoinGroupRequest) -> StrBytes {
        let ticket = self.join(3, request);
        self.wait(3);
        let id = self.joined(ticket).unwrap().member_id;
        let assignment = records::embedded::assignment(WANTS_A, of(1, &[0, 1]).iter(), &self.metadata);
        let part = SyncGroupRequestAssignment::default().with_member_id(id.clone()).with_assignment(assignment);
        self.sync_with(&id, 1, vec![part]);
        id
    }

    /// What a member is given by a sync that does not wait.
    fn assignment(&mut self, id: &StrBytes, generation: i32) -> Result<Partitions, ResponseError> {
        let ticket = self.sync(id, generation, &[]);
        let (code, bytes) = self.synced(ticket).unwrap();
        ResponseError::try_from_code(code).map_or(Ok(()), Err)?;
        Ok(records::embedded::find(&records::embedded::plain_assignment(&bytes).unwrap(), &self.metadata))
    }

    /// A cooperative consumer of `a`.
    fn claiming(&self, id: &StrBytes, owned: &Partitions) -> JoinGroupRequest {
        let owned = records::embedded::assignment(WANTS_A, owned.iter(), &self.metadata);
        let mut request = joining(&["range"]).with_member_id(id.clone());
        request.protocols[0].metadata = [b"\0\x01", &WANTS_A[2..], &owned[2..owned.len() - 4]].concat().into();
        request
    }

    fn synced(&self, ticket: Ticket) -> Option<(i16, Bytes)> {
        let answer = self.answers[&ticket].clone()?;
        if let Answer::Synced(it) = answer { Some((it.error_code, it.assignment)) } else { panic!() }
    }

    fn heartbeat(&mut self, id: &StrBytes, generation: i32) -> Result<(), ResponseError> {
        let request = HeartbeatRequest::default().with_group_id(group()).with_member_id(id.clone());
        self.step(|groups, turn| groups.heartbeat(turn, &request.with_generation_id(generation)))
    }

    /// The member's epoch and its assignment, if it is told that, or else the error.
    fn answer(
        &mut self,
        request: ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, ResponseError> {
        let joiner = Joiner {
            version: 1,
            client_id: "client".into(),
            client_host: "/::1".into(),
            requester: self.requester.clone(),
            random: Uuid::nil(),
        };
        let answer = self.step(|groups, turn| groups.consumer_heartbeat(turn, &request, &joiner));
        answer.map_err(|refusal| ResponseError::try_from_code(refusal.code).unwrap())
    }

    fn beat(&mut self, request: ConsumerGroupHeartbeatRequest) -> Result<(i32, Option<Partitions>), ResponseError> {
        let answer = self.answer(request)?;
        let assigned = answer.assignment.map(|assignment| {
            let topics = assignment.topic_partitions.into_iter();
            topics.flat_map(|topic| of(topic.topic_id.as_u128(), &topic.partitions)).collect()
        });
        Ok((answer.member_epoch, assigned))
    }

    fn described(&mut self) -> Result<DescribedGroup, ResponseError> {
        self.step(|groups, turn| groups.describe_consumer_group(turn, &group()))
    }

    /// Waits while these members keep their sessions.
    fn wait_with(&mut self, seconds: u64, alive: &[&StrBytes], generation: i32) {
        for _ in 0..seconds {
            alive.iter().for_each(|id| _ = self.heartbeat(id, generation));
            self.wait(1);
        }
    }

    fn leave(&mut self, id: &StrBytes) {
        let leavers = vec![MemberIdentity::default().with_member_id(id.clone())];
        assert_eq!(self.step(|groups, turn| groups.leave(turn, &group(), leavers))[0].error_code, 0);
    }

    fn commit_with(&mut self, request: OffsetCommitRequest, topic: &'static str) -> Result<(), ResponseError> {
        let partition = OffsetCommitRequestPartition::default().with_committed_offset(7);
        let topic = OffsetCommitRequestTopic::default().with_name(StrBytes::from(topic).into());
        let request = request.with_group_id(group()).with_topics(vec![topic.with_partitions(vec![partition])]);
        self.step(|groups, turn| groups.commit(turn, 9, &request))[0]
    }

    fn commit(&mut self, id: &StrBytes, generation: i32, topic: &'static str) -> Result<(), ResponseError> {
        let request = OffsetCommitRequest::default().with_member_id(id.clone());
        self.commit_with(request.with_generation_id_or_member_epoch(generation), topic)
    }

    fn topics_after_expiry(&mut self) -> Vec<String> {
        self.step(Groups::expire);
        self.groups.fetch(&group(), None).iter().map(|(topic, _)| topic.to_string()).collect()
    }

    fn state(&self) -> (String, usize) {
        self.groups.describe(&group()).map_or(("Dead".into(), 0), |it| (it.group_state.to_string(), it.members.len()))
    }

    fn replayed(&self, log: &[Record]) -> Groups {
        let mut groups = Groups::default();
        log.iter().for_each(|record| groups.replay(&record.key, record.value.as_deref()).unwrap());
        groups.resume(self.now, &self.settings);
        groups
    }

    /// Replaces the groups by what the log gives, which must be the same however far it is compacted.
    fn fail_over(&mut self) {
        let look = |rig: &mut Self| {
            // Subscriptions are matched when they are first needed.
            rig.groups.change(&group(), |group| group.members.subscribed_topics(&rig.metadata));
            (rig.described(), rig.groups.describe(&group()), rig.groups.fetch(&group(), None), rig.groups.bytes())
        };
        let before = look(self);
        for end in [self.log.len(), self.log.len() / 2, 0] {
            let last: BTreeMap<_, _> = self.log[..end].iter().zip(0..).map(|(it, at)| (&it.key, at)).collect();
            let is_kept =
                |(record, at): &(&Record, usize)| *at >= end || (last[&record.key] == *at && record.value.is_some());
            let compacted = Vec::from_iter(self.log.iter().zip(0..).filter(is_kept).map(|(record, _)| record.clone()));
            self.groups = self.replayed(&compacted);
            assert_eq!(look(self), before);
        }
    }
}
