//! The one source of chance in a world.

use std::time::Duration;

use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub(super) struct Dice(ChaCha8Rng);

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub(super) fn roll(&mut self) -> u64 {
        self.0.next_u64()
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0.gen_range(0..bound)
    }

    pub(super) fn one_in(&mut self, odds: u32) -> bool {
        self.0.next_u32().is_multiple_of(odds)
    }

    pub(super) fn span_up_to(&mut self, longest: Duration) -> Duration {
        Duration::from_nanos(self.0.gen_range(0..=longest.as_nanos() as u64))
    }

    /// How long a packet or a disk operation takes: mostly up to 0.3 ms, and now and then ten times that.
    pub(super) fn latency(&mut self) -> Duration {
        let usual = Duration::from_micros(20) + self.span_up_to(Duration::from_micros(280));
        if self.one_in(32) { usual * 10 } else { usual }
    }

    /// How many of `len` bytes a socket call moves: mostly all, and never none of some.
    pub(super) fn portion(&mut self, len: usize) -> usize {
        match self.below(16) {
            0 if len > 0 => 1 + self.below(len),
            1 if len > 0 => 1 + self.below(len.min(8)),
            _ => len,
        }
    }
}
