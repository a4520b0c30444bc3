//! One replica of one Raft group, as its machine sees it.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use async_lock::{Semaphore, SemaphoreGuard};
use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use quoll_core::ids::{GroupId, LogIndex, NodeId, Term};
use quoll_core::metadata::{Member, Placement};
use quoll_io::runtime::{Instant, Runtime};
use quoll_io::store::{Applied, Entry, Kind, Log, Owner};
use raft::{Config, RawNode, StateRole};

use crate::election::Candidacy;
use crate::founding::saved_machine;
use crate::host::{Host, Leadership};
use crate::lead::Lead;
use crate::membership::Membership;
use crate::peers::{MAX_APPENDS_IN_FLIGHT, Peer};
use crate::ready::Write;
use crate::storage::{APPEND_BYTES, Storage, to_raft};

/// What a group replicates. It may call its group from any of these.
pub trait Machine {
    /// Committed entries that this node has flushed, in order. A batch may be cut short after its header.
    ///
    /// The group counts them as applied already, so the machine must take them all in before it trims the log.
    fn apply(&self, entries: &[Entry]) -> io::Result<()>;
    /// This replica leads from now on, with every earlier term's entries applied, or it has stopped leading. Proposals
    /// that were not applied by then may or may not commit.
    fn on_lead(&self, term: Option<Term>);
    /// While leading: followers may have flushed more, or fallen out of sync.
    fn on_progress(&self) {}
    /// While leading: more has been sent to a follower that is out of sync. `None` if no limit holds for that, and
    /// otherwise how long to wait before asking again, until that is zero.
    fn throttle(&self, _to: NodeId, _sent_bytes: usize) -> Option<LocalBoxFuture<'static, Duration>> {
        None
    }
    /// While leading: the members are those of this revision of the placement, and the others have left for good.
    fn on_settled(&self, revision: u32);
    /// This replica may have lost something that it promised, and takes no part. Told again at each message.
    fn on_doubt(&self) {}
    /// A repair has replaced the cleaned part of the log with another replica's, which may be cleaned more or less.
    fn on_borrowed_cleaning(&self) {}
    fn save(&self) -> Vec<u8>;
    /// At the start, or from a leader's snapshot. A group that never ran has no saved state, and this is not called.
    fn restore(&self, saved: &[u8]) -> io::Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NotLeader;

/// Its checksum was right, so it was written by a release that this one does not know.
#[derive(Debug, thiserror::Error)]
#[error("the log of {name} holds something that this release cannot read ({cause}); run a newer Quoll")]
pub struct Unreadable {
    name: String,
    cause: io::Error,
}

/// What a checkpoint holds for a group.
#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) enum Saved {
    V1 { membership: Membership, machine: Vec<u8> },
}

pub struct Group<R: Runtime> {
    pub(crate) id: GroupId,
    pub(crate) host: Rc<Host<R>>,
    pub(crate) this: Weak<Self>,
    pub(crate) log: Log<R>,
    pub(crate) machine: OnceCell<Weak<dyn Machine>>,
    pub(crate) is_due: Cell<bool>,
    pub(crate) alarm: Cell<Option<Instant>>,
    /// Segments, by their numbers.
    pub(crate) in_repair: RefCell<BTreeSet<u64>>,
    /// Held while the log is compacted or repaired, since each of those relies on its floor.
    pub(crate) rewriting: Semaphore,
    /// Never borrowed while the machine or the log's checkpoint is called.
    pub(crate) replica: RefCell<Replica<R>>,
}

pub(crate) struct Replica<R: Runtime> {
    pub(crate) host: Rc<Host<R>>,
    pub(crate) node: RawNode<Storage<R>>,
    pub(crate) me: Member,
    pub(crate) membership: Membership,
    pub(crate) placement: Arc<Placement>,
    pub(crate) peers: Vec<Peer>,
    pub(crate) applied: LogIndex,
    pub(crate) candidacy: Candidacy,
    /// While raft-rs leads.
    pub(crate) lead: Option<Box<Lead>>,
    /// While the machine has been told that it leads.
    pub(crate) announced: Option<Leadership>,
    /// Accepted, and handed to raft-rs together before anything else can change its state.
    pub(crate) proposals: Vec<raft::eraftpb::Entry>,
    pub(crate) writes: VecDeque<Write<R>>,
    /// It takes no more part in the group.
    pub(crate) is_stopped: bool,
    /// Another voter has asked for its vote since it stopped.
    pub(crate) is_canvassed: bool,
}

