mod admin;
mod moves;
mod recovery;

use std::collections::BTreeSet;

use quoll_wire::ResponseError::*;

use super::*;

fn node(id: i32, rack: Option<&str>) -> Node {
    Node {
        id: NodeId(id),
        folder: Uuid::from_u128(id as u128),
        is_broker: true,
        is_controller: id == 1,
        rack: rack.map(Into::into),
        listeners: BTreeMap::new(),
        peer_address: Address { host: format!("n{id}"), port: 9092 },
        max_feature_level: FEATURE_LEVEL,
    }
}

struct Cluster {
    metadata: Metadata,
    facts: Facts,
    topics_made: u128,
}

impl Cluster {
    fn of(racks: &[Option<&str>]) -> Self {
        let seeds = vec![(NodeId(1), Uuid::from_u128(1))];
        let founding = Founding { cluster_id: "c".into(), id: Uuid::nil(), feature_level: FEATURE_LEVEL, seeds };
        let mut cluster = Self { metadata: Metadata::founded(&founding), facts: Facts::default(), topics_made: 0 };
        for (id, rack) in (1..).zip(racks) {
            cluster.change(Change::Register(node(id, *rack))).unwrap();
            cluster.facts.live.insert((NodeId(id), Uuid::from_u128(id as u128)));
        }
        cluster
    }

    fn change(&mut self, change: Change) -> Result<Outcome, Refusal> {
        let (records, outcome) = self.metadata.decide(&change, &self.facts)?;
        records.iter().for_each(|record| self.metadata.apply(record));
        Ok(outcome)
    }

    fn create(&mut self, name: &str, layout: Layout) -> Result<Arc<Topic>, i16> {
        self.topics_made += 1;
        let id = Uuid::from_u128(self.topics_made);
        let topic = NewTopic { name: name.into(), id, overrides: Overrides::new(), layout, validate_only: false };
        self.change(Change::CreateTopic(topic)).map_err(|refusal| refusal.code)?;
        Ok(self.metadata.topic(name).unwrap().clone())
    }
}

fn counts(partitions: i32, replication_factor: i16) -> Layout {
    Layout::Counts { partitions, replication_factor }
}

fn assigned(nodes: &[&[i32]]) -> Layout {
    Layout::Assigned(nodes.iter().map(|nodes| nodes.iter().copied().map(NodeId).collect()).collect())
}

fn tally<K: Ord>(keys: impl Iterator<Item = K>) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    keys.for_each(|key| *counts.entry(key).or_default() += 1);
    counts.into_values().collect()
}

#[test]
fn a_bad_topic_gets_kafkas_code_and_changes_nothing() {
    let mut cluster = Cluster::of(&[None, None]);
    cluster.create("a.b", counts(1, 1)).unwrap();
    let before = cluster.metadata.clone();
    for (name, layout, error) in [
        ("a.b", counts(1, 1), TopicAlreadyExists),
        ("a_b", counts(1, 1), InvalidTopicException),
        ("", counts(1, 1), InvalidTopicException),
        ("..", counts(1, 1), InvalidTopicException),
        ("a/b", counts(1, 1), InvalidTopicException),
        (&"x".repeat(250), counts(1, 1), InvalidTopicException),
        ("t", counts(0, 1), InvalidPartitions),
        ("t", counts(i32::MAX, 1), PolicyViolation),
        ("t", counts(1, 0), InvalidReplicationFactor),
        ("t", counts(1, 3), InvalidReplicationFactor),
        ("t", assigned(&[&[]]), InvalidReplicaAssignment),
        ("t", assigned(&[&[1, 1]]), InvalidReplicaAssignment),
        ("t", assigned(&[&[3]]), InvalidReplicaAssignment),
        ("t", assigned(&[&[1], &[1, 2]]), InvalidReplicaAssignment),
    ] {
        assert_eq!(cluster.create(name, layout.clone()), Err(error.code()), "{name} {layout:?}");
    }
    assert_eq!(cluster.metadata, before);
    assert!(cluster.metadata.topic("a_b").is_none());
}

#[test]
fn a_topic_created_again_shares_no_id_with_its_namesake() {
    let mut cluster = Cluster::of(&[None]);
    let first = cluster.create("t", counts(2, 1)).unwrap();
    cluster.change(Change::DeleteTopic(first.id)).unwrap();
    let second = cluster.create("t", counts(2, 1)).unwrap();
    let placements = || first.partitions.iter().chain(&second.partitions).chain([&cluster.metadata.controller]);
    assert_eq!(tally(placements().map(|placement| placement.group)), [1; 5]);
    assert_eq!(tally(placements().map(|placement| placement.voters[0].replica)), [1; 5]);
    assert!(cluster.metadata.has_issued(first.partitions[1].voters[0].replica));
}

#[test]
fn producer_id_blocks_follow_each_other() {
    let mut cluster = Cluster::of(&[None]);
    assert_eq!(cluster.change(Change::TakeProducerIds), Ok(Outcome::ProducerIds(0..1000)));
    assert_eq!(cluster.change(Change::TakeProducerIds), Ok(Outcome::ProducerIds(1000..2000)));
}

#[test]
fn leaders_and_replicas_spread_evenly_over_racks_nodes_and_shards() {
    let racks = ["a", "a", "b", "b", "c", "c"].map(Some);
    let topic = Cluster::of(&racks).create("t", counts(72, 3)).unwrap();
    for placement in &topic.partitions {
        let racks: BTreeSet<_> = placement.voters.iter().map(|member| racks[member.node.0 as usize - 1]).collect();
        assert_eq!(racks.len(), 3);
    }
    let leaders = || topic.partitions.iter().map(|placement| placement.voters[0]);
    assert_eq!(tally(leaders().map(|leader| (leader.node, leader.slot.shard(3)))), [4; 18]);
    let replicas = tally(topic.partitions.iter().flat_map(|placement| &placement.voters).map(|member| member.node));
    assert!(replicas.iter().all(|count| (35..=37).contains(count)), "{replicas:?}");
}

