//! Adds up what the shards have counted, and gives each figure its name. Every long loop here yields.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_channel::oneshot;
use futures_util::future::{join, join_all};
use quoll_core::ids::{GroupId, TopicId};
use quoll_io::runtime::Runtime;
use quoll_io::tally::{self, Histogram};
use quoll_wire::messages::ApiKey;

use super::Traffic;
use super::lag::Ends;
use super::page::Page;
use super::survey::Survey;
use crate::drives::Drive;
use crate::shard::Shard;

const DISK_TIMEOUT: Duration = Duration::from_millis(500);
/// Clients choose how many groups there are, and how long their names.
const MAX_LAG_BYTES: usize = 16 << 20;

/// The size of a file system and its free space, in bytes.
type Space = (u64, u64);

/// Makes one page of metrics at a time.
#[derive(Default)]
pub struct Scraper {
    ends: Ends,
    /// A drive that hangs is not asked again until it has answered, lest it take up every helper thread.
    measuring: BTreeMap<PathBuf, oneshot::Receiver<Option<Space>>>,
}

impl Scraper {
    /// In Prometheus's text format. A node has no `shard` while it recovers.
    pub async fn scrape<R: Runtime>(&mut self, shard: Option<&Rc<Shard<R>>>, is_ready: bool) -> Vec<Bytes> {
        let mut page = Page::default();
        write_process(&mut page, is_ready);
        let Some(shard) = shard else { return page.finish() };

        let surveys = join_all((0..shard.shard_count()).map(|index| shard.call(index, Shard::survey_itself))).await;
        let ends = self.ends.refresh(shard, surveys.iter().flat_map(|survey| &survey.progress));
        let ((), spaces) = join(ends, measure_disks::<R>(&mut self.measuring, &shard.common.drives)).await;
        write_shards(&mut page, &surveys);
        write_storage(&mut page, &surveys, &shard.common.drives, &spaces);
        write_replicas(&mut page, &surveys);
        write_cluster(&mut page, shard).await;
        write_requests::<R>(&mut page, &surveys).await;
        write_topics(&mut page, shard, &surveys).await;
        write_lag(&mut page, shard, &surveys, &self.ends).await;
        page.finish()
    }
}

async fn measure_disks<R: Runtime>(
    measuring: &mut BTreeMap<PathBuf, oneshot::Receiver<Option<Space>>>,
    drives: &[Drive],
) -> Vec<(String, Space)> {
    for folder in drives.iter().filter(|drive| !drive.has_failed()).map(Drive::path) {
        measuring.entry(folder.clone()).or_insert_with(|| {
            let (folder, (measured, space)) = (folder.clone(), oneshot::channel());
            R::spawn(async move { _ = measured.send(R::disk_space(&folder).await.ok()) });
            space
        });
    }
    let (deadline, mut spaces) = (R::now() + DISK_TIMEOUT, Vec::new());
    for (folder, mut answer) in std::mem::take(measuring) {
        match R::before(deadline, &mut answer).await {
            // Some file systems have no size.
            Some(Ok(Some(space @ (1.., _)))) => {
                spaces.push((folder.display().to_string(), space));
            }
            Some(_) => {}
            None => _ = measuring.insert(folder, answer),
        }
    }
    spaces
}

fn sum(surveys: &[Survey], figure: fn(&Survey) -> u64) -> u64 {
    surveys.iter().map(figure).sum()
}

fn write_process(page: &mut Page, is_ready: bool) {
    page.gauge("quoll_build_info", "Always 1.").sample(&[("version", env!("CARGO_PKG_VERSION"))], 1);
    page.gauge("quoll_ready", "Whether the node serves clients.").value(is_ready.into());
    if let Some(bytes) = tally::resident_bytes() {
        page.gauge("process_resident_memory_bytes", "The memory that the process holds.").value(bytes);
    }
}

fn write_shards(page: &mut Page, surveys: &[Survey]) {
    page.gauge("quoll_memory_budget_bytes", "The memory that the shards may use.");
    page.value(sum(surveys, |it| it.memory_budget_bytes));
    let loads = || surveys.iter().enumerate().map(|(index, survey)| (index.to_string(), survey.load));
    page.counter("quoll_shard_busy_seconds_total", "The time that a shard has spent running tasks.");
    loads().for_each(|(index, load)| page.sample(&[("shard", &index)], load.busy.as_secs_f64()));
    page.counter("quoll_shard_stalls_total", "How often a shard's tasks have kept it from its I/O for long.");
    loads().for_each(|(index, load)| page.sample(&[("shard", &index)], load.stalls));
}