impl<R: Runtime> Group<R> {
    /// The group does nothing until it is started, nor while its log is in doubt or another replica's.
    pub fn open(
        host: &Rc<Host<R>>,
        log: Log<R>,
        me: Member,
        placement: Arc<Placement>,
    ) -> Result<Rc<Self>, Unreadable> {
        let (id, replica) = (placement.group, Replica::open(host, &log, me, placement)?);
        Ok(Rc::new_cyclic(|this| Self {
            id,
            host: host.clone(),
            this: this.clone(),
            log,
            machine: OnceCell::new(),
            is_due: Cell::new(false),
            alarm: Cell::new(None),
            in_repair: RefCell::default(),
            rewriting: Semaphore::new(1),
            replica: RefCell::new(replica),
        }))
    }

    /// Brings the machine up to all that this replica knows to be committed.
    pub fn start(&self, machine: &Rc<impl Machine + 'static>) -> Result<(), Unreadable> {
        self.machine.get_or_init(|| Rc::<_>::downgrade(machine) as Weak<dyn Machine>);
        self.restore_machine()?;
        self.log.set_owner(self.this.clone());
        self.host.groups.borrow_mut().insert(self.id, self.this.clone());
        self.change(Replica::list_peers);
        if self.log.doubt().is_some() {
            self.replica.borrow().tell_of_doubt();
        }
        self.take_turn()
    }

    /// Where the group's replicas now belong. Its leader moves it there.
    pub fn place(&self, placement: &Arc<Placement>) {
        if self.replica.borrow().placement != *placement {
            self.change(|replica| {
                replica.placement = placement.clone();
                replica.list_peers();
            });
        }
    }

    /// Tells followers of each commit at once, not only with the next entries. That doubles the messages.
    pub fn share_commits(&self) {
        self.replica.borrow_mut().node.skip_bcast_commit(false);
    }

    pub fn log(&self) -> &Log<R> {
        &self.log
    }

    /// To be held while the log is compacted. `None` during a repair.
    pub fn try_rewriting_turn(&self) -> Option<SemaphoreGuard<'_>> {
        self.rewriting.try_acquire()
    }

    pub fn me(&self) -> Member {
        self.replica.borrow().me
    }

    pub fn placement(&self) -> Arc<Placement> {
        self.replica.borrow().placement.clone()
    }

    pub fn term(&self) -> Term {
        Term(self.replica.borrow().node.raft.term)
    }

    /// Whether this replica leads, or follows a leader over a link that is open.
    pub fn has_leader(&self) -> bool {
        self.replica.borrow().node.raft.leader_id != raft::INVALID_ID
    }

    pub fn applied_index(&self) -> LogIndex {
        self.replica.borrow().applied
    }

    /// The last entry that was appended or proposed.
    pub fn last_index(&self) -> LogIndex {
        self.replica.borrow().last_index()
    }

    /// Appends an entry. If the machine applies its index while it still leads, that is this entry.
    pub fn propose(&self, kind: Kind, payload: Bytes) -> Result<LogIndex, NotLeader> {
        let mut replica = self.replica.borrow_mut();
        if !replica.is_serving() || replica.lead.as_ref().is_some_and(|lead| lead.is_handing_over()) {
            return Err(NotLeader);
        }
        replica.proposals.push(to_raft(kind, payload));
        self.schedule();
        Ok(replica.last_index())
    }

    /// Stops the replica for good, and deletes its log.
    pub fn remove(&self) {
        self.replica.borrow_mut().stop();
        self.host.groups.borrow_mut().remove(&self.id);
        self.log.remove();
    }

    /// The way to raft-rs's state, which makes sure that what comes of the change is acted on.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Replica<R>) -> T) -> T {
        let mut replica = self.replica.borrow_mut();
        replica.submit_proposals();
        self.schedule();
        let output = change(&mut replica);
        replica.note_role();
        output
    }

    pub(crate) fn schedule(&self) {
        if !self.is_due.replace(true) {
            self.host.schedule(self.this.clone());
        }
    }

    pub(crate) fn machine(&self) -> Option<Rc<dyn Machine>> {
        self.machine.get()?.upgrade()
    }

    /// To the state in the log's last checkpoint.
    pub(crate) fn restore_machine(&self) -> Result<(), Unreadable> {
        let restore = |saved: Vec<u8>| match self.machine() {
            Some(machine) if !saved.is_empty() => machine.restore(&saved),
            _ => Ok(()),
        };
        saved_machine(&self.log).and_then(restore).map_err(|cause| self.unreadable(cause))
    }

    pub(crate) fn unreadable(&self, cause: io::Error) -> Unreadable {
        Unreadable { name: self.log.descriptor().name, cause }
    }
}

