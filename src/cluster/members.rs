//! `quoll cluster decommission` and `voters`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use quoll_io::runtime::{Native, Runtime};
use quoll_net::client::{NodeState, Overview};
use quoll_wire::ResponseError::{InvalidRequest, PolicyViolation};
use serde_json::json;

use super::moves::{Aim, POLL_EVERY, Pace};
use super::{node, survey_with_controller};
use crate::remote::Remote;

/// Fewer cannot outlive the loss of one.
const FEWEST_SAFE_VOTERS: usize = 3;
const REMINDER: &str = "Name these in controller.quorum.voters or controller.quorum.bootstrap.servers on every node.";

#[derive(clap::Args)]
pub(crate) struct Decommission {
    /// The nodes' ids
    #[arg(required = true, value_name = "NODE")]
    nodes: Vec<i32>,
    #[command(flatten)]
    pace: Pace,
}

#[derive(clap::Args)]
#[group(required = true)]
pub(crate) struct Voters {
    /// A running node that has `controller` in its process.roles; may be repeated
    #[arg(long, value_name = "NODE")]
    add: Vec<i32>,
    /// A voter, which loses its vote after the others are added; may be repeated
    #[arg(long, value_name = "NODE")]
    remove: Vec<i32>,
}

pub(super) async fn decommission(remote: &Remote, Decommission { nodes, pace }: Decommission) -> Result<()> {
    let overview = survey_with_controller(remote).await?;
    let aim = Aim::to_empty(&overview, &nodes)?;
    if pace.dry_run {
        return aim.show_plan(remote, &overview);
    }
    let voters = pass_votes_on(remote, &overview, &aim.leaving).await?;
    let moved = aim.pursue(remote, &overview, &pace).await?;
    for id in &aim.leaving {
        remove_once_stopped(remote, *id).await?;
    }
    remote.show(json!({ "moved": moved, "removed": aim.leaving, "voters": voters }), |_| {
        let news = if voters == voters_of(&overview) { String::new() } else { tell_of(&voters) };
        format!("Moved {moved} partition(s), and removed nodes {:?}.\n{news}", Vec::from_iter(&aim.leaving))
    })
}

pub(super) async fn change_voters(remote: &Remote, Voters { add, remove }: Voters) -> Result<()> {
    let overview = survey_with_controller(remote).await?;
    add.iter().chain(&remove).try_for_each(|id| node(&overview, *id).map(drop))?;
    for id in add {
        let outcome = remote.cluster.add_voter(id, &overview.nodes[&id], remote.deadline()).await;
        outcome.with_context(|| format!("cannot give node {id} a vote"))?;
    }
    take_votes(remote, &overview, remove).await?;
    let voters = voters_of(&survey_with_controller(remote).await?);
    remote.show(json!({ "voters": voters }), |_| tell_of(&voters))
}

/// Returns the voters after that.
async fn pass_votes_on(remote: &Remote, overview: &Overview, leaving: &BTreeSet<i32>) -> Result<BTreeSet<i32>> {
    let (before, rack) = (voters_of(overview), |id: &i32| &overview.nodes[id].rack);
    let mut voters = &before - leaving;
    if voters == before {
        return Ok(voters);
    }
    // An even number means that an earlier run has added a successor already.
    let wanted = before.len() - usize::from(before.len().is_multiple_of(2));
    let is_fit = |id, node: &NodeState| node.is_up && !node.is_cordoned && !node.is_voter && !leaving.contains(id);
    let mut candidates =
        BTreeSet::from_iter(overview.nodes.iter().filter(|(id, it)| is_fit(*id, it)).map(|(id, _)| *id));
    while voters.len() < wanted {
        let rack_mates = |id: &i32| voters.iter().filter(|voter| rack(voter) == rack(id)).count();
        let Some(id) = candidates.iter().copied().min_by_key(rack_mates) else { break };
        candidates.remove(&id);
        match remote.cluster.add_voter(id, &overview.nodes[&id], remote.deadline()).await {
            // Only the controller knows which nodes have that role.
            Err(error) if error.code() == Some(InvalidRequest) => {}
            outcome => {
                _ = voters.insert(outcome.map(|()| id).with_context(|| format!("cannot give node {id} a vote"))?)
            }
        }
    }
    ensure!(
        voters.len() >= wanted.min(FEWEST_SAFE_VOTERS),
        "the controller would be left with {} voter(s), and no other node can take a vote; start one with `controller` \
         in its process.roles, or take the vote with `quoll cluster voters --remove`",
        voters.len()
    );
    take_votes(remote, overview, Vec::from_iter(&before & leaving)).await.map(|()| voters)
}

async fn take_votes(remote: &Remote, overview: &Overview, mut nodes: Vec<i32>) -> Result<()> {
    // Those that are down go first, or the rest might be no majority.
    nodes.sort_by_key(|id| overview.nodes[id].is_up);
    for id in nodes {
        let outcome = remote.cluster.remove_voter(id, &overview.nodes[&id], remote.deadline()).await;
        outcome.with_context(|| format!("cannot take the vote of node {id}"))?;
    }
    Ok(())
}

async fn remove_once_stopped(remote: &Remote, id: i32) -> Result<()> {
    let mut has_asked = false;
    loop {
        match remote.cluster.unregister(id, remote.deadline()).await {
            Err(error) if error.code() == Some(PolicyViolation) => {}
            outcome => return outcome.with_context(|| format!("cannot remove node {id}")),
        }
        if !std::mem::replace(&mut has_asked, true) {
            writeln!(io::stderr(), "Node {id} holds nothing now. Stop it, and it is removed.").ok();
        }
        Native::sleep(POLL_EVERY).await;
    }
}

fn voters_of(overview: &Overview) -> BTreeSet<i32> {
    overview.nodes.iter().filter(|(_, node)| node.is_voter).map(|(id, _)| *id).collect()
}

fn tell_of(voters: &BTreeSet<i32>) -> String {
    format!("The controller's voters are {:?}. {REMINDER}\n", Vec::from_iter(voters))
}
