//! Tunes a Linux machine for a node, and checks that one can run there.
//!
//! `items` reads the machine and says what is to change. `apply` makes those changes, and `script` spells the same ones
//! out for a shell. All of them reach the machine through a `Root`, so a folder can stand in for it.

mod apply;
mod cpus;
pub mod doctor;
mod items;
mod plan;
mod record;
mod root;
mod script;
mod systemd;

pub use apply::{Outcome, apply, undo};
pub use items::survey;
pub use plan::{Item, Step};
pub use root::Root;
pub use script::script;
