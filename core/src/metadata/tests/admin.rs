//! Changing settings, and adding partitions.

use super::*;

fn edit(resource: &Resource, edits: &[(&str, Edit)]) -> NewSettings {
    let edits = edits.iter().map(|(name, edit)| (name.to_string(), edit.clone())).collect();
    NewSettings { resource: resource.clone(), edits, replaces_all: false, validate_only: false }
}

fn set(value: &str) -> Edit {
    Edit::Set(value.into())
}

fn grow(topic: &str, total: i32, nodes: Option<&[&[i32]]>) -> NewPartitions {
    let assignment = nodes.map(|nodes| nodes.iter().map(|nodes| nodes.iter().copied().map(NodeId).collect()).collect());
    NewPartitions { topic: topic.into(), total, assignment, validate_only: false }
}

impl Cluster {
    /// Three nodes, and a topic `t` of two partitions with two replicas each.
    fn with_a_topic() -> (Self, Resource) {
        let mut cluster = Self::of(&[None; 3]);
        cluster.create("t", counts(2, 2)).unwrap();
        (cluster, Resource::Topic("t".into()))
    }

    /// Also checks that a repeat would write nothing.
    fn configure(&mut self, new: NewSettings) {
        let change = Change::Configure(new);
        self.change(change.clone()).unwrap();
        assert_eq!(self.metadata.decide(&change, &self.facts), Ok((Vec::new(), Outcome::Done)));
    }

    fn overrides(&self) -> Vec<String> {
        self.metadata.topic("t").unwrap().overrides.iter().map(|(name, value)| format!("{name}={value}")).collect()
    }
}

#[test]
fn edits_build_on_each_other_and_a_repeat_changes_nothing() {
    let (mut cluster, topic) = Cluster::with_a_topic();
    let steps = [
        ("cleanup.policy", Edit::Append("compact, compact".into()), &["cleanup.policy=delete,compact"][..]),
        ("retention.ms", set("5"), &["cleanup.policy=delete,compact", "retention.ms=5"]),
        ("cleanup.policy", Edit::Subtract("delete,other".into()), &["cleanup.policy=compact", "retention.ms=5"]),
        ("cleanup.policy", Edit::Delete, &["retention.ms=5"]),
        ("never.set", Edit::Delete, &["retention.ms=5"]),
    ];
    for (name, step, expected) in steps {
        cluster.configure(edit(&topic, &[(name, step)]));
        assert_eq!(cluster.overrides(), expected);
    }
    cluster.configure(NewSettings { replaces_all: true, ..edit(&topic, &[("segment.ms", set("7"))]) });
    assert_eq!(cluster.overrides(), ["segment.ms=7"]);
}

#[test]
fn a_node_sees_its_own_settings_and_the_clusters() {
    let (mut cluster, _) = Cluster::with_a_topic();
    cluster.configure(edit(&Resource::Node(None), &[("log.retention.ms", set("1"))]));
    cluster.configure(edit(&Resource::Node(Some(NodeId(2))), &[("log.retention.ms", set("2"))]));
    let [first, second] = [1, 2].map(|id| cluster.metadata.live_settings(NodeId(id)));
    assert_eq!((first.node.len(), &*first.cluster["log.retention.ms"]), (0, "1"));
    assert_eq!((&*second.node["log.retention.ms"], &second.cluster), ("2", &first.cluster));
}

