//! Creates `__consumer_offsets` on first use, and gives it more replicas as brokers join.

use std::rc::Rc;
use std::time::Duration;

use quoll_core::groups::{OFFSETS_TOPIC, partition_of};
use quoll_core::ids::NodeId;
use quoll_core::metadata::{Change, Layout, Metadata, NewTopic};
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError;

use super::RETRY_PAUSE;
use crate::shard::Shard;

/// If creation takes longer, the client is told that there is no coordinator yet, and asks again.
const CREATE_TIMEOUT: Duration = Duration::from_secs(2);
const WIDEN_TIMEOUT: Duration = Duration::from_secs(10);

impl<R: Runtime> Shard<R> {
    pub fn coordinator_of(&self, group: &str) -> Option<NodeId> {
        let view = self.view();
        let partitions = &view.topic(OFFSETS_TOPIC).ok()?.topic.partitions;
        self.leadership(partitions[partition_of(group, partitions.len())].group)?.leader
    }

    /// Does nothing until every seed has registered, lest the first of them get all the groups.
    pub async fn create_offsets_topic_if_missing(self: &Rc<Self>) {
        let (view, settings) = (self.view(), &self.settings().groups);
        let Some(metadata) = view.metadata.as_ref().filter(|_| view.topic(OFFSETS_TOPIC).is_err()) else { return };
        if !metadata.controller.founders.iter().all(|seed| metadata.nodes.contains_key(&seed.node)) {
            return;
        }
        let segment_bytes = settings.topic_segment_bytes.to_string();
        let overrides =
            [("cleanup.policy", "compact"), ("compression.type", "producer"), ("segment.bytes", &segment_bytes)];
        let topic = NewTopic {
            name: OFFSETS_TOPIC.into(),
            id: quoll_io::random_uuid::<R>(),
            overrides: overrides.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            layout: Layout::Counts {
                partitions: settings.topic_partitions,
                replication_factor: self.offsets_factor(metadata) as i16,
            },
            validate_only: false,
        };
        let deadline = R::now() + CREATE_TIMEOUT;
        let outcome = self.change(vec![Change::CreateTopic(topic)], deadline).await.pop();
        match (self.view().topic(OFFSETS_TOPIC), outcome) {
            (Ok(created), _) => self.await_leaders(std::slice::from_ref(&created.topic), deadline).await,
            (_, Some(Err(refusal))) if refusal.code != ResponseError::RequestTimedOut.code() => {
                self.complain(format_args!("cannot create {OFFSETS_TOPIC}: {refusal}"));
            }
            _ => {}
        }
    }

    pub(crate) async fn widen_offsets_topic_forever(self: Rc<Self>) {
        let needed_change = || {
            let metadata = self.view().metadata.clone().filter(|_| self.settings().is_broker)?;
            let (topic, factor) = (metadata.topic(OFFSETS_TOPIC)?, self.offsets_factor(&metadata));
            let is_narrow = topic.partitions.iter().any(|placement| placement.voters.len() < factor);
            is_narrow.then_some(Change::Widen(topic.id, factor as u16))
        };
        loop {
            quoll_io::until(&self.view_changed, || needed_change().is_some()).await;
            self.change(Vec::from_iter(needed_change()), R::now() + WIDEN_TIMEOUT).await;
            R::sleep(RETRY_PAUSE).await;
        }
    }

    fn offsets_factor(&self, metadata: &Metadata) -> usize {
        metadata.brokers().count().min(self.settings().groups.topic_replication_factor as usize)
    }
}
