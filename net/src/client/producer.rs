//! An idempotent producer for one topic, with one batch in flight for each partition.

use std::collections::BTreeMap;

use bytes::Bytes;
use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::batch::{Builder, Compression};
use quoll_wire::messages::ProduceRequest;
use quoll_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};

use super::cluster::ms_until;
use super::{Cluster, Error, Topic};

const ALL_REPLICAS: i16 = -1;
/// Of what is sent at once, over all partitions and before compression.
const MAX_UNSENT_BYTES: usize = 512 << 10;
/// More than a record's lengths and deltas take, with a batch's header.
const OVERHEAD_BYTES: usize = 128;

/// After an error it is unknown which of the unsent records are stored, and the producer is of no further use.
pub struct Producer<'a, R: Runtime> {
    cluster: &'a Cluster<R>,
    topic: &'a Topic,
    compression: Compression,
    id_and_epoch: (i64, i16),
    max_batch_bytes: usize,
    /// The next one of each partition.
    sequences: Vec<i32>,
    /// Where records without a key go, until the next flush.
    sticky_partition: usize,
    unsent: BTreeMap<usize, Builder>,
    unsent_bytes: usize,
    stored_records: u64,
}

impl<'a, R: Runtime> Producer<'a, R> {
    /// The topic must have a partition.
    pub async fn new(
        cluster: &'a Cluster<R>,
        topic: &'a Topic,
        compression: Compression,
        deadline: Instant,
    ) -> Result<Self, Error> {
        // One who may write need not be allowed to see the settings.
        let settings = cluster.topic_settings(&topic.name, R::now()).await.unwrap_or_default();
        let limit = settings.into_iter().find(|setting| setting.name == "max.message.bytes");
        Ok(Self {
            cluster,
            topic,
            compression,
            id_and_epoch: cluster.new_producer_id(deadline).await?,
            // Half, since a codec may enlarge what it cannot compress.
            max_batch_bytes: limit.and_then(|limit| limit.value?.parse().ok()).unwrap_or(usize::MAX) / 2,
            sequences: vec![0; topic.partitions.len()],
            sticky_partition: R::random() as usize % topic.partitions.len(),
            unsent: BTreeMap::new(),
            unsent_bytes: 0,
            stored_records: 0,
        })
    }

    /// How many of the first records have been acknowledged.
    pub fn stored_records(&self) -> u64 {
        self.stored_records
    }

    /// Queues a record, after a flush if there is no room. Without a partition, its key chooses as in Java's producer.
    pub async fn push(
        &mut self,
        partition: Option<usize>,
        key: Option<&[u8]>,
        value: &[u8],
        deadline: Instant,
    ) -> Result<(), Error> {
        let chosen = partition.or_else(|| Some((murmur2(key?) & i32::MAX) as usize % self.sequences.len()));
        let bytes = key.map_or(0, <[u8]>::len) + value.len() + OVERHEAD_BYTES;
        let batch_bytes = self.unsent.get(&chosen.unwrap_or(self.sticky_partition)).map_or(0, Builder::len_bytes);
        if batch_bytes + bytes > self.max_batch_bytes || self.unsent_bytes + bytes > MAX_UNSENT_BYTES {
            self.flush(deadline).await?;
        }
        let batch = self.unsent.entry(chosen.unwrap_or(self.sticky_partition));
        batch.or_insert_with(|| Builder::new(self.compression)).push(R::wall_clock_ms(), key, Some(value));
        self.unsent_bytes += bytes;
        Ok(())
    }

    /// Returns once all records so far are stored.
    pub async fn flush(&mut self, deadline: Instant) -> Result<(), Error> {
        let ((id, epoch), mut batches, mut records) = (self.id_and_epoch, BTreeMap::<usize, Bytes>::new(), 0);
        for (index, batch) in std::mem::take(&mut self.unsent) {
            let sequence = self.sequences[index];
            self.sequences[index] = sequence.wrapping_add(batch.record_count()) & i32::MAX;
            records += batch.record_count() as u64;
            batches.insert(index, batch.finish(Some((id, epoch, sequence))));
        }
        let cluster = self.cluster;
        let sent = cluster.ask_leaders(
            &self.topic.name,
            batches.keys().copied().collect(),
            deadline,
            async |connection, topic, led| {
                topic.check_is_still(self.topic)?;
                let data = led.iter().map(|index| {
                    PartitionProduceData::default().with_index(*index as i32).with_records(Some(batches[index].clone()))
                });
                let data = TopicProduceData::default()
                    .with_name(topic.name.clone())
                    .with_topic_id(topic.id)
                    .with_partition_data(data.collect());
                let request = ProduceRequest::default()
                    .with_acks(ALL_REPLICAS)
                    .with_timeout_ms(ms_until::<R>(cluster.attempt_deadline()))
                    .with_topic_data(vec![data]);
                let response = connection.send(&request, cluster.attempt_deadline()).await?;
                let told = response.responses.iter().flat_map(|topic| &topic.partition_responses);
                Ok(told.map(|it| (it.index, Error::check(it.error_code, it.error_message.as_ref()))).collect())
            },
        );
        sent.await?;
        self.stored_records += records;
        self.unsent_bytes = 0;
        self.sticky_partition = (self.sticky_partition + usize::from(records > 0)) % self.sequences.len();
        Ok(())
    }
}

/// MurmurHash2 with Kafka's seed.
fn murmur2(key: &[u8]) -> i32 {
    const SEED: u32 = 0x9747_b28c;
    let mix = |number: u32| number.wrapping_mul(0x5bd1_e995);
    let (words, tail) = key.as_chunks();
    let mut hash = words.iter().fold(SEED ^ key.len() as u32, |hash, word| {
        let word = mix(u32::from_le_bytes(*word));
        mix(hash) ^ mix(word ^ (word >> 24))
    });
    if !tail.is_empty() {
        hash = mix(hash ^ tail.iter().rfold(0, |word, byte| (word << 8) | u32::from(*byte)));
    }
    hash = mix(hash ^ (hash >> 13));
    (hash ^ (hash >> 15)).cast_signed()
}
