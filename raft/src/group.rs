//! One replica of one Raft group, as its machine sees it.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::{Rc, Weak};

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use quoll_core::ids::{LogIndex, Term};
use quoll_core::metadata::Member;
use quoll_io::runtime::Runtime;
use quoll_io::store::{Applied, Entry, Kind, Log, Owner};
use raft::{Config, RawNode, StateRole};

use crate::host::Host;
use crate::membership::Membership;
use crate::storage::{Storage, to_raft};

/// What a group replicates. It may call its group from any of these.
pub trait Machine {
    /// Committed entries that this node has flushed, in order. A batch may be cut short after its header.
    ///
    /// The group counts them as applied already, so the machine must take them all in before it trims the log.
    fn apply(&self, entries: &[Entry]) -> io::Result<()>;
    /// This replica leads from now on, with every earlier term's entries applied, or it has stopped leading. Proposals
    /// that were not applied by then may or may not commit.
    fn on_lead(&self, term: Option<Term>);
    fn save(&self) -> Vec<u8>;
    /// A group that never ran has no saved state, and this is not called.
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
    pub(crate) host: Rc<Host<R>>,
    pub(crate) this: Weak<Self>,
    pub(crate) log: Log<R>,
    pub(crate) machine: OnceCell<Weak<dyn Machine>>,
    pub(crate) is_due: Cell<bool>,
    /// Never borrowed while the machine or the log's checkpoint is called.
    pub(crate) replica: RefCell<Replica<R>>,
}

pub(crate) struct Replica<R: Runtime> {
    pub(crate) node: RawNode<Storage<R>>,
    pub(crate) me: Member,
    pub(crate) membership: Membership,
    pub(crate) applied: LogIndex,
    /// The term in which the machine was told that it leads.
    pub(crate) leading: Option<Term>,
    /// Accepted, and handed to raft-rs together before anything else can change its state.
    pub(crate) proposals: Vec<raft::eraftpb::Entry>,
    /// The numbers of the Readies whose writes are in flight.
    pub(crate) writes: VecDeque<u64>,
    pub(crate) is_removed: bool,
}

impl<R: Runtime> Group<R> {
    /// The group does nothing until it is started.
    pub fn open(host: &Rc<Host<R>>, log: Log<R>, me: Member) -> Result<Rc<Self>, Unreadable> {
        let unreadable = |cause| Unreadable { name: log.descriptor().name, cause };
        let applied = log.checkpointed();
        let Saved::V1 { membership, .. } = borsh::from_slice(&applied.state).map_err(unreadable)?;
        let config =
            Config { applied: applied.index.0, pre_vote: true, check_quorum: true, ..Config::new(me.replica.0) };
        let storage = Storage { log: log.clone(), first_members: membership.conf_state() };
        let node = RawNode::new(&config, storage, &host.logger).map_err(|error| unreadable(io::Error::other(error)))?;
        let replica = Replica {
            node,
            me,
            membership,
            applied: applied.index,
            leading: None,
            proposals: Vec::new(),
            writes: VecDeque::new(),
            is_removed: false,
        };
        Ok(Rc::new_cyclic(|this| Self {
            host: host.clone(),
            this: this.clone(),
            log,
            machine: OnceCell::new(),
            is_due: Cell::new(false),
            replica: RefCell::new(replica),
        }))
    }

    /// Brings the machine up to all that this replica knows to be committed.
    pub fn start(&self, machine: &Rc<impl Machine + 'static>) -> Result<(), Unreadable> {
        let restored =
            borsh::from_slice(&self.log.checkpointed().state).and_then(|Saved::V1 { machine: saved, .. }| {
                if saved.is_empty() { Ok(()) } else { machine.restore(&saved) }
            });
        restored.map_err(|cause| self.unreadable(cause))?;
        self.machine.get_or_init(|| Rc::<_>::downgrade(machine) as Weak<dyn Machine>);
        self.log.set_owner(self.this.clone());
        self.take_turn()?;
        self.change(|replica| {
            if replica.membership.voters == [replica.me] {
                replica.node.campaign().expect("a campaign is never refused");
            }
        });
        Ok(())
    }

    pub fn log(&self) -> &Log<R> {
        &self.log
    }

    pub fn term(&self) -> Term {
        Term(self.replica.borrow().node.raft.term)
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
        if replica.leading.is_none() || replica.leading != replica.term_as_leader() {
            return Err(NotLeader);
        }
        replica.proposals.push(to_raft(kind, payload));
        self.schedule();
        Ok(replica.last_index())
    }

    /// Stops the replica for good, and deletes its log.
    pub fn remove(&self) {
        let mut replica = self.replica.borrow_mut();
        replica.is_removed = true;
        replica.leading = None;
        self.log.remove();
    }

    /// The way to raft-rs's state, which makes sure that what comes of the change is acted on.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Replica<R>) -> T) -> T {
        let mut replica = self.replica.borrow_mut();
        replica.submit_proposals();
        self.schedule();
        change(&mut replica)
    }

    pub(crate) fn schedule(&self) {
        if !self.is_due.replace(true) {
            self.host.schedule(self.this.clone());
        }
    }

    pub(crate) fn machine(&self) -> Option<Rc<dyn Machine>> {
        self.machine.get()?.upgrade()
    }

    pub(crate) fn unreadable(&self, cause: io::Error) -> Unreadable {
        Unreadable { name: self.log.descriptor().name, cause }
    }
}

impl<R: Runtime> Owner for Group<R> {
    fn on_durable(&self, ticket: u64) {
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
    pub(crate) fn term_as_leader(&self) -> Option<Term> {
        (self.node.raft.state == StateRole::Leader).then_some(Term(self.node.raft.term))
    }

    fn last_index(&self) -> LogIndex {
        LogIndex(self.node.raft.raft_log.last_index()) + self.proposals.len()
    }
}
