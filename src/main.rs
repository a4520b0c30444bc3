//! The `quoll` command line. Each subcommand has a file of its own.

mod acl;
mod bench;
mod cluster;
mod completions;
mod doctor;
mod group;
mod inspect;
mod output;
mod remote;
mod start;
mod topic;
mod tune;
mod user;

use std::io::{self, Write};
use std::panic;
use std::process::{self, ExitCode};

use clap::Parser;
use clap::error::ErrorKind;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;

#[derive(Parser)]
#[command(name = "quoll", version, about)]
enum Command {
    /// Run a node; without settings, one on 127.0.0.1:9092 with its data in ./quoll-data
    Start(start::Arguments),
    /// Work with a cluster
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Manage, write and read topics on any Kafka-protocol broker
    Topic(remote::Arguments<topic::Command>),
    /// Manage consumer groups on any Kafka-protocol broker
    Group(remote::Arguments<group::Command>),
    /// Manage ACLs on any Kafka-protocol broker
    Acl(remote::Arguments<acl::Command>),
    /// Manage SCRAM users on any Kafka-protocol broker
    User(remote::Arguments<user::Command>),
    /// Read or salvage the data folder of a node that is down
    #[command(subcommand)]
    Inspect(inspect::Command),
    /// Measure the throughput and latency of any Kafka-protocol broker or cluster
    Bench(Box<bench::Arguments>),
    /// Show, set or restore the Linux settings that a node runs best with
    Tune(tune::Arguments),
    /// Check a node's settings and this machine, and say what to do about each finding
    Doctor(doctor::Arguments),
    /// Print the completions for a shell
    Completions(completions::Arguments),
}

fn main() -> ExitCode {
    abort_on_panic();
    let outcome = match Command::try_parse() {
        Ok(Command::Start(arguments)) => start::run(&arguments),
        Ok(Command::Cluster(command)) => cluster::run(command),
        Ok(Command::Topic(arguments)) => arguments.run(topic::run),
        Ok(Command::Group(arguments)) => arguments.run(group::run),
        Ok(Command::Acl(arguments)) => arguments.run(acl::run),
        Ok(Command::User(arguments)) => arguments.run(user::run),
        Ok(Command::Inspect(command)) => inspect::run(&command),
        Ok(Command::Bench(arguments)) => bench::run(*arguments),
        Ok(Command::Tune(arguments)) => tune::run(&arguments),
        Ok(Command::Doctor(arguments)) => doctor::run(&arguments),
        Ok(Command::Completions(arguments)) => completions::run(&arguments),
        Err(error) => return refuse(&error),
    };
    outcome.map_or_else(|error| fail(&format!("{error:#}"), FAILED), |()| ExitCode::SUCCESS)
}

/// A node that has lost a thread would go on accepting requests, and leave some unanswered.
fn abort_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
}

/// Prints help in full, and a mistake without the usage text that clap puts after it.
fn refuse(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let message: Vec<_> =
        paragraphs.take_while(|text| !text.starts_with("Usage:") && !text.starts_with("For more")).collect();
    fail(&message.join(";"), BAD_USAGE)
}

/// Prints one line, whatever a user or a broker has put into the message.
fn fail(message: &str, status: u8) -> ExitCode {
    let words: Vec<_> =
        message.split(|letter: char| letter == ' ' || letter.is_control()).filter(|word| !word.is_empty()).collect();
    // With standard error closed, the status is all that is left to say.
    let _ = writeln!(io::stderr(), "error: {}", output::escape(words.join(" ").as_bytes()));
    ExitCode::from(status)
}
