//! From a classic group to a consumer group, and back.

use super::*;

/// The classic member has partition 0 of `a` and `new` has the other, both in epoch 2.
fn mixed(settings: &[(&str, &str)]) -> (Rig, StrBytes) {
    let mut rig = Rig::prompt(settings);
    let old = rig.lead_alone(joining(&["range"]));
    assert_eq!(rig.beat(entering("new", &["a"])), Ok((2, Some(of(1, &[])))));
    rig.fail_over();
    assert_eq!((rig.heartbeat(&old, 1), rig.commit(&old, 1, "a")), (Err(RebalanceInProgress), Ok(())));
    assert_eq!(rig.join_at_once(9, rig.claiming(&old, &of(1, &[0, 1]))).generation_id, 1);
    assert_eq!(rig.assignment(&old, 1), Ok(of(1, &[0])));
    assert_eq!(rig.beat(beating("new", 2)), Ok((2, None)));
    assert_eq!(rig.join_at_once(9, rig.claiming(&old, &of(1, &[0]))).generation_id, 2);
    assert_eq!((rig.assignment(&old, 2), rig.heartbeat(&old, 2)), (Ok(of(1, &[0])), Ok(())));
    assert_eq!(rig.beat(beating("new", 2)), Ok((2, Some(of(1, &[1])))));
    (rig, old)
}

#[test]
fn a_downgrade_ends_in_a_rebalance_even_across_a_failover() {
    let (mut rig, old) = mixed(&[]);
    rig.beat(beating("new", -1)).unwrap();
    rig.fail_over();
    assert_eq!((rig.heartbeat(&old, 2), rig.commit(&old, 2, "a")), (Err(RebalanceInProgress), Ok(())));
    let joined = rig.join_at_once(9, rig.claiming(&old, &of(1, &[0])));
    assert_eq!((joined.generation_id, joined.leader), (3, old));
}

#[test]
fn a_downgrade_waits_until_the_members_have_one_epoch() {
    let (mut rig, old) = mixed(&[]);
    assert_eq!(rig.join_at_once(3, joining(&["range"])).generation_id, 3);
    rig.beat(beating("new", -1)).unwrap();
    assert_eq!((rig.state().0.as_str(), rig.commit(&old, 2, "a")), ("Dead", Ok(())));
    let other = rig.described().unwrap().members.remove(1).member_id;
    [old, other].iter().for_each(|id| _ = rig.rejoin(id));
    assert_eq!(rig.state(), ("PreparingRebalance".into(), 2));
}

#[test]
fn the_policy_says_which_way_a_live_group_may_go() {
    let (mut rig, old) = mixed(&[("group.consumer.migration.policy", "upgrade")]);
    rig.beat(beating("new", -1)).unwrap();
    rig.rejoin(&old);
    assert_eq!((rig.assignment(&old, 3), rig.described().is_ok()), (Ok(of(1, &[0, 1])), true));

    let mut rig = Rig::prompt(&[("group.consumer.migration.policy", "Disabled")]);
    let old = rig.lead_alone(joining(&["range"]));
    assert_eq!(rig.beat(entering("new", &["a"])), Err(GroupIdNotFound));
    rig.leave(&old);
    rig.beat(entering("new", &["a"])).unwrap();
    assert_eq!(rig.join_at_once(3, joining(&["range"])).error_code, InconsistentGroupProtocol.code());
    rig.beat(beating("new", -1)).unwrap();
    rig.lead_alone(joining(&["range"]));
    rig.fail_over();
    assert_eq!(rig.state(), ("Stable".into(), 1));
}

#[test]
fn an_upgrade_between_two_cooperative_rounds_leaves_partitions_with_their_owners() {
    let mut rig = Rig::prompt(&[]);
    let old = rig.lead_alone(joining(&["range"]));
    rig.join_at_once(9, rig.claiming(&old, &of(1, &[0, 1])));
    rig.sync(&old, 2, &[]);
    let waiting = rig.join(3, joining(&["range"]));
    assert_eq!(rig.beat(entering("a", &["a"])), Ok((3, Some(of(1, &[])))));
    assert_eq!(rig.joined(waiting).unwrap().error_code, RebalanceInProgress.code());
    rig.rejoin(&old);
    assert_eq!(rig.beat(beating("a", 3)), Ok((3, Some(of(1, &[0])))));
}

#[test]
fn a_static_member_changes_its_protocol_and_keeps_its_partitions() {
    let mut rig = Rig::prompt(&[]);
    rig.lead_alone(as_instance("i"));
    let request = entering("new", &["a"]).with_instance_id(Some("i".into()));
    assert_eq!(rig.beat(request).unwrap().1, Some(of(1, &[0, 1])));
    rig.fail_over();
    assert_eq!(rig.join_at_once(9, as_instance("i")).error_code, 0);
    assert_eq!(rig.state(), ("PreparingRebalance".into(), 1));
    rig.fail_over();
}

#[test]
fn a_classic_member_that_does_not_join_again_is_dropped() {
    let (mut rig, old) = mixed(&[]);
    rig.beat(entering("third", &["a"])).unwrap();
    rig.wait_with(REBALANCE - 1, &[&old], 2);
    assert_eq!(rig.heartbeat(&old, 2), Err(RebalanceInProgress));
    rig.wait(1);
    assert_eq!(rig.heartbeat(&old, 2), Err(UnknownMemberId));
}

#[test]
fn a_member_does_not_owe_the_sync_of_the_classic_one_that_it_replaces() {
    let mut rig = Rig::prompt(&[]);
    rig.beat(entering("other", &["b"])).unwrap();
    rig.join_at_once(9, as_instance("i"));
    let (epoch, _) = rig.beat(entering("new", &["a"]).with_instance_id(Some("i".into()))).unwrap();
    rig.wait(REBALANCE);
    assert_eq!(rig.beat(beating("new", epoch)), Ok((epoch, None)));
}
