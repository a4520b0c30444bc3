//! The log store on a simulated disk.

mod crashes;
mod damage;
mod folder;
mod format;
mod model;
mod rewrites;
mod snapshots;
mod support;
mod upkeep;
