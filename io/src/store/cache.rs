//! Direct I/O bypasses the page cache, so a shard keeps its own: one for what was written, one for what was read.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::{Rc, Weak};

use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared, pending};
use hashlink::LinkedHashMap;
use quoll_core::ids::{LogIndex, ReplicaId};
use rustc_hash::FxBuildHasher;

use super::error::Result;
use super::log::State;
use crate::runtime::Runtime;

/// Decides how long entries stay in their log's tail after they have reached a segment: first in, first out.
pub(super) struct TailCache {
    limit_bytes: usize,
    bytes: Cell<usize>,
    extents: RefCell<VecDeque<CachedExtent>>,
}

struct CachedExtent {
    log: Weak<RefCell<State>>,
    last: LogIndex,
    bytes: usize,
}

impl TailCache {
    pub(super) fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, bytes: Cell::new(0), extents: RefCell::default() }
    }

    pub(super) fn keep(&self, log: &Rc<RefCell<State>>, last: LogIndex, bytes: usize) {
        let mut extents = self.extents.borrow_mut();
        extents.push_back(CachedExtent { log: Rc::downgrade(log), last, bytes });
        self.bytes.update(|total| total + bytes);
        while let Some(oldest) = extents.pop_front_if(|_| self.bytes.get() > self.limit_bytes) {
            self.bytes.update(|total| total - oldest.bytes);
            if let Some(log) = oldest.log.upgrade() {
                let mut log = log.borrow_mut();
                log.evict_through = log.evict_through.max(oldest.last);
                log.evict();
            }
        }
    }
}

/// Bytes of a segment. They never change, so nothing cached can go stale.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) replica: ReplicaId,
    pub(super) segment: u64,
    pub(super) range: Range<u64>,
}

pub(super) type Loading<T> = Shared<LocalBoxFuture<'static, Result<Rc<[T]>>>>;

/// Least recently used first out. Readers that want the same thing share one read.
pub(super) struct ReadCache<T> {
    limit_bytes: usize,
    bytes: Cell<usize>,
    by_last_use: RefCell<LinkedHashMap<Key, Cached<T>, FxBuildHasher>>,
}

struct Cached<T> {
    content: Loading<T>,
    bytes: usize,
}

impl<T: 'static> ReadCache<T> {
    pub(super) fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, bytes: Cell::new(0), by_last_use: RefCell::default() }
    }

    /// Runs `load` in a task of its own, unless the key is cached. A failure is not kept.
    pub(super) fn get<R: Runtime>(
        &self,
        key: Key,
        bytes: usize,
        load: impl Future<Output = Result<Vec<T>>> + 'static,
    ) -> Loading<T> {
        let mut cached = self.by_last_use.borrow_mut();
        if let Some(hit) = cached.to_back(&key).filter(|hit| !matches!(hit.content.peek(), Some(Err(_)))) {
            return hit.content.clone();
        }
        let (loaded, result) = oneshot::channel();
        R::spawn(async move { drop(loaded.send(load.await.map(Rc::from))) });
        // The task is dropped unfinished only when the shard ends.
        let content = async { if let Ok(result) = result.await { result } else { pending().await } };
        let content = content.boxed_local().shared();

        let replaced = cached.insert(key, Cached { content: content.clone(), bytes });
        self.bytes.update(|total| total + bytes - replaced.map_or(0, |replaced| replaced.bytes));
        while self.bytes.get() > self.limit_bytes && cached.len() > 1 {
            self.bytes.update(|total| total - cached.pop_front().map_or(0, |(_, oldest)| oldest.bytes));
        }
        content
    }
}
