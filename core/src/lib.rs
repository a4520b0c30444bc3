//! The broker's rules, as pure state machines.

pub mod access;
pub mod balance;
pub mod cleanup;
pub mod coordination;
pub mod groups;
pub mod ids;
pub mod metadata;
pub mod producers;
pub mod settings;
pub mod transactions;
