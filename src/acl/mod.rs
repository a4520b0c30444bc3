//! `quoll acl`.

mod terms;

use std::collections::BTreeSet;
use std::slice;

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;
use quoll_core::access::{Acl, Kind, Pattern, Permission};
use quoll_net::client::AclScope;
use serde_json::{Value, json};

use self::terms::{Terms, principal, spell};
use crate::output::{sections, table};
use crate::remote::{Remote, confirm_deletion};

const COLUMNS: &str = "resource pattern name principal host operation permission";
const RESOURCES: [&str; 4] = ["topic", "group", "cluster", "transactional_id"];

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the ACLs, or those that the options select
    List(Selection),
    /// Allow or deny principals operations on resources
    #[command(visible_alias = "add")]
    #[command(group = one_or_more("whom").args(["allow", "deny"]))]
    #[command(group = one_or_more("what").args(["operation", "producer", "consumer"]))]
    #[command(group = one_or_more("where").args(RESOURCES))]
    Create(Terms),
    /// Delete the ACLs that `list` shows for the same options
    #[command(visible_alias = "remove")]
    #[command(group = one_or_more("which").args(["allow", "deny", "principal"]).args(RESOURCES))]
    Delete {
        #[command(flatten)]
        selection: Selection,
        /// Succeed if there are none
        #[arg(long)]
        if_exists: bool,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    #[command(flatten)]
    terms: Terms,
    /// A principal, whether it is allowed or denied; may be repeated
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal)]
    principal: Vec<String>,
    /// All that apply to the resources: by name, by a prefix, or by *
    #[arg(long = "match", conflicts_with = "prefixed")]
    applicable: bool,
}

fn one_or_more(name: &'static str) -> ArgGroup {
    ArgGroup::new(name).required(true).multiple(true)
}

pub(crate) async fn run(remote: &Remote, command: Command) -> Result<()> {
    match command {
        Command::List(selection) => {
            let acls = find(remote, &selection).await.context("cannot list the ACLs")?;
            remote.show(rows(&acls), |rows| table(rows, COLUMNS))
        }
        Command::Create(terms) => {
            let acls = expand(&terms).context("cannot create the ACLs")?;
            remote.cluster.create_acls(&acls, remote.deadline()).await.context("cannot create all of the ACLs")?;
            report(remote, "Created", &acls)
        }
        Command::Delete { selection, if_exists, yes } => {
            let acls = find(remote, &selection).await.context("cannot find the ACLs to delete")?;
            ensure!(if_exists || !acls.is_empty(), "there is no such ACL; `quoll acl list` shows those that exist");
            if !yes && !acls.is_empty() {
                confirm_deletion(&(table(&rows(&acls), COLUMNS) + "\n"), &format!("{} ACL(s)", acls.len()))?;
            }
            // One by one rather than by filter, so that none goes which was not shown.
            remote.cluster.delete_acls(&acls, remote.deadline()).await.context("cannot delete all of the ACLs")?;
            report(remote, "Deleted", &acls)
        }
    }
}

/// An ACL for each combination of the terms.
fn expand(terms: &Terms) -> Result<Vec<Acl>> {
    ensure!(!(terms.producer || terms.consumer) || !terms.topic.is_empty(), "--producer and --consumer need a --topic");
    ensure!(!terms.consumer || !terms.group.is_empty(), "--consumer needs a --group");
    let any_host = "*".to_owned();
    let hosts = if terms.host.is_empty() { slice::from_ref(&any_host) } else { &terms.host };
    let mut acls = BTreeSet::new();
    for (kind, name) in terms.resources() {
        let (pattern, operations) = (terms.pattern(kind), terms.operations_to_grant(kind)?);
        ensure!(pattern == Pattern::Literal || name != "*", "* stands for any name only without --prefixed");
        for (permission, principal) in terms.principals() {
            for host in hosts {
                acls.extend(operations.iter().map(|&operation| {
                    let (name, principal, host) = (name.to_owned(), principal.to_owned(), host.clone());
                    Acl { kind, pattern, name, principal, host, operation, permission }
                }));
            }
        }
    }
    // Here, so that a fault in one does not leave the others created.
    acls.iter().try_for_each(Acl::check).map_err(|refusal| anyhow::Error::msg(refusal.message))?;
    Ok(Vec::from_iter(acls))
}

async fn find(remote: &Remote, selection: &Selection) -> Result<Vec<Acl>> {
    let (terms, mut found) = (&selection.terms, BTreeSet::new());
    let scope =
        |kind: Kind| if selection.applicable { AclScope::Applicable } else { AclScope::Spelled(terms.pattern(kind)) };
    for (kind, name) in terms.resources() {
        found.extend(remote.cluster.list_acls(Some((kind, name)), scope(kind), remote.deadline()).await?);
    }
    if terms.resources().next().is_none() {
        ensure!(!selection.applicable, "--match needs a --topic, --group, --cluster or --transactional-id");
        let scope = if terms.prefixed { AclScope::Spelled(Pattern::Prefixed) } else { AclScope::Any };
        found.extend(remote.cluster.list_acls(None, scope, remote.deadline()).await?);
    }
    Ok(found.into_iter().filter(|acl| selection.takes(acl)).collect())
}

impl Selection {
    /// Whatever its resource is.
    fn takes(&self, acl: &Acl) -> bool {
        let Self { terms, principal, .. } = self;
        let named = if acl.permission == Permission::Allow { &terms.allow } else { &terms.deny };
        let takes_anyone = principal.is_empty() && terms.principals().next().is_none();
        let takes_any_operation = terms.operation.is_empty() && !terms.producer && !terms.consumer;
        (takes_anyone || named.contains(&acl.principal) || principal.contains(&acl.principal))
            && (terms.host.is_empty() || terms.host.contains(&acl.host))
            && (takes_any_operation || terms.operations(acl.kind).contains(&acl.operation))
    }
}

fn rows(acls: &[Acl]) -> Value {
    let row = |acl: &Acl| {
        json!({
            "resource": spell(acl.kind),
            "pattern": spell(acl.pattern),
            "name": acl.name,
            "principal": acl.principal,
            "host": acl.host,
            "operation": spell(acl.operation),
            "permission": spell(acl.permission),
        })
    };
    acls.iter().map(row).collect()
}

fn report(remote: &Remote, verb: &str, acls: &[Acl]) -> Result<()> {
    let field = verb.to_lowercase();
    remote.show(json!({ &field: rows(acls) }), |result| {
        format!("{verb} {} ACL(s).\n", acls.len()) + &sections(result, &[(&field, COLUMNS)])
    })
}
