//! The log store on a simulated disk.

mod crashes;
mod damage;
mod doubt;
mod folder;
mod forged;
mod forgery;
mod format;
mod model;
mod patches;
mod rewrites;
mod samples;
mod snapshots;
mod support;
mod upkeep;
mod usage;
