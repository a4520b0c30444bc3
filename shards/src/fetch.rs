//! Reading many partitions for one Fetch.

use std::rc::Rc;
use std::sync::Arc;

use quoll_core::ids::NodeId;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError;

use crate::partition::{Fetched, Wanted};
use crate::shard::Shard;
use crate::view::Target;
use crate::watch::Mark;

/// What a consumer may see, and which replicas may serve it (KIP-392).
#[derive(Clone, Debug)]
pub struct Reader {
    pub reads_committed: bool,
    pub may_use_follower: bool,
    /// The brokers in its rack, if this one is not.
    pub nearer: Option<Arc<[NodeId]>>,
}

/// What a consumer wants of one partition, and where to tell it of more.
pub type Watched = (Wanted, Arc<Mark>);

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
    /// Reads the partitions in order. Their marks are told what they have now, and what they get from then on.
    ///
    /// Each shard reads up to `shard_bytes`, and up to `max_bytes` of it all are kept.
    pub async fn fetch(
        self: &Rc<Self>,
        wanted: Vec<(Result<Target, ResponseError>, Watched)>,
        reader: Reader,
        max_bytes: usize,
        shard_bytes: usize,
    ) -> Vec<Result<Fetched, ResponseError>> {
        let read = async move |shard: Rc<Self>, wanted: Vec<(_, (Wanted, _))>| {
            let mut room = Room { bytes: shard_bytes.min(max_bytes), is_empty: true };
            let mut results = Vec::with_capacity(wanted.len());
            for (group, (wanted, mark)) in wanted {
                let limit = Some(wanted.max_bytes.min(room.bytes)).filter(|limit| *limit > 0 || room.is_empty);
                let mut result = match shard.partition(group) {
                    Some(partition) => partition.read(&wanted, &reader, limit, &mark).await,
                    None => Err(ResponseError::NotLeaderOrFollower),
                };
                result.iter_mut().for_each(|fetched| room.fit(fetched, wanted.max_bytes));
                results.push(result);
                R::yield_if_needed().await;
            }
            results
        };
        let limits = Vec::from_iter(wanted.iter().map(|(_, (wanted, _))| wanted.max_bytes));
        let mut results = self.scatter(wanted, read).await;
        // Each shard kept the limits only among its own partitions.
        let mut room = Room { bytes: max_bytes, is_empty: true };
        for (result, limit) in results.iter_mut().zip(limits) {
            result.iter_mut().for_each(|fetched| room.fit(fetched, limit));
        }
        results
    }
}
