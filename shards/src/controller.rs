//! This node's replica of the controller group, on shard 0: it applies metadata records and publishes the result.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_lock::Semaphore;
use borsh::{BorshDeserialize, BorshSerialize};
use event_listener::Event;
use quoll_core::ids::{LogIndex, Offset, Term};
use quoll_core::metadata::{Change, Facts, Member, Metadata, Outcome, Record, Refusal};
use quoll_io::runtime::{Instant, Runtime};
use quoll_io::store::{Entry, Kind};
use quoll_io::{encode, until};
use quoll_raft::{Group, Machine, NotLeader, Unreadable};
use quoll_wire::ResponseError;

use crate::shard::Shard;

/// The log is replaced by a snapshot when it has grown this long.
const SNAPSHOT_AFTER_ENTRIES: usize = 2000;
const PRODUCER_IDS_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) type Outcomes = Vec<Result<Outcome, Refusal>>;

#[derive(BorshSerialize, BorshDeserialize)]
enum Saved {
    V1(Arc<Metadata>),
}

pub(crate) struct Controller<R: Runtime> {
    group: Rc<Group<R>>,
    metadata: RefCell<Arc<Metadata>>,
    leading: Cell<Option<Term>>,
    /// Every shard has acted on the entries up to here.
    published: Cell<LogIndex>,
    changed: Event,
    /// Not a mutex: that one reads the real clock, and simulations would not replay.
    turn: Semaphore,
}

impl<R: Runtime> Controller<R> {
    pub(crate) fn start(shard: &Rc<Shard<R>>, founded: Metadata, me: Member) -> Result<Rc<Self>, Unreadable> {
        let recovered = shard.unclaimed.borrow_mut().remove(&me.replica);
        let log = recovered.unwrap_or_else(|| shard.host.create_log("controller".into(), &me, &founded.controller));
        let controller = Rc::new(Self {
            group: Group::open(&shard.host, log, me)?,
            metadata: RefCell::new(Arc::new(founded)),
            leading: Cell::new(None),
            published: Cell::new(LogIndex(0)),
            changed: Event::new(),
            turn: Semaphore::new(1),
        });
        controller.group.start(&controller)?;
        R::spawn(controller.clone().publish_forever(shard.clone()));
        Ok(controller)
    }

    /// Returns the outcomes, and the entry after which they hold.
    async fn decide(&self, changes: &[Change], facts: &Facts) -> Result<(Outcomes, LogIndex), NotLeader> {
        let _turn = self.turn.acquire().await;
        let term = self.leading.get().ok_or(NotLeader)?;
        // An earlier caller may have given up on entries that are still on their way.
        self.await_applied(term, self.group.last_index()).await?;

        let mut ahead = Metadata::clone(&self.metadata.borrow());
        let mut outcomes = Vec::with_capacity(changes.len());
        for change in changes {
            let decision = ahead.decide(change, facts);
            if let Ok((records, _)) = &decision
                && !records.is_empty()
            {
                self.group.propose(Kind::Command, encode(records).into())?;
                records.iter().for_each(|record| ahead.apply(record));
            }
            outcomes.push(decision.map(|(_, outcome)| outcome));
            R::yield_if_needed().await;
            self.leading.get().filter(|leading| *leading == term).ok_or(NotLeader)?;
        }
        let last = self.group.last_index();
        self.await_applied(term, last).await?;
        Ok((outcomes, last))
    }

    async fn await_applied(&self, term: Term, index: LogIndex) -> Result<(), NotLeader> {
        until(&self.changed, || self.leading.get() != Some(term) || self.group.applied_index() >= index).await;
        if self.leading.get() == Some(term) { Ok(()) } else { Err(NotLeader) }
    }

    async fn publish_forever(self: Rc<Self>, shard: Rc<Shard<R>>) {
        loop {
            until(&self.changed, || self.group.applied_index() > self.published.get()).await;
            let (index, metadata) = (self.group.applied_index(), self.metadata.borrow().clone());
            self.group.log().remember_applied();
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

    /// Returns once every shard of this node shows the changes.
    pub(crate) async fn submit(&self, changes: &[Change], facts: &Facts) -> Outcomes {
        loop {
            until(&self.changed, || self.leading.get().is_some()).await;
            if let Ok((outcomes, index)) = self.decide(changes, facts).await {
                until(&self.changed, || self.published.get() >= index).await;
                return outcomes;
            }
        }
    }
}

impl<R: Runtime> Machine for Controller<R> {
    fn apply(&self, entries: &[Entry]) -> io::Result<()> {
        for entry in entries.iter().filter(|entry| entry.kind == Kind::Command) {
            let mut metadata = self.metadata.borrow_mut();
            for record in borsh::from_slice::<Vec<Record>>(&entry.payload)? {
                Arc::make_mut(&mut metadata).apply(&record);
            }
        }
        if self.group.applied_index() - self.group.log().floor() > SNAPSHOT_AFTER_ENTRIES {
            // No entry here has an offset, so this frees every segment that is applied.
            self.group.log().trim(Offset(0));
        }
        self.changed.notify(usize::MAX);
        Ok(())
    }

    fn on_lead(&self, term: Option<Term>) {
        self.leading.set(term);
        self.changed.notify(usize::MAX);
    }

    fn save(&self) -> Vec<u8> {
        encode(&Saved::V1(self.metadata.borrow().clone()))
    }

    fn restore(&self, saved: &[u8]) -> io::Result<()> {
        let Saved::V1(metadata) = borsh::from_slice(saved)?;
        self.metadata.replace(metadata);
        Ok(())
    }
}

impl<R: Runtime> Shard<R> {
    /// Has the controller make the changes, each by itself. One that times out may yet be made.
    pub async fn change(self: &Rc<Self>, changes: Vec<Change>, deadline: Instant) -> Vec<Result<Outcome, Refusal>> {
        let count = changes.len();
        let submit = async move |shard: Rc<Self>| {
            let facts = Facts { live: [(shard.settings().node_id, shard.common.folder)].into() };
            R::before(deadline, shard.controller.get()?.submit(&changes, &facts)).await
        };
        let timed_out = || Refusal::new(ResponseError::RequestTimedOut, "The controller did not answer in time.");
        self.call(0, submit).await.unwrap_or_else(|| vec![Err(timed_out()); count])
    }

    /// An id that no other producer of this cluster has had, or `None` if the controller cannot be reached.
    pub async fn next_producer_id(self: &Rc<Self>) -> Option<i64> {
        let deadline = R::now() + PRODUCER_IDS_TIMEOUT;
        let _turn = R::before(deadline, self.producer_ids_turn.acquire()).await?;
        if self.producer_ids.borrow().is_empty()
            && let Some(Ok(Outcome::ProducerIds(block))) =
                self.change(vec![Change::TakeProducerIds], deadline).await.pop()
        {
            self.producer_ids.replace(block);
        }
        self.producer_ids.borrow_mut().next()
    }
}
