//! Takes changes to the controller's leader, wherever that is.

use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{Either, select};
use quoll_core::ids::{GroupId, LogIndex, NodeId, Term};
use quoll_core::metadata::{Change, Facts, GroupName, Outcome, Refusal};
use quoll_io::runtime::{Instant, Runtime};
use quoll_io::until;
use quoll_raft::Channel;

use super::Outcomes;
use crate::cluster::Purpose;
use crate::shard::Shard;

const PRODUCER_IDS_TIMEOUT: Duration = Duration::from_secs(5);
const WISH_TIMEOUT: Duration = Duration::from_secs(10);
/// For a forwarded request, from its handshake to its answer.
const SERVE_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// The outcomes, and the entry after which they hold.
type Decided = (Outcomes, LogIndex);

impl<R: Runtime> Shard<R> {
    /// Has the controller make the changes, each by itself, and returns once this node shows them. One that times out
    /// may yet be made.
    pub async fn change(self: &Rc<Self>, changes: Vec<Change>, deadline: Instant) -> Outcomes {
        let count = changes.len();
        if count == 0 {
            return Vec::new();
        }
        self.submit(changes, deadline).await.unwrap_or_else(|| vec![Err(Refusal::timed_out()); count])
    }

    /// Returns `true` once this node shows every change that any node had shown when this was called.
    pub async fn catch_up(self: &Rc<Self>, deadline: Instant) -> bool {
        self.submit(Vec::new(), deadline).await.is_some()
    }

    /// Returns `true` once this node knows of no move of these groups.
    pub async fn await_arrival(&self, mut groups: Vec<GroupName>, deadline: Instant) -> bool {
        let have_arrived = || {
            let view = self.view();
            let is_moving =
                |group| view.metadata.as_ref().and_then(|it| it.placement(group)).is_some_and(|it| it.is_moving());
            while groups.pop_if(|group| !is_moving(*group)).is_some() {}
            groups.is_empty()
        };
        R::before(deadline, until(&self.view_changed, have_arrived)).await.is_some()
    }

    /// An id that no other producer of this cluster has had, or `None` if the controller cannot be reached.
    pub async fn next_producer_id(self: &Rc<Self>) -> Option<i64> {
        self.stock_producer_ids().await?;
        self.producer_ids.borrow_mut().next()
    }

    pub(crate) async fn stock_producer_ids(self: &Rc<Self>) -> Option<()> {
        let deadline = R::now() + PRODUCER_IDS_TIMEOUT;
        let _turn = R::before(deadline, self.producer_ids_turn.acquire()).await?;
        if self.producer_ids.borrow().is_empty()
            && let Some(Ok(Outcome::ProducerIds(block))) =
                self.change(vec![Change::TakeProducerIds], deadline).await.pop()
        {
            self.producer_ids.replace(block);
        }
        (!self.producer_ids.borrow().is_empty()).then_some(())
    }

    /// Has the controller make the change some time, unless a later one for this group overtakes it.
    pub(crate) fn wish(&self, group: GroupName, change: Change) {
        self.wishes.borrow_mut().insert(group, change);
        self.has_wishes.raise();
    }

    pub(crate) async fn submit_wishes_forever(self: Rc<Self>) {
        loop {
            self.has_wishes.wait().await;
            let changes = Vec::from_iter(self.wishes.take().into_values());
            while self.submit(changes.clone(), R::now() + WISH_TIMEOUT).await.is_none() {}
        }
    }

    async fn submit(self: &Rc<Self>, changes: Vec<Change>, deadline: Instant) -> Option<Outcomes> {
        let submit = async move |shard: Rc<Self>| {
            let (outcomes, index) = shard.ask_controller(&changes, deadline).await?;
            R::before(deadline, shard.controller()?.published(index)).await?;
            Some(outcomes)
        };
        self.call(0, submit).await
    }

    /// Runs on shard 0. A change may reach two leaders in turn, so each kind is harmless if it is made twice.
    pub(crate) async fn ask_controller(&self, changes: &[Change], deadline: Instant) -> Option<Decided> {
        let leader = || self.leadership(GroupId::CONTROLLER).and_then(|known| Some((known.leader?, known.term)));
        let ask = async {
            let mut is_repeated = false;
            loop {
                if let Some((node, term)) = leader() {
                    let is_replaced = pin!(until(&self.leaders.changed, || leader() != Some((node, term))));
                    if let Either::Left((Some(decided), _)) =
                        select(pin!(self.ask(node, term, changes)), is_replaced).await
                    {
                        return if is_repeated { forgive_repeats(changes, decided) } else { decided };
                    }
                    is_repeated = true;
                }
                R::before(R::now() + RETRY_PAUSE, self.leaders.changed.listen()).await;
            }
        };
        R::before(deadline, ask).await
    }

    async fn ask(&self, leader: NodeId, term: Term, changes: &[Change]) -> Option<Decided> {
        if leader == self.common.node.id {
            return self.decide(term, changes).await;
        }
        let channel = self.open_channel(leader, 0, Purpose::Change).await.ok()?;
        channel.send(&(term, changes)).await.ok()?;
        let decided: Option<Decided> = channel.receive().await.ok()?;
        decided.filter(|(outcomes, _)| outcomes.len() == changes.len())
    }

    pub(crate) async fn serve_changes(&self, channel: &dyn Channel) -> io::Result<()> {
        let serve = async {
            let (term, changes): (Term, Vec<Change>) = channel.receive().await?;
            channel.send(&self.decide(term, &changes).await).await
        };
        R::before(R::now() + SERVE_TIMEOUT, serve).await.ok_or(io::ErrorKind::TimedOut)?
    }

    /// A request is for one term, so that one which was long on its way is not carried out after its repeat.
    async fn decide(&self, term: Term, changes: &[Change]) -> Option<Decided> {
        let view = self.view();
        let others =
            view.nodes().filter_map(|node| self.host.remote(node.id)).map(|remote| (remote.node, remote.folder));
        let facts = Facts { live: others.chain([(self.common.node.id, self.common.node.folder)]).collect() };
        self.controller()?.decide(term, changes, &facts).await.ok()
    }
}

/// The first attempt may be what deleted the topic, or added the partitions.
fn forgive_repeats(changes: &[Change], (mut outcomes, index): Decided) -> Decided {
    for (change, outcome) in changes.iter().zip(&mut outcomes) {
        if outcome.as_ref().is_err_and(|refusal| change.is_refused_as_made(refusal)) {
            *outcome = Ok(Outcome::Done);
        }
    }
    (outcomes, index)
}
