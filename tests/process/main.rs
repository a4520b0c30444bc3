//! The `quoll` binary as users run it, seen through its output, its status, and a Kafka client that is not ours.

mod access;
mod bad_clients;
mod bench;
mod client;
mod cluster;
mod cluster_dev;
mod commands;
mod drives;
mod failover;
mod forming;
mod inspect;
mod node;
mod raw;
mod records;
mod refusals;
mod released;
mod restarts;
mod shell;
mod startup;
mod strangers;
mod terminal;
