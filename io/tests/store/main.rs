//! The log store on a simulated disk.

mod crashes;
mod damage;
mod doubt;
mod folder;
mod format;
mod model;
mod patches;
mod rewrites;
mod snapshots;
mod support;
mod upkeep;
