//! Founds a partition anew from its best survivor, when an operator asks for an unclean election.

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use quoll_core::ids::{GroupId, LogIndex, NodeId, Slot};
use quoll_core::metadata::{Change, GroupName, Member, Placement, Refounding};
use quoll_io::runtime::{Instant, Runtime};
use quoll_raft::{Channel, Holding};

use crate::cluster::Purpose;
use crate::shard::Shard;
use crate::view::Target;

const SURVEY_TIMEOUT: Duration = Duration::from_secs(5);

/// Groups, each with the slot of the replica that is asked.
type Questions = Vec<(GroupId, Slot)>;
type Holdings = Vec<(GroupId, Holding)>;

/// `None` if the replicas that answered can elect a leader by themselves, which loses nothing.
fn survivor(holdings: &[Holding]) -> Option<&Holding> {
    let best = holdings.iter().max_by_key(|holding| (holding.last, holding.takes_part))?;
    let can_vote = holdings.iter().filter(|holding| holding.takes_part && best.voters.contains(&holding.member));
    let is_lost = can_vote.count() <= best.voters.len() / 2 && holdings.iter().all(|holding| !holding.has_leader);
    is_lost.then_some(best)
}

impl<R: Runtime> Shard<R> {
    pub fn has_leader(&self, placement: &Placement) -> bool {
        self.leadership(placement.group).is_some_and(|known| known.leader.is_some())
    }

    /// Returns once this node sees a leader of each partition that has a replica left, or has given up.
    pub async fn elect_survivors(self: &Rc<Self>, partitions: Vec<(GroupName, Arc<Placement>)>, deadline: Instant) {
        let mut by_node: BTreeMap<NodeId, Questions> = BTreeMap::new();
        for (_, placement) in &partitions {
            for member in self.running_members(placement) {
                by_node.entry(member.node).or_default().push((placement.group, member.slot));
            }
        }
        let ask = |(node, questions)| R::before(R::now() + SURVEY_TIMEOUT, self.survey(node, questions));
        let answers: Option<Vec<_>> =
            join_all(by_node.into_iter().map(ask)).await.into_iter().map(|it| it?.ok()).collect();
        // A node that is up and has not answered may have the best log.
        let Some(answers) = answers else { return };
        let mut holdings: BTreeMap<GroupId, Vec<Holding>> = BTreeMap::new();
        answers.into_iter().flatten().for_each(|(group, holding)| holdings.entry(group).or_default().push(holding));

        let refound = |(group, placement): &(GroupName, Arc<Placement>)| {
            let holdings = holdings.get(&placement.group)?;
            let announced = self.leadership(placement.group).map(|known| known.term);
            let known_term = holdings.iter().map(|holding| holding.term).chain(announced).max()?;
            // So may one that has yet to start its replica.
            let has_answered = |member: &Member| holdings.iter().any(|holding| holding.member == *member);
            self.running_members(placement).all(has_answered).then_some(())?;
            let best = survivor(holdings)?;
            // A replica that a move has yet to fill must not replace one that is only down.
            let is_awaited = placement.is_moving() && self.holders(placement).any(|holder| !self.is_live(holder.node));
            (best.last.1 > LogIndex(0) || !is_awaited).then_some(())?;
            let (revision, survivor) = (placement.revision, best.member);
            Some(Change::Refound(Refounding { group: *group, revision, survivor, has_all: false, known_term }))
        };
        self.change(partitions.iter().filter_map(refound).collect(), deadline).await;
        let mut awaited = partitions.iter().filter(|(_, placement)| holdings.contains_key(&placement.group)).peekable();
        let have_leaders = || {
            while awaited.next_if(|(_, placement)| self.has_leader(placement)).is_some() {}
            awaited.peek().is_none()
        };
        R::before(deadline, quoll_io::until(&self.leaders.changed, have_leaders)).await;
    }

    fn running_members<'a>(&'a self, placement: &'a Placement) -> impl Iterator<Item = &'a Member> {
        self.holders(placement).filter(|member| self.is_live(member.node))
    }

    /// With those that are leaving, since in a move they may be the only ones that have the records.
    fn holders<'a>(&'a self, placement: &'a Placement) -> impl Iterator<Item = &'a Member> {
        let is_held = |member: &&Member| {
            self.view().node(member.node).and_then(|node| placement.member_in(node.folder)) == Some(*member)
        };
        placement.members().filter(is_held)
    }

    pub(crate) async fn serve_survey(self: &Rc<Self>, channel: &dyn Channel) -> io::Result<()> {
        let serve = async { channel.send(&self.holdings(channel.receive().await?).await).await };
        R::before(R::now() + SURVEY_TIMEOUT, serve).await.ok_or(io::ErrorKind::TimedOut)?
    }

    async fn survey(self: &Rc<Self>, node: NodeId, questions: Questions) -> io::Result<Holdings> {
        if node == self.common.node.id {
            return Ok(self.holdings(questions).await);
        }
        let channel = self.open_channel(node, 0, Purpose::Survey).await?;
        channel.send(&questions).await?;
        channel.receive().await
    }

    /// An empty replica that founds its group takes over the log that is kept beside it, so that is what counts. `None`
    /// if it cannot be read, which holds the election up.
    fn holding(&self, group: GroupId) -> Option<Holding> {
        let group = self.host.group(group)?;
        let mut holding = group.holding();
        let kept = self.inheritance(&group.me(), &group.placement()).filter(|_| group.log().last_index().0 == 0);
        if let Some(log) = kept {
            (!log.store().has_failed()).then_some(())?;
            let last = log.last_sound_index();
            (holding.last, holding.term) =
                ((log.term(last).unwrap_or_default(), last), holding.term.max(log.vote().term));
        }
        Some(holding)
    }

    async fn holdings(self: &Rc<Self>, questions: Questions) -> Holdings {
        let target = |(group, slot): (GroupId, Slot)| (Ok(Target { group, shard: slot.shard(self.shard_count()) }), ());
        let look = async |shard: Rc<Self>, groups: Vec<(GroupId, ())>| {
            let holding = |group| Some((group, shard.holding(group)?));
            groups.into_iter().map(|(group, ())| Ok(holding(group))).collect()
        };
        self.scatter(questions.into_iter().map(target).collect(), look).await.into_iter().flatten().flatten().collect()
    }
}
