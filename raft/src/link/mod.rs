//! One shard's way to one shard of another node. All the groups between the two share it.
//!
//! Messages go one way, and only pulses come back. A node sends no pulse unless it is hearing from us and its disk is
//! working, so a link that is open shows that the far side can do its part.

mod channel;
mod envelope;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzzing;
mod receiver;
mod sender;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use event_listener::Event;
use quoll_core::ids::{GroupId, NodeId};
use quoll_io::Signal;
use quoll_io::runtime::Instant;
use quoll_io::store::Room;
use uuid::Uuid;

pub use self::channel::Channel;
use self::channel::Outbox;
pub(crate) use self::channel::malformed;
pub(crate) use self::envelope::{Envelope, Label, MAX_NUMBER, Payload, Topic};
use crate::host::{Leadership, News};

const PULSE_EVERY: Duration = Duration::from_millis(250);
/// Counted rather than timed, so that a pause of our own process is not blamed on the peer.
const MAX_MISSED_PULSES: u32 = 5;
/// A node gets leaders back once its link has been open for this long.
pub(crate) const STEADY_AFTER: Duration = Duration::from_secs(5);

/// The far end of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Remote {
    pub node: NodeId,
    pub folder: Uuid,
    /// Drawn anew at each start of the node.
    pub run: u64,
    pub shard: u16,
    pub shard_count: u16,
}

#[derive(BorshSerialize, BorshDeserialize)]
enum Frame {
    Pulse,
    Raft(Envelope),
    News(News),
    /// The pulse that comes back, with how much space the far node has.
    Echo(Room),
}

/// Lives as long as one connection.
pub(crate) struct Link {
    pub(crate) remote: Remote,
    pub(crate) opened: Instant,
    /// On the far node's disk.
    pub(crate) room: Cell<Room>,
    is_open: Cell<bool>,
    budget_bytes: usize,
    outbox: RefCell<Outbox>,
    /// In the outbox, or being written.
    unsent_bytes: Cell<usize>,
    /// Newer news of a group replaces older, which bounds it. `None` on a link that carries none.
    news: Option<RefCell<BTreeMap<GroupId, Leadership>>>,
    has_output: Signal,
    has_room: Event,
}

impl Link {
    pub(crate) fn is_open(&self) -> bool {
        self.is_open.get()
    }

    /// Whether entries have to wait.
    pub(crate) fn is_full(&self) -> bool {
        self.unsent_bytes.get() >= self.budget_bytes
    }

    /// Returns when there is so little to send that more would delay no live write much, or the link has closed.
    pub(crate) async fn drained(&self) {
        quoll_io::until(&self.has_room, || self.unsent_bytes.get() < self.budget_bytes / 4 || !self.is_open()).await;
    }

    pub(crate) fn send(&self, envelope: Envelope, batches: &[Bytes]) {
        // Messages without entries are not held back, so a peer that pulses but never reads is cut off here.
        if batches.is_empty() && self.unsent_bytes.get() > self.budget_bytes + sender::MAX_OVERDRAFT_BYTES {
            self.close();
        }
        self.push(&Frame::Raft(envelope), batches);
    }

    pub(crate) fn announce(&self, group: GroupId, leadership: &Leadership) {
        if let Some(news) = &self.news {
            news.borrow_mut().insert(group, leadership.clone());
            self.has_output.raise();
        }
    }

    pub(crate) fn close(&self) {
        self.is_open.set(false);
        self.outbox.take();
        self.has_output.raise();
        self.has_room.notify(usize::MAX);
    }

    fn push(&self, frame: &Frame, batches: &[Bytes]) {
        if self.is_open() {
            let bytes = self.outbox.borrow_mut().push(frame, batches);
            self.unsent_bytes.update(|unsent| unsent + bytes);
            self.has_output.raise();
        }
    }
}
