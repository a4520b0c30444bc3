//! Frames from other nodes, with the right checksums, to a real replica on a simulated disk: those of its links, of
//! snapshots and of repairs. Afterwards it must restart and read its log back.

#![no_main]

use libfuzzer_sys::fuzz_target;
use quoll_fuzz::{memory, pieces};

/// The simulated disk is in memory too, and each step may write some blocks to it.
const MEMORY_BYTES: usize = 8 << 20;
/// Longer scripts take more time than they are worth.
const MAX_STEPS: usize = 40;

fn start() {
    memory::lift_budget_on_panic();
    quoll_fuzz::write_seeds(quoll_raft::sample_scripts().into_iter().map(pieces::join));
}

fuzz_target!(init: start(), |input: &[u8]| {
    let mut steps = pieces::split(input);
    steps.truncate(MAX_STEPS);
    memory::within(MEMORY_BYTES, || quoll_raft::play_script(&steps));
});
