//! A journal as pieces of an input: one that starts each commit, and one for each of its records.

use borsh::BorshDeserialize;
use quoll_io::runtime::sim::Machine;

use crate::forgery::{self, Commit};
use crate::{Original, edit};

/// No record has this tag.
const COMMIT_MARK: u8 = b'C';

/// Seals are left out, since they would only make the input longer.
pub(crate) fn pieces(commits: &[Commit]) -> Vec<Vec<u8>> {
    let start = |commit: &Commit| quoll_io::encode(&(COMMIT_MARK, commit.follows_gap, commit.file, commit.oldest_file));
    let commits = commits.iter().filter(|commit| !commit.records.is_empty());
    commits.flat_map(|commit| [start(commit)].into_iter().chain(commit.records.clone())).collect()
}

pub(crate) fn plant(machine: &Machine, original: &Original, pieces: &[&[u8]]) {
    let mut commits = Vec::<Commit>::new();
    for piece in pieces {
        match piece {
            [] | [edit::MARK, ..] => {}
            [COMMIT_MARK, start @ ..] => {
                let (gap, file, oldest_file): (u8, _, _) =
                    BorshDeserialize::deserialize(&mut &*start).unwrap_or_default();
                commits.push(Commit { file, oldest_file, follows_gap: gap != 0, records: Vec::new() });
            }
            record => commits.last_mut().into_iter().for_each(|commit| commit.records.push(record.to_vec())),
        }
    }
    forgery::write_journal(machine, original.files.identity(), &commits);
}
