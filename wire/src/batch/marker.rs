//! The control batch that ends a transaction in one partition.

use std::ops::ControlFlow;

use super::{Builder, Checked, Compression, Header, for_each_record};

const VERSION: [u8; 2] = [0, 0];

impl Checked {
    pub fn marker((id, epoch): (i64, i16), commits: bool, coordinator_epoch: i32, timestamp: i64) -> Self {
        let key = [VERSION, i16::from(commits).to_be_bytes()].concat();
        let value = [&VERSION[..], &coordinator_epoch.to_be_bytes()].concat();
        let mut builder = Builder::new(Compression::None).transactional().control();
        builder.push(timestamp, Some(&key), Some(&value));
        Self::own(builder, Some((id, epoch)))
    }
}

/// Whether a marker commits, and its coordinator's epoch. `None` for any other batch, or one that compaction emptied.
pub fn read_marker(batch: &[u8]) -> Option<(bool, i32)> {
    Header::of(batch).filter(|header| header.is_control())?;
    let mut marker = None;
    let read = for_each_record(batch, |record| {
        if let (Some(&[_, _, 0, kind @ (0 | 1)]), Some(&[_, _, a, b, c, d])) = (record.key, record.value) {
            marker = Some((kind == 1, i32::from_be_bytes([a, b, c, d])));
        }
        ControlFlow::Break(())
    });
    read.ok().and(marker)
}
