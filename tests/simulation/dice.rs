//! Choices that follow from the seed.

use std::ops::Range;
use std::time::Duration;

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;

pub(crate) fn within(range: Range<usize>) -> usize {
    range.start + Sim::random() as usize % range.len()
}

pub(crate) fn one_in(count: usize) -> bool {
    within(0..count) == 0
}

pub(crate) fn one_of<T>(choices: &[T]) -> &T {
    &choices[within(0..choices.len())]
}

/// Up to `limit`, with each order of magnitude about as likely as any other.
pub(crate) fn scaled(limit: usize) -> usize {
    within(0..(limit >> within(0..limit.ilog2() as usize)) + 1)
}

pub(crate) fn span(limit_ms: usize) -> Duration {
    Duration::from_micros(scaled(limit_ms * 10) as u64 * 100)
}

pub(crate) async fn pause(limit_ms: usize) {
    Sim::sleep(span(limit_ms)).await;
}
