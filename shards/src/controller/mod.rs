//! This node's replica of the controller group, on shard 0: it applies metadata records and publishes the result.

mod offline;
mod quorum;
mod requests;

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use async_lock::Semaphore;
use borsh::{BorshDeserialize, BorshSerialize};
use event_listener::Event;
use quoll_core::ids::{GroupId, LogIndex, Offset, Term};
use quoll_core::metadata::{Change, Facts, GroupName, Member, Metadata, Outcome, Record, Refusal};
use quoll_io::runtime::Runtime;
use quoll_io::store::{Entry, Kind};
use quoll_io::{encode, until};
use quoll_raft::{Group, Machine, NotLeader, Unreadable, create_log};

pub(crate) use self::offline::{metadata_in, refound_controller};
pub use self::quorum::Quorum;
use crate::shard::Shard;

pub(crate) type Outcomes = Vec<Result<Outcome, Refusal>>;

#[derive(BorshSerialize, BorshDeserialize)]
enum Saved {
    V1(Arc<Metadata>),
}

fn save(metadata: &Arc<Metadata>) -> Vec<u8> {
    encode(&Saved::V1(metadata.clone()))
}

fn restore(saved: &[u8]) -> io::Result<Arc<Metadata>> {
    borsh::from_slice(saved).map(|Saved::V1(metadata)| metadata)
}

fn apply(metadata: &mut Arc<Metadata>, entries: &[Entry]) -> io::Result<()> {
    for entry in entries.iter().filter(|entry| entry.kind == Kind::Command) {
        for record in borsh::from_slice::<Vec<Record>>(&entry.payload)? {
            Arc::make_mut(metadata).apply(&record);
        }
    }
    Ok(())
}

pub(crate) struct Controller<R: Runtime> {
    shard: Weak<Shard<R>>,
    group: Rc<Group<R>>,
    metadata: RefCell<Arc<Metadata>>,
    leading: Cell<Option<Term>>,
    /// Every shard has acted on the entries up to here.
    published: Cell<LogIndex>,
    changed: Event,
    /// Not a mutex: that one reads the real clock, and simulations would not replay.
    turn: Semaphore,
    /// The log is replaced by a snapshot when it has this many entries.
    snapshot_after: usize,
}

impl<R: Runtime> Controller<R> {
    /// Replaces the replica that is running, if the controller has given this folder a new one.
    pub(crate) fn start(shard: &Rc<Shard<R>>, founded: Metadata, me: Member) -> Result<Rc<Self>, Unreadable> {
        if let Some(replaced) = shard.controller.take() {
            replaced.group.remove();
            replaced.on_lead(None);
        }
        let recovered = shard.unclaimed.borrow_mut().remove(&(GroupId::CONTROLLER, me.replica));
        let log = recovered.unwrap_or_else(|| create_log(&shard.store, "controller".into(), &me, &founded.controller));
        let controller = Rc::new(Self {
            shard: Rc::downgrade(shard),
            group: Group::open(&shard.host, log, me, founded.controller.clone())?,
            metadata: RefCell::new(Arc::new(founded)),
            leading: Cell::new(None),
            published: Cell::new(LogIndex(0)),
            changed: Event::new(),
            turn: Semaphore::new(1),
            snapshot_after: shard.common.controller_log_entries,
        });
        controller.group.share_commits();
        controller.group.start(&controller)?;
        R::spawn(controller.clone().publish_until_removed(shard.clone()));
        shard.controller.replace(Some(controller.clone()));
        Ok(controller)
    }

    pub(crate) fn me(&self) -> Member {
        self.group.me()
    }

    pub(crate) fn has_leader(&self) -> bool {
        self.group.has_leader()
    }

    pub(crate) fn is_in_doubt(&self) -> bool {
        self.group.log().doubt().is_some()
    }

    /// Returns once this replica has turned out to have lost entries.
    pub(crate) async fn doubted(&self) {
        until(&self.changed, || self.is_in_doubt()).await;
    }

    /// Returns once every shard of this node shows the metadata as of this entry.
    pub(crate) async fn published(&self, index: LogIndex) {
        until(&self.changed, || self.published.get() >= index).await;
    }

