//! The transactional ids of one partition of `__transaction_state`.
//!
//! As with groups, the state runs ahead of the log: a request changes it at once, and leaves in its [`Turn`] the records
//! that say so. A transaction is decided by one record. Its driver then writes a marker to each of its partitions, and
//! until it reports that, the id's requests get `CONCURRENT_TRANSACTIONS`.

mod admin;
mod records;
mod requests;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use quoll_wire::protocol::StrBytes;

pub use self::admin::unknown_states;
use crate::coordination::{MAX_TEXT_BYTES, Record, copy, millis};
use crate::ids::{Producer, TopicId};
use crate::metadata::Metadata;
use crate::settings::TransactionSettings;

pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
/// Of a transactional id.
pub const MAX_ID_BYTES: usize = MAX_TEXT_BYTES;

/// What a transactional id costs in memory, beyond its name and partitions.
const ID_BYTES: usize = 512;
const TOPIC_BYTES: usize = 512;
const PARTITION_BYTES: usize = 16;

/// What the transactions are told of the world for one step, and what comes of that step.
pub struct Turn<'a> {
    pub settings: &'a TransactionSettings,
    pub metadata: &'a Metadata,
    /// On a clock that never jumps.
    pub now: Duration,
    pub wall_clock_ms: i64,
    /// How much more memory they may take.
    pub room_bytes: usize,
    /// Unused ones. A request that needs one and finds none gets `COORDINATOR_LOAD_IN_PROGRESS`.
    pub producer_ids: &'a mut Range<i64>,
    pub records: Vec<Record>,
}

/// A transaction whose markers are to be written, once its records so far are committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub id: StrBytes,
    pub producer: Producer,
    pub commits: bool,
    pub partitions: Vec<(TopicId, i32)>,
}

#[derive(Default)]
pub struct Transactions {
    by_id: BTreeMap<StrBytes, Transaction>,
    deadlines: BTreeSet<(Duration, StrBytes)>,
    /// Decided, and not yet given to the driver.
    decided: Vec<StrBytes>,
    bytes: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Empty,
    Ongoing,
    Ending {
        commits: bool,
    },
    Ended {
        commits: bool,
    },
}

/// A transactional id, with its latest transaction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Transaction {
    producer: Producer,
    /// What the same client was before its last epoch was raised, so that it may ask for that again.
    previous: Option<Producer>,
    /// The id that takes over once the markers are written, if they use up the last epoch.
    next_id: Option<i64>,
    timeout_ms: i32,
    state: State,
    /// By id, since a topic of the same name may be another.
    topics: BTreeMap<TopicId, (StrBytes, BTreeSet<i32>)>,
    started_ms: i64,
    changed_ms: i64,
    /// While it is ongoing.
    deadline: Option<Duration>,
}

impl Transactions {
    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes in one record of the log. `None` if it is of a kind or version that this release does not write.
    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Option<()> {
        let (id, transaction) = records::read(key, value)?;
        self.put(&id, transaction);
        Some(())
    }

    /// Ends the replay. Open transactions keep the time that they had left.
    pub fn resume(&mut self, now: Duration, wall_clock_ms: i64) {
        for (id, transaction) in &mut self.by_id {
            if transaction.state == State::Ongoing {
                let spent_ms = wall_clock_ms.saturating_sub(transaction.started_ms).max(0).unsigned_abs();
                let deadline = now + millis(transaction.timeout_ms).saturating_sub(Duration::from_millis(spent_ms));
                transaction.deadline = Some(deadline);
                self.deadlines.insert((deadline, id.clone()));
            }
            self.decided.extend(matches!(transaction.state, State::Ending { .. }).then(|| id.clone()));
        }
    }

    /// When [`Self::wake`] is next due.
    pub fn alarm(&self) -> Option<Duration> {
        self.deadlines.first().map(|(due, _)| *due)
    }

    /// Aborts the transactions whose time is up.
    pub fn wake(&mut self, turn: &mut Turn<'_>) {
        while let Some((_, id)) = self.deadlines.first().filter(|(due, _)| *due <= turn.now).cloned() {
            self.abort_and_fence(turn, &id);
        }
    }

    pub fn has_decisions(&self) -> bool {
        !self.decided.is_empty()
    }

