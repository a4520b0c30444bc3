//! What a client may do, and the audit of what it is refused and what it changes.

use std::fmt;
use std::rc::Rc;

use quoll_core::access::{CLUSTER_NAME, Kind, Operation, Operations};
use quoll_core::ids::TopicId;
use quoll_core::metadata::{AccessChange, Change, Edit, Outcome, Refusal, Resource};
use quoll_core::settings::quote;
use quoll_io::runtime::{Instant, Runtime};
use quoll_shards::{TopicView, View};
use quoll_wire::ResponseError::{
    self, ClusterAuthorizationFailed, GroupAuthorizationFailed, TopicAuthorizationFailed,
    TransactionalIdAuthorizationFailed,
};

use super::{Client, Hangup};
use crate::security::hash_of;

/// What an ACL can be about.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    Cluster,
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
}

impl<'a> Subject<'a> {
    fn parts(self) -> (Kind, &'a str, ResponseError) {
        match self {
            Self::Cluster => (Kind::Cluster, CLUSTER_NAME, ClusterAuthorizationFailed),
            Self::Topic(name) => (Kind::Topic, name, TopicAuthorizationFailed),
            Self::Group(name) => (Kind::Group, name, GroupAuthorizationFailed),
            Self::TransactionalId(name) => (Kind::TransactionalId, name, TransactionalIdAuthorizationFailed),
        }
    }
}

impl<R: Runtime> Client<R> {
    /// For filtering, and for the first of two ways in. A no is not a refusal, and is not logged.
    pub(super) fn may(&self, operation: Operation, subject: Subject<'_>) -> bool {
        self.requester.is_free() || self.operations(subject).has(operation)
    }

    pub(super) fn may_write_any_topic(&self) -> bool {
        self.shard.view().access().is_some_and(|it| self.requester.may_on_any(&it.acls, Operation::Write, Kind::Topic))
    }

    pub(crate) fn require(&self, operation: Operation, subject: Subject<'_>) -> Result<(), ResponseError> {
        if self.may(operation, subject) {
            return Ok(());
        }
        let (kind, name, error) = subject.parts();
        self.security.audit.refusal::<R>(|| format!("{operation:?} on {kind:?} {} to {self}", quote(name)));
        Err(error)
    }

