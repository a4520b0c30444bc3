//! SCRAM (RFC 5802 and RFC 7677), without channel binding or SASLprep, as in Kafka.

mod client;
mod hash;
mod initial_users;
mod messages;
mod salt;
mod server;
#[cfg(test)]
mod tests;

pub(crate) use client::{Account, Greeted, ServerSignature};
pub use hash::{Credential, Hash};
pub use initial_users::initial_users;
pub use salt::random_salt;
pub(crate) use salt::random_text;
pub(crate) use server::Challenged;

/// The least that RFC 7677 allows, and Kafka's default.
const MIN_ITERATIONS: u32 = 4096;
