//! What a client may do, and the audit of what it is refused.

use std::fmt;
use std::rc::Rc;

use quoll_core::access::{CLUSTER_NAME, Kind, Operation, Operations};
use quoll_core::ids::TopicId;
use quoll_core::metadata::Refusal;
use quoll_core::settings::quote;
use quoll_io::runtime::{Instant, Runtime};
use quoll_shards::{TopicView, View};
use quoll_wire::ResponseError::{
    self, ClusterAuthorizationFailed, GroupAuthorizationFailed, TopicAuthorizationFailed,
    TransactionalIdAuthorizationFailed,
};

use super::{Client, Hangup};

const MAX_LOGGED_PER_REQUEST: u8 = 5;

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
        self.audit_refusal(|| format!("{operation:?} on {kind:?} {} to {self}", quote(name)));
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

    pub(super) fn require_with_message(&self, operation: Operation, subject: Subject<'_>) -> Result<(), Refusal> {
        let refusal = |error| Refusal::new(error, format!("{:?} authorization failed.", subject.parts().0));
        self.require(operation, subject).map_err(refusal)
    }

    /// Leaves only the topics that it may read, and none if the request is not `allowed` at all. Returns a verdict for
    /// each of the topics that there were.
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
        let mut verdicts = self.verdicts.borrow_mut();
        view.access().map(|access| verdicts.operations(&self.requester, &access.acls, kind, name)).unwrap_or_default()
    }

    pub(crate) fn turn_away(&self, reason: &str) -> Hangup {
        self.audit_refusal(|| format!("a connection from {} on {}: {reason}", self.address, self.endpoint.name));
        Hangup::Audited
    }

    /// Notes an admin change that has been made.
    pub(super) fn audit(&self, deed: fmt::Arguments<'_>) {
        self.guard.audit.change(format_args!("{self} {deed}"));
    }

    /// A request may name many things, and its first few tell enough.
    fn audit_refusal(&self, line: impl FnOnce() -> String) {
        if self.refusals.replace(self.refusals.get().saturating_add(1)) < MAX_LOGGED_PER_REQUEST {
            let (key, now) = ((self.requester.user(), self.address), R::now() - Instant::default());
            self.guard.audit.refusal::<R>(&self.guard.audit_allowances.find(key, now), line);
        }
    }
}
