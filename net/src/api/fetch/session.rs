//! Fetch sessions, which let a consumer name only the partitions that have changed.
//!
//! A session belongs to its connection, so no other shard ever needs it. Clients start a new one when they reconnect.

use std::collections::VecDeque;

use hashlink::LinkedHashMap;
use quoll_core::ids::{Offset, TopicId};
use quoll_io::runtime::Runtime;
use quoll_shards::{Fetched, Grant, Shard, Wanted};
use quoll_wire::ResponseError;
use quoll_wire::messages::FetchRequest;
use quoll_wire::protocol::StrBytes;

use super::Results;
use crate::api::text;

const NO_SESSION: i32 = -1;
const NEW_SESSION: i32 = 0;
const MAX_PER_CONNECTION: usize = 4;
const BYTES_PER_PARTITION: usize = 192;

/// Has a name or an id, as the request's version does.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) name: StrBytes,
    pub(super) id: TopicId,
    pub(super) partition: i32,
}

struct Followed {
    wanted: Wanted,
    /// The log start, last stable offset and high watermark that the client was last told.
    told: Option<[Offset; 3]>,
}

/// The partitions of one fetch, in the order in which they are read.
pub(super) struct Session {
    pub(super) uses_ids: bool,
    partitions: LinkedHashMap<Key, Followed>,
    /// `None` if it lasts for one request only.
    lease: Option<Lease>,
}

struct Lease {
    id: i32,
    next_epoch: i32,
    memory: Grant,
    _slot: Grant,
}

/// The one used longest ago comes first.
#[derive(Default)]
pub(crate) struct Sessions(VecDeque<Session>);

impl Sessions {
    /// Takes the request's session out, or starts one, with the request's changes made.
    pub(super) fn resume<R: Runtime>(
        &mut self,
        shard: &Shard<R>,
        request: FetchRequest,
        uses_ids: bool,
    ) -> Result<Session, ResponseError> {
        let position = self.0.iter().position(|session| session.id() == request.session_id);
        if matches!(request.session_epoch, NO_SESSION | NEW_SESSION) {
            position.and_then(|position| self.0.remove(position));
            let mut session = Session { uses_ids, partitions: LinkedHashMap::new(), lease: None };
            session.update(&request);
            if request.session_epoch == NEW_SESSION {
                session.lease = Lease::new(shard, session.memory_bytes());
            }
            return Ok(session);
        }

        let position = position.ok_or(ResponseError::FetchSessionIdNotFound)?;
        if self.0[position].lease.as_ref().is_none_or(|lease| lease.next_epoch != request.session_epoch) {
            return Err(ResponseError::InvalidFetchSessionEpoch);
        } else if self.0[position].uses_ids != uses_ids {
            return Err(ResponseError::FetchSessionTopicIdError);
        }
        let mut session = self.0.remove(position).expect("it was just found");
        session.update(&request);
        for topic in request.forgotten_topics_data {
            for partition in topic.partitions {
                session.partitions.remove(&Key { name: topic.topic.0.clone(), id: topic.topic_id, partition });
            }
        }
        let bytes = session.memory_bytes();
        if session.partitions.is_empty() {
            session.lease = None;
        } else if let Some(lease) = &mut session.lease {
            lease.next_epoch = lease.next_epoch.checked_add(1).unwrap_or(1);
            // The client then starts afresh, and does without a session if there is still no room.
            shard
                .sessions
                .try_take(bytes.saturating_sub(lease.memory.amount()))
                .ok_or(ResponseError::FetchSessionIdNotFound)?;
            lease.memory.resize(bytes);
        }
        Ok(session)
    }

    pub(super) fn keep(&mut self, session: Session) {
        if session.lease.is_some() {
            self.0.push_back(session);
        }
        if self.0.len() > MAX_PER_CONNECTION {
            self.0.pop_front();
        }
    }
}

impl Lease {
    fn new<R: Runtime>(shard: &Shard<R>, bytes: usize) -> Option<Self> {
        let id = (R::random() % i32::MAX as u64) as i32 + 1;
        Some(Self {
            id,
            next_epoch: 1,
            memory: shard.sessions.try_take(bytes)?,
            _slot: shard.session_slots.try_take(1)?,
        })
    }
}

impl Session {
    /// Zero if there is none to resume.
    pub(super) fn id(&self) -> i32 {
        self.lease.as_ref().map_or(0, |lease| lease.id)
    }

    /// The memory that no lease accounts for.
    pub(super) fn unleased_bytes(&self) -> usize {
        if self.lease.is_some() { 0 } else { self.memory_bytes() }
    }

    pub(super) fn wanted(&self) -> impl Iterator<Item = (&Key, Wanted)> {
        self.partitions.iter().map(|(key, followed)| (key, followed.wanted))
    }

    /// Passes on the results that are news to the client.
    pub(super) fn report(&mut self, results: Results, mut tell: impl FnMut(&Key, Result<Fetched, ResponseError>)) {
        let is_incremental = self.lease.as_ref().is_some_and(|lease| lease.next_epoch > 1);
        let mut served = Vec::new();
        for ((key, followed), result) in self.partitions.iter_mut().zip(results) {
            let plain = result.as_ref().ok().filter(|fetched| fetched.diverging.is_none() && fetched.nearer.is_none());
            let bounds = plain.map(|fetched| [fetched.log_start, fetched.last_stable, fetched.high_watermark]);
            let has_records = plain.is_some_and(|fetched| !fetched.batches.is_empty());
            if has_records || bounds.is_none() || bounds != followed.told {
                followed.told = bounds;
                tell(key, result);
            }
            served.extend((has_records && is_incremental).then(|| key.clone()));
        }
        // So that each gets its turn when not all fit.
        for key in served {
            self.partitions.to_back(&key);
        }
    }

    fn update(&mut self, request: &FetchRequest) {
        for topic in &request.topics {
            // A copy, since the original pins its frame.
            let name = text(&**topic.topic);
            for asked in &topic.partitions {
                let wanted = Wanted {
                    offset: Offset(asked.fetch_offset),
                    max_bytes: asked.partition_max_bytes.try_into().unwrap_or(0),
                    current_leader_epoch: Some(asked.current_leader_epoch).filter(|epoch| *epoch >= 0),
                    last_fetched_epoch: Some(asked.last_fetched_epoch).filter(|epoch| *epoch >= 0),
                };
                let key = Key { name: name.clone(), id: topic.topic_id, partition: asked.partition };
                match self.partitions.get_mut(&key) {
                    Some(followed) => followed.wanted = wanted,
                    None => drop(self.partitions.insert(key, Followed { wanted, told: None })),
                }
            }
        }
    }

    fn memory_bytes(&self) -> usize {
        self.partitions.keys().map(|key| BYTES_PER_PARTITION + key.name.len()).sum()
    }
}
