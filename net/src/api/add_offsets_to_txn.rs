//! AddOffsetsToTxn, which adds the group's partition of `__consumer_offsets`.

use quoll_core::access::Operation::{Read, Write};
use quoll_io::runtime::Runtime;
use quoll_shards::Internal;
use quoll_wire::ResponseError::CoordinatorNotAvailable;
use quoll_wire::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::Client;
use super::Subject::{Group, TransactionalId};
use super::transactional::{code, non_empty, producer};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let add = async {
        client.require(Write, TransactionalId(&request.transactional_id))?;
        client.require(Read, Group(&request.group_id))?;
        let (id, producer) =
            (non_empty(request.transactional_id)?, producer(request.producer_id, request.producer_epoch));
        client.shard.create_if_missing(Internal::Offsets).await;
        let (topic, index) =
            client.shard.home_of(Internal::Offsets, &request.group_id).ok_or(CoordinatorNotAvailable)?;
        let partition = (topic.topic.id, index);
        client.shard.transact(id, move |all, turn, id| all.add(turn, id, producer, &[partition])).await
    };
    AddOffsetsToTxnResponse::default().with_error_code(add.await.err().map_or(0, |error| code(error, version)))
}
