//! Takes a transaction's markers to the leaders of its partitions.

use std::rc::Rc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::ids::{GroupId, Offset, Term, TopicId};
use quoll_core::metadata::GroupName;
use quoll_core::producers::Marker;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{self, InvalidProducerEpoch, NotLeaderOrFollower};

use super::CATCH_UP_TIMEOUT;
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

    /// Returns once the marker is committed, or its topic is gone.
    pub(super) async fn deliver_marker(
        self: &Rc<Self>,
        (topic, index): (TopicId, i32),
        marker: Marker,
        serial: Offset,
    ) {
        let placement = || self.view().metadata.as_ref()?.placement(GroupName::Partition(topic, index)).cloned();
        let mut pause = FIRST_PAUSE;
        loop {
            if let Some(placement) = placement() {
                let errand =
                    |term| Errand::Mark(Marking { group: placement.group, marker, origin: Some((term, serial)) });
                // A later epoch can have written there only after this transaction had its marker.
                if let Ok(_) | Err(InvalidProducerEpoch) = self.send_to_leader(&placement, errand).await {
                    return;
                }
            } else if self.catch_up(R::now() + CATCH_UP_TIMEOUT).await && placement().is_none() {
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
