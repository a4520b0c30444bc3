//! The parts of a shard's memory that its clients may hold.

use std::rc::Rc;

use crate::budget::{Budget, Grant};
use crate::turns::Order;

/// A request that holds no more than this may always wait.
const TINY_WAIT_BYTES: usize = 2 << 10;
/// Those up to this wait in a share of their own, so that large ones cannot make all consumers poll in a loop.
const SMALL_WAIT_BYTES: usize = 64 << 10;
const MIN_TRIAL_BYTES: usize = 8 << 20;

/// Apart from each other, so that clients who use one up leave the rest to others.
pub struct Shares {
    /// For bytes that were read before their request was given room.
    pub read_ahead: Rc<Budget>,
    /// For requests that their clients may never finish.
    pub arriving: Rc<Budget>,
    /// For whole requests, until they have taken effect.
    pub small_requests: Rc<Budget>,
    pub requests: Rc<Budget>,
    /// For requests of several megabytes, from their first byte on.
    pub large_requests: Rc<Budget>,
    /// For the arrays of requests, which take far more room when decoded.
    pub elements: Rc<Budget>,
    pub many_elements: Rc<Budget>,
    /// For replies, until they are sent.
    pub replies: Rc<Budget>,
    /// For replies to clients that may never read them. The newest goes first, so no crowd of those keeps it out.
    pub doubtful_replies: Rc<Budget>,
    /// For what fetch sessions remember, and for large requests while they wait.
    pub sessions: Rc<Budget>,
    /// Counts sessions, not bytes.
    pub session_slots: Rc<Budget>,
    /// For small requests while they wait.
    polls: Rc<Budget>,

    /// For first batches, whose size is known only once they are read.
    pub trial_reads: Rc<Budget>,
    /// Counts turns at building a reply whose size is not known before.
    pub metadata_surveys: Rc<Budget>,
    /// These may wait for other nodes, and Metadata must not wait for them.
    pub other_surveys: Rc<Budget>,
}

impl Shares {
    pub(crate) fn new(memory_bytes: usize, session_slots: usize) -> Self {
        let share = |parts: usize| Budget::new(memory_bytes / parts);
        Self {
            read_ahead: share(64),
            arriving: share(32),
            small_requests: share(32),
            requests: share(16),
            large_requests: share(32),
            elements: share(64),
            many_elements: share(64),
            replies: share(14),
            doubtful_replies: Budget::in_order(memory_bytes / 32, Order::NewestFirst),
            sessions: share(32),
            session_slots: Budget::new(session_slots),
            polls: share(64),
            trial_reads: Budget::new((memory_bytes / 64).max(MIN_TRIAL_BYTES)),
            metadata_surveys: Budget::new(2),
            other_surveys: Budget::new(16),
        }
    }

    /// For a request that may wait long, and must not keep producers waiting for memory meanwhile.
    pub fn room_to_wait(&self, bytes: usize) -> Option<Grant> {
        let counted = bytes.saturating_sub(TINY_WAIT_BYTES);
        let among_small = (bytes <= SMALL_WAIT_BYTES).then(|| self.polls.try_take(counted)).flatten();
        among_small.or_else(|| self.sessions.try_take(counted))
    }

    /// Whether a request waits for what other requests hold.
    pub fn are_requests_crowded(&self) -> bool {
        let budgets = [&self.small_requests, &self.requests, &self.large_requests, &self.elements, &self.many_elements];
        self.read_ahead.is_low() || budgets.iter().any(|budget| budget.is_awaited())
    }
}
