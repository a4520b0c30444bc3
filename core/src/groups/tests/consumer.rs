//! Consumer groups. The conformance tests have the refusals that Kafka shares.

use super::*;
use crate::access::{Acl, Kind, Operation, Pattern, Permission};

const CONSUMER_SESSION: u64 = 45;

/// `x` is in epoch 2 and has been told to give partition 1 of `a` up, for `y` in epoch 3.
fn handing_over() -> Rig {
    let mut rig = Rig::prompt(&[]);
    assert_eq!(rig.beat(entering("x", &["a"])), Ok((2, Some(of(1, &[0, 1])))));
    assert_eq!(rig.beat(entering("y", &["a"])), Ok((3, Some(of(1, &[])))));
    assert_eq!(rig.beat(beating("x", 2)), Ok((2, Some(of(1, &[0])))));
    rig
}

fn matching(id: &str, pattern: &str) -> ConsumerGroupHeartbeatRequest {
    entering(id, &[]).with_subscribed_topic_regex(Some(pattern.to_owned().into()))
}

#[test]
fn a_partition_moves_only_once_it_is_given_up() {
    let mut rig = handing_over();
    rig.fail_over();
    assert_eq!(rig.beat(owning("x", 2, &of(1, &[0, 1]))), Ok((2, None)));
    assert_eq!(rig.beat(beating("y", 3)), Ok((3, None)));
    assert_eq!(rig.beat(owning("x", 2, &of(1, &[0]))), Ok((3, None)));
    assert_eq!(rig.beat(beating("y", 3)), Ok((3, Some(of(1, &[1])))));
    rig.fail_over();
    let records = rig.log.len();
    assert_eq!((rig.beat(beating("x", 3)), rig.beat(beating("y", 3))), (Ok((3, None)), Ok((3, None))));
    assert_eq!((rig.log.len(), &*rig.described().unwrap().group_state), (records, "Stable"));
}

#[test]
fn a_member_that_keeps_a_partition_for_too_long_is_dropped() {
    let mut rig = handing_over();
    rig.fail_over();
    rig.wait(REBALANCE - 1);
    assert_eq!(rig.beat(beating("x", 2)), Ok((2, None)));
    rig.wait(1);
    assert_eq!(rig.beat(beating("x", 2)), Err(UnknownMemberId));
    assert_eq!(rig.beat(beating("y", 3)), Ok((4, Some(of(1, &[0, 1])))));
}

#[test]
fn a_static_member_keeps_its_partitions_for_one_session() {
    let mut rig = Rig::prompt(&[]);
    let fixed = |request: ConsumerGroupHeartbeatRequest| request.with_instance_id(Some("i".into()));
    rig.beat(fixed(entering("old", &["a"]))).unwrap();
    rig.beat(fixed(beating("old", -2))).unwrap();
    rig.fail_over();
    rig.wait(CONSUMER_SESSION - 1);
    assert_eq!(rig.beat(fixed(entering("new", &["a"]))), Ok((2, Some(of(1, &[0, 1])))));
    rig.fail_over();
    assert_eq!(rig.beat(fixed(beating("old", 2))), Err(FencedInstanceId));
    rig.beat(fixed(beating("new", -2))).unwrap();
    rig.wait(CONSUMER_SESSION);
    assert_eq!((&*rig.described().unwrap().group_state, rig.groups.alarm()), ("Empty", None));
}

#[test]
fn one_assignment_serves_the_joins_of_an_interval() {
    let mut rig = Rig::new(&[]);
    rig.beat(entering("x", &["a"])).unwrap();
    for id in ["y", "z"] {
        assert_eq!(rig.beat(entering(id, &["b"])), Ok((2, Some(of(2, &[])))));
    }
    assert_eq!(&*rig.described().unwrap().group_state, "Assigning");
    rig.wait(1);
    assert_eq!(rig.beat(beating("z", 2)), Ok((4, Some(of(2, &[1])))));
}

#[test]
fn a_member_that_waits_is_asked_back_sooner() {
    let mut rig = Rig::new(&[]);
    let mut interval = |request| rig.answer(request).unwrap().heartbeat_interval_ms;
    assert_eq!([entering("x", &["a"]), entering("y", &["a"]), beating("x", 2)].map(&mut interval), [5000, 1000, 1000]);
}

