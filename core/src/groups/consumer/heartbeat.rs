//! ConsumerGroupHeartbeat, with which a member joins, reports, learns its partitions, and leaves.

use std::rc::Rc;

use quoll_wire::ResponseError::{
    FencedInstanceId, FencedMemberEpoch, InvalidRequest, UnreleasedInstanceId, UnsupportedAssignor, UnsupportedVersion,
};
use quoll_wire::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use quoll_wire::messages::{ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Response};
use quoll_wire::protocol::StrBytes;

use super::admission::Admission;
use super::{Consumer, Member, Partitions, Profile};
use crate::groups::{Joiner, MAX_NAME_BYTES, MAX_TEXT_BYTES, Turn, by_topic, copy, millis, records};
use crate::metadata::Refusal;
use crate::settings::ConsumerGroupSettings;

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// A static member's partitions wait for it until its session ends.
const AWAY: i32 = -2;
const UNCHANGED_TIMEOUT: i32 = -1;
/// How many times as often a member is to call while its assignment is about to change.
const HURRY: i32 = 5;
const FIRST_VERSION_WITH_OWN_ID: i16 = 1;

pub(in crate::groups) fn check_heartbeat(
    settings: &ConsumerGroupSettings,
    version: i16,
    request: &Request,
) -> Result<(), Refusal> {
    let (epoch, is_blank) = (request.member_epoch, |text: &StrBytes| text.trim().is_empty());
    let (joins, labels) = (epoch == JOINING, || request.instance_id.iter().chain(&request.rack_id));
    let topics = request.subscribed_topic_names.iter().flatten().map(|name| &name.0);
    let has_long_name = labels().chain([&request.member_id]).chain(topics).any(|name| name.len() > MAX_NAME_BYTES);
    let needs_id = version >= FIRST_VERSION_WITH_OWN_ID || epoch > JOINING || epoch == LEAVING;
    let faults = [
        (needs_id && is_blank(&request.member_id), "The member id is empty."),
        (is_blank(&request.group_id), "The group id is empty."),
        (request.group_id.len() > MAX_TEXT_BYTES, "The group id is longer than 32,767 bytes."),
        (labels().any(is_blank), "An instance id or a rack may be null, but not empty."),
        (has_long_name, "A member id, instance id, rack or topic is longer than 4,096 bytes."),
        (joins && request.rebalance_timeout_ms == UNCHANGED_TIMEOUT, "A joining member needs a rebalance timeout."),
        (
            joins && !request.topic_partitions.as_ref().is_some_and(Vec::is_empty),
            "A joining member must give an empty list of partitions.",
        ),
        (joins && !has_subscription(request), "A joining member needs a list of topics or a regex."),
        (epoch == AWAY && request.instance_id.is_none(), "Only a static member can leave for a while."),
        (epoch < AWAY, "The member epoch is below -2."),
    ];
    if !settings.is_enabled {
        Err(Refusal::new(UnsupportedVersion, "The broker's group.coordinator.rebalance.protocols lacks consumer."))
    } else if let Some((_, message)) = faults.into_iter().find(|(is_at_fault, _)| *is_at_fault) {
        Err(Refusal::new(InvalidRequest, message))
    } else if request.server_assignor.as_ref().is_some_and(|name| settings.assignor(name).is_none()) {
        let names = Vec::from_iter(settings.assignors.iter().map(|assignor| assignor.name())).join(", ");
        Err(Refusal::new(UnsupportedAssignor, format!("The broker has only these assignors: {names}.")))
    } else {
        Ok(())
    }
}

fn has_subscription(request: &Request) -> bool {
    request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some()
}

fn owned(request: &Request) -> Option<Partitions> {
    let topics = request.topic_partitions.as_ref()?.iter();
    Some(topics.flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic_id, *index))).collect())
}

/// What a request leaves out is unchanged.
fn updated(old: Profile, settings: &ConsumerGroupSettings, request: &Request, joiner: &Joiner) -> Profile {
    let mut new = Profile {
        instance_id: request.instance_id.as_ref().map(copy).or(old.instance_id),
        rack_id: request.rack_id.as_ref().map(copy).or(old.rack_id),
        client_id: joiner.short_client_id(),
        client_host: joiner.client_host.clone().into(),
        assignor: request.server_assignor.as_ref().and_then(|name| settings.assignor(name)).or(old.assignor),
        classic: None,
        ..old
    };
    if request.rebalance_timeout_ms != UNCHANGED_TIMEOUT {
        new.rebalance_timeout = millis(request.rebalance_timeout_ms);
    }
    if let Some(names) = &request.subscribed_topic_names {
        Rc::make_mut(&mut new.subscription).names = names.iter().map(|name| copy(name)).collect();
    }
    if let Some(pattern) = &request.subscribed_topic_regex {
        Rc::make_mut(&mut new.subscription).pattern = (!pattern.is_empty()).then(|| copy(pattern));
    }
    new
}

impl Consumer {
    pub(in crate::groups) fn heartbeat(
        &mut self,
        turn: &mut Turn<'_>,
        request: &Request,
        joiner: &Joiner,
    ) -> Result<Response, Refusal> {
        if request.member_epoch < JOINING {
            return self.leave(turn, request);
        }
        let admission = self.admit_heartbeat(turn, request, joiner)?;
        Ok(self.accept_heartbeat(turn, request, joiner, admission))
    }

