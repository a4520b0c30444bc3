//! Reading many partitions for one Fetch, and waiting for more.

use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::task::Poll;

use futures_util::task::AtomicWaker;
use quoll_core::ids::NodeId;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError;

use crate::partition::{Fetched, Wanted};
use crate::shard::Shard;
use crate::view::Target;

/// What a consumer may see, and which replicas may serve it (KIP-392).
#[derive(Clone, Debug)]
pub struct Reader {
    pub reads_committed: bool,
    pub may_use_follower: bool,
    /// The brokers in its rack, if this one is not.
    pub nearer: Option<Arc<[NodeId]>>,
}

/// A parked fetch. Its partitions, on whatever shards, count their new bytes off it.
pub struct Watch {
    pub(crate) reads_committed: bool,
    missing_bytes: AtomicI64,
    waiter: AtomicWaker,
}

impl Watch {
    pub fn new(min_bytes: i32, reads_committed: bool) -> Arc<Self> {
        Arc::new(Self { reads_committed, missing_bytes: AtomicI64::new(min_bytes.into()), waiter: AtomicWaker::new() })
    }

    /// Whether enough has arrived, or something has happened that the client must hear of.
    pub fn is_due(&self) -> bool {
        self.missing_bytes.load(Ordering::Acquire) <= 0
    }

    pub async fn due(&self) {
        poll_fn(|context| {
            self.waiter.register(context.waker());
            if self.is_due() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    pub(crate) fn count(&self, bytes: usize) {
        let bytes = bytes.min(i32::MAX as usize) as i64;
        if bytes > 0 && self.missing_bytes.fetch_sub(bytes, Ordering::AcqRel) <= bytes {
            self.waiter.wake();
        }
    }

    pub(crate) fn end(&self) {
        self.count(usize::MAX);
    }
}

/// Kafka's limits: whole batches while they fit, and the very first one even if it does not.
struct Room {
    bytes: usize,
    is_empty: bool,
}

impl Room {
    fn fit(&mut self, fetched: &mut Fetched, partition_max_bytes: usize) {
        let (limit, mut taken) = (self.bytes.min(partition_max_bytes), 0);
        let fitting = fetched.batches.iter().take_while(|batch| {
            let fits = taken + batch.len() <= limit || (self.is_empty && taken == 0);
            taken += if fits { batch.len() } else { 0 };
            fits
        });
        fetched.batches.truncate(fitting.count());
        self.bytes = self.bytes.saturating_sub(taken);
        self.is_empty &= taken == 0;
    }
}

impl<R: Runtime> Shard<R> {
    /// Reads the partitions in order. `watch` is told what they have now, and what they get from then on.
    pub async fn fetch(
        self: &Rc<Self>,
        wanted: &[(Result<Target, ResponseError>, Wanted)],
        reader: Reader,
        max_bytes: usize,
        watch: Option<Arc<Watch>>,
    ) -> Vec<Result<Fetched, ResponseError>> {
        let read = async move |shard: Rc<Self>, wanted: Vec<(_, Wanted)>| {
            let mut room = Room { bytes: max_bytes, is_empty: true };
            let mut results = Vec::with_capacity(wanted.len());
            for (group, wanted) in wanted {
                let limit = Some(wanted.max_bytes.min(room.bytes)).filter(|limit| *limit > 0 || room.is_empty);
                let mut result = match shard.partition(group) {
                    Some(partition) => partition.read(&wanted, &reader, limit, watch.as_ref()).await,
                    None => Err(ResponseError::NotLeaderOrFollower),
                };
                result.iter_mut().for_each(|fetched| room.fit(fetched, wanted.max_bytes));
                results.push(result);
                R::yield_if_needed().await;
            }
            results
        };
        let mut results = self.scatter(wanted.to_vec(), read).await;
        // Each shard kept the limits only among its own partitions.
        let mut room = Room { bytes: max_bytes, is_empty: true };
        for (result, (_, wanted)) in results.iter_mut().zip(wanted) {
            result.iter_mut().for_each(|fetched| room.fit(fetched, wanted.max_bytes));
        }
        results
    }
}
