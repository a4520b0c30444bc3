//! The records of a run. Each says who wrote it and when, and all its other bytes follow from that.
//!
//! A value is a [`Stamp`], a digest of the stamp, the key and the partition, and then text that the digest picks.

use bytes::{Buf, BufMut};

use crate::cache::prefetch;

pub(crate) const MIN_BYTES: usize = 24;
/// Small enough to stay in a core's cache, and large enough that a batch seldom repeats itself.
const TEXT_BYTES: usize = 512 << 10;
/// How many records ahead text is fetched into the cache.
const LOOK_AHEAD: u64 = 4;

pub(crate) type Key = [u8; 8];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub producer: u32,
    /// Counts this producer's records in this partition from 0.
    pub sequence: u64,
    /// When it should have been sent, from the start of the run.
    pub due_ns: u64,
}

pub(crate) struct Value<'a> {
    pub head: [u8; MIN_BYTES],
    pub filler: &'a [u8],
}

pub(crate) struct Records {
    /// Made-up words, so that every codec has something to do.
    text: Vec<u8>,
    filler_bytes: usize,
}

impl Records {
    pub(crate) fn new(record_size: usize) -> Self {
        let words = (0..).map(|index| mix(mix(index) % 1024).to_le_bytes().map(|byte| b'a' + byte % 26));
        let text = words.flatten().take(TEXT_BYTES + record_size).collect();
        Self { text, filler_bytes: record_size - MIN_BYTES }
    }

    #[inline]
    pub(crate) fn make(&self, stamp: Stamp, partition: usize, key: Option<Key>) -> Value<'_> {
        self.look_ahead(stamp, partition, key);
        let digest = digest(stamp, partition, key);
        let mut head = [0; MIN_BYTES];
        let mut rest = &mut head[..];
        rest.put_u32(stamp.producer);
        rest.put_u64(stamp.sequence);
        rest.put_u64(stamp.due_ns);
        rest.put_u32(digest);
        Value { head, filler: self.filler(digest) }
    }

    /// `None` unless `make` makes exactly this record.
    #[inline]
    pub(crate) fn read(&self, partition: usize, key: Option<&[u8]>, value: Option<&[u8]>) -> Option<Stamp> {
        let key = key.map(Key::try_from).transpose().ok()?;
        let (mut head, filler) = value?.split_at_checked(MIN_BYTES)?;
        let stamp = Stamp { producer: head.get_u32(), sequence: head.get_u64(), due_ns: head.get_u64() };
        self.look_ahead(stamp, partition, key);
        let digest = digest(stamp, partition, key);
        (head.get_u32() == digest && filler == self.filler(digest)).then_some(stamp)
    }

    /// Traffic pushes the text out of the cache, and waiting for it would be most of a small record's cost. Without
    /// keys, the next records mostly differ from this one only in their sequence, so their text is known.
    #[inline]
    fn look_ahead(&self, stamp: Stamp, partition: usize, key: Option<Key>) {
        if key.is_none() {
            let later = Stamp { sequence: stamp.sequence.wrapping_add(LOOK_AHEAD), ..stamp };
            prefetch(self.filler(digest(later, partition, None)));
        }
    }

    #[inline]
    fn filler(&self, digest: u32) -> &[u8] {
        &self.text[digest as usize % TEXT_BYTES..][..self.filler_bytes]
    }
}

#[inline]
fn digest(stamp: Stamp, partition: usize, key: Option<Key>) -> u32 {
    let place = (partition as u64) << 33 | u64::from(key.is_some()) << 32 | u64::from(stamp.producer);
    let fields = [place, stamp.sequence, stamp.due_ns, key.map_or(0, u64::from_be_bytes)];
    fields.into_iter().fold(0, |digest, field| mix(digest ^ field)) as u32
}

/// Scatters numbers evenly and repeatably, by the steps of SplitMix64.
pub(crate) fn mix(number: u64) -> u64 {
    let mut bits = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_change_to_a_record_is_noticed() {
        for size in [MIN_BYTES, 100] {
            let (records, key) = (Records::new(size), [0; 8]);
            let stamp = Stamp { producer: 3, sequence: 4, due_ns: 5 };
            let Value { head, filler } = records.make(stamp, 7, Some(key));
            let value = [&head, filler].concat();
            assert_eq!((value.len(), records.read(7, Some(&key), Some(&value))), (size, Some(stamp)));
            for bit in 0..size * 8 {
                let mut changed = value.clone();
                changed[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(records.read(7, Some(&key), Some(&changed)), None);
            }
            for other_key in [None, Some(&[1; 8][..]), Some(&key[1..])] {
                assert_eq!(records.read(7, other_key, Some(&value)), None);
            }
            for other_value in [None, Some(&value[..size - 1]), Some(&[&value[..], b"a"].concat()[..])] {
                assert_eq!(records.read(7, Some(&key), other_value), None);
            }
            assert_eq!(records.read(6, Some(&key), Some(&value)), None);
        }
    }
}
