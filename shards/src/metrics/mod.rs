//! What a node tells of itself. `docs/monitoring.md` lists it.
//!
//! Each shard counts for itself, without locks or atomics. A [`Scraper`] asks them all, and adds up.

mod lag;
mod page;
mod scrape;
mod survey;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::AddAssign;

use quoll_core::ids::TopicId;
use quoll_io::runtime::{Instant, Runtime};
use quoll_io::tally::Histogram;
use quoll_wire::batch::Header;
use quoll_wire::messages::ApiKey;
use rustc_hash::FxHashMap;

pub use self::scrape::Scraper;
use crate::partition::Fetched;
use crate::shard::Shard;
use crate::view::View;

/// What one shard has counted since it started.
#[derive(Default)]
pub(crate) struct Meters {
    memory_budget_bytes: usize,
    /// By the API's number.
    requests: RefCell<BTreeMap<i16, Histogram>>,
    topics: RefCell<FxHashMap<TopicId, Traffic>>,
    cache_hits: Cell<u64>,
    cache_misses: Cell<u64>,
}

#[derive(Clone, Copy, Default)]
struct Traffic {
    produced: Volume,
    fetched: Volume,
}

#[derive(Clone, Copy, Default)]
struct Volume {
    bytes: u64,
    records: u64,
}

impl Volume {
    fn of(batch: &Header) -> Self {
        let records = if batch.is_control() { 0 } else { batch.record_count().try_into().unwrap_or(0) };
        Self { bytes: batch.total_bytes() as u64, records }
    }
}

impl AddAssign for Volume {
    fn add_assign(&mut self, more: Self) {
        self.bytes += more.bytes;
        self.records += more.records;
    }
}

impl Meters {
    pub(crate) fn new(memory_budget_bytes: usize) -> Self {
        Self { memory_budget_bytes, ..Self::default() }
    }

    pub(crate) fn count_produced(&self, topic: TopicId, batch: &Header) {
        self.topics.borrow_mut().entry(topic).or_default().produced += Volume::of(batch);
    }

    pub(crate) fn count_read(&self, waits_for_disk: bool) {
        let reads = if waits_for_disk { &self.cache_misses } else { &self.cache_hits };
        reads.update(|count| count + 1);
    }

    pub(crate) fn forget_deleted(&self, view: &View) {
        self.topics.borrow_mut().retain(|id, _| view.topic_with_id(*id).is_ok());
    }
}

impl<R: Runtime> Shard<R> {
    /// For a request whose reply is ready now.
    pub fn count_request(&self, api: ApiKey, arrived: Instant) {
        self.meters.requests.borrow_mut().entry(api as i16).or_default().record(R::now() - arrived);
    }

    /// For what goes into a reply. A fetch may read more than that, and more than once.
    pub fn count_fetched(&self, fetched: &Fetched) {
        if !fetched.batches.is_empty() {
            let mut topics = self.meters.topics.borrow_mut();
            let volume = &mut topics.entry(fetched.topic).or_default().fetched;
            fetched.batches.iter().filter_map(|batch| Header::of(batch)).for_each(|batch| *volume += Volume::of(batch));
        }
    }
}
