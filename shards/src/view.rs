//! One shard's copy of the metadata, arranged for look-ups.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use quoll_core::access::Access;
use quoll_core::ids::{GroupId, NodeId, TopicId};
use quoll_core::metadata::{Metadata, Node, Placement, Topic};
use quoll_core::settings::{Settings, TopicSettings};
use quoll_wire::ResponseError;
use uuid::Uuid;

pub struct View {
    /// The node's, with what clients have changed.
    settings: Rc<Settings>,
    /// `None` until the controller has been heard from.
    pub(crate) metadata: Option<Arc<Metadata>>,
    by_id: BTreeMap<TopicId, Rc<TopicView>>,
    by_name: BTreeMap<Rc<str>, Rc<TopicView>>,
}

pub struct TopicView {
    pub topic: Arc<Topic>,
    pub settings: TopicSettings,
    name: Rc<str>,
    /// For each partition, this node's replica.
    targets: Vec<Option<Target>>,
}

/// Where on this node a partition is.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub(crate) group: GroupId,
    pub(crate) shard: usize,
}

impl View {
    pub(crate) fn empty(settings: &Settings) -> Self {
        Self { settings: Rc::new(settings.clone()), metadata: None, by_id: BTreeMap::new(), by_name: BTreeMap::new() }
    }

    /// Shares the topics that have not changed. New defaults change them all.
    pub(crate) fn next(&self, metadata: Arc<Metadata>, folder: Uuid, shard_count: usize) -> Self {
        let live = metadata.live_settings(self.settings.node_id);
        let has_same_defaults = *self.settings.live() == live;
        let settings = if has_same_defaults { self.settings.clone() } else { Rc::new(self.settings.with_live(live)) };
        let target = |placement: &Arc<Placement>| {
            Some(Target { group: placement.group, shard: placement.member_in(folder)?.slot.shard(shard_count) })
        };
        let arrange = |topic: &Arc<Topic>| match self.by_id.get(&topic.id) {
            Some(known) if has_same_defaults && Arc::ptr_eq(&known.topic, topic) => known.clone(),
            _ => Rc::new(TopicView {
                topic: topic.clone(),
                settings: settings.topic(&topic.overrides),
                name: topic.name.as_str().into(),
                targets: topic.partitions.iter().map(target).collect(),
            }),
        };
        let by_id: BTreeMap<_, _> = metadata.topics.iter().map(|(id, topic)| (*id, arrange(topic))).collect();
        let by_name = by_id.values().map(|topic| (topic.name.clone(), topic.clone())).collect();
        Self { settings, metadata: Some(metadata), by_id, by_name }
    }

    /// For whatever depends on the topics' defaults, which clients can change.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn topic(&self, name: &str) -> Result<&Rc<TopicView>, ResponseError> {
        self.by_name.get(name).ok_or(ResponseError::UnknownTopicOrPartition)
    }

    pub fn topic_with_id(&self, id: TopicId) -> Result<&Rc<TopicView>, ResponseError> {
        self.by_id.get(&id).ok_or(ResponseError::UnknownTopicId)
    }

    /// In order of name.
    pub fn topics(&self) -> impl Iterator<Item = &Rc<TopicView>> {
        self.by_name.values()
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.metadata.as_ref()?.nodes.get(&id)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.metadata.iter().flat_map(|metadata| metadata.nodes.values())
    }

    /// `None` until the controller has been heard from.
    pub fn access(&self) -> Option<&Access> {
        Some(&self.metadata.as_ref()?.access)
    }

    pub fn feature_level(&self) -> Option<u16> {
        Some(self.metadata.as_ref()?.feature_level)
    }

    /// The topics that `other` lacks, or has in another state.
    pub(crate) fn topics_not_in<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Rc<TopicView>> {
        let is_shared =
            |topic| other.by_id.get(&Rc::<TopicView>::as_ref(topic).topic.id).is_some_and(|its| Rc::ptr_eq(topic, its));
        self.by_id.values().filter(move |topic| !is_shared(topic))
    }
}

impl TopicView {
    pub fn placement(&self, partition: i32) -> Option<&Arc<Placement>> {
        self.topic.partitions.get(usize::try_from(partition).ok()?)
    }

    pub fn target(&self, partition: i32) -> Result<Target, ResponseError> {
        let target = usize::try_from(partition).ok().and_then(|partition| self.targets.get(partition));
        target.ok_or(ResponseError::UnknownTopicOrPartition)?.ok_or(ResponseError::NotLeaderOrFollower)
    }
}
