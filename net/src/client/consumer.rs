//! Reads partitions of one topic, outside any group. Like Java's by default, it also reads aborted transactions.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Duration;

use bytes::Bytes;
use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::batch::{self, Header, Record};
use quoll_wire::messages::FetchRequest;
use quoll_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use quoll_wire::messages::fetch_response::PartitionData;

use super::{Cluster, Error, Offsets, Topic};

/// Short, since a poll lasts as long as its slowest leader.
const IDLE_WAIT: Duration = Duration::from_millis(200);
const MAX_PARTITION_BYTES: i32 = 1 << 20;
const MAX_BYTES: i32 = 16 << 20;
/// Every batch format has its number at this place.
const FORMAT_AT: usize = 16;

pub struct Consumer<'a, R: Runtime> {
    cluster: &'a Cluster<R>,
    topic: &'a Topic,
    /// The next offset of each partition that is being read.
    pub positions: Offsets,
    /// Leaves aborted transactions out, and waits at an open one.
    pub reads_committed: bool,
    polls: usize,
    is_idle: bool,
}

struct Fetched {
    batches: Bytes,
    /// The producer id and first offset of each aborted transaction among them.
    aborted: BTreeSet<(i64, i64)>,
}

impl Fetched {
    fn of(partition: PartitionData) -> Self {
        let aborted = partition.aborted_transactions.iter().flatten().map(|it| (it.producer_id.0, it.first_offset));
        Self { aborted: aborted.collect(), batches: partition.records.unwrap_or_default() }
    }
}

impl<'a, R: Runtime> Consumer<'a, R> {
    pub fn new(cluster: &'a Cluster<R>, topic: &'a Topic, positions: Offsets) -> Self {
        Self { cluster, topic, positions, reads_committed: false, polls: 0, is_idle: false }
    }

    /// Fetches once from each leader, and shows `visit` the new records with their partitions.
    pub async fn poll(
        &mut self,
        deadline: Instant,
        mut visit: impl FnMut(usize, Record<'_>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let fetched = self.fetch(deadline).await?;
        self.polls += 1;
        self.is_idle = fetched.iter().all(|(_, fetched)| fetched.batches.is_empty());
        for (partition, fetched) in fetched {
            let position = self.positions.get_mut(&partition).expect("only what was asked for is kept");
            match read(fetched, position, |record| visit(partition, record)) {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => break,
                Err(reason) => return Err(Error::Unreadable { partition, offset: *position, reason }),
            }
        }
        Ok(())
    }

    async fn fetch(&self, deadline: Instant) -> Result<Vec<(usize, Fetched)>, Error> {
        let (cluster, wanted) = (self.cluster, self.positions.keys().copied().collect());
        let wait = if self.is_idle { IDLE_WAIT } else { Duration::ZERO };
        let fetched = cluster.ask_leaders(&self.topic.name, wanted, deadline, async |connection, topic, led| {
            topic.check_is_still(self.topic)?;
            // The first partitions can use up the response, so they take turns at being first.
            let partitions = led.iter().cycle().skip(self.polls % led.len()).take(led.len()).map(|index| {
                FetchPartition::default()
                    .with_partition(*index as i32)
                    .with_fetch_offset(self.positions[index])
                    .with_partition_max_bytes(MAX_PARTITION_BYTES)
            });
            let wanted = FetchTopic::default()
                .with_topic(topic.name.clone())
                .with_topic_id(topic.id)
                .with_partitions(partitions.collect());
            let request = FetchRequest::default()
                .with_max_wait_ms(wait.as_millis() as i32)
                .with_min_bytes(1)
                .with_isolation_level(self.reads_committed.into())
                .with_max_bytes(MAX_BYTES)
                .with_topics(vec![wanted]);
            let response = connection.send(&request, cluster.attempt_deadline() + wait).await?;
            Error::check(response.error_code, None)?;
            let told = response
                .responses
                .into_iter()
                .flat_map(|topic| topic.partitions)
                .map(|it| (it.partition_index, Error::check(it.error_code, None).map(|()| Fetched::of(it))));
            Ok(told.collect())
        });
        Ok(fetched.await?.into_iter().collect())
    }
}

fn read(
    Fetched { batches, mut aborted }: Fetched,
    position: &mut i64,
    mut visit: impl FnMut(Record<'_>) -> ControlFlow<()>,
) -> Result<ControlFlow<()>, String> {
    match batches.get(FORMAT_AT) {
        Some(format @ 0..2) => return Err(format!("the records are in format {format}, which Kafka 4 has dropped")),
        Some(_) if batches.len() >= batch::HEADER_BYTES && Header::of(&batches).is_none() => {
            return Err("the batch has a damaged header".into());
        }
        _ => {}
    }
    for batch in batch::split(batches) {
        let header =
            Header::of(&batch).filter(|_| batch::is_intact(&batch)).ok_or("the batch does not match its CRC")?;
        let mut flow = ControlFlow::Continue(());
        let begun = (header.producer_id(), i64::MIN)..=(header.producer_id(), header.base_offset());
        if header.is_control() {
            aborted.extract_if(begun, |_| true).for_each(drop);
        } else if !header.is_transactional() || aborted.range(begun).next().is_none() {
            let show = |record: Record<'_>| {
                if record.offset >= *position {
                    *position = record.offset.saturating_add(1);
                    flow = visit(record);
                }
                flow
            };
            batch::for_each_record(&batch, show).map_err(|rejection| rejection.message)?;
        }
        if flow.is_break() {
            return Ok(flow);
        }
        // Compaction may have taken the batch's last records, or all of them.
        let end = header.base_offset().saturating_add(i64::from(header.last_offset_delta()) + 1);
        *position = end.max(*position);
    }
    Ok(ControlFlow::Continue(()))
}

#[cfg(test)]
mod tests {
    use quoll_wire::batch::{Builder, Compression};

    use super::*;

    /// What is left of three records from `base` on.
    fn compacted(base: i64, kept: &[i64]) -> Vec<u8> {
        let mut builder = Builder::new(Compression::Lz4);
        (0..3).for_each(|_| builder.push(0, Some(b"k"), Some(b"v")));
        let batch = batch::retain(&builder.finish(None), 0, |record| kept.contains(&(base + record.offset))).unwrap();
        [&base.to_be_bytes()[..], &batch[8..]].concat()
    }

    fn read_from(mut position: i64, batches: Vec<u8>) -> Result<(Vec<i64>, i64), String> {
        let mut offsets = Vec::new();
        let note = |record: Record<'_>| {
            offsets.push(record.offset);
            ControlFlow::Continue(())
        };
        read(Fetched { batches: batches.into(), aborted: BTreeSet::new() }, &mut position, note)
            .map(|_| (offsets, position))
    }

    #[test]
    fn gaps_empty_batches_and_a_cut_batch_are_passed() {
        let cut = compacted(30, &[30])[..65].to_vec();
        let batches = [compacted(0, &[0, 1]), compacted(10, &[11]), compacted(20, &[]), cut].concat();
        assert_eq!(read_from(1, batches), Ok((vec![1, 11], 23)));
    }

    #[test]
    fn what_cannot_be_read_is_an_error_and_not_a_stall() {
        for (at, byte, cause) in [(FORMAT_AT, 1, "format 1"), (FORMAT_AT, 9, "header"), (30, 9, "CRC")] {
            let mut batch = compacted(0, &[0]);
            batch[at] = byte;
            assert!(read_from(0, batch).unwrap_err().contains(cause));
        }
    }
}
