//! DescribeLogDirs: the sizes of this node's replicas, and of its disk (KIP-827).

use std::collections::BTreeSet;
use std::path;

use quoll_core::access::Operation::Describe;
use quoll_io::runtime::Runtime;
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
    let (view, data_dir) = (client.shard.view(), &client.shard.settings().data_dir);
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
    let measured: Vec<_> = held.into_iter().zip(sizes).filter_map(|(replica, size)| Some((replica, size?))).collect();

    let topics = measured.chunk_by(|((first, _), _), ((second, _), _)| first == second).map(|replicas| {
        let partitions = replicas.iter().map(|&((_, index), size)| {
            DescribeLogDirsPartition::default().with_partition_index(index).with_partition_size(size as i64)
        });
        let ((name, _), _) = replicas[0];
        DescribeLogDirsTopic::default().with_name(text(name).into()).with_partitions(partitions.collect())
    });
    let (total, usable) = R::disk_space(data_dir).await.map_or((-1, -1), |(total, free)| (total as i64, free as i64));
    let folder = DescribeLogDirsResult::default()
        .with_log_dir(text(path::absolute(data_dir).as_ref().unwrap_or(data_dir).to_string_lossy()))
        .with_topics(topics.collect())
        .with_total_bytes(total)
        .with_usable_bytes(usable);
    DescribeLogDirsResponse::default().with_results(vec![folder])
}
