//! Takes a client's changes to the controller, charges for the partitions among them, and audits them.

use std::time::Duration;

use quoll_core::access::Operation::Alter;
use quoll_core::metadata::{AccessChange, Change, Edit, GroupName, MAX_NEW_PARTITIONS, Outcome, Refusal, Resource};
use quoll_core::settings::quote;
use quoll_io::runtime::{Instant, Runtime};
use quoll_shards::View;
use quoll_wire::ResponseError::InconsistentClusterId;
use quoll_wire::protocol::StrBytes;

use super::create_topics::shape;
use super::throttle::OverQuota;
use super::{Client, Subject};
use crate::security::hash_of;

type Outcomes = Vec<Result<Outcome, Refusal>>;

impl<R: Runtime> Client<R> {
    /// Has the controller make those of the changes that are not refused already. The outcomes keep their order.
    pub(super) async fn change_each(&self, changes: Vec<Result<Change, Refusal>>, deadline: Instant) -> Outcomes {
        let view = self.shard.view();
        let mut made = self.shard.change(changes.iter().flatten().cloned().collect(), deadline).await.into_iter();
        let mut outcomes = Vec::with_capacity(changes.len());
        for change in changes {
            let decided = change.map(|change| (change, made.next().expect("each change has an outcome")));
            if let Ok((change, outcome)) = &decided {
                self.audit_change(&view, change, outcome).await;
            }
            outcomes.push(decided.and_then(|(_, outcome)| outcome));
        }
        outcomes
    }

    /// The same for changes that count against `controller_mutation_rate`.
    pub(super) async fn change_partitions(
        &self,
        changes: Vec<Result<Change, Refusal>>,
        over_quota: OverQuota,
        deadline: Instant,
    ) -> Outcomes {
        let (view, mut charged, mut deposits) = (self.shard.view(), vec![0; changes.len()], Duration::ZERO);
        let charge = |(change, charged): (Result<Change, Refusal>, &mut usize)| {
            let count = change.as_ref().ok().and_then(|change| partitions(&view, change)).unwrap_or(0);
            deposits += self.charge_for_partitions(count, over_quota)?;
            *charged = count;
            change
        };
        let outcomes = self.change_each(changes.into_iter().zip(&mut charged).map(charge).collect(), deadline).await;
        let made = charged.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok());
        self.settle_partitions(deposits, made.map(|(count, _)| count).sum(), over_quota);
        outcomes
    }

    /// For a change of the cluster's nodes or voters. It returns once the voters are as wanted.
    pub(super) async fn change_members(
        &self,
        cluster_id: Option<StrBytes>,
        change: Change,
        deadline: Instant,
    ) -> Result<(), Refusal> {
        self.require_with_message(Alter, Subject::Cluster)?;
        if cluster_id.is_some_and(|id| id != self.cluster_id()) {
            return Err(Refusal::new(InconsistentClusterId, format!("This is cluster {}.", self.cluster_id())));
        }
        let outcome = self.change_each(vec![Ok(change.clone())], deadline).await.remove(0).map(drop);
        // An earlier attempt may have asked for it, and that may not be over.
        let is_wanted = outcome.as_ref().err().is_none_or(|refusal| change.is_refused_as_made(refusal));
        if is_wanted && !self.shard.await_arrival(vec![GroupName::Controller], deadline).await {
            return Err(Refusal::timed_out());
        }
        outcome
    }

    /// `view` is from before the change.
    async fn audit_change(&self, view: &View, change: &Change, outcome: &Result<Outcome, Refusal>) {
        let has = match outcome {
            Ok(_) => "has",
            Err(refusal) if *refusal == Refusal::timed_out() => "may have",
            Err(_) => return,
        };
        for deed in deeds(view, change, outcome.as_ref().ok()) {
            self.audit(format_args!("{has} {deed}"));
            R::yield_if_needed().await;
        }
    }
}