#[test]
fn a_regex_follows_the_topics() {
    let mut rig = Rig::prompt(&[]);
    assert_eq!(rig.beat(matching("x", "c.*")), Ok((2, Some(of(3, &[])))));
    rig.create_topic("ac", 4);
    assert_eq!(rig.beat(beating("x", 2)), Ok((2, None)));
    rig.create_topic("c1", 3);
    assert_eq!(rig.beat(beating("x", 2)), Ok((3, Some(of(3, &[0, 1])))));
    rig.grow_topic(3, 1);
    rig.fail_over();
    assert_eq!(rig.beat(beating("x", 3)), Ok((4, Some(of(3, &[0, 1, 2])))));
    rig.delete_topic(3);
    rig.create_topic("c1", 5);
    assert_eq!(rig.beat(beating("x", 4)), Ok((4, Some(of(3, &[])))));
    assert_eq!(rig.beat(owning("x", 4, &of(3, &[]))), Ok((5, Some(of(5, &[0, 1])))));
}

#[test]
fn a_regex_finds_only_what_its_subscriber_may_describe() {
    let mut rig = Rig::prompt(&[("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")]);
    let allow = |rig: &mut Rig, topic: &str| {
        let (name, principal, host) = (topic.into(), "User:alice".into(), "*".into());
        let (kind, pattern, operation, permission) =
            (Kind::Topic, Pattern::Literal, Operation::Read, Permission::Allow);
        let acl = Acl { kind, pattern, name, principal, host, operation, permission };
        rig.metadata.apply(&metadata::Record::Access(metadata::AccessRecord::AclsCreated(vec![acl])));
    };
    assert_eq!(rig.beat(matching("x", ".*")), Ok((2, Some(Partitions::new()))));
    allow(&mut rig, "a");
    assert_eq!(rig.beat(beating("x", 2)), Ok((3, Some(of(1, &[0, 1])))));
    // A new coordinator assigns nothing until it knows whose the regex is.
    rig.groups = rig.replayed(&rig.log);
    assert_eq!(rig.beat(entering("y", &["z"])).unwrap().0, 3);
    assert_eq!(rig.beat(beating("x", 3)), Ok((4, None)));
    allow(&mut rig, "b");
    assert_eq!(rig.beat(beating("x", 4)).unwrap().1.unwrap().len(), 4);
    // A successor goes by its own rights.
    let alice = std::mem::replace(
        &mut rig.requester,
        Arc::new(Requester::new("bob", [0; 4].into(), Some(&Default::default()))),
    );
    let epoch = rig.beat(matching("bob", ".*")).unwrap().0;
    let bob = std::mem::replace(&mut rig.requester, alice);
    rig.beat(beating("x", -1)).unwrap();
    rig.requester = bob;
    assert_eq!(rig.beat(beating("bob", epoch)), Ok((epoch + 1, None)));
}

#[test]
fn a_slow_regex_is_matched_over_several_heartbeats() {
    let mut rig = Rig::prompt(&[]);
    (3..203).for_each(|id: u128| rig.create_topic(&format!("{:064b}", (id as u64).wrapping_mul(u64::MAX / 1009)), id));
    // It has to remember the last forty letters, so nearly every letter leads to a new state.
    assert_eq!(rig.beat(matching("x", "(.?){999}.*1.{40}|[01]+")), Ok((1, Some(Partitions::new()))));
    let assigned = (0..200).find_map(|_| rig.beat(beating("x", 1)).unwrap().1);
    assert_eq!(assigned.unwrap().len(), 400);
}

#[test]
fn a_coordinator_with_older_metadata_takes_nothing_away() {
    let mut rig = Rig::prompt(&[]);
    let older = rig.metadata.clone();
    rig.create_topic("c", 3);
    rig.beat(entering("x", &["c"])).unwrap();
    let newer = std::mem::replace(&mut rig.metadata, older);
    rig.groups = rig.replayed(&rig.log);
    rig.beat(entering("y", &["a"])).unwrap();
    assert_eq!(rig.beat(beating("x", 2)), Ok((2, None)));
    rig.metadata = newer;
    assert_eq!(rig.beat(beating("y", 2)), Ok((3, Some(of(1, &[0, 1])))));
}

#[test]
fn ranges_line_up_across_topics_and_follow_instance_ids() {
    let mut rig =
        Rig::prompt(&[("group.consumer.assignors", "org.apache.kafka.coordinator.group.assignor.RangeAssignor")]);
    [1, 2].into_iter().for_each(|topic| rig.grow_topic(topic, 1));
    rig.beat(entering("x", &["a", "b"])).unwrap();
    rig.beat(entering("y", &["a", "b"]).with_instance_id(Some("i".into()))).unwrap();
    assert_eq!(rig.beat(beating("x", 2)), Ok((2, Some(&of(1, &[2]) | &of(2, &[2])))));
    assert_eq!(rig.beat(entering("z", &[]).with_server_assignor(Some("uniform".into()))), Err(UnsupportedAssignor));
}

