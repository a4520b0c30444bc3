//! Takes a data folder's files apart and gives them valid checksums again, by the documented format alone. The fuzz
//! target shares this.

use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_io::runtime::BLOCK_BYTES;
use quoll_io::runtime::sim::Machine;
use quoll_wire::crc32c;

use crate::support::{descriptor, files};

const JOURNAL_DIR: &str = "/data/journals/1/0";
const COMMIT_HEADER_BYTES: usize = 48;
pub(crate) const RECORD_HEADER_BYTES: usize = 17;
const FRAME_HEADER_BYTES: usize = 36;
const BATCH_CRC_END: usize = 21;

pub(crate) mod tag {
    pub(crate) const IMAGE: u8 = 0;
    pub(crate) const ENTRY: u8 = 1;
    pub(crate) const EXTENT: u8 = 2;
    pub(crate) const VOTE: u8 = 3;
    pub(crate) const REMOVAL: u8 = 4;
}

macro_rules! stored {
    ($($name:ident { $($field:ident: $kind:ty),* })*) => {$(
        #[derive(Clone, BorshSerialize, BorshDeserialize)]
        pub(crate) struct $name { $(pub(crate) $field: $kind),* }
    )*};
}

stored! {
    Descriptor { replica: u64, group: u64, slot: u32, name: String }
    Vote { term: u64, candidate: u64, commit: u64 }
    Epoch { term: u64, index: u64, offset: i64 }
    End { index: u64, offset: i64 }
    Point { position: u64, index: u64, offset: i64, max_timestamp_before: i64 }
    Image {
        descriptor: Descriptor, holder: u64, doubt: Option<(u64, bool)>, vote: Vote, applied: u64, state: Vec<u8>,
        applied_offset: i64, floor: u64, epochs: Vec<Epoch>, stored: End, segments: Vec<Segment>, next_segment: u64,
        garbage: Vec<u64>
    }
    Segment {
        number: u64, first: u64, end: End, len: u64, times: [i64; 3], is_sealed: bool, saved_points: u32,
        points: Vec<Point>
    }
    Extent { segment: u64, position: u64, len: u64, end: End, times: [i64; 2], epochs: Vec<Epoch>, points: Vec<Point> }
}

#[derive(Clone, Default)]
pub(crate) struct Commit {
    pub(crate) file: u64,
    pub(crate) oldest_file: u64,
    /// The commit before it is missing.
    pub(crate) follows_gap: bool,
    pub(crate) records: Vec<Vec<u8>>,
}

fn number_at<const N: usize>(bytes: &[u8], position: usize) -> Option<u64> {
    let mut number = [0; 8];
    number[..N].copy_from_slice(bytes.get(position..)?.first_chunk::<N>()?);
    Some(u64::from_le_bytes(number))
}

fn file_number(path: &Path) -> u64 {
    path.file_stem().and_then(|stem| stem.to_str()?.parse().ok()).unwrap()
}

fn record_len(body: &[u8]) -> usize {
    fn len<T: BorshDeserialize>(bytes: &[u8]) -> usize {
        let mut rest = bytes;
        T::deserialize(&mut rest).map(|_| bytes.len() - rest.len()).unwrap()
    }
    let content = &body[RECORD_HEADER_BYTES..];
    RECORD_HEADER_BYTES
        + match body[0] {
            tag::IMAGE => len::<Image>(content),
            tag::ENTRY => FRAME_HEADER_BYTES + number_at::<4>(content, 8).unwrap() as usize,
            tag::EXTENT => len::<Extent>(content),
            tag::VOTE => len::<Vote>(content),
            tag::REMOVAL => len::<Descriptor>(content),
            _ => len::<bool>(content),
        }
}

/// Of a folder with one shard, none of whose journal files has been reused.
pub(crate) fn read_journal(machine: &Machine) -> Vec<Commit> {
    let mut commits = Vec::new();
    for path in files(machine, "journal") {
        let bytes = machine.read(&path);
        let mut rest = &bytes[..];
        while rest.get(4..6) == Some(b"QJ") {
            let len = COMMIT_HEADER_BYTES + number_at::<8>(rest, 32).unwrap() as usize;
            let mut body = &rest[COMMIT_HEADER_BYTES..len];
            let records = std::iter::from_fn(|| (!body.is_empty()).then(|| body.split_off(..record_len(body)))?);
            let (records, oldest_file) = (records.map(Vec::from).collect(), number_at::<8>(rest, 16).unwrap());
            commits.push(Commit { file: file_number(&path), oldest_file, follows_gap: false, records });
            rest = &rest[len.next_multiple_of(BLOCK_BYTES)..];
        }
    }
    commits
}

