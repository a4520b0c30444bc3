//! Changes to a folder's files.

use std::path::PathBuf;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_io::runtime::BLOCK_BYTES;
use quoll_io::runtime::sim::Machine;

use crate::forgery;

/// Starts a piece that is an [`Edit`].
pub(crate) const MARK: u8 = b'E';

/// Numbers wrap around, so that any is valid. The bytes after it are the operand.
#[derive(BorshSerialize, BorshDeserialize)]
struct Edit {
    change: Change,
    file: u8,
    block: u8,
    position: u16,
}

#[derive(BorshSerialize, BorshDeserialize)]
enum Change {
    /// Not an overwrite, with which libFuzzer would put in any checksum that it has seen compared.
    Flip,
    /// To the end of the block.
    Zero,
    /// The block becomes a copy of the one whose file and number are in the operand.
    Misdirect,
    Truncate,
    Delete,
    /// Adds the operand to the file's number.
    Rename,
}

#[derive(Clone)]
struct File {
    path: PathBuf,
    /// Shared until it is changed.
    bytes: Arc<Vec<u8>>,
}

#[derive(Clone)]
pub(crate) struct Files(Vec<File>);

pub(crate) fn samples(files: &Files) -> impl Iterator<Item = Vec<u8>> {
    let edit = |file| Edit { change: Change::Flip, file, block: 0, position: 13 };
    (0..files.0.len() as u8).map(move |file| quoll_io::encode(&(MARK, edit(file), [1u8, 0])))
}

impl File {
    fn block_start(&self, block: u8) -> usize {
        usize::from(block) % self.bytes.len().div_ceil(BLOCK_BYTES).max(1) * BLOCK_BYTES
    }
}

impl Files {
    pub(crate) fn of(machine: &Machine) -> Self {
        Self(machine.files().into_iter().map(|path| File { bytes: machine.read(&path).into(), path }).collect())
    }

    pub(crate) fn remove_journal(&mut self) {
        self.0.retain(|file| file.path.extension().is_none_or(|extension| extension != "journal"));
    }

    pub(crate) fn edit(&mut self, mut operand: &[u8]) {
        let (Ok(edit), false) = (Edit::deserialize(&mut operand), self.0.is_empty()) else { return };
        let [first, second] = [0, 1].map(|place| operand.get(place).copied().unwrap_or_default());
        let place = |file: u8| usize::from(file) % self.0.len();
        let (source, place) = (self.0[place(first)].clone(), place(edit.file));
        let file = &mut self.0[place];
        let start = file.block_start(edit.block);
        let bytes = Arc::make_mut(&mut file.bytes);
        let end = bytes.len().min(start + BLOCK_BYTES);
        let position = end.min(start + usize::from(edit.position) % BLOCK_BYTES);
        match edit.change {
            Change::Flip => bytes[position..].iter_mut().zip(operand).for_each(|(byte, bits)| *byte ^= bits),
            Change::Zero => bytes[position..end].fill(0),
            Change::Misdirect => {
                let source = &source.bytes[source.block_start(second)..];
                let len = source.len().min(end - start);
                bytes[start..][..len].copy_from_slice(&source[..len]);
            }
            Change::Truncate => bytes.truncate(position),
            Change::Delete => drop(self.0.remove(place)),
            Change::Rename => {
                let name = file.path.file_name().and_then(|name| name.to_str()?.split_once('.'));
                if let Some((digits, extension)) = name {
                    let number = digits.parse::<u64>().unwrap().wrapping_add_signed(first.cast_signed().into());
                    file.path = file.path.with_file_name(format!("{number:0width$}.{extension}", width = digits.len()));
                }
            }
        }
    }

    pub(crate) fn reseal(&mut self) {
        for File { path, bytes } in &mut self.0 {
            if let Some(changed) = Arc::get_mut(bytes) {
                forgery::reseal(path, changed);
            }
        }
    }

    pub(crate) fn plant(&self, machine: &Machine) {
        self.0.iter().for_each(|file| machine.overwrite(&file.path, 0, &file.bytes));
    }

    pub(crate) fn identity(&self) -> &[u8] {
        &self.0[0].bytes
    }
}
