//! Listing and describing transactions.

use std::collections::BTreeSet;

use quoll_wire::ResponseError::{self, InvalidRegularExpression, TransactionalIdNotFound};
use quoll_wire::messages::describe_transactions_response::{self, TopicData};
use quoll_wire::messages::{ListTransactionsRequest, list_transactions_response};
use quoll_wire::protocol::StrBytes;

use super::{State, Transactions};
use crate::coordination::Pattern;

/// Kafka has two more, which last for a moment only.
const OTHER_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

pub fn unknown_states(filters: &[StrBytes]) -> Vec<StrBytes> {
    let known = || State::ALL.iter().map(|(_, name)| name).chain(&OTHER_STATES);
    let unknown = filters.iter().filter(|filter| known().all(|name| *name != filter.as_str()));
    BTreeSet::from_iter(unknown.cloned()).into_iter().collect()
}

impl Transactions {
    pub fn list(
        &self,
        request: &ListTransactionsRequest,
        wall_clock_ms: i64,
    ) -> Result<Vec<list_transactions_response::TransactionState>, ResponseError> {
        let pattern = request.transactional_id_pattern.as_deref().filter(|pattern| !pattern.is_empty());
        let mut pattern = pattern.map(Pattern::compile).transpose().map_err(|_| InvalidRegularExpression)?;
        let states = BTreeSet::from_iter(request.state_filters.iter().map(StrBytes::as_str));
        let producer_ids = BTreeSet::from_iter(request.producer_id_filters.iter().map(|id| id.0));
        let mut listed = Vec::new();
        for (id, transaction) in &self.by_id {
            let is_wanted = (states.is_empty() || states.contains(transaction.state.name()))
                && (producer_ids.is_empty() || producer_ids.contains(&transaction.producer.id))
                && (request.duration_filter < 0
                    || wall_clock_ms.saturating_sub(transaction.started_ms) > request.duration_filter)
                && pattern.as_mut().is_none_or(|pattern| pattern.matches(id));
            if pattern.as_ref().is_some_and(Pattern::is_spent) {
                return Err(InvalidRegularExpression);
            }
            listed.extend(is_wanted.then(|| {
                list_transactions_response::TransactionState::default()
                    .with_transactional_id(id.clone().into())
                    .with_producer_id(transaction.producer.id.into())
                    .with_transaction_state(transaction.state.name().into())
            }));
        }
        Ok(listed)
    }

    pub fn describe(&self, id: &StrBytes) -> Result<describe_transactions_response::TransactionState, ResponseError> {
        let transaction = self.by_id.get(id).ok_or(TransactionalIdNotFound)?;
        let topics = transaction.topics.values().map(|(name, all)| {
            TopicData::default().with_topic(name.clone().into()).with_partitions(all.iter().copied().collect())
        });
        Ok(describe_transactions_response::TransactionState::default()
            .with_transaction_state(transaction.state.name().into())
            .with_transaction_timeout_ms(transaction.timeout_ms)
            .with_transaction_start_time_ms(transaction.started_ms)
            .with_producer_id(transaction.producer.id.into())
            .with_producer_epoch(transaction.producer.epoch)
            .with_topics(topics.collect()))
    }
}
