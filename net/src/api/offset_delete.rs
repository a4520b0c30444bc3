//! OffsetDelete (KIP-496).

use std::collections::{BTreeMap, BTreeSet};

use quoll_core::access::Operation::Delete;
use quoll_core::groups::{Groups, code_of};
use quoll_core::settings::quote;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use quoll_wire::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::Client;
use super::Subject::Group;
use super::offset_commit::next_outcome;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: OffsetDeleteRequest,
) -> OffsetDeleteResponse {
    let (group, mut asked) = (&request.group_id, request.clone());
    let allowed = client.require(Delete, Group(group));
    let verdicts = client.keep_readable(allowed, &mut asked.topics, |topic| &topic.name);
    let deleted = async {
        allowed?;
        Groups::check_id(group)?;
        client.shard.coordinate(group, move |groups, turn| groups.delete_offsets(turn, &asked)).await?
    };
    let mut outcomes = match deleted.await {
        Ok(outcomes) => Ok(outcomes.into_iter()),
        Err(error) => return OffsetDeleteResponse::default().with_error_code(error.code()),
    };
    let mut deleted = BTreeMap::<_, BTreeSet<_>>::new();
    let topics = request.topics.into_iter().zip(verdicts).map(|(topic, verdict)| {
        let partitions = topic.partitions.iter().map(|partition| {
            let outcome = verdict.and_then(|()| next_outcome(&mut outcomes));
            if outcome.is_ok() {
                deleted.entry(topic.name.to_string()).or_default().insert(partition.partition_index);
            }
            OffsetDeleteResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(code_of(outcome))
        });
        OffsetDeleteResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    let response = OffsetDeleteResponse::default().with_topics(topics.collect());
    if !deleted.is_empty() {
        client.audit(format_args!("has deleted the offsets of group {} in {deleted:?}", quote(group)));
    }
    response
}
