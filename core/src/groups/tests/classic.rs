//! Classic groups, and offsets.

use super::*;

#[test]
fn groups_are_placed_by_javas_hash() {
    // The last one's hash is the lowest integer.
    assert_eq!(
        ["", "g", "my-group", "polygenelubricants"].map(|id| crate::coordination::partition_of(id, 50)),
        [0, 3, 12, 0]
    );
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
    rig.delete_topic(1);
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
    let mut rig = Rig::prompt(&[]);
    let member = rig.lead_alone(as_instance("i"));
    rig.commit(&member, 1, "a").unwrap();
    rig.beat(entering("new", &["a"])).unwrap();
    let mut kinds = BTreeSet::new();
    for Record { key, value } in &rig.log {
        let Some(value) = value else { continue };
        kinds.insert(key[1]);
        assert!((0..value.len()).all(|len| Groups::default().replay(key, Some(&value[..len])).is_none()));
        assert!((0..key.len()).all(|len| Groups::default().replay(&key[..len], Some(value)).is_none()));
    }
    assert_eq!(kinds, [1, 2, 3, 5, 6, 7, 8].into());
}

#[test]
fn a_static_member_that_got_its_id_in_a_rebalance_is_not_fenced_after_a_failover() {
    let (mut rig, [leader, _]) = Rig::stable([joining(&["range"]), as_instance("i")]);
    rig.rejoin(&leader);
    let restarted = rig.join_at_once(9, as_instance("i")).member_id;
    rig.groups = rig.replayed(&rig.log);
    assert_eq!(rig.heartbeat(&leader, 2), Err(RebalanceInProgress));
    rig.rejoin(&leader);
    let joined = rig.join_at_once(9, as_instance("i").with_member_id(restarted));
    assert_eq!((joined.error_code, joined.generation_id), (0, 3));
}
