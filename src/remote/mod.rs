//! What the commands that work on a running cluster share: their options, and the way to the cluster.

mod config;
mod contact;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use quoll_io::runtime::{Instant, Native, Runtime};
use quoll_net::client::{Address, Cluster, Position, Topic};
use quoll_wire::ResponseError::UnknownTopicOrPartition;
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use self::config::Config;
pub(crate) use self::contact::reach;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Arguments<C: clap::Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    destination: Destination,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Destination {
    /// Brokers to start from [default: 127.0.0.1:9092]
    #[arg(short, long, global = true, alias = "bootstrap-server", value_name = "HOST:PORT", value_delimiter = ',')]
    bootstrap: Vec<Address>,
    /// Client properties, for TLS and SASL too, as Kafka's tools take them
    #[arg(long, global = true, value_name = "FILE")]
    command_config: Option<PathBuf>,
}

pub(crate) struct Remote {
    pub(crate) cluster: Cluster<Native>,
    pub(crate) json: bool,
    timeout: Duration,
}

impl Destination {
    pub(crate) fn read(self) -> Result<Config> {
        let mut config = self.command_config.as_deref().map_or_else(|| Ok(Config::default()), Config::read)?;
        if !self.bootstrap.is_empty() {
            config.client.bootstrap = self.bootstrap;
        }
        Ok(config)
    }
}

impl<C: clap::Subcommand> Arguments<C> {
    pub(crate) fn run(self, run: impl AsyncFnOnce(&Remote, C) -> Result<()>) -> Result<()> {
        self.options.run(self.command, run)
    }
}

impl Options {
    pub(crate) fn run<C>(self, command: C, run: impl AsyncFnOnce(&Remote, C) -> Result<()>) -> Result<()> {
        let config = self.destination.read()?;
        let outcome = Native::run(None, || async {
            let cluster = reach(&config, config.request_timeout.min(config.timeout)).await?;
            let remote = Remote { cluster, json: self.json, timeout: config.timeout };
            run(&remote, command).await
        })?;
        crate::output::unless_unread(outcome)
    }
}

impl Remote {
    /// For a step that begins now.
    pub(crate) fn deadline(&self) -> Instant {
        Native::now() + self.timeout
    }

    pub(crate) async fn find_topic(&self, name: &str) -> Result<Option<Rc<Topic>>> {
        match self.cluster.refresh(name).await {
            Ok(topic) => Ok(Some(topic).filter(|topic| !topic.partitions.is_empty())),
            Err(error) if error.code() == Some(UnknownTopicOrPartition) => Ok(None),
            Err(error) => Err(error).context(format!("cannot look topic {name:?} up")),
        }
    }

    pub(crate) async fn topic(&self, name: &str) -> Result<Rc<Topic>> {
        self.find_topic(name).await?.with_context(|| format!("there is no topic {name:?}"))
    }

    /// Prints the result as JSON, or as `text` puts it.
    pub(crate) fn show(&self, result: Value, text: impl FnOnce(&Value) -> String) -> Result<()> {
        let text = if self.json { output::json_line(result) } else { text(&result) };
        output::print(&text).context("cannot print the result")
    }

    /// Asks first on a terminal. Tells what was deleted, even if a later one fails.
    pub(crate) async fn delete(
        &self,
        kind: &str,
        names: &[String],
        is_confirmed: bool,
        delete: impl AsyncFn(&str) -> Result<(), quoll_net::client::Error>,
    ) -> Result<()> {
        let label = |name: &String| format!("{kind} \"{}\"", output::escape(name.as_bytes()));
        if !is_confirmed && !names.is_empty() {
            confirm_deletion("", &Vec::from_iter(names.iter().map(label)).join(", "))?;
        }
        let (mut deleted, mut outcome) = (Vec::new(), Ok(()));
        for name in names {
            outcome = delete(name).await.with_context(|| format!("cannot delete {}", label(name)));
            if outcome.is_err() {
                break;
            }
            deleted.push(name);
        }
        let lines = deleted.iter().map(|name| format!("Deleted {}.\n", label(name))).collect();
        outcome.and(self.show(serde_json::json!({ "deleted": deleted }), |_| lines))
    }
}

/// Asks only on a terminal, after showing the `details`.
pub(crate) fn confirm_deletion(details: &str, what: &str) -> Result<()> {
    if io::stdin().is_terminal() {
        write!(io::stderr(), "{details}Delete {what} for good? [y/N] ").ok();
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was deleted");
    }
    Ok(())
}

/// The partitions that a user has named, or else all.
pub(crate) fn chosen_partitions(topic: &Topic, named: &[usize]) -> Result<BTreeSet<usize>> {
    let (name, count) = (topic.name.as_str(), topic.partitions.len());
    for index in named {
        ensure!(*index < count, "topic {name:?} has no partition {index}; its last is {}", count - 1);
    }
    Ok(if named.is_empty() { (0..count).collect() } else { named.iter().copied().collect() })
}

pub(crate) fn position(text: &str) -> Result<Position, &'static str> {
    match (text.trim().to_lowercase().as_str(), text.trim().parse()) {
        ("earliest", _) => Ok(Position::Earliest),
        ("latest", _) => Ok(Position::Latest),
        (_, Ok(offset @ 0..)) => Ok(Position::Offset(offset)),
        _ => OffsetDateTime::parse(text.trim(), &Rfc3339)
            .map(|time| Position::Time((time.unix_timestamp_nanos() / 1_000_000) as i64))
            .map_err(|_| "expected earliest, latest, an offset, or a time with its zone, such as 2026-01-31T08:00:00Z"),
    }
}