fn write_storage(page: &mut Page, surveys: &[Survey], drives: &[Drive], spaces: &[(String, Space)]) {
    let mut flushes = Histogram::default();
    surveys.iter().for_each(|survey| flushes.merge(&survey.flushes));
    page.histogram("quoll_journal_flush_duration_seconds", "How long journal commits took.").times(&[], &flushes);
    page.gauge("quoll_disk_stalled", "Whether writes are waiting, and none has ended for long.");
    page.value(surveys.iter().any(|survey| survey.is_disk_stalled).into());
    page.gauge("quoll_disk_failed", "Whether a data folder has failed, and its replicas are offline.");
    for drive in drives {
        page.sample(&[("dir", &drive.path().to_string_lossy())], u8::from(drive.has_failed()));
    }
    page.gauge("quoll_disk_size_bytes", "The size of a data folder's file system.");
    spaces.iter().for_each(|(folder, (size, _))| page.sample(&[("dir", folder)], size));
    page.gauge("quoll_disk_free_bytes", "How much of a data folder's file system the node could still fill.");
    spaces.iter().for_each(|(folder, (_, free))| page.sample(&[("dir", folder)], free));
    page.counter("quoll_cache_hits_total", "Reads of a partition that were answered from memory.");
    page.value(sum(surveys, |it| it.cache_hits));
    page.counter("quoll_cache_misses_total", "Reads of a partition that waited for the disk.");
    page.value(sum(surveys, |it| it.cache_misses));
}

fn write_replicas(page: &mut Page, surveys: &[Survey]) {
    page.gauge("quoll_replicas", "The partitions that have a replica here.").value(sum(surveys, |it| it.replicas));
    page.gauge("quoll_partitions_led", "The partitions that this node leads.").value(sum(surveys, |it| it.led));
    page.gauge("quoll_partitions_under_replicated", "The partitions led here that have too few replicas in sync.");
    page.value(sum(surveys, |it| it.under_replicated));
    page.gauge("quoll_replicas_damaged", "The replicas here that have a damaged segment, or are in doubt.");
    page.value(sum(surveys, |it| it.damaged));
    page.counter("quoll_repairs_total", "The damaged segments that were repaired from other replicas.");
    page.value(sum(surveys, |it| it.repairs));
}

async fn write_cluster<R: Runtime>(page: &mut Page, shard: &Shard<R>) {
    let (view, mut leaderless) = (shard.view(), 0);
    for placement in view.topics().flat_map(|known| &known.topic.partitions) {
        leaderless += u64::from(shard.leader_of(placement.group).is_none());
        R::yield_if_needed().await;
    }
    page.gauge("quoll_partitions_leaderless", "The cluster's partitions of which this node knows no leader.");
    page.value(leaderless);
    page.gauge("quoll_nodes", "The nodes that are registered.").value(view.nodes().count() as u64);
    page.gauge("quoll_nodes_live", "The registered nodes that this one reaches, with itself.");
    page.value(view.nodes().filter(|node| shard.is_live(node.id)).count() as u64);
    page.gauge("quoll_controller_has_leader", "Whether this node knows a leader of the controller.");
    page.value(shard.leader_of(GroupId::CONTROLLER).is_some().into());
}

async fn write_requests<R: Runtime>(page: &mut Page, surveys: &[Survey]) {
    let mut by_api = BTreeMap::<i16, Histogram>::new();
    for (api, times) in surveys.iter().flat_map(|survey| &survey.requests) {
        by_api.entry(*api).or_default().merge(times);
    }
    page.histogram("quoll_request_duration_seconds", "From when a request was read until its reply was ready.");
    for (api, times) in by_api.iter().filter_map(|(api, times)| Some((ApiKey::try_from(*api).ok()?, times))) {
        page.times(&[("api", &format!("{api:?}"))], times);
        R::yield_if_needed().await;
    }
}

async fn write_topics<R: Runtime>(page: &mut Page, shard: &Shard<R>, surveys: &[Survey]) {
    let mut by_id = BTreeMap::<TopicId, Traffic>::new();
    for (id, traffic) in surveys.iter().flat_map(|survey| &survey.topics) {
        let total = by_id.entry(*id).or_default();
        total.produced += traffic.produced;
        total.fetched += traffic.fetched;
        R::yield_if_needed().await;
    }
    let (view, mut by_name) = (shard.view(), Vec::new());
    for known in view.topics() {
        by_name.extend(by_id.get(&known.topic.id).map(|traffic| (known.topic.name.as_str(), traffic)));
        R::yield_if_needed().await;
    }
    let mut write = async |name, help, figure: fn(&Traffic) -> u64| {
        page.counter(name, help);
        for (topic, traffic) in &by_name {
            page.sample(&[("topic", topic)], figure(traffic));
            R::yield_if_needed().await;
        }
    };
    write("quoll_topic_produced_bytes_total", "The batches appended as a leader.", |it| it.produced.bytes).await;
    write("quoll_topic_produced_records_total", "The records appended as a leader.", |it| it.produced.records).await;
    write("quoll_topic_fetched_bytes_total", "The batches sent to consumers.", |it| it.fetched.bytes).await;
    write("quoll_topic_fetched_records_total", "The records sent to consumers.", |it| it.fetched.records).await;
}

async fn write_lag<R: Runtime>(page: &mut Page, shard: &Shard<R>, surveys: &[Survey], ends: &Ends) {
    page.gauge("quoll_consumer_lag_records", "How far a group that is coordinated here is behind in a topic.");
    let limit = page.bytes() + MAX_LAG_BYTES;
    for progress in surveys.iter().flat_map(|survey| &survey.progress) {
        if page.bytes() > limit {
            return shard.complain("the metrics leave out the lag of some groups, since there are too many");
        }
        if let Some(lag) = ends.lag(progress) {
            page.sample(&[("group", &progress.group), ("topic", &progress.topic.name)], lag);
        }
        R::yield_if_needed().await;
    }
}
