//! The broker's rules, as pure state machines.
