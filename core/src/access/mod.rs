//! Who may log in, what they may do, and how much of it: SCRAM users, ACLs and quotas.

mod acl;
mod acls;
mod allowance;
mod quotas;
mod requester;
#[cfg(test)]
mod tests;
mod users;
mod verdicts;

use std::sync::Arc;

pub use acl::{Acl, CLUSTER_NAME, Filter, Kind, Operation, Pattern, Permission};
pub use acls::Acls;
pub use allowance::Allowance;
use borsh::{BorshDeserialize, BorshSerialize};
use quoll_wire::ResponseError::PolicyViolation;
pub use quotas::{Entity, Limit, Name, NewQuotas, Party, Quota, Quotas, Rate, Rates};
pub use requester::{Operations, Requester};
pub use users::{Credential, Mechanism, User, Users};
pub use verdicts::Verdicts;

use crate::metadata::Refusal;

/// Of a resource, a principal, a user or a client id in a rule.
pub const MAX_NAME_BYTES: usize = 1024;
/// For each of ACLs, users and quotas, since every node keeps them all in memory.
const MAX_BYTES: usize = 32 << 20;
/// What an ACL, a credential or a quota takes beyond its text.
const ENTRY_BYTES: usize = 200;

/// Cheap to copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Access {
    pub acls: Arc<Acls>,
    pub users: Arc<Users>,
    pub quotas: Arc<Quotas>,
}

fn check_room(bytes: usize, things: &str) -> Result<(), Refusal> {
    let refusal = || Refusal::new(PolicyViolation, format!("A cluster's {things} may take {} MiB.", MAX_BYTES >> 20));
    (bytes <= MAX_BYTES).then_some(()).ok_or_else(refusal)
}

/// An enum whose discriminants are Kafka's codes, on the wire and in storage.
macro_rules! coded {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $code:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, borsh::BorshSerialize, borsh::BorshDeserialize)]
        #[borsh(use_discriminant = true)]
        pub enum $name {
            $($variant = $code),*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn from_code(code: i8) -> Option<Self> {
                Self::ALL.iter().copied().find(|known| *known as i8 == code)
            }
        }
    };
}
use coded;
