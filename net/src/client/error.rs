//! Why a request failed, and whether to try it again.

use std::io;

use quoll_wire::ResponseError;
use quoll_wire::protocol::StrBytes;

use super::Address;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request may or may not have taken effect.
    #[error("cannot reach {address}: {reason}")]
    Unreachable { address: Address, reason: String },
    /// The request may or may not have taken effect.
    #[error("{address} did not answer in time")]
    TimedOut { address: Address },
    #[error("cannot speak Kafka's protocol with {address}: {reason}")]
    Protocol { address: Address, reason: String },
    #[error("cannot read partition {partition} at offset {offset}: {reason}")]
    Unreadable { partition: usize, offset: i64, reason: String },
    #[error("the topic has been deleted and created anew")]
    Recreated,
    #[error("{}", describe(*.code, .message))]
    Refused { code: ResponseError, message: String },
}

impl Error {
    /// Turns an error code and message in a response into a result.
    pub fn check(code: i16, message: Option<&StrBytes>) -> Result<(), Self> {
        match ResponseError::try_from_code(code) {
            Some(code) => Err(Self::Refused { code, message: message.map(StrBytes::to_string).unwrap_or_default() }),
            None => Ok(()),
        }
    }

    /// The broker's error code, if it answered with one.
    pub fn code(&self) -> Option<ResponseError> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub(super) fn of_io(address: &Address, error: &io::Error) -> Self {
        let (address, reason) = (address.clone(), error.to_string());
        match error.kind() {
            io::ErrorKind::InvalidData => Self::Protocol { address, reason },
            io::ErrorKind::UnexpectedEof => Self::Unreachable { address, reason: "it closed the connection".into() },
            _ => Self::Unreachable { address, reason },
        }
    }

    pub(super) fn in_partition(self, index: i32) -> Self {
        let Self::Refused { code, message } = self else { return self };
        let cause = if message.is_empty() { "the broker refused" } else { &message };
        Self::Refused { code, message: format!("partition {index}: {cause}") }
    }

    pub fn is_retriable(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::TimedOut { .. } => true,
            Self::Protocol { .. } | Self::Unreadable { .. } | Self::Recreated => false,
            Self::Refused { code, .. } => code.is_retriable(),
        }
    }
}

impl From<ResponseError> for Error {
    fn from(code: ResponseError) -> Self {
        Self::Refused { code, message: String::new() }
    }
}

fn describe(code: ResponseError, message: &str) -> String {
    match message {
        "" => format!("the broker answered {code}"),
        _ => format!("{message} ({code})"),
    }
}
