//! What the APIs of transactions have in common.

use quoll_core::ids::Producer;
use quoll_wire::ResponseError::{
    self, InvalidProducerEpoch, InvalidRequest, InvalidTxnState, ProducerFenced, TransactionAbortable,
};
use quoll_wire::messages::{ProducerId, TransactionalId};
use quoll_wire::protocol::StrBytes;

/// Of AddPartitionsToTxn, AddOffsetsToTxn and EndTxn. So is the next.
const FIRST_VERSION_WITH_FENCED: i16 = 2;
const FIRST_VERSION_WITH_ABORTABLE: i16 = 4;

pub(super) fn producer(id: ProducerId, epoch: i16) -> Producer {
    Producer { id: id.0, epoch }
}

pub(super) fn non_empty(id: TransactionalId) -> Result<StrBytes, ResponseError> {
    if id.is_empty() { Err(InvalidRequest) } else { Ok(id.0) }
}

/// The code that a client of this version knows the error by.
pub(super) fn code(error: ResponseError, version: i16) -> i16 {
    match error {
        ProducerFenced if version < FIRST_VERSION_WITH_FENCED => InvalidProducerEpoch.code(),
        TransactionAbortable if version < FIRST_VERSION_WITH_ABORTABLE => InvalidTxnState.code(),
        _ => error.code(),
    }
}
