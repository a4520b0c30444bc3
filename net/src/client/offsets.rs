//! Where a topic's partitions start and end, and the offsets that places in them have.

use std::collections::{BTreeMap, BTreeSet};

use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::ResponseError;
use quoll_wire::messages::ListOffsetsRequest;
use quoll_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};

use super::cluster::{ms_until, pause_or_give_up};
use super::{Cluster, Error};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const NOT_A_REPLICA: i32 = -1;

/// By partition.
pub type Offsets = BTreeMap<usize, i64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Earliest,
    Latest,
    /// Where the oldest open transaction starts, or else the end.
    Stable,
    /// Or the nearer end of the partition, if it has no such offset.
    Offset(i64),
    /// The first record from these milliseconds since 1970 on, or else the end.
    Time(i64),
}

impl<R: Runtime> Cluster<R> {
    pub async fn offsets(
        &self,
        topic: &str,
        partitions: &BTreeSet<usize>,
        position: Position,
        deadline: Instant,
    ) -> Result<Offsets, Error> {
        let list =
            |timestamp| self.list_offsets(topic, partitions.clone(), timestamp, position == Position::Stable, deadline);
        match position {
            Position::Earliest => list(EARLIEST).await,
            Position::Latest | Position::Stable => list(LATEST).await,
            Position::Offset(offset) => {
                self.clamp(topic, partitions.iter().map(|&index| (index, offset)).collect(), deadline).await
            }
            Position::Time(ms) => {
                // The ends come first, so that a record which arrives in between is not passed over.
                let mut offsets = list(LATEST).await?;
                offsets.extend(list(ms.max(0)).await?.into_iter().filter(|(_, found)| *found >= 0));
                Ok(offsets)
            }
        }
    }

    /// Moves each offset that lies outside its partition to the nearer end.
    pub async fn clamp(&self, topic: &str, offsets: Offsets, deadline: Instant) -> Result<Offsets, Error> {
        let list = |timestamp| self.list_offsets(topic, offsets.keys().copied().collect(), timestamp, false, deadline);
        let (starts, ends) = (list(EARLIEST).await?, list(LATEST).await?);
        Ok(offsets.iter().map(|(index, offset)| (*index, starts[index].max(ends[index].min(*offset)))).collect())
    }

    /// Like [`Self::offsets`], for those partitions that have a leader now. A topic that is gone has none.
    pub async fn available_offsets(&self, name: &str, position: Position, deadline: Instant) -> Result<Offsets, Error> {
        let topic = match self.refresh(name).await {
            Err(error) if error.code() == Some(ResponseError::UnknownTopicOrPartition) => return Ok(Offsets::new()),
            outcome => outcome?,
        };
        let led = (0..topic.partitions.len()).filter(|&index| topic.leader(index).is_some()).collect();
        self.offsets(name, &led, position, deadline).await
    }

    /// Kafka answers a creation before the partitions are served. Waits for them, from the one at `first` on.
    pub async fn await_partitions(&self, name: &str, first: usize, deadline: Instant) -> Result<usize, Error> {
        let count = loop {
            let error = match self.refresh(name).await {
                Ok(topic) if topic.partitions.len() > first => break topic.partitions.len(),
                Ok(_) => ResponseError::UnknownTopicOrPartition.into(),
                Err(error) => error,
            };
            pause_or_give_up::<R>(error, deadline).await?;
        };
        self.list_offsets(name, (first..count).collect(), LATEST, false, deadline).await.map(|_| count)
    }

    async fn list_offsets(
        &self,
        name: &str,
        partitions: BTreeSet<usize>,
        timestamp: i64,
        reads_committed: bool,
        deadline: Instant,
    ) -> Result<Offsets, Error> {
        self.ask_leaders(name, partitions, deadline, async |connection, topic, led| {
            let wanted = led.iter().map(|&index| {
                ListOffsetsPartition::default().with_partition_index(index as i32).with_timestamp(timestamp)
            });
            let wanted = ListOffsetsTopic::default().with_name(topic.name.clone()).with_partitions(wanted.collect());
            let request = ListOffsetsRequest::default()
                .with_replica_id(NOT_A_REPLICA.into())
                .with_isolation_level(reads_committed.into())
                .with_timeout_ms(ms_until::<R>(self.attempt_deadline()))
                .with_topics(vec![wanted]);
            let response = connection.send(&request, self.attempt_deadline()).await?;
            let told = response.topics.iter().flat_map(|topic| &topic.partitions);
            Ok(told.map(|it| (it.partition_index, Error::check(it.error_code, None).map(|()| it.offset))).collect())
        })
        .await
    }
}
