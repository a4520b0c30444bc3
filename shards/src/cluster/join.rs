//! From a recovered folder to a node that answers clients.

use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{Either, join, select};
use quoll_core::ids::GroupId;
use quoll_core::metadata::{Change, GroupName, Member, Metadata, Outcome};
use quoll_io::runtime::Runtime;
use quoll_io::store::Folders;
use quoll_io::until;
use quoll_wire::ResponseError;

use super::Entrance;
use super::seeds::Seeds;
use crate::controller::Controller;
use crate::shard::Shard;
use crate::start::StartError;

/// After this, a node that has been here before serves from the metadata that it has, without the controller.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(3);
const CHECK_MEMBERSHIP_EVERY: Duration = Duration::from_secs(5);
const REGISTER_TIMEOUT: Duration = Duration::from_secs(10);
/// The other seeds of a new cluster are only a moment behind, and the first topic should find them there.
const OTHER_SEEDS_TIMEOUT: Duration = Duration::from_secs(2);
const LONE_ELECTIONS_TIMEOUT: Duration = Duration::from_secs(5);
/// In a cluster, some partitions may be on nodes that are down.
const ELECTIONS_TIMEOUT: Duration = Duration::from_millis(500);

impl<R: Runtime> Shard<R> {
    /// Runs on shard 0. Joins the cluster, and gets a new replica of the controller whenever this one is of no use.
    pub(crate) async fn take_part(self: &Rc<Self>, folder: &mut Folders<R>) -> Result<Infallible, StartError> {
        let founded = self.join(folder).await?;
        self.forget_missing_folders(folder).await?;
        loop {
            let controller = self.controller().expect("a node that has joined has a replica of the controller");
            select(pin!(controller.doubted()), pin!(self.until_left_out())).await;
            self.register(&founded, false).await?;
        }
    }

    /// Returns the metadata that the cluster began with.
    async fn join(self: &Rc<Self>, folder: &mut Folders<R>) -> Result<Metadata, StartError> {
        let mut seeds = Seeds::new(self);
        let founding = match folder.founding() {
            Some(founding) => founding.clone(),
            None => seeds.find_cluster().await?,
        };
        self.check_feature_level(founding.feature_level)?;
        if folder.founding().is_none() {
            folder.join(founding.clone()).await?;
        }
        let founded = Metadata::founded(self.common.founding.get_or_init(|| founding));
        // Such a replica is not started, since it could show older metadata than this node has acted on.
        let stored = self.newest_log_of(GroupId::CONTROLLER);
        let is_in_doubt = stored.map_or(self.store.may_lack_logs(), |log| log.doubt().is_some());
        let is_only_founder = founded.controller.voters.iter().all(|seed| seed.node == self.common.node.id);
        if is_in_doubt && is_only_founder && self.settings().seeds.len() <= 1 {
            return Err(StartError::Refused(format!(
                "the controller's log is damaged, and no other node has a vote in it; \
                 `quoll inspect salvage {}` says what it would take to go on",
                Vec::from_iter(folder.roots().map(|root| format!("{root:?}"))).join(" ")
            )));
        }
        if let Some(me) = self.controller_replica(&founded).filter(|_| !is_in_doubt) {
            Controller::start(self, founded.clone(), me)?;
        }
        self.call_all(async |shard: Rc<Self>| {
            let seeds = shard.settings().seeds.iter();
            seeds.for_each(|seed| {
                seed.node
                    .into_iter()
                    .for_each(|node| shard.learn_address(node, &Entrance::of_seed(seed, shard.settings())))
            });
        })
        .await;

        let mut register = pin!(async {
            let mut seeds = Seeds::new(self);
            select(pin!(self.register(&founded, is_in_doubt)), pin!(async { Err(seeds.until_refused().await) }))
                .await
                .factor_first()
                .0
        });
        match select(register.as_mut(), pin!(self.until_known_without_controller())).await {
            Either::Left((outcome, _)) => outcome?,
            Either::Right(_) => return join(register, self.become_ready()).await.0.map(|()| founded.clone()),
        }
        let has_all =
            |metadata: &Metadata| metadata.controller.voters.iter().all(|seed| metadata.nodes.contains_key(&seed.node));
        let has_all_seeds = until(&self.view_changed, || self.view().metadata.as_deref().is_some_and(has_all));
        R::before(R::now() + OTHER_SEEDS_TIMEOUT, has_all_seeds).await;
        self.become_ready().await;
        self.tell_of_vote();
        Ok(founded.clone())
    }

