//! `quoll group`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use quoll_net::client::{Group, Member, Offsets, Position, TopicPartition};
use serde_json::{Value, json};

use crate::output::{sections, table};
use crate::remote::{Remote, chosen_partitions, position};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the groups
    List,
    /// Show a group's members, offsets and lag
    Describe { group: String },
    /// Move the offsets of a group that has no members
    Reset(Reset),
    /// Delete groups that have no members, with their offsets
    Delete {
        #[arg(required = true)]
        groups: Vec<String>,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true))]
pub(crate) struct Reset {
    group: String,
    /// earliest, latest, an offset, or a time such as 2026-01-31T08:00:00Z
    #[arg(long, group = "target", value_name = "POSITION", value_parser = position)]
    to: Option<Position>,
    /// Move by this many offsets, back if negative
    #[arg(long, group = "target", value_name = "N", allow_negative_numbers = true)]
    shift: Option<i64>,
    /// A topic, or some of its partitions; may be repeated [default: all that the group has offsets for]
    #[arg(short, long, value_name = "TOPIC[:N,...]", value_parser = topic_and_partitions)]
    topic: Vec<(String, Vec<usize>)>,
    /// Show the new offsets, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub(crate) async fn run(remote: &Remote, command: Command) -> Result<()> {
    match command {
        Command::List => list(remote).await.context("cannot list the groups"),
        Command::Describe { group } => {
            describe(remote, &group).await.with_context(|| format!("cannot describe group {group:?}"))
        }
        Command::Reset(arguments) => {
            reset(remote, &arguments).await.with_context(|| format!("cannot reset group {:?}", arguments.group))
        }
        Command::Delete { groups, yes } => {
            for name in &groups {
                let checked = find(remote, name).await.and_then(|group| check_inactive(&group));
                checked.with_context(|| format!("cannot delete group {name:?}"))?;
            }
            let delete = async |name: &str| remote.cluster.delete_group(name, remote.deadline()).await;
            remote.delete("group", &groups, yes, delete).await
        }
    }
}

async fn find(remote: &Remote, name: &str) -> Result<Group> {
    remote.cluster.describe_group(name, remote.deadline()).await?.context("there is no such group")
}

fn check_inactive(Group { state, members, .. }: &Group) -> Result<()> {
    ensure!(members.is_empty(), "it is active ({state}, with {} member(s)); stop its consumers first", members.len());
    Ok(())
}

async fn list(remote: &Remote) -> Result<()> {
    let groups = remote.cluster.list_groups(remote.deadline()).await?;
    let rows = groups.iter().map(|group| {
        json!({
            "group": group.group_id.as_str(),
            "type": group.group_type.to_lowercase(),
            "state": group.group_state.as_str(),
            "protocol_type": group.protocol_type.as_str(),
        })
    });
    remote.show(rows.collect(), |rows| table(rows, "group type state protocol_type"))
}

async fn describe(remote: &Remote, name: &str) -> Result<()> {
    let mut group = find(remote, name).await?;
    group.members.sort_by(|left, right| left.id.cmp(&right.id));
    let partitions = progress(remote, name, &group.members).await?;
    let members = group.members.iter().map(|member| {
        json!({
            "member": member.id,
            "instance": member.instance_id,
            "client": member.client_id,
            "host": member.host,
            "partitions": member.partitions.len(),
        })
    });
    let described = json!({
        "group": name,
        "type": group.kind,
        "state": group.state,
        "assignor": group.assignor,
        "lag": partitions.iter().filter_map(|row| row["lag"].as_i64()).reduce(i64::saturating_add),
        "members": Value::from_iter(members),
        "partitions": partitions,
    });
    remote.show(described, |group| {
        let parts = [
            ("members", "member instance client host partitions"),
            ("partitions", "topic partition committed end lag member"),
        ];
        table(group, "group type state assignor lag") + &sections(group, &parts)
    })
}

