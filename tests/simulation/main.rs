//! Whole nodes and their clients in a simulated world. `docs/testing.md` says how to run more seeds, or one again.

mod admin;
mod cleaning;
mod cluster;
mod consumer;
mod consumer_groups;
mod dice;
mod faults;
mod groups;
mod joining;
mod leaders;
mod ledger;
mod nodes;
mod operator;
mod producer;
mod quorum;
mod replication;
mod scenario;
mod seeds;
mod single;
mod transactions;
mod trio;
mod witness;
