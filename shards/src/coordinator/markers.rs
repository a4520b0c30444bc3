//! Takes a transaction's markers to the leaders of its partitions.

use std::future::ready;
use std::rc::Rc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use futures_util::{StreamExt, stream};
use quoll_core::ids::{GroupId, Offset, Term, TopicId};
use quoll_core::metadata::GroupName;
use quoll_core::producers::Marker;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{self, InvalidProducerEpoch, NotLeaderOrFollower};

use super::CATCH_UP_TIMEOUT;
use crate::calls::PARTITIONS_AT_ONCE;
use crate::cluster::Errand;
use crate::shard::Shard;
use crate::view::Target;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, BorshSerialize, BorshDeserialize)]
pub(crate) struct Marking {
    group: GroupId,
    marker: Marker,
    /// The leader's term and the decision's serial, by which a late copy is told from the next transaction's marker.
    /// An operator's marker has none.
    origin: Option<(Term, Offset)>,
}

impl<R: Runtime> Shard<R> {
    /// For an operator who ends a transaction in one of this node's partitions.
    pub async fn write_marker(self: &Rc<Self>, target: Target, marker: Marker) -> Result<(), ResponseError> {
        let marking = Marking { group: target.group, marker, origin: None };
        self.call(target.shard, async move |shard| shard.mark(marking).await).await
    }

    /// Returns once each partition has committed the marker, or is gone. It goes in rounds, so that those which cannot
    /// be reached do not keep it from the others.
    pub(super) async fn deliver_markers(
        self: &Rc<Self>,
        mut left: Vec<(TopicId, i32)>,
        marker: Marker,
        serial: Offset,
    ) {
        let placement =
            |(topic, index)| self.view().metadata.as_ref()?.placement(GroupName::Partition(topic, index)).cloned();
        let undelivered = async |partition| {
            let Some(placement) = placement(partition) else { return Some(partition) };
            let errand = |term| Errand::Mark(Marking { group: placement.group, marker, origin: Some((term, serial)) });
            // A later epoch can have written there only after this transaction had its marker.
            let sent = self.send_to_leader(&placement, errand).await;
            R::yield_if_needed().await;
            sent.is_err_and(|error| error != InvalidProducerEpoch).then_some(partition)
        };
        let mut pause = FIRST_PAUSE;
        loop {
            let round = stream::iter(left).map(undelivered).buffer_unordered(PARTITIONS_AT_ONCE);
            left = round.filter_map(ready).collect().await;
            // A topic that this node lacks may be new rather than deleted.
            if left.iter().any(|it| placement(*it).is_none()) && self.catch_up(R::now() + CATCH_UP_TIMEOUT).await {
                left.retain(|it| placement(*it).is_some());
            }
            if left.is_empty() {
                return;
            }
            R::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Runs on the partition's shard.
    pub(crate) async fn mark(self: &Rc<Self>, Marking { group, marker, origin }: Marking) -> Result<(), ResponseError> {
        let partition = self.partition(group).ok_or(NotLeaderOrFollower)?;
        // Groups must hear of a marker at its place among their own records, so not while they load.
        let coordinator = self.group_coordinators.borrow().get(&partition.name()).cloned();
        if let Some(coordinator) = &coordinator {
            coordinator.await_load().await?;
            coordinator.partition()?;
        }
        if partition.propose_marker(marker, origin)? {
            coordinator.map(|coordinator| coordinator.end_transaction(self, marker)).transpose()?;
        }
        partition.committed().await
    }
}