/// A row for each partition that has an offset or an owner.
async fn progress(remote: &Remote, group: &str, members: &[Member]) -> Result<Vec<Value>> {
    // The ends are read later, so that a busy group is never shown ahead of them.
    let committed = remote.cluster.committed_offsets(group, remote.deadline()).await?;
    let mut owners: BTreeMap<TopicPartition, Option<&str>> = BTreeMap::new();
    for (topic, offsets) in &committed {
        owners.extend(offsets.keys().map(|&index| ((topic.clone(), index), None)));
    }
    for member in members {
        owners.extend(member.partitions.iter().map(|partition| (partition.clone(), Some(member.id.as_str()))));
    }
    let mut ends = BTreeMap::new();
    for topic in owners.keys().map(|(topic, _)| topic).collect::<BTreeSet<_>>() {
        let found = remote.cluster.available_offsets(topic, Position::Latest, remote.deadline()).await;
        ends.insert(topic, found.with_context(|| format!("topic {topic:?}"))?);
    }
    let rows = owners.iter().map(|((topic, index), owner)| {
        let (offset, end) = (committed.get(topic).and_then(|offsets| offsets.get(index)), ends[topic].get(index));
        let lag = offset.zip(end).map(|(offset, end)| end.saturating_sub(*offset));
        json!({ "topic": topic, "partition": index, "committed": offset, "end": end, "lag": lag, "member": owner })
    });
    Ok(rows.collect())
}

async fn reset(remote: &Remote, arguments: &Reset) -> Result<()> {
    let (cluster, group) = (&remote.cluster, &arguments.group);
    // A group that does not exist yet can be given the offsets to start from.
    cluster.describe_group(group, remote.deadline()).await?.as_ref().map_or(Ok(()), check_inactive)?;
    let old = cluster.committed_offsets(group, remote.deadline()).await?;
    let old_offset = |topic: &str, index: usize| old.get(topic)?.get(&index).copied();

    let mut named = arguments.topic.clone();
    if named.is_empty() {
        named.extend(old.iter().map(|(topic, offsets)| (topic.clone(), offsets.keys().copied().collect())));
    }
    ensure!(!named.is_empty(), "it has no offsets; name a --topic to give it some");
    let mut new: BTreeMap<String, Offsets> = BTreeMap::new();
    for (topic, partitions) in named {
        let partitions = chosen_partitions(&*remote.topic(&topic).await?, &partitions)?;
        let shift = |&index: &usize| {
            let missing = || format!("it has no offset to shift for partition {index} of topic {topic:?}");
            let offset = old_offset(&topic, index).with_context(missing)?;
            Ok((index, offset.saturating_add(arguments.shift.unwrap_or(0))))
        };
        let offsets = match arguments.to {
            Some(position) => cluster.offsets(&topic, &partitions, position, remote.deadline()).await,
            None => {
                cluster.clamp(&topic, partitions.iter().map(shift).collect::<Result<_>>()?, remote.deadline()).await
            }
        };
        let offsets = offsets.with_context(|| format!("topic {topic:?}"))?;
        new.entry(topic).or_default().extend(offsets);
    }
    if !arguments.dry_run {
        cluster.commit_offsets(group, &new, remote.deadline()).await?;
    }

    let rows =
        new.iter().flat_map(|(topic, offsets)| offsets.iter().map(move |(index, offset)| (topic, *index, offset)));
    let rows = rows.map(|(topic, index, offset)| {
        json!({ "topic": topic, "partition": index, "old": old_offset(topic, index), "new": offset })
    });
    let result = json!({ "group": group, "dry_run": arguments.dry_run, "partitions": Value::from_iter(rows) });
    let note = if arguments.dry_run { "\nThis was a dry run: nothing has changed.\n" } else { "" };
    remote.show(result, |result| table(&result["partitions"], "topic partition old new") + note)
}

fn topic_and_partitions(text: &str) -> Result<(String, Vec<usize>), &'static str> {
    let Some((topic, partitions)) = text.split_once(':') else { return Ok((text.to_owned(), Vec::new())) };
    let partitions = partitions.split(',').map(|index| index.trim().parse()).collect::<Result<_, _>>();
    Ok((topic.to_owned(), partitions.map_err(|_| "expected partition numbers after the colon, as in orders:0,2")?))
}
