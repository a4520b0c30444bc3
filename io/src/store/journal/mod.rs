//! The journal: one shard's chain of commits, and the only authority on what its logs hold.

mod commit;
mod reader;
mod record;
mod ring;
mod writer;

pub(super) use reader::{Found, read};
pub(super) use record::{Body, Record};
pub(super) use ring::Ring;
pub(super) use writer::Writer;
