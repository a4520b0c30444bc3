//! The Kafka APIs, one to a file. `quoll_wire::api::SERVED` has their versions.

mod acls;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod add_raft_voter;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_user_scram_credentials;
mod api_versions;
mod changes;
mod client;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod elect_leaders;
mod end_txn;
mod fetch;
mod find_coordinator;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod permission;
pub(crate) mod produce;
mod remove_raft_voter;
mod resources;
mod survey;
mod sync_group;
mod throttle;
mod transactional;
mod txn_offset_commit;
mod unregister_broker;
mod write_txn_markers;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use quoll_core::metadata::Refusal;
use quoll_io::runtime::{Instant, Runtime};
use quoll_shards::{Budget, Grant};
use quoll_wire::ResponseError::PolicyViolation;
use quoll_wire::messages::ApiKey;
use quoll_wire::protocol::{Encodable, StrBytes};
use quoll_wire::request::{Malformed, Request};
use quoll_wire::response::{self, OffsetLists, ReplyTo, Unencodable};

pub(crate) use self::api_versions::refuse as refuse_api_versions;
pub(crate) use self::client::Client;
use self::permission::Subject;
use crate::security::login;

/// Kafka answers a write with a timeout of zero without waiting, but ours always wait for a flush.
const MIN_TIMEOUT: Duration = Duration::from_secs(1);
/// For changes whose requests name no timeout. Clients give up after 30 s.
const ALTER_TIMEOUT: Duration = Duration::from_secs(15);
/// Of ACLs, users, quotas or moves in one request, as in Kafka.
const MAX_CHANGES: usize = 10_000;
/// How many of one request's groups or transactional ids are worked on at a time.
const GROUPS_AT_ONCE: usize = 64;
/// Any connection may hold a reply of this size.
const TINY_REPLY_BYTES: usize = 2 << 10;
const READ_COMMITTED: i8 = 1;

/// The memory that a request holds.
#[derive(Default)]
pub(crate) struct Held {
    /// `None` for a tiny one.
    pub(crate) frame: Option<Grant>,
    /// `None` for one with few.
    pub(crate) elements: Option<Grant>,
}

#[derive(Default)]
pub(crate) struct Reply {
    /// Empty where the protocol has no answer.
    pub(crate) chunks: Vec<Bytes>,
    pub(crate) memory: Option<Grant>,
    /// A reply that is in proportion to its request keeps that one's memory, which holds further requests back.
    pub(crate) request: Held,
}

impl Held {
    /// For a request that is no longer decoded.
    fn into_frame(self) -> Option<Grant> {
        self.frame
    }

    pub(crate) fn is_any(&self) -> bool {
        self.frame.is_some() || self.elements.is_some()
    }
}

impl Reply {
    pub(crate) fn new(to: ReplyTo, body: &impl Encodable) -> Result<Self, Hangup> {
        Ok(Self { chunks: vec![response::encode(to, body)?], ..Self::default() })
    }

    fn bytes(&self) -> usize {
        self.chunks.iter().map(Bytes::len).sum()
    }

    fn within(self, mut memory: Grant) -> Self {
        memory.resize(self.bytes());
        Self { memory: Some(memory), ..self }
    }
}

/// Why a connection is closed without a reply.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Hangup {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Unencodable(#[from] Unencodable),
    #[error("it stalled in the middle of a {0}")]
    Stalled(&'static str),
    #[error("there is no memory for its reply, nor for its request to wait in")]
    NoRoom,
    #[error("this node has not joined its cluster yet")]
    NotReady,
    #[error("this listener does not serve {0:?}")]
    NotServed(ApiKey),
    /// It has not got past TLS or SASL, for this reason.
    #[error("{0}")]
    Stranger(String),
    #[error("it was refused, as the audit log says")]
    Audited,
    #[error("its login has expired")]
    Expired,
    /// The only way to make such a producer look for the leader again.
    #[error("a write with acks=0 failed with error {0}")]
    UnacknowledgedFailure(i16),
}

impl Hangup {
    /// What a stranger sends goes to the audit log, which limits its rate.
    pub(crate) fn before_login(self) -> Self {
        match self {
            Self::Io(error) if error.kind() == io::ErrorKind::InvalidData => Self::Stranger(error.to_string()),
            Self::Malformed(_) | Self::Stalled(_) => Self::Stranger(self.to_string()),
            _ => self,
        }
    }
}

