use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use quoll_wire::ResponseError::*;
use quoll_wire::messages::join_group_request::JoinGroupRequestProtocol;
use quoll_wire::messages::leave_group_request::MemberIdentity;
use quoll_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use quoll_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use quoll_wire::messages::{GroupId, HeartbeatRequest, JoinGroupRequest, OffsetCommitRequest, SyncGroupRequest};
use uuid::Uuid;

use super::*;
use crate::metadata::{self, Founding, Topic};
use crate::settings::Settings;

const SESSION: u64 = 10;
const REBALANCE: u64 = 30;
const WEEK: u64 = 7 * 24 * 60 * 60;
/// A consumer's metadata that names the topic `a`.
const WANTS_A: &[u8] = b"\0\0\0\0\0\x01\0\x01a";

/// One group, named `g`, with its log, and the topics `a` and `b`. Members are known by their client ids.
struct Rig {
    groups: Groups,
    settings: GroupSettings,
    metadata: Metadata,
    now: Duration,
    room_bytes: usize,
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

impl Rig {
    fn new(settings: &[(&str, &str)]) -> Self {
        let founding = Founding { cluster_id: String::new(), id: Uuid::nil(), feature_level: 1, seeds: Vec::new() };
        let mut rig = Self {
            groups: Groups::default(),
            settings: Settings::from_pairs(settings).unwrap().groups,
            metadata: Metadata::founded(&founding),
            now: Duration::ZERO,
            room_bytes: usize::MAX,
            log: Vec::new(),
            answers: BTreeMap::new(),
        };
        rig.create_topic("a", 1);
        rig.create_topic("b", 2);
        rig
    }

    /// In generation 1, which the first of them leads.
    fn stable<const N: usize>(requests: [JoinGroupRequest; N]) -> (Self, [StrBytes; N]) {
        let mut rig = Self::new(&[]);
        let tickets = requests.map(|request| rig.join(3, request));
        rig.wait(6);
        let ids = tickets.map(|ticket| rig.joined(ticket).unwrap().member_id);
        ids.iter().for_each(|id| _ = rig.sync(id, 1, &ids));
        assert_eq!(rig.state(), ("Stable".into(), N));
        (rig, ids)
    }

    fn create_topic(&mut self, name: &str, id: u128) {
        let partitions = vec![self.metadata.controller.clone(); 2];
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
        let joiner = Joiner { version, client_id: "client".into(), client_host: "/::1".into(), random };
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
        let request = SyncGroupRequest::default().with_group_id(group()).with_member_id(id.clone());
        let request = request.with_generation_id(generation).with_assignments(members.iter().map(part).collect());
        let ticket = self.ticket();
        self.step(|groups, turn| groups.sync(turn, ticket, &request));
        ticket
    }

    fn synced(&self, ticket: Ticket) -> Option<(i16, Bytes)> {
        let answer = self.answers[&ticket].clone()?;
        if let Answer::Synced(it) = answer { Some((it.error_code, it.assignment)) } else { panic!() }
    }

