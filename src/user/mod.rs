//! `quoll user`.

mod password;

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use clap::value_parser;
use quoll_core::access::Mechanism;
use quoll_net::client::{Iterations, SaltedPassword};
use quoll_sasl::{Hash, random_salt};
use serde_json::{Value, json};

use crate::output::{escape, table, warn};
use crate::remote::Remote;

/// Kafka's default, and the least that it takes.
const ITERATIONS: u32 = 4096;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the SCRAM users
    List,
    /// Create a user, with a password from the terminal or from standard input
    #[command(visible_alias = "add")]
    Create(Credentials),
    /// Change a user's password, which is read in the same way
    Alter(Credentials),
    /// Delete users
    #[command(visible_alias = "remove")]
    Delete {
        #[arg(required = true)]
        users: Vec<String>,
        /// Only the credentials for this mechanism
        #[arg(short, long, value_parser = mechanism)]
        mechanism: Option<Mechanism>,
        /// Pass over those that do not exist
        #[arg(long)]
        if_exists: bool,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct Credentials {
    #[arg(value_parser = NonEmpty::new())]
    user: String,
    /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: both, or those that the user has]
    #[arg(short, long, value_parser = mechanism)]
    mechanism: Option<Mechanism>,
    /// Of the password's hash [default: 4096, or what the user has]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(i64::from(ITERATIONS)..=16_384))]
    iterations: Option<u32>,
}

pub(crate) async fn run(remote: &Remote, command: Command) -> Result<()> {
    let users = remote.cluster.list_users(remote.deadline()).await.context("cannot list the users")?;
    match command {
        Command::List => {
            let rows = users.iter().flat_map(|(name, credentials)| rows(name, credentials));
            remote.show(rows.collect(), |rows| table(rows, "user mechanism iterations"))
        }
        Command::Create(wanted) => {
            let name = &wanted.user;
            ensure!(!users.contains_key(name), "user {name:?} exists already; `quoll user alter` changes its password");
            let both = Mechanism::ALL.iter().map(|&mechanism| (mechanism, ITERATIONS)).collect();
            set_password(remote, "Created", &wanted, &both).await
        }
        Command::Alter(wanted) => {
            let old = users.get(&wanted.user).with_context(|| format!("there is no user {:?}", wanted.user))?;
            set_password(remote, "Altered", &wanted, old).await?;
            for &kept in old.keys().filter(|held| wanted.mechanism.is_some_and(|named| named != **held)) {
                warn(&format!("user {:?} keeps its old password for {}", wanted.user, hash(kept).mechanism()));
            }
            Ok(())
        }
        Command::Delete { users: mut names, mechanism, if_exists, yes } => {
            let kind = mechanism.map_or("user".into(), |it| format!("{} credential of user", hash(it).mechanism()));
            let doomed = |name: &str| {
                let held = users.get(name).into_iter().flat_map(Iterations::keys).copied();
                Vec::from_iter(held.filter(|held| mechanism.is_none_or(|named| named == *held)))
            };
            for name in &names {
                ensure!(if_exists || !doomed(name).is_empty(), "there is no {kind} {name:?}");
            }
            names.retain(|name| !doomed(name).is_empty());
            let delete = async |name: &str| {
                for mechanism in doomed(name) {
                    remote.cluster.delete_credential(name, mechanism, remote.deadline()).await?;
                }
                Ok(())
            };
            remote.delete(&kind, &names, yes, delete).await
        }
    }
}

async fn set_password(remote: &Remote, verb: &str, wanted: &Credentials, defaults: &Iterations) -> Result<()> {
    let (name, mut done) = (&wanted.user, Iterations::new());
    let password = password::read(name)?;
    for mechanism in wanted.mechanism.map_or_else(|| defaults.keys().copied().collect(), |named| vec![named]) {
        let iterations = wanted.iterations.or(defaults.get(&mechanism).copied()).unwrap_or(ITERATIONS);
        let salt = random_salt();
        let salted = hash(mechanism).salt_password(&password, &salt, iterations);
        let salted = SaltedPassword { mechanism, iterations, salt, salted };
        remote.cluster.set_credential(name, salted, remote.deadline()).await.with_context(|| {
            match done.is_empty() {
                true => format!("cannot set the password of user {name:?}"),
                false => format!("user {name:?} has the password for {}, but for no more", mechanisms(&done)),
            }
        })?;
        done.insert(mechanism, iterations);
    }
    remote.show(json!({ verb.to_lowercase(): Value::from_iter(rows(name, &done)) }), |_| {
        format!("{verb} user \"{}\" for {}.\n", escape(name.as_bytes()), mechanisms(&done))
    })
}

fn rows(name: &str, credentials: &Iterations) -> impl Iterator<Item = Value> {
    credentials.iter().map(move |(&mechanism, iterations)| {
        json!({ "user": name, "mechanism": hash(mechanism).mechanism(), "iterations": iterations })
    })
}

fn mechanisms(credentials: &Iterations) -> String {
    Vec::from_iter(credentials.keys().map(|&mechanism| hash(mechanism).mechanism())).join(" and ")
}

fn hash(mechanism: Mechanism) -> Hash {
    match mechanism {
        Mechanism::Sha256 => Hash::Sha256,
        Mechanism::Sha512 => Hash::Sha512,
    }
}

fn mechanism(text: &str) -> Result<Mechanism, &'static str> {
    let found = Mechanism::ALL.iter().find(|known| hash(**known).mechanism().eq_ignore_ascii_case(text.trim()));
    found.copied().ok_or("expected SCRAM-SHA-256 or SCRAM-SHA-512")
}
