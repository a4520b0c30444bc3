//! A segment's sparse index by position, Raft index, offset and time.
//!
//! The newest points live in the log's image. Older ones are saved to the index file a page at a time, and are worked
//! out again from the segment if that file is lost or damaged.

use borsh::BorshDeserialize;
use bytes::Bytes;
use quoll_core::ids::ReplicaId;
use quoll_wire::crc32c;

use super::Log;
use super::image::{Point, Segment};
use super::segment::{self, Indexer};
use crate::runtime::{BLOCK_BYTES, OpenMode, Runtime};
use crate::store::error::{Error, Result};
use crate::store::files::NamedFile;

const VERSION: u8 = 1;
const POINTS_PER_PAGE: usize = 127;
/// So few points cost less in the image than in a file.
const POINTS_NOT_WORTH_A_FILE: usize = 8;
const BYTES_PER_READ: usize = 1 << 20;

/// The points of a segment that should move to its index file.
pub(super) struct Unsaved {
    pub(super) segment: u64,
    saved_before: usize,
    points: Vec<Point>,
}

impl Unsaved {
    /// The last point stays, to say where the saved ones end.
    pub(super) fn of(segment: &Segment) -> Option<Self> {
        let movable = segment.points.len().saturating_sub(1);
        let takes_all = segment.is_sealed && movable > POINTS_NOT_WORTH_A_FILE;
        let points = segment.points[..if takes_all { movable } else { movable - movable % POINTS_PER_PAGE }].to_vec();
        (!points.is_empty()).then_some(Self {
            segment: segment.number,
            saved_before: segment.saved_points as usize,
            points,
        })
    }

    pub(super) fn mark_saved(&self, segment: &mut Segment) {
        segment.points = segment.points.split_off(self.points.len());
        segment.saved_points += self.points.len() as u32;
    }
}

fn page_checksum(replica: ReplicaId, segment: u64, page: usize, content: &[u8]) -> [u8; 4] {
    crc32c(crc32c(0, &crate::encode(&(replica, segment, page as u64))), content).to_le_bytes()
}

impl<R: Runtime> Log<R> {
    pub(super) async fn save(&self, unsaved: &Unsaved) -> Result<()> {
        self.write_points(unsaved.segment, unsaved.saved_before, &unsaved.points).await
    }

    /// Writes `points` from a page boundary on. Neither they nor the file's name need be durable.
    async fn write_points(&self, segment: u64, points_before: usize, points: &[Point]) -> Result<()> {
        let replica = self.state.borrow().image.descriptor.replica;
        let first_page = points_before / POINTS_PER_PAGE;
        let mut pages = Vec::new();
        for (page, points) in (first_page..).zip(points.chunks(POINTS_PER_PAGE)) {
            let mut content = crate::encode(&(VERSION, points));
            content.resize(BLOCK_BYTES - 4, 0);
            pages.extend(page_checksum(replica, segment, page, &content));
            pages.extend(content);
        }
        let path = self.index_path(segment);
        let file = match NamedFile::<R>::open(path.clone(), OpenMode::Existing).await {
            Err(error) if error.is_not_found() => NamedFile::open(path, OpenMode::Create).await?,
            file => file?,
        };
        file.write((first_page * BLOCK_BYTES) as u64, &[&pages]).await.map(drop)
    }

    /// The `count` saved points, which cover the segment up to `end_position`.
    pub(super) async fn load_points(&self, segment: u64, count: usize, end_position: u64) -> Result<Vec<Point>> {
        let error = match self.read_points(segment, count).await {
            Ok(points) => return Ok(points),
            Err(error) => error,
        };
        let points = self.rebuild_points(segment, end_position).await?;
        tracing::warn!("rebuilt an index from its segment: {error}");
        if points.len() == count && self.store.failure.borrow().is_none() {
            self.write_points(segment, 0, &points).await?;
        }
        Ok(points)
    }

    async fn read_points(&self, segment: u64, count: usize) -> Result<Vec<Point>> {
        let replica = self.state.borrow().image.descriptor.replica;
        let file = NamedFile::<R>::open(self.index_path(segment), OpenMode::Existing).await?;
        let (mut points, mut bytes) = (Vec::new(), Bytes::new());
        for page in 0..count.div_ceil(POINTS_PER_PAGE) {
            let damaged = |what| Error::damaged(&file.path, (page * BLOCK_BYTES) as u64, what);
            if bytes.is_empty() {
                let len = (count.div_ceil(POINTS_PER_PAGE) - page) * BLOCK_BYTES;
                bytes = file.read((page * BLOCK_BYTES) as u64, len.min(BYTES_PER_READ)).await?;
            }
            let block = bytes.split_to(bytes.len().min(BLOCK_BYTES));
            let (crc, mut content) = block.split_at_checked(4).ok_or_else(|| damaged("points are missing"))?;
            let is_intact = crc == page_checksum(replica, segment, page, content);
            match <(u8, Vec<Point>)>::deserialize(&mut content) {
                Ok((VERSION, on_page)) if is_intact && on_page.iter().all(Point::is_sound) => points.extend(on_page),
                _ => return Err(damaged("a page's checksum is wrong")),
            }
        }
        if points.len() < count {
            return Err(Error::damaged(&file.path, 0, "points are missing"));
        }
        points.truncate(count);
        Ok(points)
    }

    async fn rebuild_points(&self, segment: u64, end_position: u64) -> Result<Vec<Point>> {
        let group = self.state.borrow().image.descriptor.group;
        let file = self.open_segment(segment, OpenMode::Existing).await?;
        let mut indexer = Indexer::continuing(None, &self.store.limits);
        let (mut position, mut frame_bytes) = (0, 0);
        while position < end_position {
            let len = BYTES_PER_READ.max(frame_bytes).min((end_position - position) as usize);
            let scan = segment::scan(group, &file.path, position, &file.read(position, len).await?)?;
            if scan.entries.is_empty() && scan.cut_frame_bytes <= frame_bytes {
                return Err(Error::damaged(&file.path, position, "an entry is cut short"));
            }
            scan.entries.iter().for_each(|(position, entry)| indexer.add(*position, entry));
            (position, frame_bytes) = (scan.next_position, scan.cut_frame_bytes);
        }
        Ok(indexer.points)
    }
}
