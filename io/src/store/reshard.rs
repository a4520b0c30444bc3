//! Deals the logs of one set of journals out to another, when the shard count changes.
//!
//! Segments stay where they are, and the old journals stay in force until the folder's identity names the new ones.

use super::error::Result;
use super::journal::{Body, Writer};
use super::{Limits, Location, recovery};
use crate::runtime::Runtime;

pub(super) async fn copy<R: Runtime>(old: &[Location], new: &[Location], limits: &Limits) -> Result<()> {
    let mut writers = Vec::new();
    for location in new {
        writers.push(Writer::<R>::create(location, limits).await?);
    }
    for location in old {
        let mut bodies: Vec<_> = new.iter().map(|_| Body::default()).collect();
        let (replayed, _) = recovery::replay::<R>(location, limits).await?;
        replayed.gaps.iter().for_each(|gap| tracing::error!(name: "journal damage", "{gap}"));
        if replayed.may_lack_logs {
            bodies.iter_mut().for_each(|body| body.lacking(true));
        }
        for log in replayed.logs.values() {
            log.write_image(&mut bodies[log.image.descriptor.slot.shard(new.len())]);
        }
        for (writer, body) in writers.iter_mut().zip(&bodies) {
            writer.commit(body).await?;
        }
    }
    for writer in &mut writers {
        writer.seal().await?;
    }
    Ok(())
}