/// How many it creates or deletes. Applications ask for their topics at every start, and those that exist are free.
fn partitions(view: &View, change: &Change) -> Option<usize> {
    let new = match change {
        Change::DeleteTopic(id) => return Some(view.topic_with_id(*id).ok()?.topic.partitions.len()),
        Change::CreateTopic(new) if view.topic(&new.name).is_err() => shape(&new.layout).0.try_into().ok()?,
        Change::AddPartitions(new) => {
            usize::try_from(new.total).ok()?.checked_sub(view.topic(&new.topic).ok()?.topic.partitions.len())?
        }
        _ => return None,
    };
    (new <= MAX_NEW_PARTITIONS).then_some(new)
}

fn deeds(view: &View, change: &Change, outcome: Option<&Outcome>) -> Vec<String> {
    let deed = match change {
        Change::CreateTopic(new) if !new.validate_only => format!("created topic {}", quote(&new.name)),
        Change::DeleteTopic(id) => {
            format!("deleted topic {:?} ({id})", view.topic_with_id(*id).map_or("", |known| &known.topic.name))
        }
        Change::AddPartitions(new) if !new.validate_only => {
            format!("grown topic {} to {} partitions", quote(&new.topic), new.total)
        }
        Change::Configure(new) if !new.validate_only && (new.replaces_all || !new.edits.is_empty()) => {
            let resource = match &new.resource {
                Resource::Topic(name) => format!("topic {}", quote(name)),
                Resource::Node(Some(node)) => format!("node {node}"),
                Resource::Node(None) => "all nodes".to_owned(),
            };
            // A setting that the controller has not accepted may be a secret.
            let edit = |(name, edit): (&String, &Edit)| match edit {
                _ if outcome.is_none() => quote(name),
                Edit::Set(value) => format!("{name:?} to {value:?}"),
                Edit::Delete => format!("{name:?} to its default"),
                Edit::Append(items) => format!("{name:?} to have {items:?}"),
                Edit::Subtract(items) => format!("{name:?} to lack {items:?}"),
            };
            let verb = if new.replaces_all { "replaced" } else { "changed" };
            format!("{verb} the settings of {resource}: {}", Vec::from_iter(new.edits.iter().map(edit)).join(", "))
        }
        Change::Access(AccessChange::CreateAcls(acls)) => {
            return acls.iter().map(|acl| format!("created ACL: {acl}")).collect();
        }
        Change::Access(AccessChange::DeleteAcls(filters)) => {
            let matches = if let Some(Outcome::DeletedAcls(matches)) = outcome { &matches[..] } else { &[] };
            // If the change was repeated after a failover, its first attempt took the matches.
            let unmatched =
                filters.iter().enumerate().filter(|(place, _)| matches.get(*place).is_none_or(Vec::is_empty));
            let unmatched = unmatched.map(|(_, filter)| format!("deleted any ACLs of {filter:?}"));
            return matches.iter().flatten().map(|acl| format!("deleted ACL: {acl}")).chain(unmatched).collect();
        }
        Change::Access(AccessChange::SetUser(user, credential)) => {
            let (verb, mechanism) =
                (if credential.is_some() { "set" } else { "deleted" }, hash_of(user.mechanism).mechanism());
            format!("{verb} the {mechanism} credential of user {}", quote(&user.name))
        }
        Change::Access(AccessChange::SetQuotas(new)) if !new.is_trial() => format!("set the quotas of {new}"),
        Change::Reassign(wanted) => {
            let partition = format!("partition {} of topic {}", wanted.partition, quote(&wanted.topic));
            match &wanted.nodes {
                Some(nodes) => format!("assigned {partition} to {:?}", Vec::from_iter(nodes.iter().map(|id| id.0))),
                None => format!("cancelled the move of {partition}"),
            }
        }
        Change::AddVoter(node, _) => format!("given node {node} a vote in the controller"),
        Change::RemoveVoter(node, _) => format!("taken the vote of node {node} in the controller"),
        Change::Unregister(node) => format!("removed node {node}"),
        _ => return Vec::new(),
    };
    vec![deed]
}
