//! `quoll cluster status`.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use quoll_net::client::{NodeState, Overview, PartitionState};
use serde_json::{Value, json};

use super::{node, survey};
use crate::output::{escape, sections, table};
use crate::remote::Remote;

/// JSON has them all.
const MAX_TROUBLES_SHOWN: usize = 20;

#[derive(clap::Args)]
#[group(id = "status")]
pub(crate) struct Arguments {
    /// Only tell whether this node is safe to stop, by the exit status too
    #[arg(long, value_name = "NODE")]
    safe_to_stop: Option<i32>,
}

pub(super) async fn run(remote: &Remote, arguments: Arguments) -> Result<()> {
    let overview = survey(remote).await?;
    let Some(id) = arguments.safe_to_stop else { return remote.show(describe(&overview), as_text) };
    node(&overview, id)?;
    if let Some(harm) = overview.harm_of_stopping(id) {
        bail!("node {id} is not safe to stop: {harm}");
    }
    remote.show(json!({ "node": id, "safe_to_stop": true }), |_| format!("Node {id} is safe to stop.\n"))
}

fn describe(overview: &Overview) -> Value {
    let mut counts = BTreeMap::<i32, [usize; 2]>::new();
    for partition in &overview.partitions {
        partition.replicas.iter().for_each(|id| counts.entry(*id).or_default()[0] += 1);
        partition.leader.iter().for_each(|id| counts.entry(*id).or_default()[1] += 1);
    }
    let describe_node = |(id, node): (&i32, &NodeState)| {
        let ([replicas, leads], harm) = (counts.get(id).copied().unwrap_or_default(), overview.harm_of_stopping(*id));
        let vote = if overview.controller == Some(*id) { Some("leader") } else { node.is_voter.then_some("voter") };
        json!({
            "node": id,
            "address": node.address.as_ref().map(ToString::to_string),
            "rack": node.rack,
            "state": if !node.is_up { "down" } else if node.is_cordoned { "draining" } else { "up" },
            "controller": vote,
            "replicas": replicas,
            "leads": leads,
            "safe_to_stop": harm.is_none(),
            "because": harm,
        })
    };
    let troubles = Vec::from_iter(overview.partitions.iter().filter_map(|it| Some((it, trouble(it)?))));
    let count = |wanted| troubles.iter().filter(|(_, state)| *state == wanted).count();
    let describe_partition = |(partition, state): &(&PartitionState, &str)| {
        let PartitionState { name: (topic, index), leader, replicas, in_sync, goal, .. } = partition;
        json!({
            "topic": topic, "partition": index, "state": state, "leader": leader, "replicas": replicas,
            "in_sync": in_sync, "moving_to": goal,
        })
    };
    let health = if overview.controller.is_none() || count("leaderless") > 0 {
        "unavailable in part"
    } else if count("under-replicated") > 0 || overview.nodes.values().any(|node| !node.is_up) {
        "degraded"
    } else {
        "healthy"
    };
    json!({
        "cluster": overview.cluster_id,
        "health": health,
        "controller": overview.controller,
        "partitions": overview.partitions.len(),
        "leaderless": count("leaderless"),
        "under_replicated": count("under-replicated"),
        "moving": overview.partitions.iter().filter(|partition| partition.goal.is_some()).count(),
        "nodes": Value::from_iter(overview.nodes.iter().map(describe_node)),
        "troubles": Value::from_iter(troubles.iter().map(describe_partition)),
    })
}

fn trouble(partition: &PartitionState) -> Option<&'static str> {
    match partition.leader {
        None => Some("leaderless"),
        Some(_) if partition.is_under_replicated() => Some("under-replicated"),
        Some(_) => partition.goal.as_ref().map(|_| "moving"),
    }
}

fn as_text(status: &Value) -> String {
    let text = |field: &str| escape(status[field].as_str().unwrap_or_default().as_bytes());
    let mut shown = status.clone();
    let troubles = shown["troubles"].as_array_mut().expect("it was made as an array");
    let left_out = troubles.drain(troubles.len().min(MAX_TROUBLES_SHOWN)..).count();
    let tables = [
        ("nodes", "node address rack state controller replicas leads safe_to_stop because"),
        ("troubles", "topic partition state leader replicas in_sync moving_to"),
    ];
    format!(
        "Cluster {} is {}.\n\n{}{}{}",
        text("cluster"),
        text("health"),
        table(status, "controller partitions leaderless under_replicated moving"),
        sections(&shown, &tables),
        if left_out > 0 { format!("And {left_out} more, which --json lists.\n") } else { String::new() },
    )
}
