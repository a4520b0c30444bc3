//! Where a SCRAM login finds its credential: in the metadata, or else in the node's own settings.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use quoll_core::access::{Access, Credential, Mechanism, User};
use quoll_core::metadata::{AccessChange, Change, Refusal};
use quoll_io::runtime::Runtime;
use quoll_sasl::Hash;
use quoll_shards::Shard;

use super::Guard;

const SEED_TIMEOUT: Duration = Duration::from_secs(10);

impl Guard {
    pub(super) fn credential(&self, access: Option<&Access>, hash: Hash, name: &str) -> Option<quoll_sasl::Credential> {
        let user = User { name: name.to_owned(), mechanism: mechanism_of(hash) };
        let initial = || self.initial_users.get(&user).filter(|_| !access.is_some_and(|it| it.users.was_seeded(&user)));
        let found = access.and_then(|access| access.users.credential(&user)).or_else(initial)?;
        let Credential { salt, iterations, stored_key, server_key } = found.clone();
        Some(quoll_sasl::Credential { salt, iterations, stored_key, server_key })
    }

    pub(super) async fn seed_users<R: Runtime>(self: Arc<Self>, shard: Rc<Shard<R>>) {
        shard.ready().await;
        for (user, credential) in &self.initial_users {
            while !shard.view().access().is_some_and(|access| access.users.was_seeded(user)) {
                let seed = Change::Access(AccessChange::SeedUser(user.clone(), credential.clone()));
                if let Some(Err(refusal)) = shard.change(vec![seed], R::now() + SEED_TIMEOUT).await.pop()
                    && refusal != Refusal::timed_out()
                {
                    tracing::warn!("cannot create user {:?} of quoll.add.scram: {refusal}", user.name);
                    break;
                }
            }
        }
    }
}

pub(super) fn read_initial(setting: &str) -> Result<BTreeMap<User, Credential>, String> {
    let users = if setting.is_empty() { Ok(Vec::new()) } else { quoll_sasl::initial_users(setting) };
    Ok(users.map_err(|error| error.to_string())?.into_iter().map(stored).collect())
}

fn stored((name, hash, credential): (String, Hash, quoll_sasl::Credential)) -> (User, Credential) {
    (User { name, mechanism: mechanism_of(hash) }, credential_of(credential))
}

pub(crate) fn credential_of(credential: quoll_sasl::Credential) -> Credential {
    let quoll_sasl::Credential { salt, iterations, stored_key, server_key } = credential;
    Credential { salt, iterations, stored_key, server_key }
}

pub(crate) fn hash_of(mechanism: Mechanism) -> Hash {
    match mechanism {
        Mechanism::Sha256 => Hash::Sha256,
        Mechanism::Sha512 => Hash::Sha512,
    }
}

fn mechanism_of(hash: Hash) -> Mechanism {
    match hash {
        Hash::Sha256 => Mechanism::Sha256,
        Hash::Sha512 => Mechanism::Sha512,
    }
}
