//! Which seeds a test runs.

use std::env;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Sim, World};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::layer::SubscriberExt;

use crate::witness::Witness;

const MAX_FAILURES: usize = 10;

fn variable(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.trim().parse().expect("a seed is a whole number"))
}

pub(crate) fn run_seed<T>(seed: u64, scenario: impl AsyncFnOnce(World) -> T) -> T {
    let time: fn(&mut Writer<'_>) -> std::fmt::Result = |line| write!(line, "{:?} {}", Sim::now(), World::running());
    let log = variable("QUOLL_SEED")
        .map(|_| tracing_subscriber::fmt::layer().with_test_writer().with_timer(time).with_target(false));
    let subscriber = tracing_subscriber::registry().with(log.with_filter(LevelFilter::DEBUG)).with(Witness::new());
    tracing::subscriber::with_default(subscriber, || World::run(seed, scenario))
}

/// Runs `scenario` for `usual` seeds, or `QUOLL_SEEDS`, from `QUOLL_FIRST_SEED` on. `QUOLL_SEED` runs that one, with the nodes' log.
pub(crate) fn for_each_seed(usual: u64, scenario: impl AsyncFn(World) + Sync) {
    let (first, count) = (variable("QUOLL_FIRST_SEED").unwrap_or(0), variable("QUOLL_SEEDS").unwrap_or(usual));
    let seeds = variable("QUOLL_SEED").map_or(first..first + count, |seed| seed..seed + 1);
    let next = AtomicU64::new(seeds.start);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed));
    let failures = Mutex::new(Vec::new());
    let run = || {
        for seed in std::iter::from_fn(take).take_while(|_| failures.lock().unwrap().len() < MAX_FAILURES) {
            let failure = failure_of(seed, &scenario);
            failures.lock().unwrap().extend(failure);
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, NonZero::get)).for_each(|_| drop(scope.spawn(run)))
    });
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// Whether one of the seeds below `limit` fails with a message that holds one of these.
pub(crate) fn is_caught(limit: u64, signs: &[&str], scenario: impl AsyncFn(World)) -> bool {
    (0..limit)
        .filter_map(|seed| failure_of(seed, &scenario))
        .any(|failure| signs.iter().any(|sign| failure.contains(sign)))
}

fn failure_of(seed: u64, scenario: impl AsyncFnOnce(World)) -> Option<String> {
    let panic = catch_unwind(AssertUnwindSafe(|| run_seed(seed, scenario))).err()?;
    Some(*panic.downcast().expect("a world explains its failure"))
}
