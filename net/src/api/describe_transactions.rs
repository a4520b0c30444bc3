//! DescribeTransactions.

use quoll_core::access::Operation::Describe;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::describe_transactions_response::TransactionState;
use quoll_wire::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse, TransactionalId};

use super::Subject;
use super::transactional::non_empty;
use super::{Client, for_each_id};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let describe = async |id: TransactionalId, ()| {
        let described = async {
            client.require(Describe, Subject::TransactionalId(&id))?;
            client.shard.transact(non_empty(id.clone())?, |all, _, id| all.describe(id)).await
        };
        let refused = |code| TransactionState::default().with_error_code(code);
        let mut state = described.await.unwrap_or_else(|error| refused(error.code()));
        state.topics.retain(|topic| client.may(Describe, Subject::Topic(&topic.topic)));
        state.with_transactional_id(id)
    };
    let asked = request.transactional_ids.into_iter().map(|id| (id, ()));
    DescribeTransactionsResponse::default().with_transaction_states(for_each_id(asked, describe).await)
}
