//! The bytes of one file: those that are on the disk, and above them those that a power cut may take.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;

use super::dice::Dice;
use crate::runtime::BLOCK_BYTES;

const SECTOR_BYTES: usize = 512;
const BLOCK: u64 = BLOCK_BYTES as u64;

static ZEROS: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];

pub(super) type Inode = Rc<RefCell<Contents>>;

/// Whole blocks by their position.
#[derive(Default)]
pub(super) struct Blocks(BTreeMap<u64, Bytes>);

impl Blocks {
    pub(super) fn new(position: u64, bytes: &Bytes) -> Self {
        // Files that are filled with zeros in advance take no memory.
        let share = |block: &[u8]| if block == ZEROS { Bytes::from_static(&ZEROS) } else { bytes.slice_ref(block) };
        Self((position..).step_by(BLOCK_BYTES).zip(bytes.chunks(BLOCK_BYTES).map(share)).collect())
    }

    fn end(&self) -> u64 {
        self.0.last_key_value().map_or(0, |(position, _)| position + BLOCK)
    }
}

#[derive(Default)]
pub(super) struct Contents {
    flushed: Blocks,
    flushed_len: u64,
    /// The file has been emptied, but the disk does not know yet.
    is_emptied: bool,
    /// Writes that failed, or whose process ended first. The oldest comes first.
    unflushed: Vec<Blocks>,
    len: u64,
}

impl Contents {
    pub(super) fn len(&self) -> u64 {
        self.len
    }

    fn block(&self, position: u64) -> &[u8] {
        let flushed = (!self.is_emptied).then_some(&self.flushed);
        let mut layers = self.unflushed.iter().rev().chain(flushed);
        layers.find_map(|blocks| blocks.0.get(&position)).map_or(&ZEROS, |block| block)
    }

    pub(super) fn read(&self, mut position: u64, len: usize) -> Vec<u8> {
        let end = position.saturating_add(len as u64).min(self.len);
        let mut bytes = Vec::with_capacity(end.saturating_sub(position) as usize);
        while position < end {
            let start = position - position % BLOCK;
            let stop = end.min(start + BLOCK);
            bytes.extend_from_slice(&self.block(start)[(position - start) as usize..(stop - start) as usize]);
            position = stop;
        }
        bytes
    }

    pub(super) fn grow(&mut self, len: u64) {
        self.len = self.len.max(len);
    }

    pub(super) fn empty(&mut self) {
        self.is_emptied = true;
        self.unflushed.clear();
        self.len = 0;
    }

    pub(super) fn write_unflushed(&mut self, blocks: Blocks) {
        self.grow(blocks.end());
        self.unflushed.push(blocks);
    }

    /// Flushes these blocks and the file's length, but no other write.
    pub(super) fn write(&mut self, blocks: Blocks) {
        self.grow(blocks.end());
        self.store(blocks);
    }

    fn store(&mut self, blocks: Blocks) {
        if std::mem::take(&mut self.is_emptied) {
            self.flushed.0.clear();
        }
        for older in &mut self.unflushed {
            older.0.retain(|position, _| !blocks.0.contains_key(position));
        }
        self.flushed.0.extend(blocks.0);
        self.flushed_len = self.len;
    }

    pub(super) fn overwrite(&mut self, position: u64, bytes: &[u8]) {
        let (start, end) = (position - position % BLOCK, position + bytes.len() as u64);
        let len = (end.next_multiple_of(BLOCK) - start) as usize;
        let mut patched = self.read(start, len);
        patched.resize(len, 0);
        patched[(position - start) as usize..][..bytes.len()].copy_from_slice(bytes);
        self.grow(end);
        self.store(Blocks::new(start, &patched.into()));
    }

    pub(super) fn sync(&mut self) {
        let writes = std::mem::take(&mut self.unflushed);
        self.store(Blocks(writes.into_iter().flat_map(|blocks| blocks.0).collect()));
    }

    pub(super) fn cut_power(&mut self, dice: &mut Dice) {
        let writes = std::mem::take(&mut self.unflushed);
        if std::mem::take(&mut self.is_emptied) {
            if dice.one_in(2) {
                self.len = self.flushed_len;
                return;
            }
            (self.flushed, self.flushed_len) = Default::default();
        }
        if self.len != self.flushed_len && dice.one_in(2) {
            self.len = self.flushed_len;
        }
        self.flushed_len = self.len;
        for blocks in writes {
            let survivors = self.tear(blocks, dice);
            self.write(survivors);
        }
    }

    /// What a power cut leaves of a write: nothing, all, its first sectors, or any of them.
    fn tear(&self, blocks: Blocks, dice: &mut Dice) -> Blocks {
        let mut leading_sectors = match dice.below(4) {
            0 => return Blocks::default(),
            1 => return blocks,
            2 => Some(0..dice.below(blocks.0.len() * BLOCK_BYTES / SECTOR_BYTES + 1)),
            _ => None,
        };
        let mut survives = || leading_sectors.as_mut().map_or_else(|| dice.one_in(2), |left| left.next().is_some());
        let tear_block = |(position, new): (u64, Bytes)| {
            let old = self.block(position);
            let sectors = old.chunks(SECTOR_BYTES).zip(new.chunks(SECTOR_BYTES));
            let torn = sectors.map(|(old, new)| if survives() { new } else { old }).collect::<Vec<_>>().concat();
            (torn != old).then(|| (position, torn.into()))
        };
        Blocks(blocks.0.into_iter().filter_map(tear_block).collect())
    }
}
