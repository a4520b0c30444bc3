//! AlterUserScramCredentials (KIP-554). The client has done the slow hashing. The answer waits until this node knows.

use quoll_core::access::Operation::Alter;
use quoll_core::access::{Mechanism, User};
use quoll_core::metadata::{AccessChange, Change, Refusal};
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{DuplicateResource, UnacceptableCredential, UnsupportedSaslMechanism};
use quoll_wire::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use quoll_wire::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use quoll_wire::messages::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};

use super::Subject::Cluster;
use super::{ALTER_TIMEOUT, Client, check_count, mentions, verdict};
use crate::security::{credential_of, hash_of};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let allowed = client
        .require_with_message(Alter, Cluster)
        .and(check_count(request.deletions.len() + request.upsertions.len()));
    let deletions = request.deletions.iter().map(|old| (&old.name, old.mechanism, None));
    let asked = deletions.chain(request.upsertions.iter().map(|new| (&new.name, new.mechanism, Some(new))));
    let (mut mentions, mut names, mut changes) =
        (mentions(asked.clone().map(|(name, ..)| name)), Vec::new(), Vec::new());
    for (name, mechanism, new) in asked {
        let Some(count) = mentions.remove(name) else { continue };
        names.push(name.clone());
        changes.push(allowed.clone().and_then(|()| match count {
            1 => change(name, mechanism, new),
            _ => Err(Refusal::new(DuplicateResource, "The request names this user more than once.")),
        }));
        R::yield_if_needed().await;
    }
    let outcomes = client.change_each(changes, R::now() + ALTER_TIMEOUT).await;
    let results = names.into_iter().zip(outcomes).map(|(name, outcome)| {
        let (code, message) = verdict(outcome);
        AlterUserScramCredentialsResult::default().with_user(name).with_error_code(code).with_error_message(message)
    });
    AlterUserScramCredentialsResponse::default().with_results(results.collect())
}

fn change(name: &str, mechanism: i8, new: Option<&ScramCredentialUpsertion>) -> Result<Change, Refusal> {
    if name.is_empty() || new.is_some_and(|new| !(1..=1024).contains(&new.salted_password.len())) {
        return Err(Refusal::new(UnacceptableCredential, "The name is empty, or the salted password is no hash."));
    }
    let unknown = || Refusal::new(UnsupportedSaslMechanism, "The mechanisms are SCRAM-SHA-256 and SCRAM-SHA-512.");
    let mechanism = Mechanism::from_code(mechanism).ok_or_else(unknown)?;
    let credential = new.map(|new| {
        let iterations = new.iterations.try_into().unwrap_or(0);
        credential_of(hash_of(mechanism).credential(&new.salted_password, new.salt.to_vec(), iterations))
    });
    Ok(Change::Access(AccessChange::SetUser(User { name: name.to_owned(), mechanism }, credential)))
}
