//! What the fuzz targets share with the tests: sample messages, and a way through the codec for any API.

pub mod sample;

use bytes::Bytes;

use crate::api::{Api, SERVED};
use crate::messages::ApiKey;
use crate::request::{self, Malformed, Parsed};
use crate::response::{self, ReplyTo};
use crate::{client, protocol};

/// Takes frames of one API through the guard and the codec, and encodes what came out. No frame has a length prefix.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Codec {
    request: fn(&request::Request) -> Result<Option<Bytes>, Malformed>,
    response: fn(ReplyTo, Bytes) -> Result<Option<Bytes>, Malformed>,
}

impl Codec {
    pub(crate) const fn of<T: protocol::Request>() -> Self {
        Self {
            request: |request| {
                let (head, body) = (&request.head, request.decode::<T>()?);
                let client_id = head.client_id.as_deref().unwrap_or_default();
                let frame = client::encode_request(head.correlation_id, client_id, head.version, &body);
                Ok(frame.ok().map(without_prefix))
            },
            response: |to, frame| {
                let (correlation_id, body) = client::decode_response::<T>(to.version, frame)?;
                Ok(response::encode(ReplyTo { correlation_id, ..to }, &body).ok().map(without_prefix))
            },
        }
    }
}

/// `None` if there is nothing to encode, or the codec cannot encode what it has read.
pub fn recode_request(frame: Bytes) -> Result<Option<Bytes>, Malformed> {
    match request::parse(frame)? {
        Parsed::Request(request) => (api(request.head.key).codec.request)(&request),
        Parsed::ApiVersionsTooNew { .. } => Ok(None),
    }
}

pub fn recode_response(api: &Api, version: i16, frame: Bytes) -> Result<Option<Bytes>, Malformed> {
    (api.codec.response)(ReplyTo { key: api.key, version, correlation_id: 0 }, frame)
}

pub(crate) fn api(key: ApiKey) -> &'static Api {
    SERVED.iter().find(|api| api.key == key).unwrap()
}

pub fn every_version() -> impl Iterator<Item = (&'static Api, i16)> {
    SERVED.iter().flat_map(|api| (api.min..=api.max).map(move |version| (api, version)))
}

pub(crate) fn without_prefix(frame: Bytes) -> Bytes {
    assert_eq!(frame[..4], (frame.len() as i32 - 4).to_be_bytes());
    frame.slice(4..)
}
