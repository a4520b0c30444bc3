//! `quoll topic`.

mod consume;
mod produce;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use clap::value_parser;
use quoll_net::client::{NewTopic, Position, parse_setting};
use quoll_wire::ResponseError::TopicAlreadyExists;
use serde_json::{Value, json};

use crate::output::{sections, table};
use crate::remote::Remote;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create a topic, and wait until it can be used
    Create(Create),
    /// List the topics
    List {
        /// Also the broker's own topics
        #[arg(long)]
        internal: bool,
    },
    /// Show a topic's settings, and each partition's replicas and offsets
    Describe {
        topic: String,
        /// Also the settings that the topic inherits
        #[arg(long)]
        all: bool,
    },
    /// Change a topic's settings, or add partitions
    Alter(Alter),
    /// Delete topics with their records
    Delete {
        #[arg(required = true)]
        topics: Vec<String>,
        /// Pass over those that do not exist
        #[arg(long)]
        if_exists: bool,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Write each line of standard input as a record
    Produce(produce::Arguments),
    /// Print a topic's records, one on each line
    Consume(consume::Arguments),
}

#[derive(clap::Args)]
pub(crate) struct Create {
    topic: String,
    /// [default: the broker's num.partitions]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// [default: the broker's default.replication.factor]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// A setting of the topic; may be repeated
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    config: Vec<(String, String)>,
    /// Leave a topic of this name as it is
    #[arg(long)]
    if_not_exists: bool,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub(crate) struct Alter {
    topic: String,
    /// The new total, after which keys map to other partitions
    #[arg(short, long, group = "change", value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// A setting to make; may be repeated
    #[arg(short, long, group = "change", value_name = "KEY=VALUE", value_parser = parse_setting)]
    config: Vec<(String, String)>,
    /// A setting to inherit again; may be repeated
    #[arg(long, group = "change", value_name = "KEY")]
    delete_config: Vec<String>,
}

pub(crate) async fn run(remote: &Remote, command: Command) -> Result<()> {
    match command {
        Command::Create(arguments) => create(remote, arguments).await,
        Command::List { internal } => list(remote, internal).await,
        Command::Describe { topic, all } => describe(remote, &topic, all).await,
        Command::Alter(arguments) => alter(remote, arguments).await,
        Command::Delete { topics, if_exists, yes } => delete(remote, topics, if_exists, yes).await,
        Command::Produce(arguments) => produce::run(remote, &arguments).await,
        Command::Consume(arguments) => consume::run(remote, &arguments).await,
    }
}

async fn create(remote: &Remote, arguments: Create) -> Result<()> {
    let Create { topic: name, partitions, replication_factor, config: settings, if_not_exists } = arguments;
    let new = NewTopic { name: name.clone(), partitions: partitions.unwrap_or(-1), replication_factor, settings };
    let is_new = match remote.cluster.create_topic(&new, remote.deadline()).await {
        Err(error) if if_not_exists && error.code() == Some(TopicAlreadyExists) => false,
        outcome => outcome.map(|()| true).with_context(|| format!("cannot create topic {name:?}"))?,
    };
    let served = remote.cluster.await_partitions(&name, 0, remote.deadline()).await;
    let count = served.with_context(|| format!("topic {name:?} exists, and is not served yet"))?;
    remote.show(json!({ "topic": name, "partitions": count, "created": is_new }), |_| match is_new {
        true => format!("Created topic {name:?} with {count} partition(s).\n"),
        false => format!("Topic {name:?} exists already, with {count} partition(s).\n"),
    })
}

async fn list(remote: &Remote, with_internal: bool) -> Result<()> {
    let mut topics = remote.cluster.list_topics().await.context("cannot list the topics")?;
    topics.sort_by(|left, right| left.name.cmp(&right.name));
    let rows = topics.iter().filter(|topic| with_internal || !topic.is_internal).map(|topic| {
        json!({
            "topic": topic.name.as_ref().map(|name| name.as_str()),
            "partitions": topic.partitions.len(),
            "replication_factor": topic.partitions.first().map(|first| first.replica_nodes.len()),
        })
    });
    remote.show(rows.collect(), |rows| table(rows, "topic partitions replication_factor"))
}

async fn describe(remote: &Remote, name: &str, with_inherited: bool) -> Result<()> {
    remote.topic(name).await?;
    let described = description(remote, name, with_inherited).await;
    remote.show(described.with_context(|| format!("cannot describe topic {name:?}"))?, |topic| {
        let parts =
            [("settings", "setting value inherited"), ("partitions", "partition leader replicas in_sync start end")];
        table(topic, "topic id") + &sections(topic, &parts)
    })
}

async fn description(remote: &Remote, name: &str, with_inherited: bool) -> Result<Value> {
    let (cluster, deadline) = (&remote.cluster, remote.deadline());
    let mut topic = cluster.describe_topic(name).await?;
    let settings = cluster.topic_settings(name, deadline).await?;
    let starts = cluster.available_offsets(name, Position::Earliest, deadline).await?;
    let ends = cluster.available_offsets(name, Position::Latest, deadline).await?;

    let settings = settings.iter().filter(|setting| with_inherited || !setting.is_inherited);
    let settings = settings.map(|it| json!({ "setting": it.name, "value": it.value, "inherited": it.is_inherited }));
    topic.partitions.sort_by_key(|partition| partition.partition_index);
    let partitions = topic.partitions.iter().enumerate().map(|(index, partition)| {
        json!({
            "partition": index,
            "leader": Some(partition.leader_id.0).filter(|id| *id >= 0),
            "replicas": Value::from_iter(partition.replica_nodes.iter().map(|id| id.0)),
            "in_sync": Value::from_iter(partition.isr_nodes.iter().map(|id| id.0)),
            "start": starts.get(&index),
            "end": ends.get(&index),
        })
    });
    Ok(json!({
        "topic": name,
        "id": BASE64_URL_SAFE_NO_PAD.encode(topic.topic_id),
        "settings": Value::from_iter(settings),
        "partitions": Value::from_iter(partitions),
    }))
}

async fn alter(remote: &Remote, Alter { topic: name, partitions, config, delete_config }: Alter) -> Result<()> {
    let (cluster, count) = (&remote.cluster, remote.topic(&name).await?.partitions.len());
    let unset = delete_config.iter().map(|key| (key.trim().to_owned(), None));
    let edits: Vec<_> = config.into_iter().map(|(key, value)| (key, Some(value))).chain(unset).collect();
    let configure = async |validate_only| match edits.is_empty() {
        true => Ok(()),
        false => cluster.configure_topic(&name, &edits, validate_only, remote.deadline()).await,
    };
    let refusal = || format!("cannot alter topic {name:?}");
    if let Some(total) = partitions.filter(|total| *total as usize != count) {
        ensure!(total as usize > count, "topic {name:?} has {count} partitions, and cannot shrink to {total}");
        // Growth cannot be undone, so a bad setting has to show before it.
        configure(true).await.with_context(refusal)?;
        cluster.grow_topic(&name, total, remote.deadline()).await.with_context(refusal)?;
        let grown = |but| format!("topic {name:?} now has {total} partitions, but {but}");
        configure(false).await.with_context(|| grown("its settings cannot be changed"))?;
        cluster.await_partitions(&name, count, remote.deadline()).await.with_context(|| grown("not all are served"))?;
    } else {
        configure(false).await.with_context(refusal)?;
    }
    remote.show(json!({ "altered": name }), |_| format!("Altered topic {name:?}.\n"))
}

async fn delete(remote: &Remote, named: Vec<String>, if_exists: bool, is_confirmed: bool) -> Result<()> {
    let mut names = Vec::new();
    for name in named {
        let found = if if_exists { remote.find_topic(&name).await? } else { Some(remote.topic(&name).await?) };
        names.extend(found.map(|_| name));
    }
    remote
        .delete("topic", &names, is_confirmed, async |name| remote.cluster.delete_topic(name, remote.deadline()).await)
        .await
}
