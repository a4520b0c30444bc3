//! InitProducerId, for idempotence. There is no transaction coordinator.

use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError;
use quoll_wire::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::Client;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let is_half_set = (request.producer_id.0 == -1) != (request.producer_epoch == -1);
    let id = match request.transactional_id {
        _ if is_half_set => Err(ResponseError::InvalidRequest),
        Some(id) if id.is_empty() => Err(ResponseError::InvalidRequest),
        Some(_) => Err(ResponseError::NotCoordinator),
        None => client.shard.next_producer_id().await.ok_or(ResponseError::CoordinatorLoadInProgress),
    };
    match id {
        Ok(id) => InitProducerIdResponse::default().with_producer_id(id.into()),
        Err(error) => InitProducerIdResponse::default().with_error_code(error.code()).with_producer_epoch(-1),
    }
}