    fn heartbeat(&mut self, id: &StrBytes, generation: i32) -> Result<(), ResponseError> {
        let request = HeartbeatRequest::default().with_group_id(group()).with_member_id(id.clone());
        self.step(|groups, turn| groups.heartbeat(turn, &request.with_generation_id(generation)))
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

    /// Replaces the groups by what the log gives, which must be the same whether or not it is compacted.
    fn fail_over(&mut self) {
        let is_last = |at: &usize| self.log[at + 1..].iter().all(|later| later.key != self.log[*at].key);
        let compacted = (0..self.log.len()).filter(is_last).map(|at| self.log[at].clone()).collect();
        let look = |groups: &Groups| (groups.describe(&group()), groups.fetch(&group(), None), groups.bytes());
        for log in [&compacted, &self.log] {
            let mut groups = Groups::default();
            log.iter().for_each(|record| groups.replay(&record.key, record.value.as_deref()).unwrap());
            groups.resume(self.now);
            assert_eq!(look(&groups), look(&self.groups));
            self.groups = groups;
        }
    }
}

#[test]
fn groups_are_placed_by_javas_hash() {
    // The last one's hash is the lowest integer.
    assert_eq!(["", "g", "my-group", "polygenelubricants"].map(|id| partition_of(id, 50)), [0, 3, 12, 0]);
}

#[test]
fn an_empty_group_waits_for_as_long_as_members_keep_coming() {
    let mut rig = Rig::new(&[]);
    let first = rig.join(3, joining(&["sticky", "range"]));
    rig.wait(2);
    let others = [rig.join(3, joining(&["range", "sticky"])), rig.join(3, joining(&["other", "range", "sticky"]))];
    rig.wait(3);
    assert_eq!(rig.joined(first), None);
    rig.wait(1);
    let leader = rig.joined(first).unwrap();
    assert_eq!((leader.generation_id, leader.protocol_name, leader.members.len()), (1, Some("range".into()), 3));
    assert_eq!(others.map(|other| rig.joined(other).unwrap().members.len()), [0, 0]);
}

#[test]
fn followers_wait_for_the_assignment_without_expiring() {
    let (mut rig, [leader, follower]) = Rig::stable([joining(&["range"]), joining(&["range"])]);
    rig.rejoin(&leader);
    rig.rejoin(&follower);
    let waiting = rig.sync(&follower, 2, &[]);
    rig.wait_with(2 * SESSION, &[&leader], 2);
    assert_eq!((rig.synced(waiting), rig.commit(&leader, 2, "a")), (None, Err(RebalanceInProgress)));
    let own = rig.sync(&leader, 2, std::slice::from_ref(&follower));
    assert_eq!((rig.synced(waiting), rig.synced(own)), (Some((0, follower.into_bytes())), Some((0, Bytes::new()))));
}

#[test]
fn a_silent_member_is_dropped_and_the_last_leaves_the_group_empty() {
    let (mut rig, [silent, alive]) = Rig::stable([joining(&["range"]), joining(&["range"])]);
    rig.wait_with(SESSION - 1, &[&alive], 1);
    assert_eq!(rig.heartbeat(&alive, 1), Ok(()));
    rig.wait(1);
    assert_eq!((rig.heartbeat(&alive, 1), rig.heartbeat(&silent, 1)), (Err(RebalanceInProgress), Err(UnknownMemberId)));
    assert_eq!(rig.commit(&alive, 1, "a"), Ok(()));
    let ticket = rig.rejoin(&alive);
    assert_eq!(rig.joined(ticket).map(|it| (it.generation_id, it.leader)), Some((2, alive.clone())));
    assert_eq!(rig.heartbeat(&alive, 1), Err(IllegalGeneration));
    rig.wait(SESSION);
    assert_eq!((rig.state(), rig.groups.alarm()), (("Empty".into(), 0), None));
    rig.fail_over();
}

#[test]
fn the_rebalance_timeout_drops_absent_members_unless_they_are_static() {
    let (mut rig, [leader, dynamic, fixed]) = Rig::stable([joining(&["range"]), joining(&["range"]), as_instance("i")]);
    let ticket = rig.rejoin(&leader);
    rig.wait_with(REBALANCE - 1, &[&dynamic, &fixed], 1);
    assert_eq!(rig.joined(ticket), None);
    rig.wait(1);
    let members: Vec<_> = rig.joined(ticket).unwrap().members.into_iter().map(|it| it.member_id).collect();
    assert_eq!(members, [leader, fixed]);
}

#[test]
fn a_leader_that_never_assigns_is_dropped() {
    let (mut rig, [leader, follower]) = Rig::stable([joining(&["range"]), joining(&["range"])]);
    rig.rejoin(&leader);
    rig.rejoin(&follower);
    let waiting = rig.sync(&follower, 2, &[]);
    rig.wait_with(REBALANCE, &[&leader], 2);
    assert_eq!(rig.synced(waiting).unwrap().0, RebalanceInProgress.code());
    assert_eq!(rig.state(), ("PreparingRebalance".into(), 1));
}

#[test]
fn an_id_that_was_handed_out_holds_a_rebalance_open_for_its_session() {
    let (mut rig, [leader]) = Rig::stable([joining(&["range"])]);
    assert_eq!(rig.join_at_once(4, joining(&["range"])).error_code, MemberIdRequired.code());
    let (repeated, ticket) = (rig.rejoin(&leader), rig.rejoin(&leader));
    assert_eq!(rig.joined(repeated).unwrap().error_code, RebalanceInProgress.code());
    rig.wait(SESSION - 1);
    assert_eq!(rig.joined(ticket), None);
    rig.wait(1);
    assert_eq!(rig.joined(ticket).unwrap().members.len(), 1);
}

#[test]
fn a_failover_keeps_members_and_offsets_and_starts_sessions_anew() {
    let (mut rig, [dynamic, old]) = Rig::stable([joining(&["range"]), as_instance("i")]);
    rig.commit(&dynamic, 1, "a").unwrap();
    let new = rig.join_at_once(9, as_instance("i")).member_id;
    rig.wait(SESSION - 1);
    rig.fail_over();
    rig.wait(SESSION - 1);
    assert_eq!([&dynamic, &new, &old].map(|id| rig.heartbeat(id, 1)), [Ok(()), Ok(()), Err(UnknownMemberId)]);
    let ticket = rig.sync(&new, 1, &[]);
    assert_eq!(rig.synced(ticket), Some((0, old.clone().into_bytes())));
    assert_eq!(rig.join_at_once(9, as_instance("i").with_member_id(old)).error_code, FencedInstanceId.code());
}

#[test]
fn offsets_expire_unless_their_topic_is_in_use() {
    let (mut rig, [member]) = Rig::stable([joining(&["range"])]);
    rig.commit(&member, 1, "a").unwrap();
    rig.commit(&member, 1, "b").unwrap();
    rig.now += Duration::from_secs(WEEK - 1);
    assert_eq!(rig.topics_after_expiry(), ["a", "b"]);
    rig.now += Duration::from_secs(1);
    assert_eq!(rig.topics_after_expiry(), ["a"]);
    rig.leave(&member);
    rig.fail_over();
    rig.wait(WEEK - 1);
    assert_eq!(rig.topics_after_expiry(), ["a"]);
    rig.wait(1);
    assert_eq!((rig.topics_after_expiry().len(), rig.state().0.as_str(), rig.groups.bytes()), (0, "Dead", 0));
    rig.fail_over();
}

#[test]
fn an_old_consumer_may_choose_its_own_retention() {
    let mut rig = Rig::new(&[]);
    rig.commit_with(OffsetCommitRequest::default().with_retention_time_ms(5000), "a").unwrap();
    rig.commit_with(OffsetCommitRequest::default(), "b").unwrap();
    rig.fail_over();
    rig.wait(5);
    assert_eq!(rig.topics_after_expiry(), ["b"]);
}

#[test]
fn a_topic_of_the_same_name_does_not_inherit_offsets() {
    let mut rig = Rig::new(&[]);
    ["a", "b"].into_iter().for_each(|topic| rig.commit(&StrBytes::new(), -1, topic).unwrap());
    rig.metadata.apply(&metadata::Record::TopicDeleted(Uuid::from_u128(1)));
    rig.create_topic("a", 3);
    rig.fail_over();
    assert!(!rig.groups.has_only_topics_of(&rig.metadata));
    rig.step(Groups::forget_deleted_topics);
    rig.fail_over();
    assert_eq!(rig.topics_after_expiry(), ["b"]);
}

#[test]
fn without_memory_nothing_grows_and_what_exists_carries_on() {
    let (mut rig, [member]) = Rig::stable([joining(&["range"])]);
    rig.commit(&member, 1, "a").unwrap();
    rig.room_bytes = 0;
    assert_eq!((rig.commit(&member, 1, "a"), rig.commit(&member, 1, "b")), (Ok(()), Err(InvalidCommitOffsetSize)));
    for request in [joining(&["range"]), joining(&["range"]).with_group_id(GroupId("new".into()))] {
        assert_eq!(rig.join_at_once(3, request).error_code, GroupMaxSizeReached.code());
    }
    rig.rejoin(&member);
    rig.sync(&member, 2, std::slice::from_ref(&member));
    assert_eq!((rig.state(), rig.groups.list().len()), (("Stable".into(), 1), 1));
}

#[test]
fn joins_past_a_limit_are_refused() {
    let mut rig = Rig::new(&[("group.max.size", "1")]);
    let long = |bytes| StrBytes::from("x".repeat(bytes));
    let mut large = joining(&["range"]);
    large.protocols[0].metadata = vec![0; 32 << 20].into();
    for (request, error) in [
        (joining(&["range"; 17]), InvalidRequest),
        (joining(&["range"]).with_group_instance_id(Some(long(4097))), InvalidRequest),
        (joining(&["range"]).with_group_id(long(32_768).into()), InvalidGroupId),
        (large, GroupMaxSizeReached),
    ] {
        assert_eq!(rig.join_at_once(3, request).error_code, error.code());
    }
    assert_eq!(rig.groups.bytes(), 0);
    rig.join(3, joining(&["range"]));
    assert_eq!(rig.join_at_once(3, joining(&["range"])).error_code, GroupMaxSizeReached.code());
}

#[test]
fn a_record_that_is_cut_short_is_not_read() {
    let (mut rig, [member]) = Rig::stable([as_instance("i")]);
    rig.commit(&member, 1, "a").unwrap();
    assert_eq!(rig.log.len(), 2);
    for Record { key, value } in &rig.log {
        let value = value.as_ref().unwrap();
        assert!((0..value.len()).all(|len| Groups::default().replay(key, Some(&value[..len])).is_none()));
        assert!((0..key.len()).all(|len| Groups::default().replay(&key[..len], Some(value)).is_none()));
    }
}
