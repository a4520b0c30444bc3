use super::*;
use crate::settings::{CORDON, FOLLOWER_RATE, LEADER_RATE, MOVE_RATE};

impl Cluster {
    /// Five brokers, and topic `t` with one partition on the first three.
    fn of_five() -> Self {
        let mut cluster = Self::of(&[None; 5]);
        cluster.create("t", assigned(&[&[1, 2, 3]])).unwrap();
        cluster
    }

    fn group(&self) -> GroupName {
        GroupName::Partition(self.metadata.topic("t").unwrap().id, 0)
    }

    fn placed(&self) -> Arc<Placement> {
        self.metadata.placement(self.group()).unwrap().clone()
    }

    fn code_of(&mut self, change: Change) -> i16 {
        self.change(change).map_or_else(|refusal| refusal.code, |_| 0)
    }

    fn move_to(&mut self, nodes: Option<&[i32]>) -> i16 {
        let nodes = nodes.map(|nodes| nodes.iter().copied().map(NodeId).collect());
        self.code_of(Change::Reassign(Reassignment { topic: "t".into(), partition: 0, nodes, may_change_factor: true }))
    }

    /// The replicas, those being added, and those being removed.
    fn listing(&self) -> [Vec<i32>; 3] {
        let it = self.placed();
        let lists: [Vec<_>; 3] =
            [it.listed_nodes().collect(), it.added_nodes().collect(), it.removed_nodes().collect()];
        lists.map(|nodes| nodes.iter().map(|node| node.0).collect())
    }

    fn arrive(&mut self, group: GroupName) {
        self.change(Change::Settle(group, self.metadata.placement(group).unwrap().revision)).unwrap();
    }

    fn lose(&mut self, id: i32) {
        self.facts.live.retain(|(node, _)| node.0 != id);
    }

    fn set(&mut self, resource: Resource, name: &str, value: &str) {
        let edits = [(name.to_owned(), Edit::Set(value.into()))].into();
        self.change(Change::Configure(NewSettings { resource, edits, replaces_all: false, validate_only: false }))
            .unwrap();
    }
}

fn vote(change: fn(NodeId, Uuid) -> Change, id: i32) -> Change {
    change(NodeId(id), Uuid::from_u128(id as u128))
}

#[test]
fn a_move_is_listed_until_the_group_reports_its_latest_revision() {
    let mut cluster = Cluster::of_five();
    let before = cluster.placed();
    assert_eq!(cluster.move_to(Some(&[4, 2, 3])), 0);
    let first = cluster.placed();
    assert_eq!((&first.voters[1..], &first.leaving[..]), (&before.voters[1..], &before.voters[..1]));
    assert_eq!((cluster.move_to(Some(&[4, 2, 3])), cluster.placed()), (0, first.clone()));

    cluster.move_to(Some(&[5, 2, 3]));
    cluster.change(Change::Settle(cluster.group(), first.revision)).unwrap();
    assert_eq!(cluster.listing(), [vec![5, 2, 3, 1, 4], vec![5], vec![1, 4]]);
    assert_eq!(cluster.placed().leaving.len(), 2);
    cluster.arrive(cluster.group());
    assert_eq!((cluster.listing(), cluster.placed().is_unsettled()), ([vec![5, 2, 3], vec![], vec![]], false));
}

#[test]
fn taking_a_move_back_keeps_the_old_replicas_and_a_later_one_gets_new_ids() {
    let mut cluster = Cluster::of_five();
    let before = cluster.placed();
    assert_eq!(cluster.move_to(None), NoReassignmentInProgress.code());
    cluster.move_to(Some(&[4, 5]));
    let given_up = cluster.placed().voters.clone();
    assert_eq!(cluster.move_to(None), 0);
    let after = cluster.placed();
    assert_eq!((&after.voters, &after.leaving), (&before.voters, &given_up));
    assert_eq!(cluster.listing(), [vec![1, 2, 3, 4, 5], vec![], vec![4, 5]]);
    cluster.arrive(cluster.group());
    cluster.move_to(Some(&[4, 5]));
    assert!(cluster.placed().voters.iter().all(|voter| !given_up.contains(voter)));
}

#[test]
fn a_new_order_is_no_move_and_a_higher_factor_counts_once_it_is_reached() {
    let mut cluster = Cluster::of_five();
    cluster.move_to(Some(&[3, 1, 2]));
    assert_eq!((cluster.listing(), cluster.placed().is_unsettled()), ([vec![3, 1, 2], vec![], vec![]], false));
    cluster.move_to(Some(&[3, 1, 2, 4, 5]));
    assert_eq!(cluster.placed().factor(), 3);
    cluster.arrive(cluster.group());
    assert_eq!(cluster.placed().factor(), 5);
}

#[test]
fn a_bad_move_changes_nothing() {
    let mut cluster = Cluster::of_five();
    cluster.lose(3);
    cluster.lose(4);
    let before = cluster.metadata.clone();
    for nodes in [&[][..], &[1, 1], &[1, 9], &[1, -1], &[4], &[1, 3], &[1, 3, 4]] {
        assert_eq!(cluster.move_to(Some(nodes)), InvalidReplicaAssignment.code(), "{nodes:?}");
    }
    assert_eq!(cluster.metadata, before);
    assert_eq!(cluster.move_to(Some(&[1, 2, 4])), 0);
}