    /// Returns the outcomes, and the entry after which they hold.
    async fn decide(&self, term: Term, changes: &[Change], facts: &Facts) -> Result<(Outcomes, LogIndex), NotLeader> {
        let _turn = self.turn.acquire().await;
        // An earlier caller may have given up on entries that are still on their way.
        self.await_applied(term, self.group.last_index()).await?;

        let first = self.group.last_index();
        let mut ahead = Metadata::clone(&self.metadata.borrow());
        let mut outcomes = Vec::with_capacity(changes.len());
        for change in changes {
            let decision = ahead.decide(change, facts);
            if let Ok((records, _)) = &decision
                && !records.is_empty()
            {
                self.group.propose(Kind::Command, encode(records).into())?;
                records.iter().for_each(|record| ahead.apply(record));
                records.iter().for_each(note_even_factor);
            }
            outcomes.push(decision.map(|(_, outcome)| outcome));
            R::yield_if_needed().await;
            self.leading.get().filter(|leading| *leading == term).ok_or(NotLeader)?;
        }
        let last = self.group.last_index();
        if last == first {
            // With nothing to commit, a deposed leader would not notice that it answers from old metadata.
            self.group.confirm().await?;
        }
        self.await_applied(term, last).await?;
        Ok((outcomes, last))
    }

    async fn await_applied(&self, term: Term, index: LogIndex) -> Result<(), NotLeader> {
        until(&self.changed, || self.leading.get() != Some(term) || self.group.applied_index() >= index).await;
        if self.leading.get() == Some(term) { Ok(()) } else { Err(NotLeader) }
    }

    async fn publish_until_removed(self: Rc<Self>, shard: Rc<Shard<R>>) {
        let log = self.group.log();
        loop {
            until(&self.changed, || self.group.applied_index() > self.published.get() || log.is_removed()).await;
            let _turn = shard.publishing_turn.acquire().await;
            if log.is_removed() {
                return;
            }
            let (index, metadata) = (self.group.applied_index(), self.metadata.borrow().clone());
            if let Err(error) = shard.check_feature_level(metadata.feature_level) {
                return shard.fail(error).await;
            }
            log.remember_applied();
            shard.store.flushed().await;
            let install = async |shard: Rc<Shard<R>>, metadata| {
                if let Err(error) = shard.install(metadata).await {
                    shard.fail(error).await;
                }
            };
            shard.call_all(move |shard| install(shard, metadata)).await;
            self.published.set(index);
            self.changed.notify(usize::MAX);
        }
    }

    fn on_new_metadata(&self) {
        self.group.place(&self.metadata.borrow().controller);
        self.changed.notify(usize::MAX);
    }
}

impl<R: Runtime> Machine for Controller<R> {
    fn apply(&self, entries: &[Entry]) -> io::Result<()> {
        apply(&mut self.metadata.borrow_mut(), entries)?;
        if self.group.applied_index() - self.group.log().floor() > self.snapshot_after {
            // No entry here has an offset, so this frees every segment that is applied.
            self.group.log().trim(Offset(0));
        }
        self.on_new_metadata();
        Ok(())
    }

    fn on_settled(&self, revision: u32) {
        let group = GroupName::Controller;
        self.shard.upgrade().inspect(|shard| shard.wish(group, Change::Settle(group, revision)));
    }

    fn on_doubt(&self) {
        self.changed.notify(usize::MAX);
    }

    fn on_lead(&self, term: Option<Term>) {
        self.leading.set(term);
        self.changed.notify(usize::MAX);
    }

    fn save(&self) -> Vec<u8> {
        save(&self.metadata.borrow())
    }

    fn restore(&self, saved: &[u8]) -> io::Result<()> {
        self.metadata.replace(restore(saved)?);
        self.on_new_metadata();
        Ok(())
    }
}

fn note_even_factor(record: &Record) {
    if let Record::TopicCreated(topic) = record
        && let Some(factor) = topic.partitions.first().map(|first| first.voters.len()).filter(|factor| factor % 2 == 0)
    {
        let (name, tolerated) = (&topic.name, factor / 2 - 1);
        tracing::warn!(
            "topic {name:?} has replication factor {factor}: writes need a majority, so it stays available with {tolerated} node(s) down, as with factor {}",
            factor - 1
        );
    }
}
