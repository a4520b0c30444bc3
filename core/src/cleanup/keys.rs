//! The latest offset of each key, in a fixed amount of memory.

use siphasher::sip128::SipHasher13;

use crate::ids::Offset;

/// A key's hash in two halves, and its offset plus one. All zeros if it is free.
type Slot = [u64; 3];

/// Keys are known only by a 128-bit hash. Its seed is secret, so a producer cannot make one key pass for another.
pub struct LatestOffsets {
    hasher: SipHasher13,
    slots: Vec<Slot>,
    room: usize,
}

impl LatestOffsets {
    /// How many keys fit this much memory.
    pub fn capacity_within(bytes: usize) -> usize {
        bytes / size_of::<Slot>() / 8 * 7
    }

    pub fn new(keys: usize, seed: (u64, u64)) -> Self {
        Self {
            hasher: SipHasher13::new_with_keys(seed.0, seed.1),
            slots: vec![[0; 3]; keys + keys / 7 + 1],
            room: keys,
        }
    }

    /// How many more keys fit.
    pub fn room(&self) -> usize {
        self.room
    }

    /// # Panics
    /// If the key is new, and there is no room.
    pub fn put(&mut self, key: &[u8], offset: Offset) {
        let (position, [low, high]) = self.find(key);
        if self.slots[position][2] == 0 {
            self.room = self.room.checked_sub(1).expect("the caller has checked for room");
        }
        self.slots[position] = [low, high, offset.0 as u64 + 1];
    }

    pub fn is_superseded(&self, key: &[u8], offset: Offset) -> bool {
        self.slots[self.find(key).0][2] > offset.0 as u64 + 1
    }

    /// The key's slot, or else the free one that it would take. One is always free.
    fn find(&self, key: &[u8]) -> (usize, [u64; 2]) {
        let hash: [u64; 2] = self.hasher.hash(key).as_u64().into();
        let mut position = hash[0] as usize % self.slots.len();
        while self.slots[position][2] != 0 && self.slots[position][..2] != hash {
            position = if position + 1 == self.slots.len() { 0 } else { position + 1 };
        }
        (position, hash)
    }
}
