//! Gives each group with work its turn.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use quoll_core::ids::{LogIndex, Offset, Term};
use quoll_core::metadata::{Member, Placement};
use quoll_io::Signal;
use quoll_io::runtime::Runtime;
use quoll_io::store::{Descriptor, Epoch, Log, Store};

use crate::group::{Group, Saved, Unreadable};
use crate::membership::Membership;

pub struct Host<R: Runtime> {
    store: Rc<Store<R>>,
    /// Holds each group at most once.
    due: RefCell<VecDeque<Weak<Group<R>>>>,
    has_work: Signal,
    /// raft-rs narrates every election. With thousands of groups that is noise.
    pub(crate) logger: slog::Logger,
}

impl<R: Runtime> Host<R> {
    pub fn new(store: Rc<Store<R>>) -> Rc<Self> {
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        Rc::new(Self { store, due: RefCell::default(), has_work: Signal::default(), logger })
    }

    /// The log of a replica that has never run.
    ///
    /// Founders start after entry 1, which no log holds. So any other replica has to begin with a snapshot, and learns
    /// the members from that.
    pub fn create_log(&self, name: String, me: &Member, placement: &Placement) -> Log<R> {
        let (origin, voters) = if placement.founders.contains(me) {
            (Epoch { term: Term::FOUNDING, index: LogIndex(1), offset: Offset(0) }, placement.founders.clone())
        } else {
            (Epoch::default(), Vec::new())
        };
        let saved = Saved::V1 { membership: Membership { voters, learners: Vec::new() }, machine: Vec::new() };
        let descriptor = Descriptor { replica: me.replica, group: placement.group, slot: me.slot, name };
        self.store.create(descriptor, origin, quoll_io::encode(&saved))
    }

    /// Runs the groups. Returns only if one of them cannot go on.
    pub async fn run(&self) -> Unreadable {
        loop {
            self.has_work.wait().await;
            while let Some(group) = self.next_due() {
                if let Some(Err(error)) = group.upgrade().map(|group| group.take_turn()) {
                    return error;
                }
                R::yield_if_needed().await;
            }
        }
    }

    pub(crate) fn schedule(&self, group: Weak<Group<R>>) {
        self.due.borrow_mut().push_back(group);
        self.has_work.raise();
    }

    fn next_due(&self) -> Option<Weak<Group<R>>> {
        self.due.borrow_mut().pop_front()
    }
}
