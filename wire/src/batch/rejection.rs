//! Why a batch was refused, in the terms of a Produce response.

use crate::ResponseError;
use crate::compression::{Fault, MAX_DECOMPRESSED_BYTES};

/// The most records that one rejection lists.
pub const MAX_RECORD_ERRORS: usize = 100;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Rejection {
    pub error: ResponseError,
    pub message: String,
    /// The first records at fault: each one's index in the batch, and the reason.
    pub records: Vec<(i32, String)>,
    /// What the batch holds is at fault, not its framing, size or CRC. Kafka then also tells the log start.
    pub is_of_contents: bool,
}

impl Rejection {
    #[cold]
    pub(super) fn new(error: ResponseError, message: impl Into<String>) -> Self {
        Self { error, message: message.into(), records: Vec::new(), is_of_contents: false }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ResponseError::InvalidRecord, message)
    }

    pub(super) fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ResponseError::CorruptMessage, message)
    }

    pub(super) fn of_contents(self) -> Self {
        Self { is_of_contents: true, ..self }
    }

    pub(super) fn of_decompression(fault: Fault) -> Self {
        match fault {
            Fault::Malformed => Self::invalid("The batch's records cannot be decompressed"),
            // On this code Java's producer splits the batch and tries again.
            Fault::TooLarge => Self::new(
                ResponseError::MessageTooLarge,
                format!("The batch decompresses to more than the limit of {MAX_DECOMPRESSED_BYTES} bytes"),
            ),
        }
    }
}
