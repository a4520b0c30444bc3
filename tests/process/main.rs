//! The `quoll` binary as users run it, seen through its output, its status, and a Kafka client that is not ours.

mod access;
mod bad_clients;
mod bench;
mod client;
mod cluster;
mod cluster_dev;
mod commands;
mod completions;
mod doctor;
mod failover;
mod forming;
mod http;
mod inspect;
mod logs;
mod metrics;
mod node;
mod records;
mod refusals;
mod restarts;
mod runtime;
mod shell;
mod startup;
mod strangers;
mod terminal;
mod tune;