    pub(in crate::groups) fn admit_heartbeat(
        &self,
        turn: &Turn<'_>,
        request: &Request,
        joiner: &Joiner,
    ) -> Result<Admission, Refusal> {
        let id =
            if request.member_id.is_empty() { joiner.random.to_string().into() } else { request.member_id.clone() };
        let old = if request.member_epoch == JOINING {
            self.check_instance_is_free(&id, request)?;
            // It starts afresh, whatever an earlier self had asked for.
            let instance_id = self.members.get(&id).and_then(|member| member.profile.instance_id.clone());
            Profile { instance_id, ..Profile::default() }
        } else {
            let member = self.sender(request).or_else(|unknown| match request.instance_id {
                None => self.check_is_not_full(turn).and(Err(unknown)),
                Some(_) => Err(unknown),
            })?;
            check_epoch(member, request)?;
            member.profile.clone()
        };
        self.admit(turn, &id, updated(old, &turn.settings.consumer, request, joiner))
    }

    pub(in crate::groups) fn accept_heartbeat(
        &mut self,
        turn: &mut Turn<'_>,
        request: &Request,
        joiner: &Joiner,
        admission: Admission,
    ) -> Response {
        let (id, owned, settings) = (admission.id.clone(), owned(request), &turn.settings.consumer);
        self.enter(turn, admission);
        let subscription = &self.members[&id].profile.subscription;
        let shares_it = |other: &StrBytes| {
            self.members.get(other).is_some_and(|it| Rc::ptr_eq(&it.profile.subscription, subscription))
        };
        if settings.checks_acls && self.subscriptions.attribute(subscription, (&id, &joiner.requester), shares_it) {
            self.compared_versions = Default::default();
        }
        self.assign_if_due(turn);
        let has_changed = self.reconcile(turn, &id, request.member_epoch, owned.as_ref());
        self.prolong_session(turn.now, settings, &id);
        // A member says everything when it joins, and when it may have missed an answer.
        let is_full = request.rebalance_timeout_ms != UNCHANGED_TIMEOUT && has_subscription(request) && owned.is_some();
        let (progress, usual_ms) = (&self.members[&id].progress, settings.heartbeat_interval_ms);
        let is_settled = self.members[&id].has_reached(self.epoch);
        let topic = |(id, indexes)| TopicPartitions::default().with_topic_id(id).with_partitions(indexes);
        let topics = || by_topic(progress.assigned.keys().copied()).into_iter().map(topic).collect();
        Response::default()
            .with_member_epoch(progress.epoch)
            .with_heartbeat_interval_ms(if is_settled { usual_ms } else { (usual_ms / HURRY).max(1) })
            .with_assignment((has_changed || is_full).then(|| Assignment::default().with_topic_partitions(topics())))
            .with_member_id(Some(id))
    }

    fn leave(&mut self, turn: &mut Turn<'_>, request: &Request) -> Result<Response, Refusal> {
        let id = &request.member_id;
        self.sender(request)?;
        match self.members.get_mut(id) {
            Some(member) if request.member_epoch == AWAY => {
                std::mem::take(&mut member.progress.revoking).keys().for_each(|it| _ = self.held.remove(it));
                (member.progress.epoch, member.must_act_by) = (AWAY, None);
                turn.records.push(records::consumer::progress(&self.id, id, member));
            }
            _ => self.expel(turn, id),
        }
        Ok(Response::default().with_member_id(Some(id.clone())).with_member_epoch(request.member_epoch))
    }

    fn sender(&self, request: &Request) -> Result<&Member, Refusal> {
        self.member(&request.member_id, request.instance_id.as_ref()).map_err(|error| match error {
            FencedInstanceId => Refusal::new(error, "Another member has taken this instance id over."),
            _ => Refusal::new(error, "The group has no such member."),
        })
    }

    /// A classic member cannot say that it is away.
    fn check_instance_is_free(&self, id: &StrBytes, request: &Request) -> Result<(), Refusal> {
        let holder = request.instance_id.as_ref().and_then(|instance| self.by_instance.get(instance));
        match holder.filter(|holder| *holder != id).and_then(|holder| self.members.get(holder)) {
            Some(holder) if holder.progress.epoch != AWAY && holder.profile.classic.is_none() => {
                Err(Refusal::new(UnreleasedInstanceId, "Another member has this instance id, and has not left."))
            }
            _ => Ok(()),
        }
    }
}

fn check_epoch(member: &Member, request: &Request) -> Result<(), Refusal> {
    let (told, progress) = (request.member_epoch, &member.progress);
    let is_held = |partition| progress.assigned.contains_key(partition) || progress.revoking.contains_key(partition);
    let may_have_missed_an_answer = told == progress.previous_epoch && told < progress.epoch;
    let owned = may_have_missed_an_answer.then(|| owned(request)).flatten();
    if told == progress.epoch || owned.as_ref().is_some_and(|owned| owned.iter().all(is_held)) {
        return Ok(());
    }
    let message = format!("The member's epoch is {}, not {told}. It must give up all and join again.", progress.epoch);
    Err(Refusal::new(FencedMemberEpoch, message))
}
