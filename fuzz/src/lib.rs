//! What the fuzz targets share. `fuzz/run` builds and runs them.

#![cfg(feature = "targets")]

pub mod memory;
pub mod pieces;

use std::path::PathBuf;
use std::{env, fs};

/// Writes a target's first inputs to the folder that `QUOLL_FUZZ_SEEDS` names, before libFuzzer reads it.
pub fn write_seeds(seeds: impl IntoIterator<Item = Vec<u8>>) {
    let Some(folder) = env::var_os("QUOLL_FUZZ_SEEDS").map(PathBuf::from) else { return };
    for (number, seed) in seeds.into_iter().enumerate() {
        fs::write(folder.join(format!("seed-{number}")), seed).expect("the corpus can be written to");
    }
}
