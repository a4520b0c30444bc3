//! `quoll cluster rebalance` and `drain`. The cluster carries the moves out, so a command that is cut short can be run again.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};
use quoll_io::runtime::{Native, Runtime};
use quoll_net::client::{Moves, Overview, PartitionState};
use serde_json::{Value, json};

use super::{node, survey_with_controller};
use crate::output::table;
use crate::remote::Remote;

pub(super) const POLL_EVERY: Duration = Duration::from_millis(200);
/// For partitions without a leader, which may only be holding an election.
const ELECTION_PATIENCE: Duration = Duration::from_secs(5);
const MAX_AT_ONCE: u16 = 10_000;

#[derive(clap::Args)]
pub(crate) struct Rebalance {
    /// Take back all moves that are under way, whoever began them
    #[arg(long, conflicts_with = "Pace")]
    cancel: bool,
    #[command(flatten)]
    pace: Pace,
}

#[derive(clap::Args)]
pub(crate) struct Drain {
    /// The brokers' ids
    #[arg(required = true, value_name = "NODE")]
    nodes: Vec<i32>,
    /// Let the brokers have replicas again; `rebalance` then fills them
    #[arg(long, conflicts_with = "Pace")]
    undo: bool,
    #[command(flatten)]
    pace: Pace,
}

#[derive(clap::Args)]
pub(super) struct Pace {
    /// Only show the moves
    #[arg(long)]
    pub(super) dry_run: bool,
    /// What each node may send and receive in a second, in this and later moves; 0 lifts the limit
    #[arg(long, value_name = "BYTES", value_parser = value_parser!(u64).range(..1 << 62))]
    throttle: Option<u64>,
    /// How many partitions move at a time
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u16).range(1..=MAX_AT_ONCE.into()))]
    at_once: u16,
}

pub(super) struct Aim {
    pub(super) leaving: BTreeSet<i32>,
    pub(super) evens_out: bool,
}

pub(super) async fn rebalance(remote: &Remote, Rebalance { cancel, pace }: Rebalance) -> Result<()> {
    if cancel {
        return cancel_all(remote).await;
    }
    let overview = survey_with_controller(remote).await?;
    if let Some((id, _)) = overview.nodes.iter().find(|(_, node)| node.address.is_some() && !node.is_up) {
        bail!("node {id} is down; start it, or remove it with `quoll cluster decommission {id}`");
    }
    let leaving = overview.nodes.iter().filter(|(_, node)| node.is_cordoned).map(|(id, _)| *id).collect();
    Aim { leaving, evens_out: true }.pursue_and_tell(remote, &overview, &pace).await
}

pub(super) async fn drain(remote: &Remote, Drain { nodes, undo, pace }: Drain) -> Result<()> {
    let overview = survey_with_controller(remote).await?;
    if !undo {
        return Aim::to_empty(&overview, &nodes)?.pursue_and_tell(remote, &overview, &pace).await;
    }
    for id in &nodes {
        let outcome = remote.cluster.cordon(*id, node(&overview, *id)?, false, remote.deadline()).await;
        outcome.with_context(|| format!("cannot open node {id} to replicas"))?;
    }
    remote.show(json!({ "opened": nodes }), |_| format!("Nodes {nodes:?} take replicas again.\n"))
}

async fn cancel_all(remote: &Remote) -> Result<()> {
    let moves = remote.cluster.moves(remote.deadline()).await.context("cannot list the moves")?;
    let moves = Vec::from_iter(moves.into_keys().map(|partition| (partition, None)));
    for some in moves.chunks(MAX_AT_ONCE.into()) {
        remote.cluster.reassign(some, remote.deadline()).await.context("cannot take a move back")?;
    }
    remote.show(json!({ "cancelled": moves.len() }), |_| format!("Took {} move(s) back.\n", moves.len()))
}

impl Aim {
    /// Fails before anything is changed if that cannot be done.
    pub(super) fn to_empty(overview: &Overview, nodes: &[i32]) -> Result<Self> {
        nodes.iter().try_for_each(|id| node(overview, *id).map(drop))?;
        let aim = Self { leaving: nodes.iter().copied().collect(), evens_out: false };
        aim.plan(overview)?;
        Ok(aim)
    }

    pub(super) fn show_plan(&self, remote: &Remote, overview: &Overview) -> Result<()> {
        let describe = |(partition, to): (&PartitionState, Vec<i32>)| json!({ "topic": partition.name.0, "partition": partition.name.1, "from": partition.wanted(), "to": to });
        let plan = Value::from_iter(self.plan(overview)?.into_iter().map(describe));
        remote.show(plan, |plan| table(plan, "topic partition from to"))
    }

