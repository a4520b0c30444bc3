//! Puts a header and a body behind their length.

use std::fmt::Display;

use bytes::{BufMut, Bytes};

use crate::protocol::Encodable;

pub(crate) const PREFIX_BYTES: usize = size_of::<i32>();

/// A message that its version cannot carry, most often because a field of a later version is set.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot encode version {version} of the message: {reason}")]
pub struct Unencodable {
    version: i16,
    reason: String,
}

/// The whole frame, in one allocation of its exact size.
pub(crate) fn encode(
    header: &impl Encodable,
    header_version: i16,
    body: &impl Encodable,
    version: i16,
) -> Result<Bytes, Unencodable> {
    let fail = |reason: &dyn Display| Unencodable { version, reason: reason.to_string() };
    let size = header.compute_size(header_version).and_then(|size| Ok(size + body.compute_size(version)?));
    let size = size.map_err(|error| fail(&error))?;

    let mut frame = Vec::with_capacity(PREFIX_BYTES + size);
    frame.resize(PREFIX_BYTES, 0);
    let written = header.encode(&mut frame, header_version).and_then(|()| body.encode(&mut frame, version));
    written.map_err(|error| fail(&error))?;
    // Not `size`: the codec counts unknown tags that it then leaves out, such as those from 2^31 up.
    let length = i32::try_from(frame.len() - PREFIX_BYTES).map_err(|_| fail(&"it exceeds 2 GiB"))?;
    frame.as_mut_slice().put_i32(length);
    Ok(frame.into())
}
