//! Writes responses. The Fetch response has a writer of its own in [`crate::fetch`].

use bytes::Bytes;

use crate::frame;
pub use crate::frame::Unencodable;
use crate::messages::{ApiKey, ResponseHeader};
pub use crate::old_versions::OffsetLists;
use crate::protocol::Encodable;

/// What a response has to know of its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyTo {
    pub key: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
}

/// The whole frame, with its length prefix.
pub fn encode(to: ReplyTo, body: &impl Encodable) -> Result<Bytes, Unencodable> {
    let header = ResponseHeader::default().with_correlation_id(to.correlation_id);
    frame::encode(&header, to.key.response_header_version(to.version), body, to.version)
}
