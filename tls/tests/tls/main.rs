//! Clients and servers that talk through memory.

mod handshakes;
mod names;
mod records;
mod reload;
mod rules;
mod stores;
mod support;
