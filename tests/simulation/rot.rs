//! What a bad disk does to files.

use std::path::{Path, PathBuf};

use quoll_io::runtime::BLOCK_BYTES;
use quoll_io::runtime::sim::Machine;
use quoll_wire::crc32c;

use crate::dice;

pub(crate) fn files(machine: &Machine, extensions: &[&str]) -> Vec<PathBuf> {
    let has_extension = |path: &PathBuf| path.extension().is_some_and(|found| extensions.iter().any(|it| found == *it));
    let mut files = machine.files();
    files.retain(|path| has_extension(path) && machine.read(path).len() >= BLOCK_BYTES);
    files
}

/// In each copy of a record of [`Trio::fill`](crate::trio::Trio::fill). Doing it again undoes it.
pub(crate) fn flip_record(machine: &Machine, extension: &str, offset: u8) {
    let value = [offset; 1000];
    let position = |path: &Path| machine.read(path).windows(value.len()).position(|bytes| bytes == value);
    let found =
        Vec::from_iter(files(machine, &[extension]).into_iter().filter_map(|path| Some((position(&path)?, path))));
    assert!(!found.is_empty(), "record {offset} is in no {extension}");
    for (start, path) in found {
        machine.overwrite(&path, start as u64 + 2000, &[machine.read(&path)[start + 2000] ^ 0x80]);
    }
}

/// A segment or an index.
pub(crate) fn strike(machine: &Machine) {
    let files = files(machine, &["segment", "index"]);
    if !files.is_empty() {
        let path = dice::one_of(&files);
        harm(machine, path, any_block(&machine.read(path)), true);
    }
}

/// Spares a journal's last commit, whose loss cannot be told from a torn write.
pub(crate) fn strike_journal(machine: &Machine) {
    let files = files(machine, &["journal"]);
    let Some(journal) = (!files.is_empty()).then(|| dice::one_of(&files).parent()) else { return };
    let of_journal = files.iter().filter(|path| path.parent() == journal);
    let mut commits = Vec::from_iter(of_journal.flat_map(|path| commits_in(machine, path)));
    commits.sort();
    let Some((last_sequence, ..)) = commits.last().cloned() else { return };
    let last = commits.split_off(commits.partition_point(|(sequence, ..)| *sequence < last_sequence));
    if !commits.is_empty() {
        let (_, path, block) = dice::one_of(&commits);
        // The last may be torn. Without the one before it, the whole journal would then be gone.
        harm(machine, path, *block, last.iter().chain(commits.last()).all(|(_, holds_last, _)| holds_last != path));
    }
}

/// One of its two copies, while both are intact.
pub(crate) fn strike_identity(machine: &Machine) {
    for path in machine.files().into_iter().filter(|path| path.ends_with("identity")) {
        let bytes = machine.read(&path);
        if bytes[..bytes.len() / 2] == bytes[bytes.len() / 2..] {
            harm(machine, &path, any_block(&bytes), false);
        }
    }
}

/// Each one's sequence number, file and position.
fn commits_in(machine: &Machine, path: &Path) -> Vec<(u64, PathBuf, usize)> {
    let number = |path: &Path| path.file_stem().unwrap().to_str().unwrap().parse::<u64>().unwrap();
    let (shard, file, bytes) = (number(path.parent().unwrap()), number(path), machine.read(path));
    let commit = |(position, block): (usize, &[u8])| {
        let crc = crc32c(crc32c(0, &quoll_io::encode(&(shard, file, position as u64))), &block[4..48]);
        let sequence = u64::from_le_bytes(block[8..16].try_into().unwrap());
        block.starts_with(&crc.to_le_bytes()).then(|| (sequence, path.to_owned(), position))
    };
    (0..).step_by(BLOCK_BYTES).zip(bytes.chunks_exact(BLOCK_BYTES)).filter_map(commit).collect()
}

fn any_block(bytes: &[u8]) -> usize {
    dice::within(0..bytes.len() / BLOCK_BYTES) * BLOCK_BYTES
}

fn harm(machine: &Machine, path: &Path, block: usize, may_lose_file: bool) {
    let others = files(machine, &["segment", "index"]);
    let (harm, ()) = match dice::within(0..6) {
        0 if may_lose_file => ("a lost file", machine.delete(path)),
        1 => ("a lost write", machine.overwrite(path, block as u64, &[0; BLOCK_BYTES])),
        2 if !others.is_empty() => {
            let other = machine.read(dice::one_of(&others));
            ("a misdirected write", machine.overwrite(path, block as u64, &other[any_block(&other)..][..BLOCK_BYTES]))
        }
        _ => {
            let position = block + dice::scaled(BLOCK_BYTES - 1);
            let flipped = machine.read(path)[position] ^ (1 << dice::within(0..8));
            ("a flipped bit", machine.overwrite(path, position as u64, &[flipped]))
        }
    };
    tracing::info!("{harm} in {path:?} on {}", machine.name());
}
