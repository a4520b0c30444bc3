//! All that clients have been told about one partition. Whatever contradicts it breaks a promise.

use std::collections::BTreeMap;

/// Names a record, and decides its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) producer: i64,
    pub(crate) sequence: i32,
    pub(crate) len: u32,
}

impl Stamp {
    pub(crate) fn value(self) -> Vec<u8> {
        let head = quoll_io::encode(&(self.producer, self.sequence, self.len));
        let mut value = head.repeat(self.len as usize / head.len() + 2);
        value.truncate(head.len() + self.len as usize);
        value
    }

    pub(crate) fn of(value: &[u8]) -> Self {
        let (producer, sequence, len) = borsh::BorshDeserialize::deserialize(&mut &*value).unwrap();
        let stamp = Self { producer, sequence, len };
        assert!(stamp.value() == value, "the bytes of {stamp:?} were changed");
        stamp
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    records: BTreeMap<i64, Stamp>,
    /// Each producer's offsets, by sequence.
    offsets: BTreeMap<(i64, i32), i64>,
    /// No end offset that is asked for from now on may be lower.
    pub(crate) end: i64,
    /// Records below this may have been deleted.
    pub(crate) deletable: i64,
    /// Records below this were deleted.
    pub(crate) deleted: i64,
}

impl Ledger {
    /// A record was acknowledged or read.
    pub(crate) fn see(&mut self, offset: i64, stamp: Stamp) {
        let first = *self.records.entry(offset).or_insert(stamp);
        assert_eq!(first, stamp, "offset {offset} has had two records");
        let first = *self.offsets.entry((stamp.producer, stamp.sequence)).or_insert(offset);
        assert_eq!(first, offset, "{stamp:?} has had two offsets");
        self.end = self.end.max(offset + 1);
    }

    /// Once every batch is acknowledged: no offset is unused, and no producer's records are out of order.
    pub(crate) fn assert_complete(&self) {
        assert!(self.records.keys().copied().eq(0..self.end), "the offsets below {} have gaps", self.end);
        let in_order = |(before, at): &(&(i64, i32), &i64), (after, then): &(&(i64, i32), &i64)| {
            before.0 != after.0 || (before.1 + 1 == after.1 && at < then)
        };
        assert!(self.offsets.iter().is_sorted_by(in_order), "a producer's records are out of order");
    }
}
