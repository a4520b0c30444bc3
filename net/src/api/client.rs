//! Who is asking, and how the cluster looks from the listener that they came in by.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use quoll_core::access::Operation::ClusterAction;
use quoll_core::access::{Requester, Verdicts};
use quoll_core::groups::Joiner;
use quoll_core::ids::NodeId;
use quoll_core::metadata::Node;
use quoll_core::settings::quote;
use quoll_io::runtime::{Instant, Runtime};
use quoll_shards::{Budget, Shard, TopicView};
use quoll_wire::fetch;
use quoll_wire::messages::ApiKey;
use quoll_wire::protocol::StrBytes;
use quoll_wire::request::Request;

use super::fetch::Sessions;
use super::throttle::Throttle;
use super::{Hangup, Subject, text};
use crate::node::Endpoint;
use crate::peer::Opening;
use crate::security::{Gate, Guard};

/// After this a client is better off trying another node.
const READY_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than an election takes.
const SEND_AWAY_AFTER: Duration = Duration::from_secs(3);
const FORGET_WAIT_AFTER: Duration = Duration::from_secs(30);

pub(crate) struct Client<R: Runtime> {
    pub(crate) shard: Rc<Shard<R>>,
    pub(super) address: IpAddr,
    pub(super) endpoint: Arc<Endpoint>,
    pub(crate) gate: Arc<Gate>,
    pub(crate) guard: Arc<Guard>,
    pub(super) requester: Arc<Requester>,
    pub(super) verdicts: RefCell<Verdicts>,
    /// Of the request that is being worked on.
    pub(super) api: Cell<Option<ApiKey>>,
    /// How often it has been refused something.
    pub(super) refusals: Cell<u8>,
    pub(super) throttle: Throttle,
    pub(super) sessions: RefCell<Sessions>,
    /// Whether it has taken more replies than its kernel would have without it.
    pub(crate) reads_replies: Cell<bool>,
    /// When it was first told of no leader where there may be one.
    left_waiting_since: Cell<Option<Instant>>,
    /// Its connection is closed after the next reply.
    pub(crate) is_sent_away: Cell<bool>,
}

impl<R: Runtime> Client<R> {
    pub(crate) fn new(
        shard: Rc<Shard<R>>,
        address: IpAddr,
        endpoint: Arc<Endpoint>,
        gate: Arc<Gate>,
        guard: Arc<Guard>,
    ) -> Self {
        Self {
            requester: requester(&shard, Requester::ANONYMOUS, address),
            shard,
            address,
            endpoint,
            gate,
            guard,
            verdicts: RefCell::default(),
            api: Cell::new(None),
            refusals: Cell::new(0),
            throttle: Throttle::default(),
            sessions: RefCell::default(),
            reads_replies: Cell::new(false),
            left_waiting_since: Cell::new(None),
            is_sent_away: Cell::new(false),
        }
    }

    pub(crate) fn set_user(&mut self, user: &str) {
        self.requester = requester(&self.shard, user, self.address);
        self.verdicts.take();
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

    /// Until this node has its ACLs, only super users get in.
    pub(crate) fn admit_node(&self, frame: &[u8]) -> Result<Opening, Hangup> {
        let opening = Opening::parse(frame).ok_or(io::Error::from(io::ErrorKind::InvalidData))?;
        self.require(ClusterAction, Subject::Cluster).map(|()| opening).map_err(|_| {
            let advice = "if it is one, add it to super.users";
            self.shard.complain(format_args!("{} calls as a node, and has no ClusterAction; {advice}", self.requester));
            Hangup::Audited
        })
    }

    pub(crate) fn may_be_peer(&self) -> bool {
        self.endpoint.is_controller || self.endpoint.name == self.shard.settings().inter_broker_listener
    }

    /// Controller listeners are for other nodes.
    pub(super) fn may_use(&self, key: ApiKey) -> bool {
        !self.endpoint.is_controller
            || matches!(key, ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate)
    }

    pub(super) fn joiner(&self, request: &Request) -> Joiner {
        Joiner {
            version: request.head.version,
            client_id: request.head.client_id.as_deref().unwrap_or_default().to_owned(),
            client_host: format!("/{}", self.address.to_canonical()),
            random: quoll_io::random_uuid::<R>(),
            requester: self.requester.clone(),
        }
    }

    pub(super) fn cluster_id(&self) -> StrBytes {
        self.shard.founding().map(|founding| text(&founding.cluster_id)).unwrap_or_default()
    }

    /// Any broker takes admin requests, so the client is told of the one that it has reached.
    pub(super) fn controller_id(&self) -> NodeId {
        self.shard.settings().node_id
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

fn requester<R: Runtime>(shard: &Shard<R>, user: &str, address: IpAddr) -> Arc<Requester> {
    Arc::new(Requester::new(user, address, shard.settings().security.authorizer.as_ref()))
}

impl<R: Runtime> fmt::Display for Client<R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.requester)?;
        let Some(api) = self.api.get() else { return Ok(()) };
        write!(formatter, " ({api:?} of client {})", quote(&self.throttle.client_id.borrow()))
    }
}
