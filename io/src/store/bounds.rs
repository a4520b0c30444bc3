//! The range of the numbers in a data folder. A checksum shows that they were written, not that they make sense.

use quoll_core::ids::{LogIndex, Offset, Term};

/// No number from a peer or a file's name may reach this.
pub(super) const MAX_GIVEN: u64 = 1 << 62;
/// Counting on from [`MAX_GIVEN`] never gets here, and counting on from here never overflows.
const MAX_STORED: u64 = 3 << 61;

pub(super) trait Bounded {
    fn is_in_bounds(&self) -> bool;
}

impl Bounded for u64 {
    fn is_in_bounds(&self) -> bool {
        *self < MAX_STORED
    }
}

impl Bounded for LogIndex {
    fn is_in_bounds(&self) -> bool {
        self.0.is_in_bounds()
    }
}

impl Bounded for Term {
    fn is_in_bounds(&self) -> bool {
        self.0.is_in_bounds()
    }
}

impl Bounded for Offset {
    fn is_in_bounds(&self) -> bool {
        self.0.cast_unsigned().is_in_bounds()
    }
}
