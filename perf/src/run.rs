//! A whole run: makes or finds the topic, has the load conducted, and removes what it made.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use quoll_io::runtime::{Instant, Runtime};
use quoll_net::client::{Cluster, NewTopic, Position, Topic};
use quoll_wire::ResponseError;

use crate::board::Board;
use crate::conductor::Conductor;
use crate::cpu::CpuMeter;
use crate::{Client, Interval, Report, Workload};

/// After a failure the cluster may well be gone, and the user should not have to wait to hear of it.
const LAST_TRY: Duration = Duration::from_secs(3);

/// Runs a workload, and hands each interval to `watch`. Setting `is_interrupted` ends the load early.
///
/// Fails if what was read differs in any way from what was written.
pub async fn run<R: Runtime>(
    client: &Client,
    workload: &Workload,
    is_interrupted: &AtomicBool,
    mut watch: impl FnMut(&Interval) -> Result<()>,
) -> Result<Report> {
    workload.validate()?;
    let meter = CpuMeter::new(&workload.broker_pid)?;
    let cluster = client.cluster::<R>(workload.request_timeout_ms);
    cluster.refresh_brokers().await?;
    let name = match &workload.topic {
        Some(name) if workload.read_only => name.clone(),
        _ => create_topic(&cluster, workload).await?,
    };

    let board = Arc::new(Board::new(client.clone(), workload.clone(), name.clone()));
    let mut conductor = Conductor { board: &board, cluster: &cluster, is_interrupted, watch: &mut watch, meter };
    let outcome = async {
        if workload.read_only {
            let (topic, written) = find_topic(&cluster, workload, &name).await?;
            return conductor.read_back(&topic, &written).await;
        }
        let topic = conductor.await_leaders().await?;
        create_groups(&cluster, workload, &name).await?;
        conductor.load(&topic).await
    };
    let outcome = outcome.await;
    board.is_over.store(true, SeqCst);
    if workload.keep_topic || workload.read_only {
        return outcome;
    }
    let patience = if outcome.is_ok() { workload.timeout } else { workload.timeout.min(LAST_TRY) };
    let Err(error) = remove(&cluster, workload, &name, R::now() + patience).await else { return outcome };
    match outcome {
        Ok(mut report) => {
            report.warnings.push(format!("{error:#}"));
            Ok(report)
        }
        Err(failure) => bail!("{failure:#}; {error}"),
    }
}

async fn create_topic<R: Runtime>(cluster: &Cluster<R>, workload: &Workload) -> Result<String> {
    let topic = NewTopic {
        name: workload.topic.clone().unwrap_or_else(|| format!("quoll-bench-{:012x}", R::random() >> 16)),
        partitions: workload.partitions as i32,
        replication_factor: workload.replication_factor,
        settings: workload.topic_config.clone(),
    };
    match cluster.create_topic(&topic, R::now() + workload.timeout).await {
        Ok(()) => Ok(topic.name),
        Err(error) if error.code() == Some(ResponseError::TopicAlreadyExists) => {
            bail!("topic {:?} exists already, and a run needs one of its own: choose another --topic", topic.name)
        }
        Err(error) => Err(error).context(format!("cannot create topic {:?}", topic.name)),
    }
}

/// Finds the groups' coordinators, which a new cluster first has to set up, so that this is not measured.
async fn create_groups<R: Runtime>(cluster: &Cluster<R>, workload: &Workload, topic: &str) -> Result<()> {
    let offsets = BTreeMap::from([(topic.to_owned(), (0..workload.partitions).map(|index| (index, 0)).collect())]);
    for group in workload.group_names(topic) {
        let committed = cluster.commit_offsets(&group, &offsets, R::now() + workload.timeout).await;
        committed.with_context(|| format!("cannot commit the offsets of group {group}"))?;
    }
    Ok(())
}

/// The topic goes first, so that a late commit cannot bring a group back.
async fn remove<R: Runtime>(cluster: &Cluster<R>, workload: &Workload, topic: &str, deadline: Instant) -> Result<()> {
    cluster.delete_topic(topic, deadline).await.with_context(|| format!("topic {topic} could not be removed"))?;
    for group in workload.group_names(topic) {
        cluster.delete_group(&group, deadline).await.with_context(|| format!("group {group} could not be removed"))?;
    }
    Ok(())
}

/// A topic that an earlier run kept, and the number of records in each of its partitions.
async fn find_topic<R: Runtime>(cluster: &Cluster<R>, workload: &Workload, name: &str) -> Result<(Topic, Vec<u64>)> {
    let deadline = R::now() + workload.timeout;
    if cluster.refresh(name).await.is_err_and(|error| error.code() == Some(ResponseError::UnknownTopicOrPartition)) {
        bail!("there is no topic {name:?} to read: write one with --keep-topic");
    }
    let not_served = || format!("topic {name:?} is not being served");
    let count = cluster.await_partitions(name, 0, deadline).await.with_context(not_served)?;
    ensure!(count == workload.partitions, "topic {name:?} needs --partitions {count}, not {}", workload.partitions);
    let all = (0..count).collect();
    let starts = cluster.offsets(name, &all, Position::Earliest, deadline).await.with_context(not_served)?;
    if let Some((index, start)) = starts.iter().find(|(_, start)| **start > 0) {
        bail!("topic {name:?} cannot be checked: the first {start} records of partition {index} have been deleted");
    }
    let ends = cluster.offsets(name, &all, Position::Latest, deadline).await.with_context(not_served)?;
    let topic = cluster.topic(name).with_context(not_served)?;
    Ok((Topic::clone(&topic), ends.into_values().map(|end| end.max(0) as u64).collect()))
}
