//! `quoll topic consume`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Result};
use quoll_io::runtime::{Native, Runtime};
use quoll_net::client::{Consumer, Offsets, Position};
use quoll_wire::batch::Record;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;

use crate::output::{escape, json_line, record_json};
use crate::remote::{Remote, chosen_partitions, position};

/// How often `--follow` looks for new partitions.
const GROWTH_CHECK: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    topic: String,
    /// earliest, latest, an offset, or a time such as 2026-01-31T08:00:00Z
    #[arg(long, value_name = "POSITION", default_value = "earliest", value_parser = position)]
    from: Position,
    /// Wait for new records, rather than stop at the end
    #[arg(short, long)]
    follow: bool,
    /// Leave out aborted transactions, and go no further than an open one
    #[arg(long)]
    committed: bool,
    /// Stop after this many records
    #[arg(short = 'n', long, value_name = "N")]
    max_records: Option<u64>,
    /// Read only these partitions
    #[arg(short, long, value_name = "N", value_delimiter = ',')]
    partition: Vec<usize>,
    /// Print each record's key and this text before its value
    #[arg(short, long, value_name = "TEXT", conflicts_with = "json")]
    key_separator: Option<String>,
}

pub(super) async fn run(remote: &Remote, arguments: &Arguments) -> Result<()> {
    let (cluster, name) = (&remote.cluster, &arguments.topic);
    let failure = || format!("cannot read topic {name:?}");
    let topic = remote.topic(name).await?;
    let partitions = chosen_partitions(&topic, &arguments.partition)?;
    let find = async |position| cluster.offsets(name, &partitions, position, remote.deadline()).await;
    let end = if arguments.committed { Position::Stable } else { Position::Latest };
    let start = if arguments.from == Position::Latest { end } else { arguments.from };
    let mut consumer = Consumer::new(cluster, &topic, find(start).await.with_context(failure)?);
    consumer.reads_committed = arguments.committed;
    let ends = if arguments.follow { Offsets::new() } else { find(end).await.with_context(failure)? };
    let is_wanted = |partition: usize, offset: i64| ends.get(&partition).is_none_or(|end| offset < *end);

    let (mut out, is_terminal) = (BufWriter::new(io::stdout()), io::stdout().is_terminal());
    let (mut left, mut checked) = (arguments.max_records.unwrap_or(u64::MAX), Native::now());
    loop {
        consumer.positions.retain(|partition, position| is_wanted(*partition, *position));
        if left == 0 || consumer.positions.is_empty() || has_reader_left() {
            return Ok(());
        }
        let mut printed = Ok(());
        let polled = consumer.poll(remote.deadline(), |partition, record| {
            if is_wanted(partition, record.offset) {
                printed = match remote.json {
                    true => out.write_all(json_line(as_json(partition, record)).as_bytes()),
                    false => print(&mut out, record, arguments.key_separator.as_deref(), is_terminal),
                };
                left -= 1;
            }
            if left == 0 || printed.is_err() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let polled = polled.await;
        printed.and_then(|()| out.flush()).context("cannot print the records")?;
        polled.with_context(failure)?;

        if arguments.follow && arguments.partition.is_empty() && Native::now() - checked > GROWTH_CHECK {
            checked = Native::now();
            // If this fails, the next fetch does too, and says why.
            let count = cluster.refresh(name).await.map_or(0, |topic| topic.partitions.len());
            let new = (consumer.positions.len()..count).collect();
            let starts = cluster.offsets(name, &new, Position::Earliest, remote.deadline()).await;
            consumer.positions.extend(starts.with_context(failure)?);
        }
    }
}

/// A pipe gets the bytes as they are.
fn print(out: &mut impl Write, record: Record<'_>, separator: Option<&str>, is_terminal: bool) -> io::Result<()> {
    let key = separator.map(|separator| (record.key, separator));
    for (field, end) in key.into_iter().chain([(record.value, "\n")]) {
        let field = field.unwrap_or_default();
        if is_terminal {
            out.write_all(escape(field).as_bytes())?
        } else {
            out.write_all(field)?
        }
        out.write_all(end.as_bytes())?;
    }
    Ok(())
}

fn as_json(partition: usize, record: Record<'_>) -> Value {
    let mut object = record_json(record);
    object["partition"] = partition.into();
    object
}

/// On a quiet topic no write would tell us.
fn has_reader_left() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok() && watched[0].revents().contains(PollFlags::ERR)
}
