//! DescribeUserScramCredentials (KIP-554), which tells nothing that would help to guess a password.

use quoll_core::access::Operation::Describe;
use quoll_core::access::{Mechanism, User, Users};
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{DuplicateResource, ResourceNotFound};
use quoll_wire::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use quoll_wire::messages::{DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse};

use super::Subject::Cluster;
use super::{Client, mentions, text};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let (mut response, named) = (DescribeUserScramCredentialsResponse::default(), request.users.unwrap_or_default());
    if let Err(error) = client.require(Describe, Cluster) {
        let refused =
            DescribeUserScramCredentialsResult::default().with_error_code(error.code()).with_error_message(None);
        return response
            .with_error_code(error.code())
            .with_error_message(None)
            .with_results(vec![refused; named.len()]);
    }
    let users = client.shard.view().access().map(|access| access.users.clone()).unwrap_or_default();
    let mut wanted = mentions(named.iter().map(|user| user.name.as_str()));
    if wanted.is_empty() {
        wanted.extend(users.all().map(|(user, _)| (user.name.as_str(), 1)));
    }
    for (name, count) in wanted {
        let (result, found) =
            (DescribeUserScramCredentialsResult::default().with_user(text(name)), credentials(&users, name));
        let refused =
            |code, message: &'static str| result.clone().with_error_code(code).with_error_message(Some(message.into()));
        response.results.push(match count {
            2.. => refused(DuplicateResource.code(), "The request names this user more than once."),
            _ if found.is_empty() => refused(ResourceNotFound.code(), "There is no such user."),
            _ => result.with_credential_infos(found),
        });
        R::yield_if_needed().await;
    }
    response
}

fn credentials(users: &Users, name: &str) -> Vec<CredentialInfo> {
    let describe = |&mechanism| {
        let iterations = users.credential(&User { name: name.to_owned(), mechanism })?.iterations;
        Some(CredentialInfo::default().with_mechanism(mechanism as i8).with_iterations(iterations as i32))
    };
    Mechanism::ALL.iter().filter_map(describe).collect()
}