    /// An operator may think that listing a controller gives it a vote, and that the cluster can outlive more than it can.
    fn tell_of_vote(&self) {
        let (view, me) = (self.view(), &self.common.node);
        let voters = view.metadata.iter().flat_map(|metadata| &metadata.controller.voters);
        let voters = Vec::from_iter(voters.map(|voter| voter.node.0));
        if me.is_controller && !voters.contains(&me.id.0) {
            tracing::warn!(
                "this controller has no vote, as the voters are {voters:?}; `quoll cluster voters --add {}` gives it one",
                me.id
            );
        }
    }

    /// A node that was removed while it was cut off would otherwise serve old metadata for good.
    async fn until_left_out(&self) {
        let is_left_out = || {
            let has_leader = self.leadership(GroupId::CONTROLLER).is_some_and(|known| known.leader.is_some());
            let is_unheard = has_leader && self.controller().is_some_and(|replica| !replica.has_leader());
            is_unheard || self.view().node(self.common.node.id).is_none()
        };
        let mut was_left_out = false;
        while !(std::mem::replace(&mut was_left_out, is_left_out()) && was_left_out) {
            R::sleep(CHECK_MEMBERSHIP_EVERY).await;
        }
    }

    pub(crate) fn check_feature_level(&self, level: u16) -> Result<(), StartError> {
        let known = self.common.node.max_feature_level;
        let reason =
            || format!("the cluster has feature level {level}, and this release knows {known}; run a newer Quoll");
        if level <= known { Ok(()) } else { Err(StartError::Refused(reason())) }
    }

    /// The one that this folder holds, or is to found.
    fn controller_replica(&self, founded: &Metadata) -> Option<Member> {
        let (node, folder) = (self.common.node.id, self.common.node.folder);
        let stored = self.newest_log_of(GroupId::CONTROLLER);
        let stored = stored.map(|log| Member { replica: log.holder(), node, folder, slot: log.descriptor().slot });
        stored.or(founded.controller.member_in(folder).copied())
    }

    /// Returns once this node has all the metadata up to its registration.
    async fn register(self: &Rc<Self>, founded: &Metadata, mut is_in_doubt: bool) -> Result<(), StartError> {
        let is_doubted = |me| self.controller().is_some_and(|running| running.me() == me && running.is_in_doubt());
        loop {
            let register = [Change::Register(self.common.node.clone())];
            let Some((mut outcomes, index)) = self.ask_controller(&register, R::now() + REGISTER_TIMEOUT).await else {
                self.complain("waiting for a majority of the controllers");
                continue;
            };
            match outcomes.pop() {
                Some(Ok(Outcome::Registered(me))) if is_in_doubt || is_doubted(me) => {
                    let renew = [Change::Renew(GroupName::Controller, me)];
                    is_in_doubt &= self.ask_controller(&renew, R::now() + REGISTER_TIMEOUT).await.is_none();
                }
                Some(Ok(Outcome::Registered(me))) => {
                    let running = self.controller().filter(|controller| controller.me() == me);
                    let controller = running.map_or_else(|| Controller::start(self, founded.clone(), me), Ok)?;
                    // If it does not come, this folder's replica may have been replaced again meanwhile.
                    let (published, doubted) = (pin!(controller.published(index)), pin!(controller.doubted()));
                    if let Some(Either::Left(_)) =
                        R::before(R::now() + REGISTER_TIMEOUT, select(published, doubted)).await
                    {
                        self.is_registered.set(true);
                        return Ok(());
                    }
                }
                // The seeds tell a twin from a node whose last process has only just ended.
                Some(Err(refusal)) if refusal.code == ResponseError::DuplicateBrokerRegistration.code() => {
                    self.complain(&refusal);
                    R::sleep(ELECTIONS_TIMEOUT).await;
                }
                Some(Err(refusal)) => return Err(StartError::Refused(refusal.message)),
                _ => return Err(StartError::Refused("the controller's answer makes no sense".into())),
            }
        }
    }

    async fn until_known_without_controller(&self) {
        R::sleep(CATCH_UP_TIMEOUT).await;
        let me = &self.common.node;
        until(&self.view_changed, || self.view().node(me.id).is_some_and(|known| known.folder == me.folder)).await;
        if self.settings().security.authorizer.is_some() {
            tracing::warn!(
                "the controller has not answered yet, so this node goes by the ACLs and users that it has stored"
            );
        }
    }

    async fn become_ready(self: &Rc<Self>) {
        let is_alone = self.directory.addresses().is_empty();
        let deadline = R::now() + if is_alone { LONE_ELECTIONS_TIMEOUT } else { ELECTIONS_TIMEOUT };
        self.call_all(async move |shard: Rc<Self>| {
            let topics: Vec<_> = shard.view().topics().map(|topic| topic.topic.clone()).collect();
            shard.await_leaders(&topics, deadline).await;
            shard.is_ready.set(true);
            shard.became_ready.notify(usize::MAX);
        })
        .await;
    }
}