/// Answers any request but Produce.
pub(crate) async fn answer<R: Runtime>(client: &Client<R>, request: Request, mut held: Held) -> Result<Reply, Hangup> {
    match request.head.key {
        ApiKey::Fetch => return fetch::start(client, request, held)?.await,
        ApiKey::Metadata => Box::pin(metadata::create_missing(client, &request)).await?,
        ApiKey::ListPartitionReassignments => {
            if let Some(refusal) = Box::pin(list_partition_reassignments::catch_up(client, &request)).await? {
                return Ok(refusal);
            }
        }
        // These may wait for minutes, and must not keep producers waiting for memory.
        ApiKey::JoinGroup | ApiKey::SyncGroup => held = Held::default(),
        _ => {}
    }
    if let Some(turns) = survey::turns(&client.shard.shares, request.head.key) {
        return Box::pin(survey::answer(client, request, held, turns)).await;
    }
    let reply = build(client, request).await?;
    if reply.bytes() <= TINY_REPLY_BYTES {
        return Ok(reply);
    }
    Ok(Reply { request: held, ..reply.within(client.reply_budget().take_up_to(0)) })
}

async fn build<R: Runtime>(client: &Client<R>, request: Request) -> Result<Reply, Hangup> {
    let (to, version) = (request.head.reply_to(), request.head.version);
    macro_rules! reply {
        ($api:ident) => {
            reply!(Box::pin($api::answer(client, version, request.decode()?)).await)
        };
        ($api:ident, as_is) => {
            Reply::new(to, &Box::pin($api::answer(client, version, request.decode()?)).await)
        };
        ($response:expr) => {
            Reply::new(to, &$response.with_throttle_time_ms(client.throttle_ms()))
        };
    }
    match request.head.key {
        ApiKey::AlterConfigs => reply!(alter_configs),
        ApiKey::ApiVersions => reply!(api_versions),
        ApiKey::CreatePartitions => reply!(create_partitions),
        ApiKey::CreateTopics => reply!(create_topics),
        ApiKey::DeleteRecords => reply!(delete_records),
        ApiKey::DeleteTopics => reply!(delete_topics),
        ApiKey::DescribeCluster => reply!(describe_cluster),
        ApiKey::DescribeConfigs => reply!(describe_configs, as_is),
        ApiKey::DescribeLogDirs => reply!(describe_log_dirs),
        ApiKey::DescribeQuorum => reply!(describe_quorum, as_is),
        ApiKey::DescribeTopicPartitions => reply!(describe_topic_partitions),
        ApiKey::ElectLeaders => reply!(elect_leaders),
        ApiKey::IncrementalAlterConfigs => reply!(incremental_alter_configs),
        ApiKey::InitProducerId => reply!(init_producer_id),
        ApiKey::ListConfigResources => reply!(list_config_resources),
        ApiKey::ListOffsets if request.is_upgraded => {
            Reply::new(to, &OffsetLists(Box::pin(list_offsets::answer(client, version, request.decode()?)).await))
        }
        ApiKey::ListOffsets => reply!(list_offsets),
        ApiKey::Metadata => reply!(Box::pin(metadata::answer(client, version, request.decode()?)).await?),
        ApiKey::OffsetForLeaderEpoch => reply!(offset_for_leader_epoch),
        ApiKey::AlterPartitionReassignments => reply!(alter_partition_reassignments),
        ApiKey::ListPartitionReassignments => reply!(list_partition_reassignments),
        ApiKey::AddRaftVoter => reply!(add_raft_voter),
        ApiKey::RemoveRaftVoter => reply!(remove_raft_voter),
        ApiKey::UnregisterBroker => reply!(unregister_broker),
        ApiKey::FindCoordinator => reply!(find_coordinator),
        ApiKey::Heartbeat => reply!(heartbeat),
        ApiKey::LeaveGroup => reply!(leave_group),
        ApiKey::OffsetCommit => reply!(offset_commit),
        ApiKey::OffsetFetch => reply!(offset_fetch),
        ApiKey::OffsetDelete => reply!(offset_delete),
        ApiKey::ListGroups => reply!(list_groups),
        ApiKey::DescribeGroups => reply!(describe_groups),
        ApiKey::DeleteGroups => reply!(delete_groups),
        ApiKey::ConsumerGroupDescribe => reply!(consumer_group_describe),
        ApiKey::ConsumerGroupHeartbeat => {
            reply!(Box::pin(consumer_group_heartbeat::answer(client, request)).await?)
        }
        ApiKey::AddOffsetsToTxn => reply!(add_offsets_to_txn),
        ApiKey::AddPartitionsToTxn => reply!(add_partitions_to_txn),
        ApiKey::DescribeProducers => reply!(describe_producers),
        ApiKey::DescribeTransactions => reply!(describe_transactions),
        ApiKey::EndTxn => reply!(end_txn),
        ApiKey::ListTransactions => reply!(list_transactions),
        ApiKey::TxnOffsetCommit => reply!(txn_offset_commit),
        ApiKey::WriteTxnMarkers => reply!(write_txn_markers, as_is),
        ApiKey::JoinGroup => reply!(Box::pin(join_group::answer(client, request)).await?),
        ApiKey::SyncGroup => reply!(Box::pin(sync_group::answer(client, request)).await?),
        ApiKey::DescribeAcls => reply!(describe_acls),
        ApiKey::CreateAcls => reply!(create_acls),
        ApiKey::DeleteAcls => reply!(delete_acls),
        ApiKey::DescribeClientQuotas => reply!(describe_client_quotas),
        ApiKey::AlterClientQuotas => reply!(alter_client_quotas),
        ApiKey::DescribeUserScramCredentials => reply!(describe_user_scram_credentials),
        ApiKey::AlterUserScramCredentials => reply!(alter_user_scram_credentials),
        ApiKey::SaslHandshake | ApiKey::SaslAuthenticate => login::out_of_place(to),
        key => Err(Hangup::NotServed(key)),
    }
}

