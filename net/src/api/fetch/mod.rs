//! Fetch, with long polls, sessions (KIP-227) and topic ids. Record bytes go from the cache to the socket uncopied.

mod reading;
mod session;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use quoll_core::access::Operation::{ClusterAction, Read};
use quoll_core::ids::NodeId;
use quoll_core::metadata::Node;
use quoll_io::runtime::Runtime;
use quoll_shards::{Fetched, Grant, Reader, TopicView, View};
use quoll_wire::ResponseError;
use quoll_wire::fetch::{Partition, Response, Topic};
use quoll_wire::messages::FetchRequest;
use quoll_wire::request::{Malformed, Request};
use quoll_wire::response::ReplyTo;

use self::reading::{read, record_bytes};
pub(super) use self::session::Sessions;
use self::session::{Key, Session};
use super::{Client, Hangup, Held, READ_COMMITTED, Reply, Subject, TINY_REPLY_BYTES};

const FIRST_VERSION_WITH_RACK: i16 = 11;
const FIRST_VERSION_WITH_IDS: i16 = 13;
const FIRST_VERSION_WITH_HINTS: i16 = 16;
/// A frame's length must fit 31 bits, whatever `fetch.max.bytes` says.
const MAX_RECORD_BYTES: usize = 1 << 30;

type Results = Vec<Result<Fetched, ResponseError>>;

/// A request without its partitions.
struct Terms {
    max_wait: Duration,
    min_bytes: i32,
    max_bytes: usize,
    reader: Reader,
    claims_to_be_replica: bool,
}

/// The future of the reply, which does not keep the frame.
pub(super) fn start<R: Runtime>(
    client: &Client<R>,
    request: Request,
    held: Held,
) -> Result<impl Future<Output = Result<Reply, Hangup>>, Malformed> {
    Ok(Box::pin(answer(client, request.head.reply_to(), request.decode()?, held)))
}

async fn answer<R: Runtime>(
    client: &Client<R>,
    to: ReplyTo,
    request: FetchRequest,
    held: Held,
) -> Result<Reply, Hangup> {
    let settings = client.shard.settings();
    let terms = Terms {
        max_wait: Duration::from_millis(request.max_wait_ms.try_into().unwrap_or(0)).min(settings.connections_max_idle),
        min_bytes: request.min_bytes,
        max_bytes: usize::try_from(request.max_bytes)
            .unwrap_or(0)
            .min(settings.fetch_max_bytes)
            .min(MAX_RECORD_BYTES)
            .min(client.max_fetch_bytes()),
        claims_to_be_replica: request.replica_id.0.max(request.replica_state.replica_id.0) >= 0,
        reader: Reader {
            reads_committed: request.isolation_level == READ_COMMITTED,
            may_use_follower: to.version >= FIRST_VERSION_WITH_RACK,
            nearer: nearer(client, &request.rack_id),
        },
    };
    let session = client.sessions.borrow_mut().resume(&client.shard, request, to.version >= FIRST_VERSION_WITH_IDS);
    let empty = |error_code, session_id| {
        let response =
            Response { error_code, session_id, throttle_time_ms: client.throttle_ms(), ..Response::default() };
        Ok(Reply { chunks: response.encode(to), ..Reply::default() })
    };
    let mut session = match session {
        Ok(session) if client.may_fetch_now() => session,
        // An empty answer can continue a session, and cannot begin one.
        Ok(session) if session.is_incremental() => {
            let id = session.id();
            client.sessions.borrow_mut().keep(session);
            return empty(0, id);
        }
        Ok(_) => return empty(0, 0),
        Err(error) => return empty(error.code(), 0),
    };
    let (results, memory) = read_or_wait(client, &mut session, &terms, held).await?;
    results.iter().flatten().for_each(|fetched| client.shard.count_fetched(fetched));

    let mut response =
        Response { session_id: session.id(), throttle_time_ms: client.throttle_ms(), ..Response::default() };
    let (view, uses_ids) = (client.shard.view(), session.uses_ids);
    session.report(results, |key, result| {
        let is_misdirected =
            matches!(result, Err(ResponseError::NotLeaderOrFollower | ResponseError::FencedLeaderEpoch));
        let mut partition = describe(key, result, &terms);
        if is_misdirected
            && to.version >= FIRST_VERSION_WITH_HINTS
            && let Some((leader, epoch)) = topic_of(client, &view, key, uses_ids, &terms)
                .ok()
                .and_then(|topic| client.leader_hint(topic, key.partition))
        {
            partition.current_leader = Some((leader.node_id, epoch));
            if !response.endpoints.contains(&leader) {
                response.endpoints.push(leader);
            }
        }
        match response.topics.last_mut() {
            Some(topic) if topic.id == key.id && topic.name == key.name => topic.partitions.push(partition),
            _ => response.topics.push(Topic { name: key.name.clone(), id: key.id, partitions: vec![partition] }),
        }
    });
    client.sessions.borrow_mut().keep(session);
    let reply = Reply { chunks: response.encode(to), ..Reply::default() };
    client.charge_for_fetched(reply.bytes());
    Ok(if reply.bytes() <= TINY_REPLY_BYTES { reply } else { reply.within(memory) })
}

