//! Managing ACLs and SCRAM users.

use std::collections::BTreeMap;

use quoll_core::access::{Acl, Kind, Mechanism, Operation, Pattern, Permission};
use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::ResponseError::{ResourceNotFound, UnknownServerError};
use quoll_wire::messages::alter_user_scram_credentials_request::{ScramCredentialDeletion, ScramCredentialUpsertion};
use quoll_wire::messages::create_acls_request::AclCreation;
use quoll_wire::messages::delete_acls_request::DeleteAclsFilter;
use quoll_wire::messages::{
    AlterUserScramCredentialsRequest, CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest,
    DescribeUserScramCredentialsRequest,
};

use super::{Cluster, Error, Target};

const ANY: i8 = 1;
const MATCH: i8 = 2;
/// Kafka refuses a request that changes more than 10,000.
const ACLS_PER_REQUEST: usize = 1000;

/// Which ACLs of a resource are meant.
#[derive(Clone, Copy, Debug)]
pub enum AclScope {
    Any,
    /// Those that spell its name, with this pattern.
    Spelled(Pattern),
    /// Those that apply to it, by its name, a prefix or the wildcard.
    Applicable,
}

/// The iterations of each of a user's credentials.
pub type Iterations = BTreeMap<Mechanism, u32>;

/// All that a broker learns of a password.
pub struct SaltedPassword {
    pub mechanism: Mechanism,
    pub iterations: u32,
    pub salt: Vec<u8>,
    pub salted: Vec<u8>,
}

