//! InitProducerId. Any broker gives ids for idempotence; a transactional id's is its coordinator's to give.

use quoll_core::access::Operation::{IdempotentWrite, Write};
use quoll_core::ids::Producer;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{
    self, CoordinatorLoadInProgress, InvalidProducerEpoch, InvalidRequest, ProducerFenced,
};
use quoll_wire::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::Client;
use super::Subject::{Cluster, TransactionalId};
use super::transactional::{non_empty, producer};

const FIRST_VERSION_WITH_FENCED: i16 = 4;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let (response, refused) = (InitProducerIdResponse::default(), Producer { id: -1, epoch: -1 });
    let (producer, error_code) = match init(client, request).await {
        Ok(producer) => (producer, 0),
        Err(ProducerFenced) if version < FIRST_VERSION_WITH_FENCED => (refused, InvalidProducerEpoch.code()),
        Err(error) => (refused, error.code()),
    };
    response.with_error_code(error_code).with_producer_id(producer.id.into()).with_producer_epoch(producer.epoch)
}

async fn init<R: Runtime>(client: &Client<R>, request: InitProducerIdRequest) -> Result<Producer, ResponseError> {
    match &request.transactional_id {
        Some(id) => client.require(Write, TransactionalId(id))?,
        None if client.may(IdempotentWrite, Cluster) || client.may_write_any_topic() => {}
        None => client.require(IdempotentWrite, Cluster)?,
    }
    let current = match (request.producer_id.0, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(InvalidRequest),
        _ => Some(producer(request.producer_id, request.producer_epoch)),
    };
    let Some(id) = request.transactional_id else {
        return client
            .shard
            .next_producer_id()
            .await
            .map(|id| Producer { id, epoch: 0 })
            .ok_or(CoordinatorLoadInProgress);
    };
    let timeout_ms = request.transaction_timeout_ms;
    client.shard.transact(non_empty(id)?, move |all, turn, id| all.init(turn, id, timeout_ms, current)).await
}
