//! Follows the chain of commits after a restart.
//!
//! Only one commit is ever in flight, so what lies past the end of the chain says why it ended:
//!
//! | Past the end                      | Meaning                                      | Outcome           |
//! |-----------------------------------|----------------------------------------------|-------------------|
//! | No header of a later commit       | Nothing more, or a torn write that nobody    | The next commit   |
//! |                                   | was told of                                  | overwrites it     |
//! | The header of a later commit      | A commit that was whole has been damaged     | Tell of the gap,  |
//! |                                   |                                              | and go on from it |

use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;
use quoll_core::ids::ReplicaId;

use super::commit::{HEADER_BYTES, Header, Link, Place};
use super::record::Record;
use super::ring::{self, JournalFile, Ring};
use super::writer::Writer;
use crate::runtime::{BLOCK_BYTES, OpenMode, Runtime};
use crate::store::Location;
use crate::store::error::{Error, Result};
use crate::store::files::{NamedFile, sync_dir};

/// Far above any file that we write.
const MAX_FILE_BYTES: u64 = 4 << 30;
const BYTES_PER_READ: usize = 2 << 20;

/// The end of the chain so far.
struct End {
    place: Place,
    link: Link,
    oldest_file: u64,
}

pub(crate) enum Found {
    Record(ReplicaId, Record),
    /// Commits that were durable are missing here.
    Gap(Error),
}

/// Gives all that it finds, with the number of its file, to `apply`, which may call it nonsense. Returns a writer that
/// continues the chain.
pub(crate) async fn read<R: Runtime>(
    location: &Location,
    mut apply: impl FnMut(u64, Found) -> Option<()>,
) -> Result<Writer<R>> {
    let dir = location.journal_dir();
    let numbers = ring::file_numbers::<R>(&dir).await?;
    let first = *numbers.first().ok_or_else(|| ring::missing(&dir, 0))?;

    let mut end: Option<End> = None;
    let mut files = VecDeque::new();
    for number in numbers {
        let file = NamedFile::<R>::open(ring::file_path(&dir, number), OpenMode::Existing).await?;
        let bytes = read_whole(&file).await?;
        let start = Place { salt: location.journals.salt, shard: location.shard, file: number, position: 0 };
        let mut position = 0;
        while let Some(rest) = bytes.get(position..).filter(|rest| !rest.is_empty()) {
            let place = Place { position: position as u64, ..start };
            position += BLOCK_BYTES;
            let Some(header) = Header::at(place, rest) else { continue };
            let is_next = match &end {
                Some(end) => header.link() == end.link,
                None => place.file == first && place.position == 0,
            };
            let is_later = !is_next && end.as_ref().is_none_or(|end| header.link().sequence > end.link.sequence);
            if is_later {
                let (broken, at) = end.as_ref().map_or((first, 0), |end| (end.place.file, end.place.position));
                let what = "a commit is unreadable although later ones were written";
                apply(number, Found::Gap(Error::damaged(&ring::file_path(&dir, broken), at, what)));
            }
            let mut oldest_file = header.oldest_file.get();
            match header.body(rest) {
                Some(body) if is_next || is_later => {
                    position = place.position as usize + (HEADER_BYTES + body.len()).next_multiple_of(BLOCK_BYTES);
                    let mut body = bytes.slice_ref(body);
                    while !body.is_empty() {
                        Record::take(&mut body)
                            .and_then(|(replica, record)| apply(number, Found::Record(replica, record)))
                            .ok_or_else(|| Error::damaged(&file.path, place.position, "a record makes no sense"))?;
                    }
                }
                // The chain goes on from this header, which would otherwise be found to be later at every start.
                None if is_later => oldest_file = end.as_ref().map_or(first, |end| end.oldest_file),
                _ => continue,
            }
            // It would have the files that are in use recycled.
            if oldest_file > number {
                return Err(Error::damaged(&file.path, place.position, "a commit gives up its own file"));
            }
            let place = Place { position: position as u64, ..place };
            end = Some(End { place, link: header.next_link(), oldest_file });
            R::yield_if_needed().await;
        }
        files.push_back(JournalFile { number, file, size: bytes.len() as u64 });
    }

    let end = end.ok_or_else(|| Error::damaged(&ring::file_path(&dir, first), 0, "it holds no commit"))?;
    let mut spares = files.split_off(files.partition_point(|file| file.number < end.place.file));
    let file = spares.pop_front().expect("the chain ends in a file that was read");
    let in_a_row = spares.iter().zip(file.number + 1..).take_while(|(spare, number)| spare.number == *number).count();
    let strays = Vec::from_iter(spares.drain(in_a_row..).map(|stray| stray.file.path));
    if !strays.is_empty() {
        apply(file.number, Found::Gap(ring::missing(&dir, file.number + 1 + in_a_row as u64)));
    }
    let replayed_bytes = (files.iter().map(|file| file.size).sum::<u64>() + end.place.position) as usize;
    // What a killed process left unflushed is about to be relied on.
    file.file.sync().await?;
    sync_dir::<R>(&dir).await?;

    let ring = Ring::new(dir, first, end.oldest_file, file.number);
    ring.spares.replace(spares);
    Ok(Writer {
        ring: Rc::new(ring),
        oldest_file: end.oldest_file,
        replayed_bytes,
        strays,
        file,
        place: end.place,
        link: end.link,
    })
}

async fn read_whole<R: Runtime>(file: &NamedFile<R>) -> Result<Bytes> {
    let size = file.size().await?;
    if size > MAX_FILE_BYTES {
        return Err(Error::damaged(&file.path, MAX_FILE_BYTES, "it is too large to be a journal file"));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    for position in (0..size).step_by(BYTES_PER_READ) {
        bytes.extend_from_slice(&file.read(position, BYTES_PER_READ).await?);
    }
    Ok(bytes.into())
}
