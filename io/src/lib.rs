//! The runtime seam and the log store.

pub mod host;
pub mod runtime;
mod signal;
pub mod store;
pub mod tally;

use borsh::BorshSerialize;
use event_listener::Event;
pub use signal::Signal;
use uuid::Uuid;

use crate::runtime::Runtime;

/// The bytes in which a structure is stored or sent to a peer.
pub fn encode(value: &impl BorshSerialize) -> Vec<u8> {
    borsh::to_vec(value).expect("writing to memory cannot fail")
}

pub fn random_uuid<R: Runtime>() -> Uuid {
    uuid::Builder::from_random_bytes(Uuid::from_u64_pair(R::random(), R::random()).into_bytes()).into_uuid()
}

/// Waits for a condition that only this shard changes, and that it announces with `changed`.
pub async fn until(changed: &Event, mut is_met: impl FnMut() -> bool) {
    while !is_met() {
        changed.listen().await;
    }
}
