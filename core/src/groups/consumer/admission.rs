//! Letting a member in, or letting it say something new of itself. A refusal changes nothing.

use quoll_wire::ResponseError::{GroupMaxSizeReached, InvalidRegularExpression};
use quoll_wire::protocol::StrBytes;

use super::subscriptions::Matches;
use super::{Consumer, PARTITION_BYTES, Profile};
use crate::coordination::Pattern;
use crate::groups::{MAX_GROUP_BYTES, MAX_MEMBERS, Turn, copy, records};
use crate::metadata::Refusal;

/// Each is tried on every new topic.
const MAX_PATTERNS: usize = 100;

pub(in crate::groups) struct Admission {
    pub(super) id: StrBytes,
    /// The member whose partitions it takes over: itself, or an earlier holder of its instance id.
    pub(super) successor_of: StrBytes,
    profile: Profile,
    /// If no other member has its subscription.
    matches: Option<Matches>,
}

impl Consumer {
    pub(super) fn admit(&self, turn: &Turn<'_>, id: &StrBytes, profile: Profile) -> Result<Admission, Refusal> {
        let successor_of = profile.instance_id.as_ref().and_then(|it| self.by_instance.get(it)).unwrap_or(id).clone();
        let old = self.members.get(&successor_of).map(|member| &member.profile);
        if old == Some(&profile) && successor_of == *id {
            return Ok(Admission { id: id.clone(), successor_of, profile, matches: None });
        }
        if old.is_none() {
            self.check_is_not_full(turn)?;
        }
        let old_bytes = old.map_or(0, |old| old.bytes(&self.id, &successor_of));
        let mut growth = profile.bytes(&self.id, id).saturating_sub(old_bytes);
        if self.member_bytes + growth > MAX_GROUP_BYTES {
            let message = format!("A group's members and subscriptions may take {} MiB.", MAX_GROUP_BYTES >> 20);
            return Err(Refusal::new(GroupMaxSizeReached, message));
        }
        let matches = self.match_if_new(turn, &profile)?;
        if let Some(matches) = &matches {
            let partitions = matches.partition_count(turn.metadata).saturating_sub(self.targeted);
            growth += matches.bytes(&profile.subscription) + PARTITION_BYTES * partitions;
        }
        if growth > turn.room_bytes {
            return Err(Refusal::new(GroupMaxSizeReached, "The coordinator has no memory left for groups."));
        }
        Ok(Admission { id: copy(id), successor_of, profile, matches })
    }

    pub(super) fn check_is_not_full(&self, turn: &Turn<'_>) -> Result<(), Refusal> {
        let max_members = turn.settings.consumer.max_members.min(MAX_MEMBERS);
        let refusal = || Refusal::new(GroupMaxSizeReached, format!("The group is full at {max_members} member(s)."));
        (self.members.len() < max_members).then_some(()).ok_or_else(refusal)
    }

    fn match_if_new(&self, turn: &Turn<'_>, profile: &Profile) -> Result<Option<Matches>, Refusal> {
        if self.subscriptions.has(&profile.subscription) {
            return Ok(None);
        }
        if let Some(pattern) = &profile.subscription.pattern {
            if self.subscriptions.pattern_count() >= MAX_PATTERNS {
                let message = format!("A group may have {MAX_PATTERNS} different subscriptions with a regex.");
                return Err(Refusal::new(GroupMaxSizeReached, message));
            }
            Pattern::compile(pattern)
                .map_err(|why| Refusal::new(InvalidRegularExpression, format!("The regex is not valid: {why}.")))?;
        }
        let mut matches = Matches::default();
        matches.update(&profile.subscription, turn.metadata);
        Ok(Some(matches))
    }

    pub(super) fn enter(&mut self, turn: &mut Turn<'_>, admission: Admission) {
        let Admission { id, successor_of, mut profile, matches } = admission;
        let is_successor = successor_of != id;
        if !is_successor && self.members.get(&id).is_some_and(|member| member.profile == profile) {
            return;
        }
        if is_successor && self.members.contains_key(&id) {
            self.expel(turn, &id);
        }
        profile.subscription = self.subscriptions.share(profile.subscription, matches);
        let mut member = self.remove(&successor_of).unwrap_or_default();
        // It may have owed a join or a sync as a classic member.
        member.must_act_by.take_if(|_| member.progress.revoking.is_empty());
        let old = std::mem::replace(&mut member.profile, profile);
        if old.subscription != member.profile.subscription || old.assignor != member.profile.assignor {
            self.raise_epoch(turn);
        }
        if old.subscription != member.profile.subscription && !member.target.is_empty() {
            // Until the next assignment, it would be given topics that it has dropped.
            self.next_assignment = turn.now;
        }
        self.subscriptions.release(old.subscription);
        if is_successor {
            turn.records.extend(records::consumer::no_member(&self.id, &successor_of));
            turn.records.extend(records::consumer::member(&self.id, &id, &member));
        } else {
            turn.records.push(records::consumer::profile(&self.id, &id, &member));
        }
        self.insert(id, member);
    }
}
