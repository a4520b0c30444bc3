//! The log store on a simulated disk.

mod crashes;
mod damage;
mod folder;
mod format;
mod model;
mod snapshots;
mod support;
mod upkeep;
