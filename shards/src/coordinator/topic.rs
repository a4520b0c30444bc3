//! Creates the coordinators' topics on first use, and gives them more replicas as brokers join.

use std::rc::Rc;
use std::time::Duration;

use quoll_core::coordination::partition_of;
use quoll_core::groups::OFFSETS_TOPIC;
use quoll_core::ids::NodeId;
use quoll_core::metadata::{Change, Layout, Metadata, NewTopic};
use quoll_core::settings::{InternalTopicSettings, Settings};
use quoll_core::transactions::TRANSACTIONS_TOPIC;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError;

use super::RETRY_PAUSE;
use crate::shard::Shard;
use crate::view::TopicView;

/// If creation takes longer, the client is told that there is no coordinator yet, and asks again.
const CREATE_TIMEOUT: Duration = Duration::from_secs(2);
const WIDEN_TIMEOUT: Duration = Duration::from_secs(10);

/// A topic that coordinators keep their state in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Internal {
    Offsets,
    Transactions,
}

impl Internal {
    pub fn name(self) -> &'static str {
        match self {
            Self::Offsets => OFFSETS_TOPIC,
            Self::Transactions => TRANSACTIONS_TOPIC,
        }
    }

    fn settings(self, all: &Settings) -> &InternalTopicSettings {
        match self {
            Self::Offsets => &all.groups.topic,
            Self::Transactions => &all.transactions.topic,
        }
    }

    fn factor(self, all: &Settings, metadata: &Metadata) -> usize {
        let open = metadata.brokers().filter(|broker| !metadata.is_cordoned(broker.id));
        open.count().clamp(1, self.settings(all).replication_factor.max(1) as usize)
    }
}

impl<R: Runtime> Shard<R> {
    /// The partition that holds a group or a transactional id.
    pub fn home_of(&self, internal: Internal, key: &str) -> Option<(Rc<TopicView>, i32)> {
        let topic = self.view().topic(internal.name()).ok()?.clone();
        let index = partition_of(key, topic.topic.partitions.len()) as i32;
        Some((topic, index))
    }

    pub fn coordinator_of(&self, internal: Internal, key: &str) -> Option<NodeId> {
        let (topic, index) = self.home_of(internal, key)?;
        self.leadership(topic.placement(index)?.group)?.leader
    }

    /// Any of the replicas that may coordinate without this node knowing.
    pub fn guess_coordinator(&self, internal: Internal, key: &str) -> Option<NodeId> {
        let (topic, index) = self.home_of(internal, key)?;
        let voters = topic.placement(index)?.voters.iter().map(|voter| voter.node);
        let unheard = Vec::from_iter(voters.filter(|node| self.may_miss_news_from(*node)));
        Some(unheard[(R::random() as usize).checked_rem(unheard.len())?])
    }

    /// Does nothing until every voter has registered, lest the first of them get all the partitions.
    pub async fn create_if_missing(self: &Rc<Self>, internal: Internal) {
        let (view, name, settings) = (self.view(), internal.name(), internal.settings(self.settings()));
        let Some(metadata) = view.metadata.as_ref().filter(|_| view.topic(name).is_err()) else { return };
        if !metadata.controller.voters.iter().all(|seed| metadata.nodes.contains_key(&seed.node)) {
            return;
        }
        let segment_bytes = settings.segment_bytes.to_string();
        let compression = if internal == Internal::Offsets { "producer" } else { "uncompressed" };
        let overrides =
            [("cleanup.policy", "compact"), ("compression.type", compression), ("segment.bytes", &segment_bytes)];
        let topic = NewTopic {
            name: name.into(),
            id: quoll_io::random_uuid::<R>(),
            overrides: overrides.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            layout: Layout::Counts {
                partitions: settings.partitions,
                replication_factor: internal.factor(self.settings(), metadata) as i16,
            },
            validate_only: false,
        };
        let deadline = R::now() + CREATE_TIMEOUT;
        let outcome = self.change(vec![Change::CreateTopic(topic)], deadline).await.pop();
        match (self.view().topic(name), outcome) {
            (Ok(created), _) => self.await_leaders(std::slice::from_ref(&created.topic), deadline).await,
            (_, Some(Err(refusal))) if refusal.code != ResponseError::RequestTimedOut.code() => {
                self.complain(format_args!("cannot create {name}: {refusal}"));
            }
            _ => {}
        }
    }

    pub(crate) async fn widen_forever(self: Rc<Self>, internal: Internal) {
        let needed_change = || {
            let metadata = self.view().metadata.clone().filter(|_| self.settings().is_broker)?;
            let (topic, factor) = (metadata.topic(internal.name())?, internal.factor(self.settings(), &metadata));
            let is_narrow = topic.partitions.iter().any(|placement| placement.voters.len() < factor);
            is_narrow.then_some(Change::Widen(topic.id, factor as u16))
        };
        loop {
            quoll_io::until(&self.view_changed, || needed_change().is_some()).await;
            self.change(Vec::from_iter(needed_change()), R::now() + WIDEN_TIMEOUT).await;
            R::sleep(RETRY_PAUSE).await;
        }
    }
}
