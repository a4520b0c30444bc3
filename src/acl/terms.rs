//! The options that describe ACLs, and the words for their parts.

use std::fmt::Debug;

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use quoll_core::access::Operation::{
    All, Alter, AlterConfigs, ClusterAction, Create, Delete, Describe, DescribeConfigs, IdempotentWrite, Read,
    TwoPhaseCommit, Write,
};
use quoll_core::access::{CLUSTER_NAME, Kind, Operation, Pattern, Permission};

#[derive(clap::Args)]
pub(crate) struct Terms {
    /// A principal that is allowed, such as alice or User:*; may be repeated
    #[arg(long, alias = "allow-principal", value_name = "PRINCIPAL", value_parser = principal)]
    pub(super) allow: Vec<String>,
    /// A principal that is denied; may be repeated
    #[arg(long, alias = "deny-principal", value_name = "PRINCIPAL", value_parser = principal)]
    pub(super) deny: Vec<String>,
    /// The IP addresses that they connect from [default: any]
    #[arg(long, value_name = "ADDRESS,...", value_delimiter = ',', value_parser = host)]
    pub(super) host: Vec<String>,
    /// Such as read, write, describe-configs or all
    #[arg(short, long, value_name = "OPERATION,...", value_delimiter = ',', value_parser = operation)]
    pub(super) operation: Vec<Operation>,
    /// Stands for write, describe and create on topics, and write and describe on transactional ids
    #[arg(long, conflicts_with = "operation")]
    pub(super) producer: bool,
    /// Stands for read and describe on topics, and read on groups
    #[arg(long, conflicts_with = "operation")]
    pub(super) consumer: bool,
    /// A topic, or * for any; may be repeated
    #[arg(short, long, value_name = "NAME", value_parser = NonEmpty::new())]
    pub(super) topic: Vec<String>,
    /// A group, or * for any; may be repeated
    #[arg(short, long, value_name = "NAME", value_parser = NonEmpty::new())]
    pub(super) group: Vec<String>,
    /// The cluster itself
    #[arg(long)]
    cluster: bool,
    /// A transactional id, or * for any; may be repeated
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    transactional_id: Vec<String>,
    /// The names are prefixes
    #[arg(long)]
    pub(super) prefixed: bool,
}

impl Terms {
    pub(super) fn resources(&self) -> impl Iterator<Item = (Kind, &str)> {
        (each(Kind::Topic, &self.topic).chain(each(Kind::Group, &self.group)))
            .chain(self.cluster.then_some((Kind::Cluster, CLUSTER_NAME)))
            .chain(each(Kind::TransactionalId, &self.transactional_id))
    }

    pub(super) fn principals(&self) -> impl Iterator<Item = (Permission, &str)> {
        each(Permission::Allow, &self.allow).chain(each(Permission::Deny, &self.deny))
    }

    pub(super) fn pattern(&self, kind: Kind) -> Pattern {
        if self.prefixed && kind != Kind::Cluster { Pattern::Prefixed } else { Pattern::Literal }
    }

    /// The roles are those of kafka-acls.
    pub(super) fn operations(&self, kind: Kind) -> Vec<Operation> {
        let (producing, consuming): (&[_], &[_]) = match kind {
            Kind::Topic => (&[Write, Describe, Create], &[Read, Describe]),
            Kind::Group => (&[], &[Read]),
            Kind::TransactionalId => (&[Write, Describe], &[]),
            _ => (&[], &[]),
        };
        let roles = producing.iter().filter(|_| self.producer).chain(consuming.iter().filter(|_| self.consumer));
        self.operation.iter().chain(roles).copied().collect()
    }

    /// A broker would store an ACL that can never apply, and its author would rely on it.
    pub(super) fn operations_to_grant(&self, kind: Kind) -> Result<Vec<Operation>> {
        let possible: &[_] = match kind {
            Kind::Topic => &[All, Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
            Kind::Group => &[All, Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Kind::Cluster => {
                &[All, Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
            }
            Kind::TransactionalId => &[All, Write, Describe, TwoPhaseCommit],
            Kind::DelegationToken | Kind::User => Operation::ALL,
        };
        let (operations, option) = (self.operations(kind), spell(kind));
        ensure!(
            !operations.is_empty(),
            "this role has no use for --{option}; give it an --operation in another command"
        );
        for operation in &operations {
            ensure!(possible.contains(operation), "--{option} takes {}, not {}", list(possible), spell(operation));
        }
        Ok(operations)
    }
}

fn each<T: Copy>(tag: T, names: &[String]) -> impl Iterator<Item = (T, &str)> {
    names.iter().map(move |name| (tag, name.as_str()))
}

/// `DescribeConfigs` becomes `describe-configs`.
pub(super) fn spell(variant: impl Debug) -> String {
    let mut word = String::new();
    for letter in format!("{variant:?}").chars() {
        word.extend((letter.is_ascii_uppercase() && !word.is_empty()).then_some('-'));
        word.push(letter.to_ascii_lowercase());
    }
    word
}

fn list(operations: &[Operation]) -> String {
    Vec::from_iter(operations.iter().map(spell)).join(", ")
}

fn operation(text: &str) -> Result<Operation, String> {
    let letters = text.trim().replace(['-', '_'], "");
    let found = Operation::ALL.iter().find(|known| format!("{known:?}").eq_ignore_ascii_case(&letters));
    found.copied().ok_or_else(|| format!("expected one of {}", list(Operation::ALL)))
}

pub(super) fn principal(text: &str) -> Result<String, &'static str> {
    let (kind, name) = text.trim().split_once(':').unwrap_or(("User", text.trim()));
    // Brokers compare the type exactly, so `user:alice` would be nobody.
    let kind = if kind.eq_ignore_ascii_case("user") { "User" } else { kind };
    let is_whole = !kind.is_empty() && !name.trim().is_empty();
    is_whole.then(|| format!("{kind}:{}", name.trim())).ok_or("expected a user's name, or TYPE:NAME")
}

fn host(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|host| !host.is_empty()).ok_or("expected an IP address, or *")
}
