//! Who is asking, and how the cluster looks from the listener that they came in by.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use quoll_core::groups::Joiner;
use quoll_core::ids::NodeId;
use quoll_core::metadata::{Change, Node, Outcome, Refusal};
use quoll_io::runtime::{Instant, Runtime};
use quoll_shards::{Budget, Shard, TopicView};
use quoll_wire::fetch;
use quoll_wire::messages::ApiKey;
use quoll_wire::protocol::StrBytes;
use quoll_wire::request::Request;

use super::fetch::Sessions;
use super::{Hangup, text};
use crate::node::Endpoint;

/// With no authorizer everything is allowed. Each bit is one of Kafka's ACL operations.
pub(super) const TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
pub(super) const GROUP_OPERATIONS: i32 = 0b1101_0100_1000;
pub(super) const CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;

/// After this a client is better off trying another node.
const READY_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than an election takes.
const SEND_AWAY_AFTER: Duration = Duration::from_secs(3);
const FORGET_WAIT_AFTER: Duration = Duration::from_secs(30);

pub(crate) struct Client<R: Runtime> {
    pub(crate) shard: Rc<Shard<R>>,
    pub(super) address: IpAddr,
    endpoint: Arc<Endpoint>,
    pub(super) sessions: RefCell<Sessions>,
    /// Whether it has taken more replies than its kernel would have without it.
    pub(crate) reads_replies: Cell<bool>,
    /// When it was first told of no leader where there may be one.
    left_waiting_since: Cell<Option<Instant>>,
    /// Its connection is closed after the next reply.
    pub(crate) is_sent_away: Cell<bool>,
}

impl<R: Runtime> Client<R> {
    pub(crate) fn new(shard: Rc<Shard<R>>, address: IpAddr, endpoint: Arc<Endpoint>) -> Self {
        Self {
            shard,
            address,
            endpoint,
            sessions: RefCell::default(),
            reads_replies: Cell::new(false),
            left_waiting_since: Cell::new(None),
            is_sent_away: Cell::new(false),
        }
    }

    /// Notes that it asks for a leader which this node may be cut off from, and says whether it has done so for long.
    /// librdkafka asks the same node again for as long as that answers.
    pub(super) fn keeps_asking(&self) -> bool {
        let since = self.left_waiting_since.get().filter(|since| R::now() < *since + FORGET_WAIT_AFTER);
        self.left_waiting_since.set(since.or(Some(R::now())));
        since.is_some_and(|since| R::now() > since + SEND_AWAY_AFTER)
    }

    pub(crate) fn reply_budget(&self) -> &Rc<Budget> {
        let shares = &self.shard.shares;
        if self.reads_replies.get() { &shares.replies } else { &shares.doubtful_replies }
    }

    /// Waits until the node can answer this request.
    pub(crate) async fn admit(&self, request: &Request) -> Result<(), Hangup> {
        if !self.may_use(request.head.key) {
            return Err(Hangup::NotServed(request.head.key));
        }
        R::before(R::now() + READY_TIMEOUT, self.shard.ready()).await.ok_or(Hangup::NotReady)
    }

    pub(crate) fn may_be_peer(&self) -> bool {
        self.endpoint.is_controller || self.endpoint.name == self.shard.settings().inter_broker_listener
    }

    /// Controller listeners are for other nodes.
    pub(super) fn may_use(&self, key: ApiKey) -> bool {
        !self.endpoint.is_controller || key == ApiKey::ApiVersions
    }

    pub(super) fn joiner(&self, request: &Request) -> Joiner {
        Joiner {
            version: request.head.version,
            client_id: request.head.client_id.as_deref().unwrap_or_default().to_owned(),
            client_host: format!("/{}", self.address.to_canonical()),
            random: quoll_io::random_uuid::<R>(),
        }
    }

    pub(super) fn cluster_id(&self) -> StrBytes {
        self.shard.founding().map(|founding| text(&founding.cluster_id)).unwrap_or_default()
    }

    /// Any broker takes admin requests, so the client is told of the one that it has reached.
    pub(super) fn controller_id(&self) -> NodeId {
        self.shard.settings().node_id
    }

    /// Has the controller make those of the changes that are not refused already. The outcomes keep their order.
    pub(super) async fn change_each(
        &self,
        changes: Vec<Result<Change, Refusal>>,
        deadline: Instant,
    ) -> Vec<Result<Outcome, Refusal>> {
        let mut outcomes = self.shard.change(changes.iter().flatten().cloned().collect(), deadline).await.into_iter();
        changes
            .into_iter()
            .map(|change| change.and_then(|_| outcomes.next().expect("each change has an outcome")))
            .collect()
    }

    /// Where a client that was sent away should go (KIP-951), and the epoch there.
    pub(super) fn leader_hint(&self, topic: &TopicView, partition: i32) -> Option<(fetch::Endpoint, i32)> {
        let leadership = self.shard.leadership(topic.placement(partition)?.group)?;
        Some((self.endpoint_of(self.shard.view().node(leadership.leader?)?)?, leadership.term.leader_epoch()))
    }

    /// `None` if the broker has no listener of the name that this client uses.
    pub(super) fn endpoint_of(&self, node: &Node) -> Option<fetch::Endpoint> {
        let address = node.listeners.get(&self.endpoint.name)?;
        let rack = node.rack.as_ref().map(text);
        Some(fetch::Endpoint { node_id: node.id.0, host: text(&address.host), port: address.port.into(), rack })
    }
}