    /// Whether it exists is told only to those who may do this to it.
    pub(super) fn topic<'a>(
        &self,
        view: &'a View,
        operation: Operation,
        name: &str,
    ) -> Result<&'a Rc<TopicView>, ResponseError> {
        self.require(operation, Subject::Topic(name))?;
        view.topic(name)
    }

    pub(super) fn topic_with_id<'a>(
        &self,
        view: &'a View,
        operation: Operation,
        id: TopicId,
    ) -> Result<&'a Rc<TopicView>, ResponseError> {
        let found = view.topic_with_id(id)?;
        self.require(operation, Subject::Topic(&found.topic.name)).map(|()| found)
    }

    /// As [`Self::require`], for answers that have a message.
    pub(super) fn demand(&self, operation: Operation, subject: Subject<'_>) -> Result<(), Refusal> {
        let refusal = |error| Refusal::new(error, format!("{:?} authorization failed.", subject.parts().0));
        self.require(operation, subject).map_err(refusal)
    }

    /// Takes the topics that it may not read out of a request, and all unless that is `allowed` as a whole. Returns the
    /// verdict on each that it had.
    pub(super) fn keep_readable<T>(
        &self,
        allowed: Result<(), ResponseError>,
        topics: &mut Vec<T>,
        name: impl Fn(&T) -> &str,
    ) -> Vec<Result<(), ResponseError>> {
        let mut verdicts = Vec::new();
        topics.retain(|topic| {
            verdicts.push_mut(allowed.and_then(|()| self.require(Operation::Read, Subject::Topic(name(topic))))).is_ok()
        });
        verdicts
    }

    /// For the "authorized operations" of a reply about the cluster.
    pub(super) fn cluster_operation_bits(&self) -> i32 {
        if self.may(Operation::Describe, Subject::Cluster) { self.operation_bits(Subject::Cluster) } else { 0 }
    }

    /// For the "authorized operations" of a reply.
    pub(super) fn operation_bits(&self, subject: Subject<'_>) -> i32 {
        self.operations(subject).bits_for(subject.parts().0)
    }

    /// None at all until the node has its ACLs.
    fn operations(&self, subject: Subject<'_>) -> Operations {
        let ((kind, name, _), view) = (subject.parts(), self.shard.view());
        view.access().map(|access| self.requester.operations(&access.acls, kind, name)).unwrap_or_default()
    }

    pub(crate) fn turn_away(&self, reason: &str) -> Hangup {
        self.security
            .audit
            .refusal::<R>(|| format!("a connection from {} on {}: {reason}", self.address, self.endpoint.name));
        Hangup::Audited
    }

    /// Notes an admin change that has been made.
    pub(super) fn audit(&self, deed: fmt::Arguments<'_>) {
        self.security.audit.change(format_args!("{self} {deed}"));
    }

    /// Has the controller make the changes. The outcomes keep their order.
    pub(super) async fn change(&self, changes: Vec<Change>, deadline: Instant) -> Vec<Result<Outcome, Refusal>> {
        let view = self.shard.view();
        let outcomes = self.shard.change(changes.clone(), deadline).await;
        for (change, outcome) in changes.iter().zip(&outcomes) {
            let doubt = match outcome {
                Ok(_) => "has ",
                Err(refusal) if *refusal == Refusal::timed_out() => "may have ",
                Err(_) => continue,
            };
            for deed in deeds(&view, change, outcome.as_ref().ok()) {
                self.audit(format_args!("{doubt}{deed}"));
                R::yield_if_needed().await;
            }
        }
        outcomes
    }

    /// The same for those of the changes that are not refused already.
    pub(super) async fn change_each(
        &self,
        changes: Vec<Result<Change, Refusal>>,
        deadline: Instant,
    ) -> Vec<Result<Outcome, Refusal>> {
        let mut outcomes = self.change(changes.iter().flatten().cloned().collect(), deadline).await.into_iter();
        changes
            .into_iter()
            .map(|change| change.and_then(|_| outcomes.next().expect("each change has an outcome")))
            .collect()
    }
}

/// `view` is from before the change.
fn deeds(view: &View, change: &Change, outcome: Option<&Outcome>) -> Vec<String> {
    let deed = match change {
        Change::CreateTopic(new) if !new.validate_only => format!("created topic {}", quote(&new.name)),
        Change::DeleteTopic(id) => {
            format!("deleted topic {:?} ({id})", view.topic_with_id(*id).map_or("", |known| &known.topic.name))
        }
        Change::AddPartitions(new) if !new.validate_only => {
            format!("grown topic {} to {} partitions", quote(&new.topic), new.total)
        }
        Change::Configure(new) if !new.validate_only => {
            let resource = match &new.resource {
                Resource::Topic(name) => format!("topic {}", quote(name)),
                Resource::Node(Some(node)) => format!("node {node}"),
                Resource::Node(None) => "all nodes".to_owned(),
            };
            // A setting that the controller has not accepted may be a secret.
            let edit = |(name, edit): (&String, &Edit)| match outcome {
                Some(_) => format!("{name:?}: {edit:?}"),
                None => quote(name),
            };
            let verb = if new.replaces_all { "replaced" } else { "changed" };
            format!("{verb} the settings of {resource}: {}", Vec::from_iter(new.edits.iter().map(edit)).join(", "))
        }
        Change::Access(AccessChange::CreateAcls(acls)) => {
            return acls.iter().map(|acl| format!("created ACL: {acl}")).collect();
        }
        Change::Access(AccessChange::DeleteAcls(filters)) => match outcome {
            Some(Outcome::DeletedAcls(matches)) => {
                return matches.iter().flatten().map(|acl| format!("deleted ACL: {acl}")).collect();
            }
            _ => format!("deleted the ACLs of {} filter(s)", filters.len()),
        },
        Change::Access(AccessChange::SetUser(user, credential)) => {
            let (verb, mechanism) =
                (if credential.is_some() { "set" } else { "deleted" }, hash_of(user.mechanism).mechanism());
            format!("{verb} the {mechanism} credential of user {}", quote(&user.name))
        }
        Change::Access(AccessChange::SetQuotas(new)) if !new.is_trial() => format!("set the quotas of {new}"),
        _ => return Vec::new(),
    };
    vec![deed]
}