    /// Returns how many moves it has seen through. Topics may come and go meanwhile, so it plans until nothing is left.
    pub(super) async fn pursue(&self, remote: &Remote, overview: &Overview, pace: &Pace) -> Result<u64> {
        if let Some(rate) = pace.throttle {
            let outcome = remote.cluster.limit_moves((rate > 0).then_some(rate), remote.deadline()).await;
            outcome.context("cannot set the throttle")?;
        }
        for (id, node) in overview.nodes.iter().filter(|(id, node)| self.leaving.contains(id) && node.is_up) {
            let outcome = remote.cluster.cordon(*id, node, true, remote.deadline()).await;
            outcome.with_context(|| format!("cannot keep new replicas off node {id}"))?;
        }
        let style = ProgressStyle::with_template("{bar:40} {pos}/{len} partitions, {elapsed} {msg}")?;
        let (progress, mut last_move) = (ProgressBar::new(0).with_style(style), Native::now());
        loop {
            let overview = survey_with_controller(remote).await?;
            let (ready, stuck): (Vec<_>, Vec<_>) =
                self.plan(&overview)?.into_iter().partition(|(it, _)| it.leader.is_some());
            let is_ours =
                |it: &&PartitionState| self.evens_out || it.replicas.iter().any(|id| self.leaving.contains(id));
            let begun = overview.partitions.iter().filter(is_ours);
            let begun: Moves = begun.filter_map(|it| Some((it.name.clone(), it.goal.clone()?))).collect();
            if !ready.is_empty() || !begun.is_empty() {
                let planned = ready.into_iter().map(|(partition, to)| (partition.name.clone(), to)).collect();
                carry_out(remote, begun, planned, pace.at_once.into(), &progress).await?;
                last_move = Native::now();
            } else if let Some((PartitionState { name: (topic, index), .. }, _)) = stuck.first() {
                ensure!(
                    Native::now() - last_move < ELECTION_PATIENCE,
                    "{} partition(s), such as {topic}-{index}, have no leader and so cannot move; start their nodes, \
                     hold unclean elections, or delete their topics",
                    stuck.len()
                );
                Native::sleep(POLL_EVERY).await;
            } else {
                progress.finish_and_clear();
                return Ok(progress.position());
            }
        }
    }

    async fn pursue_and_tell(&self, remote: &Remote, overview: &Overview, pace: &Pace) -> Result<()> {
        if pace.dry_run {
            return self.show_plan(remote, overview);
        }
        let moved = self.pursue(remote, overview, pace).await?;
        remote.show(json!({ "moved": moved }), |_| format!("Moved {moved} partition(s).\n"))
    }

    fn plan<'a>(&self, overview: &'a Overview) -> Result<Vec<(&'a PartitionState, Vec<i32>)>> {
        overview.plan(&self.leaving, self.evens_out).map_err(anyhow::Error::msg)
    }
}

async fn carry_out(
    remote: &Remote,
    mut under_way: Moves,
    mut planned: Moves,
    at_once: usize,
    progress: &ProgressBar,
) -> Result<()> {
    under_way.retain(|partition, _| !planned.contains_key(partition));
    progress.inc_length((under_way.len() + planned.len()) as u64);
    while !under_way.is_empty() || !planned.is_empty() {
        let next = Vec::from_iter((under_way.len()..at_once).map_while(|_| planned.pop_first()));
        if !next.is_empty() {
            let request = Vec::from_iter(next.iter().map(|(partition, to)| (partition.clone(), Some(to.clone()))));
            remote.cluster.reassign(&request, remote.deadline()).await.context("cannot begin a move")?;
            under_way.extend(next);
        }
        Native::sleep(POLL_EVERY).await;
        let arrivals = remote.cluster.arrivals(&under_way, remote.deadline()).await;
        for (partition @ (topic, index), replicas) in &arrivals.context("cannot follow the moves, which go on")? {
            let is_as_planned = under_way.remove(partition).is_some_and(|goal| replicas.starts_with(&goal));
            ensure!(
                is_as_planned || replicas.is_empty(),
                "someone has cancelled or changed the move of {topic}-{index}"
            );
            progress.inc(1);
        }

        // If no broker answers, the next round says so.
        remote.cluster.refresh_brokers().await.ok();
        let up = remote.cluster.brokers();
        let down = under_way.values().flatten().find(|id| !up.contains_key(id));
        let message = down.map(|id| format!("Waiting for node {id}, which is down.")).unwrap_or_default();
        if progress.is_hidden() && !message.is_empty() && message != progress.message() {
            crate::output::warn(&message);
        }
        progress.set_message(message);
    }
    Ok(())
}