#[test]
fn offsets_expire_a_retention_after_their_topic_was_last_in_use() {
    let mut rig = Rig::prompt(&[]);
    rig.beat(matching("x", "a")).unwrap();
    ["a", "b"].into_iter().for_each(|topic| rig.commit(&"x".into(), 2, topic).unwrap());
    rig.now += Duration::from_secs(WEEK);
    rig.groups = rig.replayed(&rig.log);
    assert_eq!(rig.topics_after_expiry(), ["a"]);
    rig.beat(beating("x", -1)).unwrap();
    rig.fail_over();
    rig.wait(WEEK - 1);
    assert_eq!(rig.topics_after_expiry(), ["a"]);
    rig.wait(1);
    assert_eq!((rig.topics_after_expiry().len(), rig.groups.list().len(), rig.groups.bytes()), (0, 0, 0));
    rig.fail_over();
}

#[test]
fn what_is_past_a_limit_is_refused_and_leaves_nothing() {
    let mut rig = Rig::prompt(&[("group.consumer.max.size", "101")]);
    let long = |bytes| StrBytes::from("x".repeat(bytes));
    let many = (0..8200).map(|number| StrBytes::from(format!("{number:4096}")).into());
    for (request, error) in [
        (entering(&long(4097), &[]), InvalidRequest),
        (entering("x", &[]).with_group_id(long(32_768).into()), InvalidRequest),
        (entering("x", &[]).with_subscribed_topic_names(Some(many.collect())), GroupMaxSizeReached),
        (matching("x", &long(16_385)), InvalidRegularExpression),
    ] {
        assert_eq!(rig.beat(request), Err(error));
    }
    assert_eq!((rig.groups.bytes(), rig.log.len()), (0, 0));
    (0..100).for_each(|number| _ = rig.beat(matching(&number.to_string(), &number.to_string())).unwrap());
    assert_eq!(rig.beat(matching("x", "x")), Err(GroupMaxSizeReached));
    rig.beat(matching("x", "1")).unwrap();
    assert_eq!(rig.beat(matching("y", "1")), Err(GroupMaxSizeReached));

    let mut rig = Rig::prompt(&[("group.coordinator.rebalance.protocols", "classic")]);
    assert_eq!(rig.beat(entering("x", &["a"])), Err(UnsupportedVersion));
}

#[test]
fn without_memory_nobody_joins_and_members_carry_on() {
    let mut rig = handing_over();
    rig.grow_topic(2, 1000);
    rig.room_bytes = 100_000;
    assert_eq!(rig.beat(entering("z", &["b"])), Err(GroupMaxSizeReached));
    rig.room_bytes = 0;
    assert_eq!(rig.beat(entering("z", &["a"])), Err(GroupMaxSizeReached));
    assert_eq!(rig.beat(entering("x", &["a"])), Ok((3, Some(of(1, &[0])))));
    assert_eq!(rig.beat(beating("y", 3)), Ok((3, Some(of(1, &[1])))));
}

#[test]
fn only_the_records_of_one_groups_members_belong_together() {
    let mut rig = handing_over();
    assert!(rig.log.iter().all(|record| record.belongs_with(&rig.log[0])));
    let count = rig.log.len();
    rig.commit(&"x".into(), 2, "a").unwrap();
    rig.beat(entering("x", &[]).with_group_id(GroupId("h".into()))).unwrap();
    assert!(!rig.log[count..].iter().any(|record| record.belongs_with(&rig.log[0])));
}

#[test]
fn a_member_is_not_given_a_topic_that_it_has_dropped() {
    let mut rig = Rig::new(&[]);
    let fixed = |request: ConsumerGroupHeartbeatRequest| request.with_instance_id(Some("i".into()));
    rig.beat(fixed(entering("old", &["a"]))).unwrap();
    rig.beat(fixed(beating("old", -2))).unwrap();
    assert_eq!(rig.beat(fixed(entering("new", &["b"]))), Ok((3, Some(of(2, &[0, 1])))));
}

#[test]
fn a_subscription_goes_with_its_last_member() {
    let mut rig = Rig::new(&[]);
    rig.beat(entering("x", &["a"])).unwrap();
    let bytes = rig.groups.bytes();
    for number in 0..101 {
        rig.beat(matching("y", &format!("a|{number}"))).unwrap();
        rig.beat(matching("y", &format!("b|{number}"))).unwrap();
        rig.beat(beating("y", -1)).unwrap();
        assert_eq!(rig.groups.bytes(), bytes);
    }
}
