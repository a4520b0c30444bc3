//! What the fuzz target shares with the tests: one real replica, and scripts of what its peers send it.

pub(super) mod rig;
pub(super) mod samples;
pub(super) mod script;

/// Each step is a byte that says what happens, and then any frame, without its length and checksum.
#[cfg(feature = "fuzzing")]
pub fn play_script(steps: &[&[u8]]) {
    script::play(steps);
}

#[cfg(feature = "fuzzing")]
pub fn sample_scripts() -> Vec<Vec<Vec<u8>>> {
    use samples::*;
    vec![following(), voting(), leading(), installing(), lending(), borrowing(), borrowing_cleaned()]
}
