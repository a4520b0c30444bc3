//! What the coordinators of groups and of transactions have in common.

mod codec;
mod pattern;

use std::time::Duration;

use quoll_wire::protocol::StrBytes;

pub(crate) use self::codec::{Put, Reader};
pub(crate) use self::pattern::Pattern;

/// The longest text that the records, and the older versions of each API, can hold.
pub(crate) const MAX_TEXT_BYTES: usize = i16::MAX as usize;
/// For a field that Kafka does not have. Its readers pass over it.
pub(crate) const OWN_TAG: usize = 10_000;

/// Of a coordinator's topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub key: Vec<u8>,
    /// `None` deletes the key.
    pub value: Option<Vec<u8>>,
}

/// Kafka's choice, so that tools which read the topic find a group or a transactional id where they expect it.
pub fn partition_of(id: &str, partitions: usize) -> usize {
    let hash = id.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0) as usize % partitions
}

pub(crate) fn key(kind: i16, names: &[&str]) -> Vec<u8> {
    let mut key = kind.to_be_bytes().to_vec();
    names.iter().for_each(|name| key.put_text(Some(name)));
    key
}

/// A request's text points into its frame, and would keep all of that.
pub(crate) fn copy(text: &StrBytes) -> StrBytes {
    text.to_string().into()
}

/// A negative span is none.
pub(crate) fn millis(ms: i32) -> Duration {
    Duration::from_millis(ms.try_into().unwrap_or(0))
}
