//! The SCRAM users. The controller keeps what checks a password, and never the password.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_wire::ResponseError::{ResourceNotFound, UnacceptableCredential};

use super::{ENTRY_BYTES, MAX_NAME_BYTES, check_room, coded};
use crate::metadata::Refusal;

const ITERATIONS: RangeInclusive<u32> = 4096..=16384;
const MAX_SALT_BYTES: usize = 1024;

coded! {
    Mechanism { Sha256 = 1, Sha512 = 2 }
}

/// A name has one credential for each mechanism.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct User {
    pub name: String,
    pub mechanism: Mechanism,
}

#[derive(Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Credential {
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Users {
    credentials: BTreeMap<User, Arc<Credential>>,
    /// Those that a node's settings have asked for. Each is created once, so that deleting it lasts.
    seeded: BTreeSet<User>,
    bytes: u64,
}

impl Users {
    pub fn credential(&self, user: &User) -> Option<&Credential> {
        self.credentials.get(user).map(Arc::as_ref)
    }

    /// In order of name.
    pub fn all(&self) -> impl Iterator<Item = (&User, &Credential)> {
        self.credentials.iter().map(|(user, credential)| (user, &**credential))
    }

    pub fn was_seeded(&self, user: &User) -> bool {
        self.seeded.contains(user)
    }

    /// `None` deletes.
    pub(crate) fn check(&self, user: &User, credential: Option<&Credential>) -> Result<(), Refusal> {
        let unacceptable = |message| Err(Refusal::new(UnacceptableCredential, message));
        match credential {
            _ if !(1..=MAX_NAME_BYTES).contains(&user.name.len()) => {
                unacceptable("A user's name has 1 to 1,024 bytes.")
            }
            None if self.credentials.contains_key(user) => Ok(()),
            None => Err(Refusal::new(ResourceNotFound, "The user has no credential for this mechanism.")),
            Some(new) if !ITERATIONS.contains(&new.iterations) => unacceptable("Iterations go from 4,096 to 16,384."),
            Some(new) if new.salt.len() > MAX_SALT_BYTES => unacceptable("A salt may have up to 1,024 bytes."),
            Some(_) if self.credentials.contains_key(user) => Ok(()),
            Some(new) => check_room(self.bytes as usize + bytes(user, new), "users"),
        }
    }

    pub(crate) fn set(&mut self, user: &User, credential: Option<&Credential>) {
        let old_bytes = self.credentials.remove(user).map_or(0, |old| bytes(user, &old));
        self.bytes = self.bytes.saturating_sub(old_bytes as u64);
        if let Some(new) = credential {
            self.bytes += bytes(user, new) as u64;
            self.credentials.insert(user.clone(), Arc::new(new.clone()));
        }
    }

    pub(crate) fn note_seeded(&mut self, user: &User) {
        self.seeded.insert(user.clone());
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Credential").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}

fn bytes(user: &User, credential: &Credential) -> usize {
    ENTRY_BYTES + user.name.len() + credential.salt.len() + 2 * credential.stored_key.len()
}
