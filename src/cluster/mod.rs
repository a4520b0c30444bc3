//! `quoll cluster`.

mod dev;
mod members;
mod moves;
mod status;

use anyhow::{Context, Result, ensure};
use quoll_net::client::{NodeState, Overview};

use crate::remote::{Options, Remote};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the cluster's health, and which nodes are safe to stop
    Status(OnCluster<status::Arguments>),
    /// Even replicas and leaders out over the brokers, which fills a new one
    Rebalance(OnCluster<moves::Rebalance>),
    /// Move all replicas off brokers, and keep new ones away
    Drain(OnCluster<moves::Drain>),
    /// Drain nodes, pass their votes on, and remove them once they have stopped
    Decommission(OnCluster<members::Decommission>),
    /// Give or take votes in the controller
    Voters(OnCluster<members::Voters>),
    /// Run a cluster on this machine until Ctrl-C, for trying things out
    Dev(dev::Dev),
}

#[derive(clap::Args)]
pub(crate) struct OnCluster<A: clap::Args> {
    #[command(flatten)]
    arguments: A,
    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(command: Command) -> Result<()> {
    match command {
        Command::Status(it) => it.options.run(it.arguments, status::run),
        Command::Rebalance(it) => it.options.run(it.arguments, moves::rebalance),
        Command::Drain(it) => it.options.run(it.arguments, moves::drain),
        Command::Decommission(it) => it.options.run(it.arguments, members::decommission),
        Command::Voters(it) => it.options.run(it.arguments, members::change_voters),
        Command::Dev(dev) => dev::run(&dev),
    }
}

async fn survey(remote: &Remote) -> Result<Overview> {
    remote.cluster.overview(remote.deadline()).await.context("cannot survey the cluster")
}

/// For commands that change it.
async fn survey_with_controller(remote: &Remote) -> Result<Overview> {
    let overview = survey(remote).await?;
    ensure!(overview.controller.is_some(), "the controller has no leader; start a majority of its voters");
    Ok(overview)
}

fn node(overview: &Overview, id: i32) -> Result<&NodeState> {
    overview
        .nodes
        .get(&id)
        .with_context(|| format!("there is no node {id}; the cluster has {:?}", overview.nodes.keys()))
}