/// A request that has no room to wait in keeps its own memory, which it may do only at the head of the queue.
async fn room_for_reply(budget: &Rc<Budget>, bytes: usize, has_room_to_wait: bool) -> Result<Grant, Hangup> {
    if !has_room_to_wait && budget.is_awaited() {
        return Err(Hangup::NoRoom);
    }
    Ok(budget.take(bytes).await)
}

fn deadline<R: Runtime>(timeout_ms: i32) -> Instant {
    R::now() + Duration::from_millis(timeout_ms.try_into().unwrap_or(0)).max(MIN_TIMEOUT)
}

fn text(text: impl Into<String>) -> StrBytes {
    StrBytes::from_string(text.into())
}

/// The error code and message of an answer.
fn verdict<T>(outcome: Result<T, Refusal>) -> (i16, Option<StrBytes>) {
    outcome.map_or_else(|refusal| (refusal.code, Some(text(refusal.message))), |_| (0, None))
}

fn check_count(changes: usize) -> Result<(), Refusal> {
    let refusal = || Refusal::new(PolicyViolation, format!("One request may make up to {MAX_CHANGES} changes."));
    (changes <= MAX_CHANGES).then_some(()).ok_or_else(refusal)
}

/// The epoch that a client thinks is current, unless it asks for no check.
fn claimed_epoch(epoch: i32) -> Option<i32> {
    (epoch != -1).then_some(epoch)
}

/// How often a request names each thing. Kafka refuses those that it names twice.
fn mentions<K: Ord>(keys: impl IntoIterator<Item = K>) -> BTreeMap<K, usize> {
    let mut counts = BTreeMap::new();
    keys.into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
    counts
}

/// Answers for each id in order, and only once: repeats would let a small request ask for an answer of any size.
async fn for_each_id<K: Clone + Ord, Q, A>(
    asked: impl Iterator<Item = (K, Q)>,
    answer: impl AsyncFn(K, Q) -> A,
) -> Vec<A> {
    let mut seen = BTreeSet::new();
    let answers = asked.filter(|(id, _)| seen.insert(id.clone())).map(|(id, question)| answer(id, question));
    stream::iter(answers).buffered(GROUPS_AT_ONCE).collect().await
}
