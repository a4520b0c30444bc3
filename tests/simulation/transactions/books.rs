//! All that clients have been told about transactions. Whatever contradicts it breaks a promise.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Open,
    /// Its producer has asked to commit, and nobody has seen what came of that.
    InDoubt,
    Committed,
    Aborted,
}

/// What a record says: its transaction's number, and its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Written {
    pub(super) transaction: usize,
    pub(super) key: u8,
}

/// A group, and the partition that it commits for. The offsets are the numbers of their transactions.
pub(super) type Seat = (&'static str, i32);

#[derive(Default)]
pub(super) struct Books {
    /// Each with how it came to be known.
    fates: Vec<(Fate, &'static str)>,
    /// The acknowledged ones, by partition and offset. A producer commits only when all of its records are.
    pub(super) records: BTreeMap<(i32, i64), Written>,
    pub(super) offsets: BTreeMap<Seat, Vec<usize>>,
}

impl Books {
    pub(super) fn begin(&mut self) -> usize {
        self.fates.push((Fate::Open, "nobody has asked to commit it"));
        self.fates.len() - 1
    }

    pub(super) fn fate(&self, transaction: usize) -> Fate {
        self.fates[transaction].0
    }

    pub(super) fn ask_to_commit(&mut self, transaction: usize) {
        if self.fate(transaction) == Fate::Open {
            self.fates[transaction].0 = Fate::InDoubt;
        }
    }

    pub(super) fn settle(&mut self, transaction: usize, fate: Fate, sign: &'static str) {
        match self.fates[transaction] {
            (known, _) if known == fate => {}
            (Fate::InDoubt, _) => self.fates[transaction] = (fate, sign),
            (Fate::Open, _) if fate == Fate::Aborted => self.fates[transaction] = (fate, sign),
            (_, earlier) => panic!("transaction {transaction}: {sign}, though {earlier}"),
        }
    }

    /// A consumer was given these records, and no others between these offsets.
    pub(super) fn read(&mut self, partition: i32, offsets: Range<i64>, given: &BTreeMap<i64, Written>, compacts: bool) {
        for (offset, record) in given {
            self.settle(record.transaction, Fate::Committed, "a record was read");
            assert_eq!(self.records.get(&(partition, *offset)), Some(record), "offset {offset} has another record");
        }
        let is_superseded = |offset: i64, key| {
            let mut later = self.records.range((partition, offset + 1)..(partition, i64::MAX));
            later.any(|(_, it)| it.key == key && matches!(self.fate(it.transaction), Fate::InDoubt | Fate::Committed))
        };
        let missing = self.records.range((partition, offsets.start)..(partition, offsets.end));
        let missing = missing.filter(|((_, offset), record)| {
            !(given.contains_key(offset) || (compacts && is_superseded(*offset, record.key)))
        });
        for transaction in Vec::from_iter(missing.map(|(_, record)| record.transaction)) {
            self.settle(transaction, Fate::Aborted, "a record was passed over");
        }
    }

    /// A group's offset was fetched while its producer stood still.
    pub(super) fn fetched(&mut self, seat: Seat, offset: i64, is_stable: bool) {
        let sent = self.offsets.get(&seat).cloned().unwrap_or_default();
        if let Ok(transaction) = usize::try_from(offset) {
            assert!(sent.contains(&transaction), "{seat:?} has the offset {offset}, which was never acknowledged");
            self.settle(transaction, Fate::Committed, "its offset was fetched");
        }
        for later in sent.into_iter().filter(|transaction| is_stable && *transaction as i64 > offset) {
            self.settle(later, Fate::Aborted, "an earlier offset was fetched");
        }
    }
}
