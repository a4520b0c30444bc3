//! Which seeds a test runs.

use std::env;
use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use quoll_io::runtime::sim::World;

/// Runs `scenario` for the seeds below `usual`, or below `QUOLL_SEEDS`. `QUOLL_SEED` runs that one, with the nodes' log.
pub(crate) fn for_each_seed(usual: u64, scenario: impl AsyncFn(World) + Sync) {
    let number = |name| env::var(name).ok().map(|text| text.trim().parse().expect("a seed is a whole number"));
    match number("QUOLL_SEED") {
        Some(seed) => {
            let log = tracing_subscriber::fmt().with_test_writer().without_time().with_max_level(tracing::Level::DEBUG);
            tracing::subscriber::with_default(log.finish(), || World::run(seed, scenario));
        }
        None => run(0..number("QUOLL_SEEDS").unwrap_or(usual), scenario),
    }
}

fn run(seeds: Range<u64>, scenario: impl AsyncFn(World) + Sync) {
    let next = AtomicU64::new(seeds.start);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed));
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| std::iter::from_fn(take).for_each(|seed| World::run(seed, &scenario)));
        }
    });
}
