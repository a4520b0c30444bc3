//! One ACL, and the filters that select some.

use std::fmt::{self, Display};

use borsh::{BorshDeserialize, BorshSerialize};
use ipnet::IpNet;
use quoll_wire::ResponseError::InvalidRequest;

use super::{ENTRY_BYTES, MAX_NAME_BYTES, coded};
use crate::metadata::Refusal;

pub const CLUSTER_NAME: &str = "kafka-cluster";
pub(super) const WILDCARD: &str = "*";

coded! {
    /// Of a resource.
    Kind { Topic = 2, Group = 3, Cluster = 4, TransactionalId = 5, DelegationToken = 6, User = 7 }
}

coded! {
    Pattern { Literal = 3, Prefixed = 4 }
}

coded! {
    Operation {
        All = 2, Read = 3, Write = 4, Create = 5, Delete = 6, Alter = 7, Describe = 8, ClusterAction = 9,
        DescribeConfigs = 10, AlterConfigs = 11, IdempotentWrite = 12, CreateTokens = 13, DescribeTokens = 14,
        TwoPhaseCommit = 15,
    }
}

coded! {
    Permission { Deny = 2, Allow = 3 }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Acl {
    pub kind: Kind,
    pub pattern: Pattern,
    pub name: String,
    pub principal: String,
    /// `*`, an address, or a network such as `10.0.0.0/8`.
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

/// What is `None` may be anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Filter {
    pub kind: Option<Kind>,
    pub pattern: Option<Pattern>,
    pub name: Option<String>,
    /// Whether it selects the ACLs that apply to a resource of that name, rather than those that spell it.
    pub finds_applicable: bool,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Option<Operation>,
    pub permission: Option<Permission>,
}

impl Acl {
    pub fn check(&self) -> Result<(), Refusal> {
        let faults = [
            (self.name.is_empty(), "The resource's name is empty."),
            (self.kind == Kind::Cluster && self.name != CLUSTER_NAME, "The cluster's name is kafka-cluster."),
            (self.host.is_empty(), "The host is empty. Write * for any."),
            (self.host.contains('/') && self.host.parse::<IpNet>().is_err(), "The host is not a valid network."),
            (!self.principal.contains(':'), "A principal is a type and a name, such as User:alice."),
            (
                [&self.name, &self.principal, &self.host].iter().any(|text| text.len() > MAX_NAME_BYTES),
                "A name, a principal or a host is longer than 1,024 bytes.",
            ),
        ];
        let fault = faults.into_iter().find(|(is_at_fault, _)| *is_at_fault);
        fault.map_or(Ok(()), |(_, message)| Err(Refusal::new(InvalidRequest, message)))
    }

    pub(super) fn bytes(&self) -> usize {
        ENTRY_BYTES + self.name.len() + self.principal.len() + self.host.len()
    }
}

impl Display for Acl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, pattern, name, principal, host, operation, permission } = self;
        write!(
            formatter,
            "{permission:?} {principal:?} from {host:?} to {operation:?} on {pattern:?} {kind:?} {name:?}"
        )
    }
}

impl Filter {
    /// Whether it may have to look at many ACLs that it does not select.
    pub(crate) fn is_search(&self) -> bool {
        let is_picky = self.host.is_some() || self.operation.is_some() || self.permission.is_some();
        self.exact_name().is_none() || (self.principal.is_none() && is_picky)
    }

    pub(super) fn exact_name(&self) -> Option<&str> {
        self.name.as_deref().filter(|_| !self.finds_applicable)
    }

    pub(super) fn takes_resource(&self, pattern: Pattern, name: &str) -> bool {
        self.name.as_ref().is_none_or(|wanted| match pattern {
            Pattern::Literal => wanted == name || (self.finds_applicable && name == WILDCARD),
            Pattern::Prefixed => wanted == name || (self.finds_applicable && wanted.starts_with(name)),
        })
    }
}
