//! One shard's part of a scrape.

use std::collections::BTreeMap;
use std::rc::Rc;

use quoll_core::groups::Progress;
use quoll_core::ids::{GroupId, TopicId};
use quoll_io::runtime::{Load, Runtime};
use quoll_io::tally::Histogram;
use rustc_hash::FxHashMap;

use super::Traffic;
use crate::shard::Shard;

#[derive(Default)]
pub(super) struct Survey {
    pub(super) load: Load,
    pub(super) memory_budget_bytes: u64,
    pub(super) requests: BTreeMap<i16, Histogram>,
    pub(super) topics: FxHashMap<TopicId, Traffic>,
    pub(super) progress: Vec<Progress>,
    pub(super) cache_hits: u64,
    pub(super) cache_misses: u64,
    pub(super) replicas: u64,
    pub(super) led: u64,
    pub(super) under_replicated: u64,
    pub(super) damaged: u64,
    pub(super) repairs: u64,
    pub(super) flushes: Histogram,
    pub(super) is_disk_stalled: bool,
}

impl<R: Runtime> Shard<R> {
    pub(super) async fn survey_itself(self: Rc<Self>) -> Survey {
        let mut survey = Survey {
            load: R::load(),
            memory_budget_bytes: self.meters.memory_budget_bytes as u64,
            requests: self.meters.requests.borrow().clone(),
            topics: self.meters.topics.borrow().clone(),
            cache_hits: self.meters.cache_hits.get(),
            cache_misses: self.meters.cache_misses.get(),
            ..self.survey_storage()
        };
        for partition in self.all_partitions() {
            let group = &partition.group;
            survey.replicas += 1;
            survey.damaged += u64::from(group.is_damaged());
            if partition.end_as_leader().is_some() {
                survey.led += 1;
                survey.under_replicated += u64::from(group.in_sync_count() < group.placement().factor());
            }
            // A counter that began with the first write would hide that write from a rate.
            survey.topics.entry(partition.topic()).or_default();
            R::yield_if_needed().await;
        }
        Survey { progress: self.progress_of_groups().await, ..survey }
    }

    fn survey_storage(&self) -> Survey {
        let mut flushes = Histogram::default();
        self.stores.iter().for_each(|store| flushes.merge(&store.flush_times()));
        Survey {
            damaged: self.host.group(GroupId::CONTROLLER).is_some_and(|group| group.is_damaged()).into(),
            repairs: self.host.repair_count(),
            flushes,
            is_disk_stalled: self.host.waits_for_disk(),
            ..Survey::default()
        }
    }
}
