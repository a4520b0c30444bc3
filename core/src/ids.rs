//! One type for each kind of number, so that they cannot be mixed up.

use std::fmt;
use std::ops::{Add, Sub};

use borsh::{BorshDeserialize, BorshSerialize};

macro_rules! numbers {
    ($($(#[$doc:meta])* $name:ident($raw:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
        pub struct $name(pub $raw);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    )*};
}

numbers! {
    /// Kafka's `node.id`.
    NodeId(i32);
    /// A Raft group: the controller or one partition. A topic created again gets new ones.
    GroupId(u64);
    /// One copy of a group in one data folder, and its Raft id. Unique in the cluster and never reused.
    ReplicaId(u64);
    /// A replica's place on its node. Its shard is the slot modulo the node's shard count.
    Slot(u32);
    /// A record's position in a partition as clients see it. Never a Raft index.
    Offset(i64);
    /// An entry's position in a Raft log.
    LogIndex(u64);
    /// A Raft term.
    Term(u64);
}

pub type TopicId = uuid::Uuid;

/// One life of a producer. A higher epoch fences the lower ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

impl Producer {
    pub fn of(batch: &quoll_wire::batch::Header) -> Self {
        Self { id: batch.producer_id(), epoch: batch.producer_epoch() }
    }
}

impl GroupId {
    pub const CONTROLLER: Self = Self(0);
}

impl Slot {
    pub fn shard(self, shard_count: usize) -> usize {
        self.0 as usize % shard_count
    }
}

impl LogIndex {
    pub fn next(self) -> Self {
        self + 1
    }
}

impl Add<usize> for LogIndex {
    type Output = Self;

    fn add(self, entries: usize) -> Self {
        Self(self.0.saturating_add(entries as u64))
    }
}

impl Sub for LogIndex {
    type Output = usize;

    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> usize {
        self.0.saturating_sub(earlier.0) as usize
    }
}

impl Term {
    /// The term of a new group's founding state. Its first election starts the next one.
    pub const FOUNDING: Self = Self(1);

    /// Kafka's name for a term. The first leader has epoch 0.
    pub fn leader_epoch(self) -> i32 {
        i32::try_from(self.0.saturating_sub(Self::FOUNDING.0 + 1)).unwrap_or(i32::MAX)
    }
}
