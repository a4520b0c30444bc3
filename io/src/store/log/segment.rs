//! Segment files: entry frames in extents, each of which is one padded write.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;
use quoll_core::ids::GroupId;

use super::Log;
use super::image::{End, Extent, Point, Segment};
use crate::runtime::{BLOCK_BYTES, OpenMode, Runtime};
use crate::store::Limits;
use crate::store::entry::{Entry, Frame};
use crate::store::error::{Error, Result};
use crate::store::files::{NamedFile, create_dir, put, sync_dir};

const MIN_RESERVE_BYTES: u64 = 256 << 10;
const MAX_RESERVE_BYTES: u64 = 32 << 20;

/// Chooses a segment's index points from its entries, in order.
pub(super) struct Indexer {
    pub(super) points: Vec<Point>,
    max_timestamp: i64,
    next_position: u64,
    spacing: u64,
}

impl Indexer {
    pub(super) fn continuing(segment: Option<&Segment>, limits: &Limits) -> Self {
        let spacing = limits.window_bytes as u64;
        Self {
            points: Vec::new(),
            max_timestamp: segment.map_or(-1, |segment| segment.max_timestamp),
            next_position: segment.and_then(|segment| segment.points.last()).map_or(0, |last| last.position + spacing),
            spacing,
        }
    }

    pub(super) fn add(&mut self, position: u64, entry: &Entry) {
        if position >= self.next_position {
            let max_timestamp_before = self.max_timestamp;
            self.points.push(Point { position, index: entry.index, offset: entry.offset, max_timestamp_before });
            self.next_position = position + self.spacing;
        }
        self.max_timestamp = self.max_timestamp.max(entry.max_timestamp());
    }
}

/// Where the next extent may go.
pub(super) struct Target<'a> {
    pub(super) last_segment: Option<&'a Segment>,
    pub(super) next_segment: u64,
    pub(super) segment_bytes: u64,
}

/// Lays out as many of `entries` as fit one extent. Its epochs are left to the caller.
pub(super) fn plan<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    target: &Target<'_>,
    limits: &Limits,
    now_ms: i64,
) -> Option<(Extent, Vec<Entry>)> {
    let mut entries = entries.peekable();
    let first_bytes = entries.peek()?.frame_bytes() as u64;
    let open = target.last_segment.filter(|last| !last.is_sealed && last.len + first_bytes <= target.segment_bytes);
    let position = open.map_or(0, |segment| segment.len);
    let room = target.segment_bytes.saturating_sub(position).min(limits.extent_bytes as u64).max(first_bytes);

    let mut indexer = Indexer::continuing(open, limits);
    let mut taken = Vec::new();
    let mut len = 0;
    while let Some(entry) = entries.next_if(|entry| len + entry.frame_bytes() as u64 <= room) {
        indexer.add(position + len, entry);
        len += entry.frame_bytes() as u64;
        taken.push(entry.clone());
    }
    let last = taken.last()?;
    let extent = Extent {
        segment: open.map_or(target.next_segment, |segment| segment.number),
        position,
        len: len.next_multiple_of(BLOCK_BYTES as u64),
        end: End { index: last.index, offset: last.end_offset() },
        max_timestamp: indexer.max_timestamp,
        written_ms: now_ms,
        epochs: Vec::new(),
        points: indexer.points,
    };
    Some((extent, taken))
}

/// The whole frames at the start of some bytes of a segment.
pub(super) struct Scan {
    pub(super) entries: Vec<(u64, Entry)>,
    pub(super) next_position: u64,
    /// The length of the frame at `next_position`, if the bytes end within it.
    pub(super) cut_frame_bytes: usize,
}

pub(super) fn scan(group: GroupId, path: &Path, start: u64, bytes: &Bytes) -> Result<Scan> {
    let mut scan = Scan { entries: Vec::new(), next_position: start, cut_frame_bytes: 0 };
    while scan.next_position < start + bytes.len() as u64 {
        let position = scan.next_position;
        match Entry::read_frame(group, &bytes.slice((position - start) as usize..)) {
            Frame::Whole { entry, ends_extent } => {
                let alignment = if ends_extent { BLOCK_BYTES } else { 1 };
                scan.next_position = (position + entry.frame_bytes() as u64).next_multiple_of(alignment as u64);
                scan.entries.push((position, entry));
            }
            Frame::Cut(len) => return Ok(Scan { cut_frame_bytes: len, ..scan }),
            Frame::Damaged => return Err(Error::damaged(path, position, "an entry's checksum is wrong")),
        }
    }
    Ok(scan)
}

impl<R: Runtime> Log<R> {
    pub(super) async fn open_segment(&self, number: u64, mode: OpenMode) -> Result<Rc<NamedFile<R>>> {
        let replica = self.state.borrow().image.descriptor.replica;
        self.store.open_segments.open((replica, number), mode, || self.segment_path(number)).await
    }

    /// Returns once the extent, and the name of a new file, are durable.
    pub(super) async fn write_extent(&self, extent: &Extent, entries: &[Entry]) -> Result<()> {
        let file = match extent.position {
            0 => self.create_segment(extent.segment).await?,
            _ => self.open_segment(extent.segment, OpenMode::Existing).await?,
        };
        self.reserve(&file, extent.position + extent.len).await?;

        let group = self.state.borrow().image.descriptor.group;
        let fill = |mut target: &mut [u8]| {
            for entry in entries {
                put(&mut target, &entry.frame_header(group, entry.index == extent.end.index));
                put(&mut target, &entry.payload);
            }
        };
        file.write_with(extent.position, entries.iter().map(Entry::frame_bytes).sum(), fill).await.map(drop)
    }

    pub(super) async fn create_segment(&self, number: u64) -> Result<Rc<NamedFile<R>>> {
        if number == 0 {
            // Nothing would ever delete the folder of a log whose creation a crash undid.
            self.store.flushed().await;
        }
        let dir = self.dir();
        create_dir::<R>(&dir).await?;
        let file = self.open_segment(number, OpenMode::Create).await?;
        sync_dir::<R>(&dir).await?;
        self.state.borrow_mut().reserved_bytes = 0;
        Ok(file)
    }

    /// A write that extends a file is slow. The space reserved grows with the segment, so small ones waste none.
    async fn reserve(&self, file: &NamedFile<R>, len: u64) -> Result<()> {
        let (reserved, segment_bytes) = (self.state.borrow().reserved_bytes, self.state.borrow().segment_bytes);
        if len > reserved && len >= MIN_RESERVE_BYTES {
            let wanted = (len + len.min(MAX_RESERVE_BYTES)).min(segment_bytes).next_multiple_of(BLOCK_BYTES as u64);
            if self.store.may_reserve(wanted.saturating_sub(len)) {
                file.allocate(wanted).await?;
                self.state.borrow_mut().reserved_bytes = wanted;
            }
        }
        Ok(())
    }

    /// The checked entries from one index point to the next.
    pub(super) async fn read_window(&self, segment: u64, range: Range<u64>) -> Result<Vec<Entry>> {
        let _turn = self.store.segment_reads.acquire().await;
        let file = self.open_segment(segment, OpenMode::Existing).await?;
        let bytes = file.read(range.start, range.end.saturating_sub(range.start) as usize).await?;
        let scan = scan(self.state.borrow().image.descriptor.group, &file.path, range.start, &bytes)?;
        if scan.next_position != range.end {
            return Err(Error::damaged(&file.path, scan.next_position, "an entry is cut short"));
        }
        Ok(scan.entries.into_iter().map(|(_, entry)| entry).collect())
    }
}