#[test]
fn small_topics_spread_too() {
    let mut cluster = Cluster::of(&[None; 3]);
    let leaders = (0..9).map(|n| cluster.create(&format!("t{n}"), counts(1, 2)).unwrap().partitions[0].voters[0].node);
    assert_eq!(tally(leaders), [3; 3]);
}

#[test]
fn a_node_that_is_down_gets_replicas_only_when_needed_and_never_the_lead() {
    let mut cluster = Cluster::of(&[None; 3]);
    cluster.facts.live.pop_first();
    for (factor, holds_replicas) in [(2, false), (3, true)] {
        for placement in &cluster.create(&format!("t{factor}"), counts(6, factor)).unwrap().partitions {
            assert_ne!(placement.voters[0].node, NodeId(1));
            assert_eq!(placement.members().any(|member| member.node == NodeId(1)), holds_replicas);
        }
    }
}

impl Cluster {
    /// Returns the node's replica of the controller.
    fn register(&mut self, node: Node) -> Result<Member, i16> {
        match self.change(Change::Register(node)).map_err(|refusal| refusal.code)? {
            Outcome::Registered(member) => Ok(member),
            other => panic!("{other:?}"),
        }
    }

    /// Three nodes with one partition, after node 3 has come back with another folder. Also returns its old placement.
    fn after_a_lost_folder() -> (Self, GroupName, Arc<Placement>) {
        let mut cluster = Self::of(&[None; 3]);
        let topic = cluster.create("t", assigned(&[&[1, 2, 3]])).unwrap();
        cluster.facts.live.pop_last();
        cluster.register(in_new_folder(3)).unwrap();
        (cluster, GroupName::Partition(topic.id, 0), topic.partitions[0].clone())
    }
}

fn in_new_folder(id: i32) -> Node {
    Node { folder: Uuid::from_u128(100), ..node(id, None) }
}

#[test]
fn a_node_that_is_no_seed_observes_the_controller_and_registers_only_once() {
    let mut cluster = Cluster::of(&[None; 2]);
    let before = cluster.metadata.clone();
    let (seed, other) = (cluster.register(node(1, None)).unwrap(), cluster.register(node(2, None)).unwrap());
    assert_eq!((&before.controller.voters, &before.controller.observers), (&vec![seed], &vec![other]));
    assert_eq!(cluster.metadata, before);
}

#[test]
fn a_new_folder_gets_new_replicas_and_the_old_ones_are_leaving() {
    let (cluster, group, old) = Cluster::after_a_lost_folder();
    let (new, controller) = (cluster.metadata.placement(group).unwrap(), &cluster.metadata.controller);
    let (lost, heir) = (old.voters[2], new.voters[2]);
    assert_eq!(heir, Member { replica: heir.replica, folder: in_new_folder(3).folder, ..lost });
    assert_eq!((new.revision, &new.leaving, &new.founders), (1, &vec![lost], &old.founders));
    assert_eq!((controller.observers[1].folder, controller.leaving[0].folder), (heir.folder, lost.folder));
    assert_eq!(tally(new.members().chain(controller.members()).map(|member| member.replica)), [1; 8]);
    assert!(cluster.metadata.has_issued(heir.replica));
}

#[test]
fn an_old_folder_resumes_its_replica_only_until_that_has_left() {
    for has_left in [false, true] {
        let (mut cluster, group, old) = Cluster::after_a_lost_folder();
        let heir = cluster.metadata.placement(group).unwrap().voters[2];
        if has_left {
            cluster.change(Change::Settle(group, 1)).unwrap();
        }
        cluster.register(node(3, None)).unwrap();
        let new = cluster.metadata.placement(group).unwrap();
        assert_eq!((new.voters[2].folder, &new.leaving), (old.voters[2].folder, &vec![heir]));
        assert_eq!(new.voters[2].replica > heir.replica, has_left);
        assert_eq!(new.voters == old.voters, !has_left);
    }
}

#[test]
fn only_a_report_of_the_current_revision_lets_replicas_go() {
    let (mut cluster, group, _) = Cluster::after_a_lost_folder();
    for (reported, revision, leaving) in [(0, 1, 1), (2, 1, 1), (1, 2, 0), (2, 2, 0)] {
        cluster.change(Change::Settle(group, reported)).unwrap();
        let placement = cluster.metadata.placement(group).unwrap();
        assert_eq!((placement.revision, placement.leaving.len()), (revision, leaving), "after {reported}");
    }
}

#[test]
fn a_twin_an_older_release_and_a_broker_that_drops_its_role_are_refused() {
    let mut cluster = Cluster::of(&[None; 2]);
    cluster.create("t", counts(1, 2)).unwrap();
    let before = cluster.metadata.clone();
    for (node, error) in [
        (in_new_folder(2), DuplicateBrokerRegistration),
        (Node { max_feature_level: FEATURE_LEVEL - 1, ..node(3, None) }, UnsupportedVersion),
        (Node { is_broker: false, ..node(1, None) }, InvalidRegistration),
    ] {
        assert_eq!(cluster.register(node), Err(error.code()));
    }
    assert_eq!(cluster.metadata, before);
}