/// Replaces the journal's files. The salt comes from `identity`.
pub(crate) fn write_journal(machine: &Machine, identity: &[u8], commits: &[Commit]) {
    let salt = number_at::<8>(identity, 48).unwrap();
    files(machine, "journal").iter().for_each(|path| machine.delete(path));
    let (mut sequence, mut previous_crc) = (0u64, 0u32);
    for in_file in commits.chunk_by(|first, second| first.file == second.file) {
        let (file, mut bytes) = (in_file[0].file, Vec::new());
        for commit in in_file {
            let (position, mut body) = (bytes.len() as u64, Vec::new());
            for record in &commit.records {
                let start = body.len();
                body.extend_from_slice(record);
                if record.len() > RECORD_HEADER_BYTES && record[0] == tag::ENTRY {
                    seal_frame(number_at::<8>(record, 1).unwrap(), &mut body[start + RECORD_HEADER_BYTES..]);
                }
            }
            sequence += u64::from(commit.follows_gap);
            let (stamp, sums) = (salt ^ file.rotate_left(32) ^ position, (crc32c(0, &body), previous_crc));
            let header =
                quoll_io::encode(&(*b"QJ", 1u16, sequence, commit.oldest_file, stamp, body.len() as u64, sums));
            (sequence, previous_crc) =
                (sequence + 1, crc32c(crc32c(0, &quoll_io::encode(&(0u64, file, position))), &header));
            bytes.extend_from_slice(&[&previous_crc.to_le_bytes()[..], &header, &body].concat());
            bytes.extend_from_slice(&[0; BLOCK_BYTES][..bytes.len().next_multiple_of(BLOCK_BYTES) - bytes.len()]);
        }
        machine.overwrite(format!("{JOURNAL_DIR}/{file:012}.journal"), 0, &bytes);
    }
}

/// Returns the length of the frame that `bytes` start with, if they hold all of it.
fn seal_frame(group: u64, bytes: &mut [u8]) -> Option<usize> {
    let len = FRAME_HEADER_BYTES + number_at::<4>(bytes, 8)? as usize;
    let (header, payload) = bytes.get_mut(..len)?.split_at_mut(FRAME_HEADER_BYTES);
    let mut covered = payload.len();
    if header[5] == 1 && covered >= BATCH_CRC_END {
        let crc = crc32c(0, &payload[BATCH_CRC_END..]);
        payload[BATCH_CRC_END - 4..BATCH_CRC_END].copy_from_slice(&crc.to_be_bytes());
        covered = BATCH_CRC_END;
    }
    let crc = crc32c(crc32c(group as u32, &header[4..]), &payload[..covered]);
    header[..4].copy_from_slice(&crc.to_le_bytes());
    Some(len)
}

/// For the identity, or a segment or index of a log that [`descriptor`] describes.
pub(crate) fn reseal(path: &Path, bytes: &mut [u8]) {
    let replica = || path.parent().and_then(|dir| dir.extension()?.to_str()?.parse::<u64>().ok()).unwrap();
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("segment") => {
            let (group, mut position) = (descriptor(replica()).group.0, 0);
            while let Some(len) = bytes.get_mut(position..).and_then(|rest| seal_frame(group, rest)) {
                position = (position + len).next_multiple_of(if bytes[position + 6] == 1 { BLOCK_BYTES } else { 1 });
            }
        }
        Some("index") => {
            for (number, page) in (0u64..).zip(bytes.chunks_exact_mut(BLOCK_BYTES)) {
                let crc = crc32c(crc32c(0, &quoll_io::encode(&(replica(), file_number(path), number))), &page[4..]);
                page[..4].copy_from_slice(&crc.to_le_bytes());
            }
        }
        _ => {
            for copy in bytes.chunks_exact_mut(BLOCK_BYTES) {
                let len = 16 + number_at::<4>(copy, 12).unwrap() as usize;
                if let Some((covered, [crc, ..])) =
                    copy.split_at_mut_checked(len).map(|(covered, rest)| (covered, rest.as_chunks_mut().0))
                {
                    *crc = crc32c(0, covered).to_le_bytes();
                }
            }
        }
    }
}