#[test]
fn a_bad_edit_gets_kafkas_code_names_its_cause_and_changes_nothing() {
    let (mut cluster, topic) = Cluster::with_a_topic();
    let (missing, nodes) = (Resource::Topic("u".into()), Resource::Node(None));
    cluster.configure(edit(&topic, &[("max.compaction.lag.ms", set("5"))]));
    cluster.configure(edit(&nodes, &[("log.cleaner.max.compaction.lag.ms", set("5"))]));
    let before = cluster.metadata.clone();
    for (resource, name, bad, error, cause) in [
        (&topic, "retention.ms", set("soon"), InvalidConfig, "retention.ms is \"soon\""),
        (&topic, "retention", set("1"), InvalidConfig, "Unknown topic config"),
        (&topic, "retention.ms", Edit::Append("1".into()), InvalidConfig, "not a list"),
        (&topic, "cleanup.policy", Edit::Append("shred".into()), InvalidConfig, "shred"),
        (&topic, "min.compaction.lag.ms", set("6"), InvalidConfig, "max.compaction.lag.ms"),
        (&topic, "message.format.version", set(&"x".repeat(40_000)), InvalidConfig, "32768 bytes"),
        (&missing, "retention.ms", set("1"), UnknownTopicOrPartition, "\"u\""),
        (&nodes, "log.retention.ms", set("soon"), InvalidRequest, "log.retention.ms is \"soon\""),
        (&nodes, "log.cleaner.min.compaction.lag.ms", set("6"), InvalidRequest, "log.cleaner.max.compaction.lag.ms"),
        (&nodes, "log.retention.hours", set("1"), InvalidRequest, "read-only; set log.retention.ms"),
        (&nodes, "log.dirs", set("/"), InvalidRequest, "read-only"),
        (&nodes, "num.io.threads", set("1"), InvalidRequest, "read-only"),
        (&nodes, "retention.ms", set("1"), InvalidRequest, "default for it is log.retention.ms"),
        (&nodes, "other", set("1"), InvalidRequest, "Unknown broker config"),
    ] {
        let change = Change::Configure(edit(resource, &[("compression.type", set("lz4")), (name, bad)]));
        let refusal = cluster.change(change).unwrap_err();
        assert!(refusal.code == error.code() && refusal.message.contains(cause), "{name}: {refusal:?}");
    }
    cluster.configure(NewSettings { validate_only: true, ..edit(&topic, &[("retention.ms", set("1"))]) });
    assert_eq!(cluster.metadata, before);
}

#[test]
fn new_partitions_even_the_topic_out_and_get_new_ids() {
    let (mut cluster, _) = Cluster::with_a_topic();
    let old = cluster.metadata.topic("t").unwrap().clone();
    cluster.create("other", assigned(&[&[3], &[3]])).unwrap();
    cluster.change(Change::AddPartitions(grow("t", 3, None))).unwrap();
    let leaders = cluster.metadata.topic("t").unwrap().partitions.iter().map(|placement| placement.voters[0].node);
    assert_eq!(tally(leaders), [1; 3]);

    cluster.change(Change::AddPartitions(grow("t", 4, Some(&[&[3, 1]])))).unwrap();
    let partitions = &cluster.metadata.topic("t").unwrap().partitions;
    assert_eq!(partitions[..2], old.partitions);
    assert_eq!(Vec::from_iter(partitions[3].voters.iter().map(|voter| voter.node.0)), [3, 1]);
    assert_eq!(tally(partitions.iter().map(|placement| placement.group)), [1; 4]);
    assert_eq!(tally(partitions.iter().flat_map(|placement| &placement.voters).map(|voter| voter.replica)), [1; 8]);
}

#[test]
fn bad_growth_gets_kafkas_code_and_only_the_same_total_passes_for_a_repeat() {
    let (mut cluster, _) = Cluster::with_a_topic();
    cluster.create("__consumer_offsets", counts(1, 1)).unwrap();
    let before = cluster.metadata.clone();
    for (new, error) in [
        (grow("t", 2, None), InvalidPartitions),
        (grow("t", 1, None), InvalidPartitions),
        (grow("t", i32::MIN, None), InvalidPartitions),
        (grow("t", i32::MAX, None), PolicyViolation),
        (grow("u", 3, None), UnknownTopicOrPartition),
        (grow("__consumer_offsets", 3, None), InvalidTopicException),
        (grow("t", 3, Some(&[])), InvalidReplicaAssignment),
        (grow("t", 3, Some(&[&[1]])), InvalidReplicaAssignment),
        (grow("t", 3, Some(&[&[1, 1]])), InvalidReplicaAssignment),
        (grow("t", 3, Some(&[&[1, 4]])), InvalidReplicaAssignment),
    ] {
        let (is_repeat, change) = (new.total == 2, Change::AddPartitions(new));
        let refusal = cluster.change(change.clone()).unwrap_err();
        assert_eq!((refusal.code, change.is_refused_as_made(&refusal)), (error.code(), is_repeat), "{change:?}");
    }
    cluster.change(Change::AddPartitions(NewPartitions { validate_only: true, ..grow("t", 3, None) })).unwrap();
    assert_eq!(cluster.metadata, before);
}
