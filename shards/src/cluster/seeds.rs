//! Asks the seeds who they are, to find the cluster or to found it.
//!
//! A cluster is founded only when every seed answers, none has a cluster, and all have the same list. So seeds that
//! have lost their disks cannot found a second one while any other remembers the first.

use std::rc::Rc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures_util::future::join_all;
use quoll_core::ids::NodeId;
use quoll_core::metadata::Founding;
use quoll_core::settings::Seed;
use quoll_io::runtime::Runtime;

use super::Entrance;
use super::handshake::{Conflict, Identity, Purpose, Welcome};
use crate::shard::Shard;
use crate::start::StartError;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// These take several times as long as a link takes to fail.
const ROUNDS_REFUSED_AS_TWIN: u32 = 14;

pub(super) struct Seeds<'a, R: Runtime> {
    shard: &'a Rc<Shard<R>>,
    pause: Duration,
    rounds_refused: u32,
}

impl<'a, R: Runtime> Seeds<'a, R> {
    pub(super) fn new(shard: &'a Rc<Shard<R>>) -> Self {
        Self { shard, pause: FIRST_PAUSE, rounds_refused: 0 }
    }

    pub(super) async fn find_cluster(&mut self) -> Result<Founding, StartError> {
        loop {
            let answers = self.greet_all().await?;
            let foundings: Vec<_> = answers.iter().flatten().filter_map(|seed| seed.founding.clone()).collect();
            let may_be_strays = self.may_be_strays(&answers);
            if let Some(founding) = agreed(&foundings, answers.len(), may_be_strays) {
                return Ok(founding.clone());
            }
            match answers.into_iter().collect::<Result<Vec<_>, _>>() {
                _ if !foundings.is_empty() && !may_be_strays => {
                    self.shard.complain("the controllers are of different clusters; correct their addresses")
                }
                Ok(seeds) if self.is_first_of(&seeds) => return Ok(found::<R>(&seeds)),
                Err(trouble) if self.pause == LONGEST_PAUSE => self.shard.complain(format!("waiting for {trouble}")),
                _ => {}
            }
            self.pause().await;
        }
    }

    /// Learns addresses, and returns only if the seeds will not have this node.
    pub(super) async fn until_refused(&mut self) -> StartError {
        loop {
            if let Err(refusal) = self.greet_all().await {
                return refusal;
            }
            self.pause().await;
        }
    }

    async fn pause(&mut self) {
        R::sleep(self.pause).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
    }

    /// Seeds with another list than this controller's may be of another cluster than those that have not answered.
    fn may_be_strays(&self, answers: &[Result<Identity, String>]) -> bool {
        let me = self.shard.identity();
        me.is_controller
            && answers.iter().any(Result::is_err)
            && answers.iter().flatten().any(|it| it.seeds != me.seeds)
    }

    fn is_first_of(&self, seeds: &[Identity]) -> bool {
        seeds.iter().min_by_key(|seed| seed.remote.node).is_some_and(|first| first.remote.run == self.shard.common.run)
    }

    /// Each seed, or what is wrong with it.
    async fn greet_all(&mut self) -> Result<Vec<Result<Identity, String>>, StartError> {
        let (shard, seeds) = (self.shard, &self.shard.settings().seeds);
        if seeds.is_empty() {
            return Ok(vec![Ok(shard.identity())]);
        }
        let welcomes = join_all(seeds.iter().map(|seed| self.greet(seed))).await;
        self.heed_conflicts(&welcomes.iter().flatten().collect::<Vec<_>>())?;
        let mut answers: Vec<Result<Identity, String>> = Vec::new();
        for (seed @ Seed { node, address }, welcome) in seeds.iter().zip(welcomes) {
            let is_repeated =
                |host: &Identity| answers.iter().flatten().any(|seen| seen.remote.node == host.remote.node);
            let answer = welcome.and_then(|Welcome { host, conflict, others }| match conflict {
                Some(conflict) => Err(conflict.reason),
                None if node.is_some_and(|node| node != host.remote.node) => Err(format!("it is {host}")),
                None if !host.is_controller => Err(format!("{host} is not a controller")),
                None if is_repeated(&host) => Err(format!("another seed is node {} too", host.remote.node)),
                None => Ok((host, others)),
            });
            if let (Ok((host, others)), Some(_)) = (&answer, shard.founding()) {
                self.spread(
                    [(host.remote.node, Entrance::of_seed(seed, shard.settings()))]
                        .into_iter()
                        .chain(others.iter().cloned())
                        .collect(),
                )
                .await;
            }
            answers.push(
                answer.map(|(host, _)| host).map_err(|trouble| format!("the controller at {address}: {trouble}")),
            );
        }
        Ok(answers)
    }

