//! From one generation to the next, and the deadlines on the way.

use std::cmp::Reverse;
use std::time::Duration;

use quoll_wire::ResponseError::{RebalanceInProgress, UnknownMemberId};
use quoll_wire::protocol::StrBytes;

use super::{Classic, Gathering, Member, State, refuse_sync};
use crate::groups::{Answer, Turn};

/// Members may ask for a rebalance timeout of zero, and a group must not wake over and over for that.
const MIN_WAIT_FOR_A_LEADER: Duration = Duration::from_secs(1);

impl Classic {
    pub(in crate::groups) fn wake(&mut self, turn: &mut Turn<'_>) {
        let (now, count) = (turn.now, self.members.len());
        self.promised.retain(|_, deadline| *deadline > now);
        self.remove_where(turn, |member| member.deadline().is_some_and(|deadline| deadline <= now));
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            if self.state == State::PreparingRebalance {
                return self.stop_waiting(turn);
            }
            self.remove_where(turn, |member| member.owes_sync);
        }
        self.carry_on(turn, self.members.len() < count);
    }

    /// Starts a rebalance if one is needed, and ends the joining once nobody is missing.
    pub(super) fn carry_on(&mut self, turn: &mut Turn<'_>, needs_rebalance: bool) {
        if needs_rebalance && self.state != State::PreparingRebalance {
            self.prepare_rebalance(turn);
        }
        let have_all_joined = || self.promised.is_empty() && self.members.values().all(|it| it.parked_join.is_some());
        if self.state == State::PreparingRebalance && self.gathering.is_none() && have_all_joined() {
            self.begin_generation(turn);
        }
    }

    fn prepare_rebalance(&mut self, turn: &mut Turn<'_>) {
        for member in self.members.values_mut() {
            if let Some(ticket) = member.parked_sync.take() {
                refuse_sync(turn, ticket, RebalanceInProgress);
                member.last_heard = turn.now;
            }
        }
        let (ends_by, delay) = (turn.now + self.rebalance_timeout(), turn.settings.initial_rebalance_delay);
        let gathers = self.state == State::Empty && !delay.is_zero();
        self.gathering = gathers.then_some(Gathering { has_newcomer: false, ends_by });
        self.deadline = Some(if gathers { turn.now + delay } else { ends_by });
        self.state = State::PreparingRebalance;
    }

    fn stop_waiting(&mut self, turn: &mut Turn<'_>) {
        if let Some(Gathering { has_newcomer: true, ends_by }) = self.gathering.take()
            && turn.now < ends_by
        {
            self.gathering = Some(Gathering { has_newcomer: false, ends_by });
            self.deadline = Some(ends_by.min(turn.now + turn.settings.initial_rebalance_delay));
            return;
        }
        // A static member keeps its place for as long as its session lasts.
        self.remove_where(turn, |member| member.parked_join.is_none() && member.instance_id.is_none());
        self.begin_generation(turn);
    }

    fn begin_generation(&mut self, turn: &mut Turn<'_>) {
        let has_joined = |id: &&StrBytes| self.members.get(*id).is_some_and(|member| member.parked_join.is_some());
        let leader = self.leader.iter().chain(self.members.keys()).find(has_joined).cloned();
        if leader.is_none() && !self.members.is_empty() {
            self.deadline = Some(turn.now + self.rebalance_timeout().max(MIN_WAIT_FOR_A_LEADER));
            return;
        }
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        (self.leader, self.protocol) = (leader, self.choose_protocol());
        if self.members.is_empty() {
            (self.state, self.deadline) = (State::Empty, None);
            return self.store(turn);
        }
        (self.state, self.deadline) = (State::CompletingRebalance, Some(turn.now + self.rebalance_timeout()));
        // A coordinator that knew the instance by its old id would fence the member, and that ends its client.
        if self.has_new_instance {
            self.store(turn);
        }
        let mut joined = Vec::new();
        for (id, member) in &mut self.members {
            member.owes_sync = true;
            if let Some(ticket) = member.parked_join.take() {
                member.last_heard = turn.now;
                joined.push((ticket, id.clone()));
            }
        }
        turn.answers.extend(joined.into_iter().map(|(ticket, id)| (ticket, Answer::Joined(self.joined(&id)))));
    }

    /// Each member votes for the first of its protocols that all support.
    pub(in crate::groups) fn choose_protocol(&self) -> Option<StrBytes> {
        let offered = self.members.values().next()?.protocols.iter().map(|(name, _)| name);
        let common: Vec<_> = offered.filter(|name| self.members.values().all(|it| it.supports(name))).collect();
        let vote =
            |member: &Member| member.protocols.iter().find_map(|(name, _)| common.iter().find(|it| **it == name));
        let votes: Vec<_> = self.members.values().filter_map(vote).collect();
        let winner = common.iter().min_by_key(|name| Reverse(votes.iter().filter(|vote| *vote == name).count()));
        winner.copied().cloned()
    }

    pub(super) fn rebalance_timeout(&self) -> Duration {
        self.members.values().map(|member| member.rebalance_timeout).max().unwrap_or_default()
    }

    fn remove_where(&mut self, turn: &mut Turn<'_>, is_out: impl Fn(&Member) -> bool) {
        let out: Vec<_> = self.members.iter().filter(|(_, member)| is_out(member)).map(|(id, _)| id.clone()).collect();
        out.iter().for_each(|id| drop(self.remove(turn, id, UnknownMemberId)));
    }
}
