//! Puts a header and a body behind their length.

use std::fmt::Display;

use bytes::{BufMut, Bytes};

use crate::protocol::Encodable;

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
    let length = i32::try_from(size).map_err(|_| fail(&"it exceeds 2 GiB"))?;

    let mut frame = Vec::with_capacity(size_of::<i32>() + size);
    frame.put_i32(length);
    let written = header.encode(&mut frame, header_version).and_then(|()| body.encode(&mut frame, version));
    written.map_err(|error| fail(&error))?;
    Ok(frame.into())
}
