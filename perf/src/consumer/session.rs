//! Fetch requests to one broker. Within a session (KIP-227) they name only the partitions that have moved.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use quoll_net::client::{Address, Topic};
use quoll_wire::messages::FetchRequest;
use quoll_wire::messages::fetch_request::{FetchPartition, FetchTopic};

/// These two are Java's defaults.
pub(super) const MAX_WAIT: Duration = Duration::from_millis(500);
const MAX_PARTITION_BYTES: i32 = 1 << 20;
const MAX_BYTES: i32 = 16 << 20;

pub(super) struct Session {
    pub topic: Rc<Topic>,
    /// The offset that the broker was last told for each partition.
    pub offsets: BTreeMap<usize, i64>,
    moved: Vec<usize>,
    /// Zero until the broker grants a session, which it need never do.
    id: i32,
    epoch: i32,
    full_requests: usize,
}

impl Session {
    /// For those of `partitions` that `leader` leads.
    pub(super) fn new(topic: Rc<Topic>, leader: &Address, partitions: impl Iterator<Item = usize>) -> Self {
        let led = partitions.filter(|&partition| topic.leader(partition) == Some(leader));
        let offsets = led.map(|partition| (partition, 0)).collect();
        Self { topic, offsets, moved: Vec::new(), id: 0, epoch: 0, full_requests: 0 }
    }

    /// Has the first request close `earlier`, which would otherwise take up one of the broker's few slots.
    pub(super) fn replacing(self, earlier: &Self) -> Self {
        Self { id: earlier.id, ..self }
    }

    pub(super) fn request(&mut self, position: impl Fn(usize) -> i64) -> FetchRequest {
        if self.epoch == 0 {
            self.moved = self.offsets.keys().copied().collect();
            // The first partitions can use up the response, so they take turns at being first.
            self.moved.rotate_left(self.full_requests % self.offsets.len().max(1));
            self.full_requests += 1;
        }
        let partitions = self.moved.drain(..).map(|partition| {
            self.offsets.insert(partition, position(partition));
            FetchPartition::default()
                .with_partition(partition as i32)
                .with_current_leader_epoch(self.topic.partitions[partition].leader_epoch)
                .with_fetch_offset(position(partition))
                .with_partition_max_bytes(MAX_PARTITION_BYTES)
        });
        let topic = FetchTopic::default()
            .with_partitions(partitions.collect())
            .with_topic(self.topic.name.clone())
            .with_topic_id(self.topic.id);
        FetchRequest::default()
            .with_max_wait_ms(MAX_WAIT.as_millis() as i32)
            .with_min_bytes(1)
            .with_max_bytes(MAX_BYTES)
            .with_session_id(self.id)
            .with_session_epoch(self.epoch)
            .with_topics(if topic.partitions.is_empty() { Vec::new() } else { vec![topic] })
    }

    pub(super) fn note_answer(&mut self, session_id: i32) {
        self.id = session_id;
        self.epoch = if session_id == 0 { 0 } else { self.epoch.checked_add(1).unwrap_or(1) };
    }

    pub(super) fn note_moved(&mut self, partition: usize) {
        self.moved.push(partition);
    }

    /// Makes the next request name every partition.
    pub(super) fn restart(&mut self) {
        self.epoch = 0;
    }
}
