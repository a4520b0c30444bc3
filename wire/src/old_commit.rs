//! OffsetCommit 1, which old releases of sarama send and the codec lacks. Its response is the same as version 2's.

use bytes::{BufMut, Bytes};

use crate::guard::{Malformed, Walk};

pub(crate) const VERSION: i16 = 1;
const DEFAULT_RETENTION: i64 = -1;

/// The same body in version 2, which has a retention time and no time for each commit.
pub(crate) fn upgrade(body: &[u8]) -> Result<Bytes, Malformed> {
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
