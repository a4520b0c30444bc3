//! Takes a request from its connection's shard to its group's coordinator.

use std::rc::Rc;

use futures_channel::oneshot;
use futures_util::future::try_join_all;
use quoll_core::groups::{Answer, Groups, Joiner, OFFSETS_TOPIC, Ticket, Turn, partition_of};
use quoll_core::metadata::{GroupName, Refusal};
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{self, NotCoordinator};
use quoll_wire::messages::list_groups_response::ListedGroup;
use quoll_wire::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest};

use super::Coordinator;
use crate::shard::Shard;

impl<R: Runtime> Shard<R> {
    /// Runs `work` where the group is. Its output comes back once all that it may have seen is committed.
    pub async fn coordinate<T: Send + 'static>(
        self: &Rc<Self>,
        group: &str,
        work: impl FnOnce(&mut Groups, &mut Turn<'_>) -> T + Send + 'static,
    ) -> Result<T, ResponseError> {
        self.at_coordinator(group, async |shard, coordinator| coordinator.ask(&shard, work).await).await
    }

    /// The same for a request that may have to wait for other members.
    pub async fn coordinate_later(
        self: &Rc<Self>,
        group: &str,
        work: impl FnOnce(&mut Groups, &mut Turn<'_>, Ticket) + Send + 'static,
    ) -> Result<Answer, ResponseError> {
        self.at_coordinator(group, async |shard, coordinator| {
            coordinator.last_ticket.update(|last| last + 1);
            let (ticket, (parked, answer)) = (Ticket(coordinator.last_ticket.get()), oneshot::channel());
            coordinator.loaded.borrow_mut().as_mut().ok_or(NotCoordinator)?.parked.insert(ticket, parked);
            coordinator.step(&shard, move |groups, turn| work(groups, turn, ticket))?;
            let answer = answer.await.map_err(|_| NotCoordinator)?;
            coordinator.vouch(false).await.map(|()| answer)
        })
        .await
    }

    /// An accepted heartbeat changes nothing for its member, so it is answered at once and lets the partition sleep.
    pub async fn heartbeat(self: &Rc<Self>, request: HeartbeatRequest) -> Result<(), ResponseError> {
        self.at_coordinator(&request.group_id.clone(), async move |shard, coordinator| {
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
        self.at_coordinator(&request.group_id.clone(), async move |shard, coordinator| {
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
        let list = async |shard: Rc<Self>| {
            let coordinators: Vec<_> = shard.coordinators.borrow().values().cloned().collect();
            let list = async |coordinator: Rc<Coordinator<R>>| {
                coordinator.await_load().await?;
                // One that has just lost its groups leaves them to the next.
                Ok(coordinator.ask(&shard, |groups, _| groups.list()).await.unwrap_or_default())
            };
            try_join_all(coordinators.into_iter().map(list)).await
        };
        let lists = try_join_all((0..self.shard_count()).map(|shard| self.call(shard, list))).await?;
        Ok(lists.into_iter().flatten().flatten().collect())
    }

    async fn at_coordinator<T: Send + 'static, F: Future<Output = Result<T, ResponseError>> + 'static>(
        self: &Rc<Self>,
        group: &str,
        work: impl FnOnce(Rc<Self>, Rc<Coordinator<R>>) -> F + Send + 'static,
    ) -> Result<T, ResponseError> {
        let locate = || {
            let topic = self.view().topic(OFFSETS_TOPIC)?.clone();
            let index = partition_of(group, topic.topic.partitions.len()) as i32;
            topic.target(index).map(|target| (target.shard, GroupName::Partition(topic.topic.id, index)))
        };
        let (owner, name) = locate().map_err(|_| NotCoordinator)?;
        let call = async move |shard: Rc<Self>| {
            let coordinator = shard.coordinators.borrow().get(&name).cloned().ok_or(NotCoordinator)?;
            coordinator.await_load().await?;
            work(shard, coordinator).await
        };
        self.call(owner, call).await
    }
}

impl<R: Runtime> Coordinator<R> {
    async fn ask<T>(
        &self,
        shard: &Rc<Shard<R>>,
        work: impl FnOnce(&mut Groups, &mut Turn<'_>) -> T,
    ) -> Result<T, ResponseError> {
        let (output, has_written) = self.step(shard, work)?;
        self.vouch(has_written).await.map(|()| output)
    }
}
