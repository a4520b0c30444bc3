//! EndTxn. It is answered once the decision is committed, and the markers follow.

use quoll_core::access::Operation::Write;
use quoll_core::transactions::Transactions;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::{EndTxnRequest, EndTxnResponse};

use super::Client;
use super::Subject::TransactionalId;
use super::transactional::{code, non_empty, producer};

const FIRST_VERSION_THAT_RAISES_EPOCH: i16 = 5;

pub(super) async fn answer<R: Runtime>(client: &Client<R>, version: i16, request: EndTxnRequest) -> EndTxnResponse {
    let (producer, commits) = (producer(request.producer_id, request.producer_epoch), request.committed);
    let raises_epoch = version >= FIRST_VERSION_THAT_RAISES_EPOCH;
    let end = if raises_epoch { Transactions::end_epoch } else { Transactions::end };
    let ended = async {
        client.require(Write, TransactionalId(&request.transactional_id))?;
        let id = non_empty(request.transactional_id)?;
        client.shard.transact(id, move |all, turn, id| end(all, turn, id, producer, commits)).await
    };
    let response = EndTxnResponse::default();
    match ended.await {
        Ok(next) if raises_epoch => response.with_producer_id(next.id.into()).with_producer_epoch(next.epoch),
        Ok(_) => response,
        Err(error) => response.with_error_code(code(error, version)),
    }
}
