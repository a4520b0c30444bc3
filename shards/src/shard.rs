//! One core's share of a node.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_lock::Semaphore;
use event_listener::Event;
use quoll_core::ids::{GroupId, NodeId, ReplicaId};
use quoll_core::metadata::{Change, Founding, GroupName, Node};
use quoll_core::settings::Settings;
use quoll_io::Signal;
use quoll_io::runtime::{Instant, Runtime};
use quoll_io::store::{Log, Store};
use quoll_raft::Host;
use rustc_hash::FxHashMap;

use crate::budget::Budget;
use crate::calls::Job;
use crate::census::Census;
use crate::cluster::{Directory, Line, Transport};
use crate::controller::Controller;
use crate::coordinator::{Coordinators, GroupRole, TransactionRole};
use crate::drives::Drive;
use crate::intake::Intake;
use crate::leaders::Leaders;
use crate::mailbox::Mailbox;
use crate::metrics::Meters;
use crate::partition::Partition;
use crate::shares::Shares;
use crate::throttles::Accounts;
use crate::view::View;

const TIDY_EVERY: Duration = Duration::from_secs(60);
const COMPLAIN_EVERY: Duration = Duration::from_secs(30);
const MAX_COMPLAINTS: usize = 64;

/// What all the shards of a node know. Nothing here changes more than once, apart from the mailboxes.
pub(crate) struct Common<R: Runtime> {
    pub(crate) settings: Settings,
    /// As it registers.
    pub(crate) node: Node,
    /// Tells this process from any other with the same node id.
    pub(crate) run: u64,
    pub(crate) transport: Box<dyn Transport>,
    pub(crate) is_direct: bool,
    pub(crate) drives: Vec<Drive>,
    /// At the start, some that may have logs were empty, unreadable or not listed.
    pub(crate) lacks_folders: bool,
    pub(crate) controller_log_entries: usize,
    pub(crate) mailboxes: Vec<Mailbox<Job<R>>>,
    pub(crate) founding: OnceLock<Founding>,
    /// Why the node cannot go on.
    pub(crate) failure: async_lock::OnceCell<String>,
    pub(crate) stopped: async_lock::OnceCell<()>,
}

pub struct Shard<R: Runtime> {
    pub(crate) index: usize,
    pub(crate) common: Arc<Common<R>>,
    /// The one on the home drive.
    pub(crate) store: Rc<Store<R>>,
    /// One for each drive that could be opened.
    pub(crate) stores: Vec<Rc<Store<R>>>,
    pub(crate) host: Rc<Host<R>>,
    /// On shard 0 only.
    pub(crate) controller: RefCell<Option<Rc<Controller<R>>>>,
    pub(crate) view: RefCell<Rc<View>>,
    pub(crate) publishing_turn: Semaphore,
    pub(crate) view_changed: Event,
    pub(crate) directory: Directory,
    pub(crate) partitions: RefCell<FxHashMap<GroupId, Rc<Partition<R>>>>,
    /// Recovered, and waiting for the metadata to say what becomes of them. By group and holder.
    pub(crate) unclaimed: RefCell<BTreeMap<(GroupId, ReplicaId), Log<R>>>,
    pub(crate) leaders: Leaders,
    /// By node and shard.
    pub(crate) lines: RefCell<BTreeMap<(NodeId, u16), Rc<Line>>>,
    pub(crate) group_coordinators: Coordinators<R, GroupRole>,
    pub(crate) transaction_coordinators: Coordinators<R, TransactionRole>,
    /// For members, offsets and transactional ids.
    pub(crate) coordinator_memory: Rc<Budget>,
    /// What replicas want of their placements, and the controller has yet to hear.
    pub(crate) wishes: RefCell<BTreeMap<GroupName, Change>>,
    pub(crate) has_wishes: Signal,
    pub(crate) complaints: RefCell<BTreeMap<String, Instant>>,
    pub(crate) producer_ids: RefCell<Range<i64>>,
    pub(crate) producer_ids_turn: Semaphore,
    pub(crate) is_registered: Cell<bool>,
    pub(crate) is_ready: Cell<bool>,
    pub(crate) became_ready: Event,
    pub(crate) intake: Intake,
    pub(crate) census: Census,
    /// On shard 0 only.
    pub(crate) accounts: Accounts,
    pub(crate) meters: Meters,
    pub shares: Shares,
}

impl<R: Runtime> Shard<R> {
    pub fn settings(&self) -> &Settings {
        &self.common.settings
    }

    pub fn shard_count(&self) -> usize {
        self.common.mailboxes.len()
    }

    /// Whether every data folder's file system has direct I/O.
    pub fn is_direct(&self) -> bool {
        self.common.is_direct
    }

    /// On shard 0: whether the node has caught up with the controller since it started.
    pub fn is_registered(&self) -> bool {
        self.is_registered.get()
    }

    /// `None` until the cluster has formed.
    pub fn founding(&self) -> Option<&Founding> {
        self.common.founding.get()
    }

    pub fn view(&self) -> Rc<View> {
        self.view.borrow().clone()
    }

    /// Returns once the node is part of its cluster and may answer clients.
    pub async fn ready(&self) {
        quoll_io::until(&self.became_ready, || self.is_ready.get()).await;
    }

    /// Returns the reason, once any shard has found that the node cannot go on.
    pub async fn failure(&self) -> &str {
        self.common.failure.wait().await
    }

    pub(crate) async fn fail(&self, reason: impl Display) {
        self.common.failure.get_or_init(async || reason.to_string()).await;
    }

    /// Logs a trouble that is likely to recur, but not each time.
    pub fn complain(&self, trouble: impl Display) {
        let (mut complaints, trouble, now) = (self.complaints.borrow_mut(), trouble.to_string(), R::now());
        complaints.retain(|_, made| now - *made < COMPLAIN_EVERY);
        if complaints.len() < MAX_COMPLAINTS && !complaints.contains_key(&trouble) {
            tracing::warn!("{trouble}");
            complaints.insert(trouble, now);
        }
    }

    pub(crate) fn controller(&self) -> Option<Rc<Controller<R>>> {
        self.controller.borrow().clone()
    }

    pub(crate) fn partition(&self, group: GroupId) -> Option<Rc<Partition<R>>> {
        self.partitions.borrow().get(&group).cloned()
    }

    pub(crate) fn all_partitions(&self) -> Vec<Rc<Partition<R>>> {
        self.partitions.borrow().values().cloned().collect()
    }

    pub(crate) async fn tidy_forever(self: Rc<Self>) {
        let expiration_ms = self.settings().producer_id_expiration_ms;
        loop {
            R::sleep(TIDY_EVERY.min(Duration::from_millis(expiration_ms.max(1000).unsigned_abs()))).await;
            self.leaders.forget_deleted(&self.view());
            self.meters.forget_deleted(&self.view());
            for partition in self.all_partitions() {
                partition.tidy(R::wall_clock_ms().saturating_sub(expiration_ms));
                R::yield_if_needed().await;
            }
        }
    }
}
