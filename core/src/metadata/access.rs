//! The rules for changing ACLs, users and quotas. A change made twice gives what it gave once.

use std::collections::BTreeSet;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_wire::ResponseError::InvalidRequest;

use super::change::Decision;
use super::{Outcome, Record, Refusal};
use crate::access::{Access, Acl, Credential, Entity, Filter, NewQuotas, Rates, User};

/// As in Kafka. It bounds the entry in the controller's log, and the answer.
const MAX_DELETED_ACLS: usize = 10_000;
const MAX_SEARCHES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum AccessChange {
    CreateAcls(Vec<Acl>),
    DeleteAcls(Vec<Filter>),
    /// `None` deletes.
    SetUser(User, Option<Credential>),
    /// Creates a user that a node's settings name, unless that has been done before.
    SeedUser(User, Credential),
    SetQuotas(NewQuotas),
}

/// Stored, so variants are only ever added, at the end.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum AccessRecord {
    AclsCreated(Vec<Acl>),
    AclsDeleted(Vec<Acl>),
    User(User, Option<Credential>),
    UserSeeded(User),
    /// With all that the entity now has.
    Quotas(Entity, Rates),
}

impl Access {
    pub(super) fn decide(&self, change: &AccessChange) -> Decision {
        let (mut records, mut outcome) = (Vec::new(), Outcome::Done);
        match change {
            AccessChange::CreateAcls(acls) => {
                records.extend(
                    Some(self.acls.check_new(acls)?).filter(|new| !new.is_empty()).map(AccessRecord::AclsCreated),
                );
            }
            AccessChange::DeleteAcls(filters) => {
                if filters.iter().filter(|filter| filter.is_search()).count() > MAX_SEARCHES {
                    let reason =
                        "One request may have up to 100 filters that search. Name the resources and the principals.";
                    return Err(Refusal::new(InvalidRequest, reason));
                }
                let mut found = filters
                    .iter()
                    .enumerate()
                    .flat_map(|(place, filter)| self.acls.select(filter).map(move |acl| (place, acl)));
                let mut matches = vec![Vec::new(); filters.len()];
                found.by_ref().take(MAX_DELETED_ACLS).for_each(|(place, acl)| matches[place].push(acl));
                if found.next().is_some() {
                    let reason = "One request may delete up to 10,000 ACLs. Narrow its filters.";
                    return Err(Refusal::new(InvalidRequest, reason));
                }
                let deleted = Vec::from_iter(BTreeSet::from_iter(matches.iter().flatten().cloned()));
                records.extend((!deleted.is_empty()).then_some(AccessRecord::AclsDeleted(deleted)));
                outcome = Outcome::DeletedAcls(matches);
            }
            AccessChange::SetUser(user, credential) => {
                self.users.check(user, credential.as_ref())?;
                records.push(AccessRecord::User(user.clone(), credential.clone()));
            }
            AccessChange::SeedUser(user, _) if self.users.was_seeded(user) => {}
            AccessChange::SeedUser(user, credential) => {
                self.users.check(user, Some(credential))?;
                records.push(AccessRecord::UserSeeded(user.clone()));
                if self.users.credential(user).is_none() {
                    records.push(AccessRecord::User(user.clone(), Some(credential.clone())));
                }
            }
            AccessChange::SetQuotas(new) => {
                records.extend(self.quotas.check(new)?.map(|(entity, rates)| AccessRecord::Quotas(entity, rates)));
            }
        }
        Ok((records.into_iter().map(Record::Access).collect(), outcome))
    }

    pub(super) fn apply(&mut self, record: &AccessRecord) {
        match record {
            AccessRecord::AclsCreated(acls) => acls.iter().for_each(|acl| Arc::make_mut(&mut self.acls).add(acl)),
            AccessRecord::AclsDeleted(acls) => {
                acls.iter().for_each(|acl| _ = Arc::make_mut(&mut self.acls).remove(acl))
            }
            AccessRecord::User(user, credential) => Arc::make_mut(&mut self.users).set(user, credential.as_ref()),
            AccessRecord::UserSeeded(user) => Arc::make_mut(&mut self.users).note_seeded(user),
            AccessRecord::Quotas(entity, rates) => Arc::make_mut(&mut self.quotas).set(entity, rates),
        }
    }
}