impl<R: Runtime> Owner for Group<R> {
    fn on_durable(&self, ticket: u64) {
        self.host.backlog.note_progress(self.log.store().drive());
        self.change(|replica| replica.on_durable(ticket));
    }

    fn applied(&self) -> Option<Applied> {
        let machine = self.machine()?.save();
        let replica = self.replica.borrow();
        let saved = Saved::V1 { membership: replica.membership.clone(), machine };
        Some(Applied { index: replica.applied, state: quoll_io::encode(&saved) })
    }
}

impl<R: Runtime> Replica<R> {
    pub(crate) fn open(
        host: &Rc<Host<R>>,
        log: &Log<R>,
        me: Member,
        placement: Arc<Placement>,
    ) -> Result<Self, Unreadable> {
        let unreadable = |cause| Unreadable { name: log.descriptor().name, cause };
        let applied = log.checkpointed();
        let Saved::V1 { membership, .. } = borsh::from_slice(&applied.state).map_err(unreadable)?;
        let config = Config {
            applied: applied.index.0,
            pre_vote: true,
            check_quorum: true,
            skip_bcast_commit: true,
            max_size_per_msg: APPEND_BYTES as u64,
            max_inflight_msgs: MAX_APPENDS_IN_FLIGHT,
            ..Config::new(me.replica.0)
        };
        let storage = Storage::new(log.clone(), membership.conf_state());
        let mut node =
            RawNode::new(&config, storage, &host.logger).map_err(|error| unreadable(io::Error::other(error)))?;
        if R::has_planted(quoll_io::runtime::Bug::ForgetVotes) {
            node.raft.vote = raft::INVALID_ID;
        }
        Ok(Self {
            host: host.clone(),
            node,
            me,
            membership,
            placement,
            peers: Vec::new(),
            applied: applied.index,
            candidacy: Candidacy::default(),
            lead: None,
            announced: None,
            proposals: Vec::new(),
            writes: VecDeque::new(),
            is_stopped: log.holder() != me.replica || log.doubt().is_some(),
            is_canvassed: false,
        })
    }

    pub(crate) fn log(&self) -> &Log<R> {
        &self.node.store().log
    }

    pub(crate) fn term_as_leader(&self) -> Option<Term> {
        (self.node.raft.state == StateRole::Leader).then_some(Term(self.node.raft.term))
    }

    /// Whether it leads, and its machine knows that.
    pub(crate) fn is_serving(&self) -> bool {
        self.announced.as_ref().is_some_and(|announced| Some(announced.term) == self.term_as_leader())
    }

    pub(crate) fn last_index(&self) -> LogIndex {
        LogIndex(self.node.raft.raft_log.last_index()) + self.proposals.len()
    }

    pub(crate) fn stop(&mut self) {
        self.proposals.clear();
        self.writes.clear();
        self.forget_leader();
        self.resign();
        self.is_stopped = true;
    }
}
