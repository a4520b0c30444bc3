//! What one principal at one address may do, as Kafka's StandardAuthorizer decides it.

use std::fmt::{self, Display};
use std::net::IpAddr;

use ipnet::IpNet;

use super::Operation::{self, *};
use super::acl::WILDCARD;
use super::acls::{Rule, Rules};
use super::{Acls, Kind, Pattern, Permission};
use crate::settings::{Authorizer, quote};

const USER: &str = "User:";
const EVERY_USER: &str = "User:*";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requester {
    principal: String,
    address: IpAddr,
    standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    /// A super user, or anyone where there is no authorizer.
    Free,
    /// Free on resources that have no ACLs.
    Tolerated,
    Checked,
}

/// A set, with a bit for each operation's code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operations(i32);

impl Operations {
    const ALL: Self = Self(-1);

    fn of(operations: &[Operation]) -> Self {
        Self(operations.iter().fold(0, |bits, operation| bits | 1 << *operation as i32))
    }

    pub fn has(self, operation: Operation) -> bool {
        self.0 & 1 << operation as i32 != 0
    }

    /// The "authorized operations" of a reply: those that make sense for this kind of resource.
    pub fn bits_for(self, kind: Kind) -> i32 {
        let sensible: &[_] = match kind {
            Kind::Topic => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
            Kind::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Kind::Cluster => &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite],
            Kind::TransactionalId | Kind::DelegationToken | Kind::User => &[],
        };
        self.0 & Self::of(sensible).0
    }
}

impl Requester {
    pub const ANONYMOUS: &str = "ANONYMOUS";

    pub fn new(user: &str, address: IpAddr, authorizer: Option<&Authorizer>) -> Self {
        let principal = format!("{USER}{user}");
        let standing = match authorizer.filter(|authorizer| !authorizer.super_users.contains(&principal)) {
            None => Standing::Free,
            Some(authorizer) if authorizer.allows_if_no_acl => Standing::Tolerated,
            Some(_) => Standing::Checked,
        };
        Self { principal, address: address.to_canonical(), standing }
    }

    pub fn user(&self) -> &str {
        &self.principal[USER.len()..]
    }

    /// Whether it may do everything, whatever the ACLs are.
    pub fn is_free(&self) -> bool {
        self.standing == Standing::Free
    }

    pub fn operations(&self, acls: &Acls, kind: Kind, name: &str) -> Operations {
        if self.is_free() {
            return Operations::ALL;
        }
        let (mut allowed, mut denied, mut has_acls) = (0, 0, false);
        for rules in acls.covering(kind, name) {
            has_acls = true;
            for rule in self.own(rules) {
                match rule.permission {
                    Permission::Allow => allowed |= covered(rule).0,
                    Permission::Deny => denied |= covered(rule).0,
                }
            }
        }
        if !has_acls && self.standing == Standing::Tolerated {
            return Operations::ALL;
        }
        Operations(allowed & !denied)
    }

    /// Whether there is, or could be, a resource of this kind that it may do this to.
    pub fn may_on_any(&self, acls: &Acls, operation: Operation, kind: Kind) -> bool {
        // No real name has a NUL, so only wildcards and prefixes decide about these.
        let may_on_others = |prefix: &str| self.operations(acls, kind, &format!("{prefix}\0")).has(operation);
        may_on_others("")
            || acls.patterns(kind).filter(|(.., rules)| self.own(rules).next().is_some()).any(|(pattern, name, _)| {
                match pattern {
                    Pattern::Literal => self.operations(acls, kind, name).has(operation),
                    Pattern::Prefixed => may_on_others(name),
                }
            })
    }

    fn own<'a>(&'a self, rules: &'a Rules) -> impl Iterator<Item = &'a Rule> {
        let of_principal = [&self.principal, EVERY_USER].into_iter().filter_map(|principal| rules.get(principal));
        of_principal.flatten().filter(|Rule { host, .. }| {
            host == WILDCARD
                || host.parse().is_ok_and(|address: IpAddr| address.to_canonical() == self.address)
                || host.parse().is_ok_and(|network: IpNet| network.contains(&self.address))
        })
    }
}

impl Display for Requester {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} from {}", quote(&self.principal), self.address)
    }
}

/// Allowing some operations implies another. Denying implies nothing.
fn covered(rule: &Rule) -> Operations {
    match (rule.permission, rule.operation) {
        (_, All) => Operations::ALL,
        (Permission::Allow, operation @ (Read | Write | Delete | Alter)) => Operations::of(&[operation, Describe]),
        (Permission::Allow, AlterConfigs) => Operations::of(&[AlterConfigs, DescribeConfigs]),
        (_, operation) => Operations::of(&[operation]),
    }
}
