//! The client's side of the wire. The broker may be anyone's, so responses are guarded as requests are.

use bytes::{Buf, Bytes};

use crate::api::Layout;
use crate::frame::{self, Unencodable};
use crate::guard::{self, Malformed, Walk};
use crate::messages::{ApiKey, RequestHeader};
use crate::{ResponseError, protocol};

/// The most array elements in one response, over all its arrays: enough for the metadata of half a million partitions
/// with three replicas each.
pub const MAX_ELEMENTS: usize = 4_000_000;

/// The whole frame, with its length prefix.
pub fn encode_request<T: protocol::Request>(
    correlation_id: i32,
    client_id: &str,
    version: i16,
    body: &T,
) -> Result<Bytes, Unencodable> {
    let header = RequestHeader::default()
        .with_request_api_key(T::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(client_id.to_owned().into()));
    frame::encode(&header, T::header_version(version), body, version)
}

/// The correlation id and the body of `frame`, which comes without its length prefix. `version` is the request's.
pub fn decode_response<T: protocol::Request>(
    mut version: i16,
    mut frame: Bytes,
) -> Result<(i32, T::Response), Malformed> {
    let mut walk = Walk::new(&frame, MAX_ELEMENTS);
    let correlation_id = walk.i32()?;
    if <T::Response as protocol::HeaderVersion>::header_version(version) >= 1 {
        walk.skip_tags()?;
    }
    // A broker that lacks our version of ApiVersions says so in version 0.
    let too_new = ResponseError::UnsupportedVersion.code().to_be_bytes();
    if T::KEY == ApiKey::ApiVersions as i16 && walk.rest().starts_with(&too_new) {
        version = 0;
    }
    frame.advance(frame.len() - walk.rest().len());
    let body = guard::decode(frame, version, &Layout::find(T::KEY, version)?.response, MAX_ELEMENTS)?;
    Ok((correlation_id, body))
}
