//! Damaged input is accepted or refused, but never panics us or makes us allocate out of proportion.

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::allocator::measure;
use super::{JAVA_BATCHES, RULES, every_version, map_records, recode_request, recode_response, resealed, sample};
use crate::batch::{self, HEADER_BYTES};

const ROUNDS_PER_MESSAGE: usize = 1000;
const ROUNDS_PER_BATCH: usize = 30_000;
const MAX_PEAK_BYTES: isize = 1 << 20;

/// Lengths and counts at their extremes, in each encoding.
const EXTREMES: [&[u8]; 8] = [
    b"\0",
    b"\xff\xff",
    b"\x7f\xff\xff\xff",
    b"\x80\0\0\0",
    b"\0\x10\0\0",
    b"\xff\xff\x7f",
    b"\xfe\xff\xff\xff\x0f",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
];

fn mutate(original: &[u8], random: &mut ChaCha8Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.gen_range(1..=3) {
        let start = random.gen_range(0..=bytes.len());
        let (removed, inserted) = match random.gen_range(0..5) {
            0 => (1, vec![random.r#gen()]),
            1 => (1, vec![random.gen_range(0..8)]),
            2 => (random.gen_range(1..8), Vec::new()),
            kind => {
                let extreme = EXTREMES.choose(random).unwrap().to_vec();
                (if kind == 3 { extreme.len() } else { 1 }, extreme)
            }
        };
        bytes.splice(start..bytes.len().min(start + removed), inserted);
    }
    bytes
}

/// Feeds mutants of `original` to `accepts`. Both verdicts must turn up, or the mutants are not reaching far enough.
fn withstand(original: &[u8], rounds: usize, accepts: impl Fn(Vec<u8>) -> bool) {
    let mut random = ChaCha8Rng::seed_from_u64(crate::crc32c(0, original).into());
    let mut accepted = 0;
    for _ in 0..rounds {
        let mutant = mutate(original, &mut random);
        let (is_accepted, usage) = measure(|| accepts(mutant.clone()));
        assert!(usage.peak_bytes < MAX_PEAK_BYTES, "{usage:?} for {mutant:x?}");
        accepted += usize::from(is_accepted);
    }
    assert!(0 < accepted && accepted < rounds, "{accepted} of {rounds} mutants of {original:x?} were accepted");
}

#[test]
fn requests() {
    for (api, version) in every_version() {
        withstand(&sample::request(api, version, 1), ROUNDS_PER_MESSAGE, |frame| recode_request(frame.into()).is_ok());
    }
}

#[test]
fn responses() {
    for (api, version) in every_version() {
        let accepts = |frame: Vec<u8>| recode_response(api, version, frame.into()).is_ok();
        withstand(&sample::response(api, version, 1), ROUNDS_PER_MESSAGE, accepts);
    }
}

#[test]
fn batches() {
    for original in JAVA_BATCHES {
        withstand(original, ROUNDS_PER_BATCH, |mutant| {
            // The CRC would turn nearly all mutants away at the door.
            let mutant = if mutant.len() < HEADER_BYTES { mutant.into() } else { resealed(mutant) };
            let is_readable = batch::first_at_or_after(&mutant, i64::MAX, i64::MAX).is_ok();
            let Ok(checked) = batch::check(mutant, &RULES) else { return false };
            let stored = checked.stamp(10, 0, None);
            assert!(is_readable && batch::is_intact(&stored));
            let offsets = map_records(&stored, |record| record.offset);
            assert!(offsets.into_iter().eq((10..).take(checked.header().record_count() as usize)));
            true
        });
    }
}
