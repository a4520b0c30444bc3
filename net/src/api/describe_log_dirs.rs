//! DescribeLogDirs: the sizes of this node's replicas, and of its drives (KIP-827).

use std::collections::BTreeSet;

use quoll_core::access::Operation::Describe;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::KafkaStorageError;
use quoll_wire::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use quoll_wire::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};

use super::Subject::Cluster;
use super::{Client, text};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    if let Err(error) = client.require(Describe, Cluster) {
        return DescribeLogDirsResponse::default().with_error_code(if version >= 3 { error.code() } else { 0 });
    }
    let view = client.shard.view();
    let mut wanted: BTreeSet<(&str, i32)> = BTreeSet::new();
    for topic in request.topics.iter().flatten() {
        wanted.extend(topic.partitions.iter().map(|index| (topic.topic.as_str(), *index)));
    }
    for known in view.topics().filter(|_| request.topics.is_none()) {
        wanted.extend((0..known.topic.partitions.len() as i32).map(|index| (known.topic.name.as_str(), index)));
        R::yield_if_needed().await;
    }
    let locate = |(name, index)| Some(((name, index), view.topic(name).ok()?.target(index).ok()?));
    let (held, targets): (Vec<_>, Vec<_>) = wanted.into_iter().filter_map(locate).unzip();
    let sizes = client.shard.replica_sizes(targets).await;
    let drives = client.shard.drives().await;
    let mut measured = vec![Vec::new(); drives.len()];
    for ((name, index), (drive, size)) in held.into_iter().zip(sizes).filter_map(|(held, size)| Some((held, size?))) {
        measured[drive].push((name, index, size));
    }

    let listed =
        drives.into_iter().zip(measured).filter(|(drive, replicas)| drive.takes_replicas || !replicas.is_empty());
    let results = listed.map(|(drive, replicas)| {
        let result = DescribeLogDirsResult::default().with_log_dir(text(drive.path.to_string_lossy()));
        if drive.has_failed {
            return result.with_error_code(KafkaStorageError.code());
        }
        let [total, usable] = [drive.total_bytes, drive.free_bytes].map(|bytes| bytes.map_or(-1, |bytes| bytes as i64));
        result.with_topics(by_topic(&replicas)).with_total_bytes(total).with_usable_bytes(usable)
    });
    DescribeLogDirsResponse::default().with_results(results.collect())
}

/// Each replica has its topic, its partition and its size.
fn by_topic(replicas: &[(&str, i32, u64)]) -> Vec<DescribeLogDirsTopic> {
    let topics = replicas.chunk_by(|first, second| first.0 == second.0).map(|replicas| {
        let partitions = replicas.iter().map(|&(_, index, size)| {
            DescribeLogDirsPartition::default().with_partition_index(index).with_partition_size(size as i64)
        });
        DescribeLogDirsTopic::default().with_name(text(replicas[0].0).into()).with_partitions(partitions.collect())
    });
    topics.collect()
}