    async fn greet(&self, seed: &Seed) -> Result<Welcome, String> {
        let settings = self.shard.settings();
        let is_own =
            |listener: &quoll_core::settings::Listener| [&listener.bind, &listener.advertised].contains(&&seed.address);
        // A node that stands alone starts even if its own name does not resolve.
        if settings.seeds.len() == 1 && (seed.node == Some(settings.node_id) || settings.listeners.iter().any(is_own)) {
            return Ok(Welcome { host: self.shard.identity(), conflict: None, others: Vec::new() });
        }
        let greeted = self.shard.greet(None, &Entrance::of_seed(seed, settings), 0, Purpose::Greet).await;
        greeted.map(|(_, welcome)| welcome).map_err(|error| error.to_string())
    }

    /// One stray seed must not stop a sound node. It stops only if those that refuse it leave no majority.
    fn heed_conflicts(&mut self, welcomes: &[&Welcome]) -> Result<(), StartError> {
        let settings = self.shard.settings();
        let conflicts: Vec<_> =
            welcomes.iter().filter_map(|welcome| Some((welcome, welcome.conflict.as_ref()?))).collect();
        let is_outvoted = |count: usize| count > (settings.seeds.len() - 1) / 2;
        self.rounds_refused = if is_outvoted(conflicts.len()) { self.rounds_refused + 1 } else { 0 };
        let lasting = conflicts.iter().filter(|(_, conflict)| !conflict.may_pass).count();
        let is_final = |(welcome, conflict): &&(&&Welcome, &Conflict)| {
            let is_of_our_cluster =
                self.shard.founding().is_none_or(|ours| welcome.host.founding.as_ref() == Some(ours));
            (welcome.host.remote.node == settings.node_id && is_of_our_cluster)
                || (is_outvoted(lasting) && !conflict.may_pass)
                || self.rounds_refused >= ROUNDS_REFUSED_AS_TWIN
        };
        conflicts
            .iter()
            .find(is_final)
            .map_or(Ok(()), |(_, conflict)| Err(StartError::Refused(conflict.reason.clone())))
    }

    async fn spread(&self, addresses: Vec<(NodeId, Entrance)>) {
        let learn = async move |shard: Rc<Shard<R>>| {
            addresses.iter().for_each(|(node, address)| shard.learn_address(*node, address));
        };
        self.shard.call_all(move |shard| async move { learn(shard).await }).await;
    }
}

/// A folder belongs for good to the cluster that it joins, so one stray seed must not decide which that is.
fn agreed(foundings: &[Founding], seed_count: usize, may_be_strays: bool) -> Option<&Founding> {
    foundings.iter().find(|founding| {
        let count = foundings.iter().filter(|other| other == founding).count();
        (count == foundings.len() && !may_be_strays) || count > seed_count / 2
    })
}

fn found<R: Runtime>(seeds: &[Identity]) -> Founding {
    let id = quoll_io::random_uuid::<R>();
    let cluster_id = seeds.iter().find_map(|seed| seed.cluster_id.clone());
    let mut founders: Vec<_> = seeds.iter().map(|seed| (seed.remote.node, seed.remote.folder)).collect();
    founders.sort();
    Founding {
        cluster_id: cluster_id.unwrap_or_else(|| BASE64_URL_SAFE_NO_PAD.encode(id)),
        id,
        feature_level: seeds.iter().map(|seed| seed.max_feature_level).min().unwrap_or(1),
        seeds: founders,
    }
}
