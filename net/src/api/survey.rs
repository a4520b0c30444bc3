//! Requests that only read, and whose replies can be far larger than they are.
//!
//! Such a reply is built on trial. If it finds no room it is dropped, and built again once there is some, so that
//! clients with small replies do not wait until large ones have been read.

use std::rc::Rc;

use quoll_io::runtime::Runtime;
use quoll_shards::{Budget, Shares};
use quoll_wire::messages::ApiKey;
use quoll_wire::request::Request;

use super::{Client, Hangup, Held, Reply, TINY_REPLY_BYTES, build, room_for_reply};

/// `None` for other APIs.
pub(super) fn turns(shares: &Shares, key: ApiKey) -> Option<&Rc<Budget>> {
    use ApiKey::*;
    match key {
        DescribeAcls | DescribeClientQuotas | DescribeUserScramCredentials => Some(&shares.metadata_surveys),
        Metadata | DescribeTopicPartitions | DescribeConfigs | ListConfigResources => Some(&shares.metadata_surveys),
        ListPartitionReassignments => Some(&shares.metadata_surveys),
        ConsumerGroupDescribe
        | DescribeGroups
        | DescribeLogDirs
        | DescribeProducers
        | DescribeTransactions
        | ListGroups
        | ListTransactions
        | OffsetFetch => Some(&shares.other_surveys),
        _ => None,
    }
}

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    request: Request,
    held: Held,
    turns: &Rc<Budget>,
) -> Result<Reply, Hangup> {
    let build = async || {
        let _turn = turns.take(1).await;
        build(client, request.clone()).await
    };
    let (budget, reply) = (client.reply_budget(), build().await?);
    let bytes = reply.bytes();
    if bytes <= TINY_REPLY_BYTES {
        return Ok(reply);
    } else if let Some(memory) = budget.try_take(bytes) {
        return Ok(reply.within(memory));
    }
    drop(reply);
    let waiting = client.shard.shares.room_to_wait(request.frame_bytes);
    let _frame = held.into_frame().filter(|_| waiting.is_none());
    let memory = room_for_reply(budget, bytes, waiting.is_some()).await?;
    Ok(build().await?.within(memory))
}
