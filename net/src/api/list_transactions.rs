//! ListTransactions. A client asks every broker, and each tells of the ids that it coordinates.

use quoll_core::access::Operation::Describe;
use quoll_core::transactions::unknown_states;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::{ListTransactionsRequest, ListTransactionsResponse};

use super::Client;
use super::Subject::TransactionalId;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    let (response, unknown) = (ListTransactionsResponse::default(), unknown_states(&request.state_filters));
    match client.shard.list_transactions(request).await {
        Ok(mut listed) => {
            listed.retain(|state| client.may(Describe, TransactionalId(&state.transactional_id)));
            response.with_unknown_state_filters(unknown).with_transaction_states(listed)
        }
        Err(error) => response.with_error_code(error.code()),
    }
}
