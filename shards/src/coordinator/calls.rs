//! Takes a request from its connection's shard to its group's coordinator.

use std::rc::Rc;

use quoll_core::groups::{Answer, Groups, Joiner, Progress, Ticket, Turn};
use quoll_core::ids::Producer;
use quoll_core::metadata::Refusal;
use quoll_core::producers::Permit;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{self, NotCoordinator};
use quoll_wire::messages::list_groups_response::ListedGroup;
use quoll_wire::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest};

use super::groups::{GroupCoordinator, GroupRole};
use crate::shard::Shard;

impl<R: Runtime> Shard<R> {
    /// Runs `work` where the group is. Its output comes back once all that it may have seen is committed.
    pub async fn coordinate<T: Send + 'static>(
        self: &Rc<Self>,
        group: &str,
        work: impl FnOnce(&mut Groups, &mut Turn<'_>) -> T + Send + 'static,
    ) -> Result<T, ResponseError> {
        self.coordinate_in(group, None, work).await
    }

    /// The same, perhaps with its records in a producer's transaction.
    pub async fn coordinate_in<T: Send + 'static>(
        self: &Rc<Self>,
        group: &str,
        transaction: Option<(Producer, Permit)>,
        work: impl FnOnce(&mut Groups, &mut Turn<'_>) -> T + Send + 'static,
    ) -> Result<T, ResponseError> {
        self.at_coordinator(group, async move |shard, coordinator: Rc<GroupCoordinator<R>>| {
            transaction.map(|(producer, permit)| coordinator.partition()?.admit(producer, permit)).transpose()?;
            let (output, has_written) = coordinator.step_in(&shard, transaction, work)?;
            coordinator.vouch(has_written).await.map(|()| output)
        })
        .await
    }

    /// The same for a request that may have to wait for other members.
    pub async fn coordinate_later(
        self: &Rc<Self>,
        group: &str,
        work: impl FnOnce(&mut Groups, &mut Turn<'_>, Ticket) + Send + 'static,
    ) -> Result<Answer, ResponseError> {
        self.at_coordinator(group, async |shard, coordinator: Rc<GroupCoordinator<R>>| {
            let (ticket, answer) = coordinator.park()?;
            coordinator.step(&shard, move |groups, turn| work(groups, turn, ticket))?;
            let answer = answer.await.map_err(|_| NotCoordinator)?;
            coordinator.vouch(false).await.map(|()| answer)
        })
        .await
    }

    /// An accepted heartbeat changes nothing for its member, so it is answered at once and lets the partition sleep.
    pub async fn heartbeat(self: &Rc<Self>, request: HeartbeatRequest) -> Result<(), ResponseError> {
        self.at_coordinator(&request.group_id.clone(), async move |shard, coordinator: Rc<GroupCoordinator<R>>| {
            let (outcome, has_written) = coordinator.step(&shard, |groups, turn| groups.heartbeat(turn, &request))?;
            if outcome.is_err() {
                coordinator.vouch(has_written).await?;
            }
            outcome
        })
        .await
    }

    /// The same goes for one that tells its member nothing new.
    pub async fn consumer_heartbeat(
        self: &Rc<Self>,
        request: ConsumerGroupHeartbeatRequest,
        joiner: Joiner,
    ) -> Result<Result<ConsumerGroupHeartbeatResponse, Refusal>, ResponseError> {
        self.at_coordinator(&request.group_id.clone(), async move |shard, coordinator: Rc<GroupCoordinator<R>>| {
            let (outcome, has_written) =
                coordinator.step(&shard, |groups, turn| groups.consumer_heartbeat(turn, &request, &joiner))?;
            let is_quiet =
                outcome.as_ref().is_ok_and(|it| it.member_epoch == request.member_epoch && it.assignment.is_none());
            if has_written || !is_quiet {
                coordinator.vouch(has_written).await?;
            }
            Ok(outcome)
        })
        .await
    }

    /// The groups that this node coordinates.
    pub async fn list_groups(self: &Rc<Self>) -> Result<Vec<ListedGroup>, ResponseError> {
        self.list_all(|role: &GroupRole| Ok(role.groups.list())).await
    }

    /// Of the groups that this shard has loaded. It waits for nothing, so an offset may yet be undone.
    pub(crate) async fn progress_of_groups(&self) -> Vec<Progress> {
        let Some(metadata) = self.view().metadata.clone() else { return Vec::new() };
        let (coordinators, mut all) = (Vec::from_iter(self.group_coordinators.borrow().values().cloned()), Vec::new());
        for coordinator in coordinators {
            let next = |last: Option<&Progress>| {
                coordinator.loaded.borrow().as_ref()?.state.groups.progress_after(last, &metadata)
            };
            let first = all.len();
            while let Some(progress) = next(all[first..].last()) {
                all.push(progress);
                R::yield_if_needed().await;
            }
        }
        all
    }
}
