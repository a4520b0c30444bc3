//! Versions that Kafka 4 and the codec have dropped, which are read as the next: OffsetCommit 1 for old releases of
//! sarama, and ListOffsets 0 for Burrow.

use anyhow::Result;
use bytes::{BufMut, Bytes};

use crate::guard::{Malformed, Walk};
use crate::messages::{ApiKey, ListOffsetsResponse};
use crate::protocol::Encodable;
use crate::protocol::buf::ByteBufMut;

const DEFAULT_RETENTION: i64 = -1;

type Upgrade = fn(&[u8]) -> Result<Bytes, Malformed>;

/// A ListOffsets response in version 0, which has a list of offsets for each partition, and no times.
pub struct OffsetLists(pub ListOffsetsResponse);

impl Encodable for OffsetLists {
    fn encode<B: ByteBufMut>(&self, out: &mut B, _: i16) -> Result<()> {
        out.put_i32(self.0.topics.len().try_into()?);
        for topic in &self.0.topics {
            out.put_i16(topic.name.len().try_into()?);
            out.put_slice(topic.name.as_bytes());
            out.put_i32(topic.partitions.len().try_into()?);
            for partition in &topic.partitions {
                let found = Some(partition.offset).filter(|offset| *offset >= 0);
                out.put_i32(partition.partition_index);
                out.put_i16(partition.error_code);
                out.put_i32(found.is_some().into());
                found.into_iter().for_each(|offset| out.put_i64(offset));
            }
        }
        Ok(())
    }

    fn compute_size(&self, version: i16) -> Result<usize> {
        let mut out = Vec::new();
        self.encode(&mut out, version).map(|()| out.len())
    }
}

/// What turns a body into the same one in the next version, if it is of such a version.
pub(crate) fn upgrade_of(key: i16, version: i16) -> Option<Upgrade> {
    match (ApiKey::try_from(key).ok()?, version) {
        (ApiKey::OffsetCommit, 1) => Some(upgrade_commit),
        (ApiKey::ListOffsets, 0) => Some(upgrade_listing),
        _ => None,
    }
}

/// Version 1 asks for one offset, and not for up to some number.
fn upgrade_listing(body: &[u8]) -> Result<Bytes, Malformed> {
    let (mut old, mut new) = (Walk::new(body, 0), Vec::with_capacity(body.len()));
    new.put_i32(old.i32()?);
    for _ in 0..copy_count(&mut old, &mut new)? {
        copy_string(&mut old, &mut new)?;
        for _ in 0..copy_count(&mut old, &mut new)? {
            let (index_and_time, _most) = (old.chunk::<12>()?, old.i32()?);
            new.put_slice(&index_and_time);
        }
    }
    Ok(new.into())
}

/// Version 2 has a retention time and no time for each commit. The responses are the same.
fn upgrade_commit(body: &[u8]) -> Result<Bytes, Malformed> {
    let (mut old, mut new) = (Walk::new(body, 0), Vec::with_capacity(body.len() + size_of::<i64>()));
    copy_string(&mut old, &mut new)?;
    new.put_i32(old.i32()?);
    copy_string(&mut old, &mut new)?;
    new.put_i64(DEFAULT_RETENTION);
    for _ in 0..copy_count(&mut old, &mut new)? {
        copy_string(&mut old, &mut new)?;
        for _ in 0..copy_count(&mut old, &mut new)? {
            let (index_and_offset, _timestamp) = (old.chunk::<12>()?, old.chunk::<8>()?);
            new.put_slice(&index_and_offset);
            copy_string(&mut old, &mut new)?;
        }
    }
    Ok(new.into())
}

fn copy_count(old: &mut Walk<'_>, new: &mut Vec<u8>) -> Result<i32, Malformed> {
    old.i32().inspect(|count| new.put_i32(*count))
}

fn copy_string(old: &mut Walk<'_>, new: &mut Vec<u8>) -> Result<(), Malformed> {
    let string = old.classic_string()?;
    new.put_i16(string.map_or(-1, |string| string.len() as i16));
    new.put_slice(string.unwrap_or_default());
    Ok(())
}
