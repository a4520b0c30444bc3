//! Replacing replicas that can no longer be trusted, and groups that have lost their majority.
//!
//! Both work by new replica ids. Frames name the replica that they are for, so an old one is fenced off by that alone.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::{GroupName, Member, Metadata, Record};
use crate::ids::{ReplicaId, Term};

/// What the lost members of a group are taken not to have got beyond.
const UNSEEN_TERMS: u64 = 1 << 10;
const UNSEEN_REVISIONS: u32 = 1 << 10;
const UNSEEN_GROUPS: u64 = 1 << 19;
const UNSEEN_IDS: u32 = 1 << 30;

/// Founds a group anew from one voter's log, unless its placement has changed since `revision`.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Refounding {
    pub group: GroupName,
    pub revision: u32,
    pub survivor: Member,
    /// The survivor has every committed entry, so the other replicas can keep their logs.
    pub has_all: bool,
    pub known_term: Term,
}

impl Term {
    /// For a group that goes on without some of its history. Clients then see a leader epoch that is new to them.
    pub fn past_unseen(self) -> Self {
        Self(self.0.saturating_add(UNSEEN_TERMS))
    }
}

impl Metadata {
    /// Makes `folder`'s replica the only founder of the controller, and returns it. Records that this copy lacks may
    /// have given ids out, so it skips far ahead. `None` unless the folder has one of the controller's voters.
    pub fn refound_controller(&mut self, folder: uuid::Uuid, known_term: Term) -> Option<Member> {
        let survivor = *self.controller.voters.iter().find(|voter| voter.folder == folder)?;
        self.next_group.0 += UNSEEN_GROUPS;
        self.next_replica.0 += u64::from(UNSEEN_IDS);
        self.next_producer_id += i64::from(UNSEEN_IDS);
        let partitions = self.topics.values_mut().flat_map(|topic| &mut Arc::make_mut(topic).partitions);
        for placement in partitions.chain([&mut self.controller]) {
            Arc::make_mut(placement).revision += UNSEEN_REVISIONS;
        }
        let (group, revision) = (GroupName::Controller, self.controller.revision);
        for record in self.refound(&Refounding { group, revision, survivor, has_all: false, known_term }) {
            self.apply(&record);
        }
        self.controller.member_in(folder).copied()
    }

    /// The doubted replica is leaving, like one whose folder is lost.
    pub(super) fn renew(&self, group: GroupName, doubted: &Member) -> Vec<Record> {
        let renewed = self.placement(group).and_then(|placement| {
            let mut next = placement.revised();
            next.voters.iter_mut().chain(&mut next.observers).find(|member| **member == *doubted)?.replica =
                self.next_replica;
            next.leaving.push(*doubted);
            Some(Record::Placed(group, Arc::new(next)))
        });
        Vec::from_iter(renewed)
    }

    /// Other replicas that may have applied what the survivor lacks get new ids too, and so start empty. A survivor that
    /// a move is to remove stays until it has filled them.
    pub(super) fn refound(&self, refounding: &Refounding) -> Vec<Record> {
        let Refounding { group, revision, survivor, has_all, known_term } = *refounding;
        let refounded = self.placement(group).filter(|known| known.revision == revision).and_then(|placement| {
            placement.member_in(survivor.folder).filter(|running| **running == survivor)?;
            let mut next = placement.revised();
            next.leaving.retain(|member| has_all || *member == survivor);
            let members = next.voters.iter_mut().chain(&mut next.observers).chain(&mut next.leaving);
            for (member, id) in members.filter(|member| !has_all || **member == survivor).zip(self.next_replica.0..) {
                member.replica = ReplicaId(id);
            }
            next.founders = vec![*next.member_in(survivor.folder)?];
            next.first_term = known_term.max(placement.first_term).past_unseen();
            Some(Record::Placed(group, Arc::new(next)))
        });
        Vec::from_iter(refounded)
    }
}