async fn read_or_wait<R: Runtime>(
    client: &Client<R>,
    session: &mut Session,
    terms: &Terms,
    held: Held,
) -> Result<(Results, Grant), Hangup> {
    let deadline = R::now() + terms.max_wait;
    let waiting = client.shard.shares.room_to_wait(session.unleased_bytes());
    let _held = waiting.is_none().then_some(held);
    let acls_version = client.shard.view().access().map_or(0, |access| access.acls.version());
    session.begin_fetch(terms.min_bytes, &terms.reader, acls_version);
    let (results, memory) = read(client, session, terms, waiting.is_some()).await?;
    let has_enough = terms.min_bytes <= 0 || (record_bytes(&results) > 0 && session.watch.is_due());
    let may_wait = waiting.is_some() && !terms.max_wait.is_zero() && !session.is_empty();
    if has_enough || !may_wait || results.iter().any(Result::is_err) {
        return Ok((results, memory));
    }
    session.pass_over_quiet(results);
    drop(memory);
    R::before(deadline, session.watch.due()).await;
    read(client, session, terms, true).await
}

fn topic_of<'a, R: Runtime>(
    client: &Client<R>,
    view: &'a View,
    key: &Key,
    uses_ids: bool,
    terms: &Terms,
) -> Result<&'a Rc<TopicView>, ResponseError> {
    if terms.claims_to_be_replica {
        client.require(ClusterAction, Subject::Cluster).map_err(|_| ResponseError::TopicAuthorizationFailed)?;
        let found = if uses_ids { view.topic_with_id(key.id) } else { view.topic(&key.name) };
        // No replica fetches this way, so it reads no more than a consumer would.
        found.and_then(|it| {
            client.may(Read, Subject::Topic(&it.topic.name)).then_some(it).ok_or(ResponseError::NotLeaderOrFollower)
        })
    } else if uses_ids {
        client.topic_with_id(view, Read, key.id)
    } else {
        client.topic(view, Read, &key.name)
    }
}

/// The brokers in the consumer's rack, unless this is one.
fn nearer<R: Runtime>(client: &Client<R>, rack: &str) -> Option<Arc<[NodeId]>> {
    let (settings, view) = (client.shard.settings(), client.shard.view());
    let is_far = settings.prefers_near_replicas && !rack.is_empty() && settings.rack.as_deref() != Some(rack);
    let is_near = |node: &&Node| node.rack.as_deref() == Some(rack) && client.endpoint_of(node).is_some();
    is_far.then(|| view.nodes().filter(is_near).map(|node| node.id).collect())
}

fn describe(key: &Key, result: Result<Fetched, ResponseError>, terms: &Terms) -> Partition {
    let partition = Partition { index: key.partition, ..Partition::default() };
    match result {
        Ok(fetched) => Partition {
            high_watermark: fetched.high_watermark.0,
            last_stable_offset: fetched.last_stable.0,
            log_start_offset: fetched.log_start.0,
            aborted: (terms.reader.reads_committed && fetched.diverging.is_none()).then_some(fetched.aborted),
            diverging_epoch: fetched.diverging.map(|(epoch, end)| (epoch, end.0)),
            preferred_read_replica: fetched.nearer.map_or(-1, |node| node.0),
            records: fetched.batches,
            ..partition
        },
        Err(error) => {
            let is_unknown = matches!(
                error,
                ResponseError::UnknownTopicOrPartition
                    | ResponseError::UnknownTopicId
                    | ResponseError::TopicAuthorizationFailed
            );
            Partition { error_code: error.code(), aborted: is_unknown.then(Vec::new), ..partition }
        }
    }
}
