//! Holds copies to followers that are out of sync to the rates that operators have set. Shard 0 keeps the accounts.
//!
//! Only senders wait, since a link carries live writes too. They split a receiver's rate evenly among themselves.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use quoll_core::ids::NodeId;
use quoll_core::metadata::{GroupName, Throttle};
use quoll_io::runtime::{Instant, Runtime};

use crate::shard::Shard;

/// Makes up for the time that a piece takes to read and send.
const MAX_CREDIT_SECONDS: f64 = 0.25;
const COUNT_SENDERS_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Accounts {
    by_throttle: RefCell<BTreeMap<(&'static str, NodeId), Account>>,
    /// By receiver, with when they were counted.
    senders: RefCell<BTreeMap<NodeId, (usize, Instant)>>,
}

/// In bytes rather than time, so that a new rate holds for what is owed too.
struct Account {
    owed_bytes: f64,
    as_of: Instant,
}

impl Account {
    /// Returns how long it takes to pay all off.
    fn charge(&mut self, bytes: usize, rate: f64, now: Instant) -> Duration {
        let paid = rate * (now - std::mem::replace(&mut self.as_of, now)).as_secs_f64();
        self.owed_bytes = (self.owed_bytes - paid).max(-rate * MAX_CREDIT_SECONDS) + bytes as f64;
        // Less than a byte is an error of rounding.
        Duration::try_from_secs_f64(self.owed_bytes.floor() / rate).unwrap_or_default()
    }
}

impl<R: Runtime> Shard<R> {
    /// As [`quoll_raft::Machine::throttle`].
    pub(crate) fn throttle(
        self: Rc<Self>,
        group: GroupName,
        to: NodeId,
        sent_bytes: usize,
    ) -> Option<LocalBoxFuture<'static, Duration>> {
        let throttles = self.view().metadata.as_ref()?.throttles(group, self.common.node.id, to);
        throttles.first()?;
        let charge = async move |shard: Rc<Self>| shard.charge(throttles, sent_bytes).await;
        Some(async move { self.call(0, charge).await }.boxed_local())
    }

    async fn charge(&self, throttles: Vec<Throttle>, bytes: usize) -> Duration {
        let mut pause = Duration::ZERO;
        for Throttle { setting, node, bytes_per_second } in throttles {
            let sharers = if node == self.common.node.id { 1 } else { self.senders_to(node).await };
            let (mut accounts, now) = (self.accounts.by_throttle.borrow_mut(), R::now());
            let account = accounts.entry((setting, node)).or_insert(Account { owed_bytes: 0.0, as_of: now });
            pause = pause.max(account.charge(bytes, bytes_per_second as f64 / sharers as f64, now));
        }
        pause
    }

    /// This node, and the others that lead a partition in which the receiver is out of sync.
    async fn senders_to(&self, receiver: NodeId) -> usize {
        let known = self.accounts.senders.borrow().get(&receiver).copied();
        if let Some((count, _)) = known.filter(|(_, counted)| R::now() - *counted < COUNT_SENDERS_EVERY) {
            return count;
        }
        let (view, mut senders) = (self.view(), BTreeSet::from([self.common.node.id]));
        for placement in view.topics().flat_map(|topic| &topic.topic.partitions) {
            if placement.voters.iter().any(|voter| voter.node == receiver) {
                let known = self.leadership(placement.group).filter(|known| !known.in_sync.contains(&receiver));
                senders.extend(known.and_then(|known| known.leader));
                R::yield_if_needed().await;
            }
        }
        self.accounts.senders.borrow_mut().insert(receiver, (senders.len(), R::now()));
        senders.len()
    }
}
