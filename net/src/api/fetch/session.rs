//! Fetch sessions, which let a consumer name, and the broker read, only the partitions that have changed.
//!
//! A session belongs to its connection, so no other shard ever needs it. Clients start a new one when they reconnect.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use indexmap::IndexMap;
use quoll_core::ids::{Offset, TopicId};
use quoll_io::runtime::Runtime;
use quoll_shards::{Fetched, Grant, Mark, Reader, Shard, Wanted, Watch, Watched};
use quoll_wire::ResponseError;
use quoll_wire::messages::FetchRequest;
use quoll_wire::protocol::StrBytes;

use super::Results;
use crate::api::text;

const NO_SESSION: i32 = -1;
const NEW_SESSION: i32 = 0;
const MAX_PER_CONNECTION: usize = 4;
const BYTES_PER_PARTITION: usize = 256;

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
    /// The lowest is read first.
    rank: u64,
    mark: Arc<Mark>,
}

/// The partitions of one consumer.
#[derive(Default)]
pub(super) struct Session {
    pub(super) uses_ids: bool,
    pub(super) watch: Arc<Watch>,
    partitions: IndexMap<Key, Followed>,
    /// The places in `partitions` that have to be read. The others are quiet.
    unread: Vec<usize>,
    next_rank: u64,
    memory_bytes: usize,
    /// Of the last fetch.
    outlook: Outlook,
    /// `None` if it lasts for one request only.
    lease: Option<Lease>,
}

/// When this changes, quiet partitions may have another answer too.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Outlook {
    reads_committed: bool,
    has_nearer_replica: bool,
    acls_version: u64,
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
            let mut session = Session { uses_ids, ..Session::default() };
            session.update(&request);
            if request.session_epoch == NEW_SESSION {
                session.lease = Lease::new(shard, session.memory_bytes);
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
                session.forget(&Key { name: topic.topic.0.clone(), id: topic.topic_id, partition });
            }
        }
        let bytes = session.memory_bytes;
        if session.partitions.is_empty() {
            session.lease = None;
        } else if let Some(lease) = &mut session.lease {
            lease.next_epoch = lease.next_epoch.checked_add(1).unwrap_or(1);
            // The client then starts afresh, and does without a session if there is still no room.
            lease.memory.try_resize(bytes).then_some(()).ok_or(ResponseError::FetchSessionIdNotFound)?;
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
            memory: shard.shares.sessions.try_take(bytes)?,
            _slot: shard.shares.session_slots.try_take(1)?,
        })
    }
}

impl Session {
    /// Zero if there is none to resume.
    pub(super) fn id(&self) -> i32 {
        self.lease.as_ref().map_or(0, |lease| lease.id)
    }

    pub(super) fn is_incremental(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.next_epoch > 1)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    /// The memory that no lease accounts for.
    pub(super) fn unleased_bytes(&self) -> usize {
        if self.lease.is_some() { 0 } else { self.memory_bytes }
    }

    pub(super) fn begin_fetch(&mut self, min_bytes: i32, reader: &Reader, acls_version: u64) {
        self.watch.expect(min_bytes, reader.reads_committed);
        let outlook = Outlook {
            reads_committed: reader.reads_committed,
            has_nearer_replica: reader.nearer.is_some(),
            acls_version,
        };
        if mem::replace(&mut self.outlook, outlook) != outlook {
            self.unread = Vec::from_iter(0..self.partitions.len());
        }
    }

    /// What to read now. Its results go to [`Self::pass_over_quiet`] or [`Self::report`].
    pub(super) fn wanted(&mut self) -> impl Iterator<Item = (&Key, Watched)> {
        self.unread.extend(self.watch.take_changed());
        self.unread.retain(|place| *place < self.partitions.len());
        self.unread.sort_by_cached_key(|place| self.partitions[*place].rank);
        self.unread.dedup();
        let partitions = self.unread.iter().filter_map(|place| self.partitions.get_index(*place));
        partitions.map(|(key, followed)| (key, (followed.wanted, followed.mark.clone())))
    }

    /// For results that the client will not get.
    pub(super) fn pass_over_quiet(&mut self, results: Results) {
        let mut results = results.into_iter();
        self.unread.retain(|place| {
            let quiet = results.next().and_then(Result::ok).filter(|fetched| fetched.is_quiet);
            quiet.is_none_or(|fetched| self.partitions[*place].told != Some(bounds(&fetched)))
        });
    }

    /// Passes on the results that are news to the client.
    pub(super) fn report(&mut self, results: Results, mut tell: impl FnMut(&Key, Result<Fetched, ResponseError>)) {
        let is_incremental = self.is_incremental();
        for (place, result) in mem::take(&mut self.unread).into_iter().zip(results) {
            let (key, followed) = self.partitions.get_index_mut(place).expect("it was just read");
            let plain = result.as_ref().ok().filter(|fetched| fetched.diverging.is_none() && fetched.nearer.is_none());
            let (bounds, has_records) = (plain.map(bounds), plain.is_some_and(|fetched| !fetched.batches.is_empty()));
            if !plain.is_some_and(|fetched| fetched.is_quiet) {
                self.unread.push(place);
            }
            if has_records && is_incremental {
                // So that each gets its turn when not all fit.
                self.next_rank += 1;
                followed.rank = self.next_rank;
            }
            if has_records || bounds.is_none() || bounds != followed.told {
                followed.told = bounds;
                tell(key, result);
            }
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
                let (bytes, entry) = (key.memory_bytes(), self.partitions.entry(key));
                let place = entry.index();
                self.unread.push(place);
                entry.and_modify(|followed| followed.wanted = wanted).or_insert_with(|| {
                    self.memory_bytes += bytes;
                    self.next_rank += 1;
                    Followed { wanted, told: None, rank: self.next_rank, mark: Mark::new(&self.watch, place) }
                });
            }
        }
    }

    fn forget(&mut self, key: &Key) {
        let Some((place, ..)) = self.partitions.swap_remove_full(key) else { return };
        self.memory_bytes -= key.memory_bytes();
        if let Some((_, moved)) = self.partitions.get_index(place) {
            moved.mark.move_to(place);
            self.unread.push(place);
        }
    }
}

impl Key {
    fn memory_bytes(&self) -> usize {
        BYTES_PER_PARTITION + self.name.len()
    }
}

fn bounds(fetched: &Fetched) -> [Offset; 3] {
    [fetched.log_start, fetched.last_stable, fetched.high_watermark]
}