#[test]
fn a_replica_that_was_to_leave_can_found_its_group_anew() {
    let mut cluster = Cluster::of_five();
    cluster.move_to(Some(&[4, 5]));
    let (group, old) = (cluster.group(), cluster.placed());
    let (revision, survivor) = (old.revision, old.leaving[2]);
    cluster
        .change(Change::Refound(Refounding { group, revision, survivor, has_all: false, known_term: Term(3) }))
        .unwrap();
    let new = cluster.placed();
    assert_eq!((&new.founders, new.founders[0].node), (&new.leaving, NodeId(3)));
    assert!(new.members().all(|member| old.members().all(|past| past.replica != member.replica)));
}

#[test]
fn a_cordoned_broker_gets_partitions_only_if_it_must() {
    let mut cluster = Cluster::of(&[None; 3]);
    cluster.set(Resource::Node(Some(NodeId(2))), CORDON, "*");
    let uses_it = |topic: Arc<Topic>| topic.partitions.iter().any(|it| it.listed_nodes().any(|node| node.0 == 2));
    assert!(!uses_it(cluster.create("narrow", counts(9, 2)).unwrap()));
    assert!(uses_it(cluster.create("wide", counts(1, 3)).unwrap()));
}

#[test]
fn a_rate_holds_only_for_the_replicas_that_it_is_meant_for() {
    let mut cluster = Cluster::of_five();
    cluster.move_to(Some(&[1, 2, 4]));
    cluster.set(Resource::Node(None), LEADER_RATE, "10");
    cluster.set(Resource::Node(None), FOLLOWER_RATE, "20");
    cluster.set(Resource::Node(Some(NodeId(4))), FOLLOWER_RATE, " 30");
    let rates = |cluster: &Cluster, from, to| {
        let throttles = cluster.metadata.throttles(cluster.group(), NodeId(from), NodeId(to));
        Vec::from_iter(throttles.iter().map(|throttle| (throttle.node.0, throttle.bytes_per_second)))
    };
    assert_eq!(rates(&cluster, 1, 4), []);
    cluster.set(Resource::Topic("t".into()), "leader.replication.throttled.replicas", "0:1, 1:2");
    cluster.set(Resource::Topic("t".into()), "follower.replication.throttled.replicas", "*");
    cluster.set(Resource::Node(None), MOVE_RATE, "40");
    assert_eq!(rates(&cluster, 1, 4), [(1, 10), (4, 30), (1, 40), (4, 40)]);
    assert_eq!(rates(&cluster, 2, 3), [(3, 20)]);
}

#[test]
fn votes_go_only_to_running_controllers_and_leave_a_majority() {
    let mut cluster = Cluster::of(&[None; 4]);
    assert_eq!(cluster.code_of(vote(Change::AddVoter, 2)), InvalidRequest.code());
    (2..=4).for_each(|id| _ = cluster.change(Change::Register(Node { is_controller: true, ..node(id, None) })));
    cluster.lose(4);
    for (change, code) in [
        (vote(Change::RemoveVoter, 1), InvalidRequest.code()),
        (vote(Change::RemoveVoter, 2), VoterNotFound.code()),
        (vote(Change::AddVoter, 1), DuplicateVoter.code()),
        (vote(Change::AddVoter, 4), InvalidRequest.code()),
        (Change::AddVoter(NodeId(2), Uuid::nil()), InvalidRequest.code()),
        (vote(Change::AddVoter, 2), 0),
        (vote(Change::AddVoter, 3), 0),
    ] {
        assert_eq!(cluster.code_of(change.clone()), code, "{change:?}");
    }
    cluster.lose(3);
    assert_eq!(cluster.code_of(vote(Change::RemoveVoter, 1)), InvalidRequest.code());
    assert_eq!(cluster.code_of(vote(Change::RemoveVoter, 3)), 0);
    assert_eq!(Vec::from_iter(cluster.metadata.controller.observers.iter().map(|member| member.node.0)), [3, 4]);
}

#[test]
fn only_an_empty_stopped_node_without_a_vote_is_removed_and_it_may_come_back() {
    let mut cluster = Cluster::of_five();
    let remove = |cluster: &mut Cluster, id| cluster.code_of(Change::Unregister(NodeId(id)));
    assert_eq!([9, 4].map(|id| remove(&mut cluster, id)), [BrokerIdNotRegistered.code(), PolicyViolation.code()]);
    cluster.move_to(Some(&[3, 4, 5]));
    [1, 2].into_iter().for_each(|id| cluster.lose(id));
    assert_eq!(remove(&mut cluster, 2), InvalidRequest.code());
    cluster.arrive(cluster.group());
    assert_eq!([1, 2].map(|id| remove(&mut cluster, id)), [InvalidRequest.code(), 0]);
    assert!(!cluster.metadata.nodes.contains_key(&NodeId(2)));

    let left = cluster.metadata.controller.leaving[0];
    assert_eq!(cluster.change(Change::Register(node(2, None))), Ok(Outcome::Registered(left)));
    assert!(cluster.metadata.controller.observers.contains(&left));
    remove(&mut cluster, 2);
    cluster.arrive(GroupName::Controller);
    assert_ne!(cluster.change(Change::Register(node(2, None))), Ok(Outcome::Registered(left)));
}