impl<R: Runtime> Cluster<R> {
    /// Of one resource, or else of all.
    pub async fn list_acls(
        &self,
        resource: Option<(Kind, &str)>,
        scope: AclScope,
        deadline: Instant,
    ) -> Result<Vec<Acl>, Error> {
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(resource.map_or(ANY, |(kind, _)| kind as i8))
            .with_resource_name_filter(resource.map(|(_, name)| name.to_owned().into()))
            .with_pattern_type_filter(match scope {
                AclScope::Any => ANY,
                AclScope::Spelled(pattern) => pattern as i8,
                AclScope::Applicable => MATCH,
            })
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY)
            .with_permission_type(ANY);
        self.retry(Target::Controller, deadline, async |connection| {
            let response = connection.send(&request, self.attempt_deadline()).await?;
            Error::check(response.error_code, response.error_message.as_ref())?;
            let entries = response.resources.iter().flat_map(|on| on.acls.iter().map(move |entry| (on, entry)));
            let acls = entries.map(|(on, entry)| {
                Ok(Acl {
                    kind: known("resource type", on.resource_type, Kind::from_code)?,
                    pattern: known("pattern type", on.pattern_type, Pattern::from_code)?,
                    name: on.resource_name.to_string(),
                    principal: entry.principal.to_string(),
                    host: entry.host.to_string(),
                    operation: known("operation", entry.operation, Operation::from_code)?,
                    permission: known("permission", entry.permission_type, Permission::from_code)?,
                })
            });
            acls.collect()
        })
        .await
    }

    /// Succeeds for those that exist already. After a failure, some may have been created.
    pub async fn create_acls(&self, acls: &[Acl], deadline: Instant) -> Result<(), Error> {
        for acls in acls.chunks(ACLS_PER_REQUEST) {
            let creations = acls.iter().cloned().map(|acl| {
                AclCreation::default()
                    .with_resource_type(acl.kind as i8)
                    .with_resource_pattern_type(acl.pattern as i8)
                    .with_resource_name(acl.name.into())
                    .with_principal(acl.principal.into())
                    .with_host(acl.host.into())
                    .with_operation(acl.operation as i8)
                    .with_permission_type(acl.permission as i8)
            });
            let request = CreateAclsRequest::default().with_creations(creations.collect());
            self.retry(Target::Controller, deadline, async |connection| {
                let results = connection.send(&request, deadline).await?.results;
                results.iter().try_for_each(|it| Error::check(it.error_code, it.error_message.as_ref()))?;
                check_count(results.len(), acls.len())
            })
            .await?;
        }
        Ok(())
    }

    /// Deletes just these, and succeeds for those that are gone already. After a failure, some may have been deleted.
    pub async fn delete_acls(&self, acls: &[Acl], deadline: Instant) -> Result<(), Error> {
        for acls in acls.chunks(ACLS_PER_REQUEST) {
            let filters = acls.iter().cloned().map(|acl| {
                DeleteAclsFilter::default()
                    .with_resource_type_filter(acl.kind as i8)
                    .with_pattern_type_filter(acl.pattern as i8)
                    .with_resource_name_filter(Some(acl.name.into()))
                    .with_principal_filter(Some(acl.principal.into()))
                    .with_host_filter(Some(acl.host.into()))
                    .with_operation(acl.operation as i8)
                    .with_permission_type(acl.permission as i8)
            });
            let request = DeleteAclsRequest::default().with_filters(filters.collect());
            self.retry(Target::Controller, deadline, async |connection| {
                let results = connection.send(&request, deadline).await?.filter_results;
                results.iter().try_for_each(|it| Error::check(it.error_code, it.error_message.as_ref()))?;
                let mut matches = results.iter().flat_map(|result| &result.matching_acls);
                matches.try_for_each(|it| Error::check(it.error_code, it.error_message.as_ref()))?;
                check_count(results.len(), acls.len())
            })
            .await?;
        }
        Ok(())
    }

    pub async fn list_users(&self, deadline: Instant) -> Result<BTreeMap<String, Iterations>, Error> {
        // Null means all too, but Kafka then never answers a client that it refuses.
        let request = DescribeUserScramCredentialsRequest::default().with_users(Some(Vec::new()));
        self.retry(Target::Controller, deadline, async |connection| {
            let response = connection.send(&request, self.attempt_deadline()).await?;
            Error::check(response.error_code, response.error_message.as_ref())?;
            let users = response.results.iter().map(|result| {
                Error::check(result.error_code, result.error_message.as_ref())?;
                let credentials = result.credential_infos.iter().map(|it| {
                    Ok((known("mechanism", it.mechanism, Mechanism::from_code)?, it.iterations.unsigned_abs()))
                });
                Ok((result.user.to_string(), credentials.collect::<Result<_, Error>>()?))
            });
            users.collect()
        })
        .await
    }

    /// Creates or replaces one credential. Kafka lets a request change a user only once.
    pub async fn set_credential(&self, user: &str, password: SaltedPassword, deadline: Instant) -> Result<(), Error> {
        let upsertion = ScramCredentialUpsertion::default()
            .with_name(user.to_owned().into())
            .with_mechanism(password.mechanism as i8)
            .with_iterations(password.iterations.try_into().unwrap_or(i32::MAX))
            .with_salt(password.salt.into())
            .with_salted_password(password.salted.into());
        self.alter_user(&AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion]), deadline).await
    }

    /// Succeeds if it is gone already.
    pub async fn delete_credential(&self, user: &str, mechanism: Mechanism, deadline: Instant) -> Result<(), Error> {
        let deletion =
            ScramCredentialDeletion::default().with_name(user.to_owned().into()).with_mechanism(mechanism as i8);
        let request = AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion]);
        match self.alter_user(&request, deadline).await {
            Err(error) if error.code() == Some(ResourceNotFound) => Ok(()),
            outcome => outcome,
        }
    }

    async fn alter_user(&self, request: &AlterUserScramCredentialsRequest, deadline: Instant) -> Result<(), Error> {
        self.retry(Target::Controller, deadline, async |connection| {
            let result = connection.send(request, deadline).await?.results.pop().ok_or(UnknownServerError)?;
            Error::check(result.error_code, result.error_message.as_ref())
        })
        .await
    }
}

fn known<T>(what: &str, code: i8, from_code: fn(i8) -> Option<T>) -> Result<T, Error> {
    let message = || format!("the broker names {what} {code}, which this client does not know");
    from_code(code).ok_or_else(|| Error::Refused { code: UnknownServerError, message: message() })
}

fn check_count(answered: usize, asked: usize) -> Result<(), Error> {
    (answered == asked).then_some(()).ok_or(UnknownServerError.into())
}
