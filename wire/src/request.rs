//! Reads requests: the header at once, and the body when a handler asks for it.

use bytes::{Buf, Bytes};

use crate::api::Layout;
pub use crate::guard::Malformed;
use crate::guard::{self, Walk};
use crate::messages::ApiKey;
use crate::old_versions;
use crate::protocol::{self, StrBytes};
use crate::response::ReplyTo;

/// The most array elements in one request, over all its arrays. An unknown tagged field counts as four.
pub const MAX_ELEMENTS: usize = 200_000;

#[derive(Clone, Debug)]
pub enum Parsed {
    Request(Request),
    /// To be answered in version 0 with UNSUPPORTED_VERSION, after which the client tries an older version.
    ApiVersionsTooNew {
        correlation_id: i32,
    },
}

#[derive(Clone, Debug)]
pub struct Request {
    pub head: Head,
    pub frame_bytes: usize,
    /// It came in the version before that of its head, which the codec lacks.
    pub is_upgraded: bool,
    body: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    pub key: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
    /// Points into the frame: copy it before keeping it.
    pub client_id: Option<StrBytes>,
}

impl Head {
    pub fn reply_to(&self) -> ReplyTo {
        ReplyTo { key: self.key, version: self.version, correlation_id: self.correlation_id }
    }
}

impl Request {
    /// How many array elements the body has, which says what decoding it takes.
    pub fn element_count(&self) -> Result<usize, Malformed> {
        let mut walk = Walk::new(&self.body, MAX_ELEMENTS);
        walk.follow(&Layout::find(self.head.key as i16, self.head.version)?.request)?;
        Ok(walk.elements())
    }

    /// The body. Its strings and records point into the frame, so whatever keeps one keeps the whole frame.
    pub fn decode<T: protocol::Request>(&self) -> Result<T, Malformed> {
        debug_assert_eq!(T::KEY, self.head.key as i16, "decoding {:?} as another API's request", self.head.key);
        let layout = Layout::find(T::KEY, self.head.version)?;
        guard::decode(self.body.clone(), self.head.version, &layout.request, MAX_ELEMENTS)
    }
}

/// Reads the header of `frame`, which comes without its length prefix.
pub fn parse(mut frame: Bytes) -> Result<Parsed, Malformed> {
    let mut walk = Walk::new(&frame, MAX_ELEMENTS);
    let (key, version, correlation_id) = (walk.i16()?, walk.i16()?, walk.i32()?);
    let upgrade = old_versions::upgrade_of(key, version);
    let version = version + i16::from(upgrade.is_some());
    let layout = match Layout::find(key, version) {
        Err(Malformed::UnservedVersion { key: ApiKey::ApiVersions, .. }) => {
            return Ok(Parsed::ApiVersionsTooNew { correlation_id });
        }
        found => found?,
    };
    // Kafka serves a client whose id is not UTF-8.
    let client_id = walk.classic_string()?.map(|id| {
        StrBytes::from_utf8(frame.slice_ref(id)).unwrap_or_else(|_| String::from_utf8_lossy(id).into_owned().into())
    });
    if layout.is_flexible {
        walk.skip_tags()?;
    }
    let (head, frame_bytes) = (Head { key: layout.key, version, correlation_id, client_id }, frame.len());
    frame.advance(frame_bytes - walk.rest().len());
    let body = if let Some(upgrade) = upgrade { upgrade(&frame)? } else { frame };
    Ok(Parsed::Request(Request { head, frame_bytes, is_upgraded: upgrade.is_some(), body }))
}