    /// Each is given once.
    pub fn take_decisions(&mut self) -> Vec<Decision> {
        let decision = |id: StrBytes| {
            let transaction = &self.by_id[&id];
            let topics = transaction.topics.iter();
            let partitions = topics.flat_map(|(topic, (_, all))| all.iter().map(|index| (*topic, *index))).collect();
            let commits = transaction.state == State::Ending { commits: true };
            Decision { id, producer: transaction.producer, commits, partitions }
        };
        self.decided.drain(..).map(decision).collect()
    }

    /// All the markers of a decision are committed.
    pub fn finish(&mut self, turn: &mut Turn<'_>, decision: &Decision) {
        let old = &self.by_id[&decision.id];
        let (producer, state) = (old.successor(), State::Ended { commits: decision.commits });
        self.store(turn, &decision.id, Transaction { producer, next_id: None, state, ..old.without_partitions() });
    }

    /// Forgets the ids that have not been used for long enough.
    pub fn expire(&mut self, turn: &mut Turn<'_>) {
        let oldest_ms = turn.wall_clock_ms.saturating_sub(turn.settings.id_retention_ms);
        let is_expired =
            |it: &Transaction| matches!(it.state, State::Empty | State::Ended { .. }) && it.changed_ms <= oldest_ms;
        for id in Vec::from_iter(self.by_id.iter().filter(|(_, it)| is_expired(it)).map(|(id, _)| id.clone())) {
            turn.records.push(records::write(&id, None));
            self.put(&id, None);
        }
    }

    /// The higher epoch keeps the producer from writing on, as though its transaction were still open.
    fn abort_and_fence(&mut self, turn: &mut Turn<'_>, id: &StrBytes) {
        let fenced = self.by_id[id].clone().with_next_epoch();
        self.decide(turn, id, fenced, false);
    }

    fn decide(&mut self, turn: &mut Turn<'_>, id: &StrBytes, transaction: Transaction, commits: bool) {
        self.store(turn, id, Transaction { state: State::Ending { commits }, deadline: None, ..transaction });
        self.decided.push(copy(id));
    }

    fn store(&mut self, turn: &mut Turn<'_>, id: &StrBytes, transaction: Transaction) {
        let transaction = Transaction { changed_ms: turn.wall_clock_ms, ..transaction };
        turn.records.push(records::write(id, Some(&transaction)));
        self.put(id, Some(transaction));
    }

    fn put(&mut self, id: &StrBytes, new: Option<Transaction>) {
        let id = match self.by_id.remove_entry(id) {
            Some((id, old)) => {
                self.bytes -= old.bytes(&id);
                old.deadline.inspect(|deadline| _ = self.deadlines.remove(&(*deadline, id.clone())));
                id
            }
            None => copy(id),
        };
        let Some(new) = new else { return };
        self.bytes += new.bytes(&id);
        self.deadlines.extend(new.deadline.map(|deadline| (deadline, id.clone())));
        self.by_id.insert(id, new);
    }
}

impl Transaction {
    fn bytes(&self, id: &str) -> usize {
        let topics = self.topics.values().map(|(name, all)| TOPIC_BYTES + name.len() + PARTITION_BYTES * all.len());
        ID_BYTES + id.len() + topics.sum::<usize>()
    }

    fn has(&self, (topic, index): &(TopicId, i32)) -> bool {
        self.topics.get(topic).is_some_and(|(_, all)| all.contains(index))
    }

    fn without_partitions(&self) -> Self {
        Self { topics: BTreeMap::new(), ..*self }
    }

    fn with_next_epoch(self) -> Self {
        let producer = Producer { epoch: self.producer.epoch.saturating_add(1), ..self.producer };
        Self { producer, previous: Some(self.producer), ..self }
    }

    /// What the client is to go on as.
    fn successor(&self) -> Producer {
        self.next_id.map_or(self.producer, |id| Producer { id, epoch: 0 })
    }
}

impl State {
    /// With Kafka's names, in the order of its numbers.
    const ALL: [(Self, &str); 6] = [
        (Self::Empty, "Empty"),
        (Self::Ongoing, "Ongoing"),
        (Self::Ending { commits: true }, "PrepareCommit"),
        (Self::Ending { commits: false }, "PrepareAbort"),
        (Self::Ended { commits: true }, "CompleteCommit"),
        (Self::Ended { commits: false }, "CompleteAbort"),
    ];

    fn number(self) -> usize {
        Self::ALL.iter().position(|(state, _)| *state == self).expect("all are listed")
    }

    fn name(self) -> &'static str {
        Self::ALL[self.number()].1
    }
}
