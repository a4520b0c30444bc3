//! Walks a message before the codec does. The codec allocates for whatever count an array claims, so the guard makes
//! sure that every element is there, and that there are not too many of them in all.

mod plan;
mod schema;

use bytes::Bytes;

pub(crate) use plan::Plan;
use plan::{Prefix, Step};
pub(crate) use schema::{Field, Kind, Schema, fields};

use crate::messages::ApiKey;
use crate::protocol::Decodable;

/// The codec keeps unknown tags in a map, whose smallest node takes as much memory as this many elements.
const ELEMENTS_PER_UNKNOWN_TAG: usize = 4;

/// Why a frame cannot be read. Kafka closes the connection on all of these.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("API key {0} is not supported")]
    UnknownKey(i16),
    #[error("version {version} of {key:?} is not supported")]
    UnservedVersion { key: ApiKey, version: i16 },
    #[error("the message ends too soon")]
    Truncated,
    #[error("a length is negative or too long")]
    BadLength,
    #[error("the array `{0}` claims more elements than the message has bytes")]
    FalseCount(&'static str),
    #[error("the message has more than the limit of {0} array elements")]
    TooManyElements(usize),
    #[error("a field is invalid: {0}")]
    BadField(String),
}

/// Decodes `body` if it follows `plan`. As in Kafka, bytes after the last field are ignored; librdkafka sends some.
pub(crate) fn decode<T: Decodable>(
    mut body: Bytes,
    version: i16,
    plan: &Plan,
    max_elements: usize,
) -> Result<T, Malformed> {
    let mut walk = Walk::new(&body, max_elements);
    walk.follow(plan)?;
    let ignored_bytes = walk.rest().len();
    let message = T::decode(&mut body, version).map_err(|error| Malformed::BadField(error.to_string()))?;
    debug_assert_eq!(body.len(), ignored_bytes, "the guard and the codec are out of step");
    Ok(message)
}

/// A place in a message, and how many array elements lie before it.
pub(crate) struct Walk<'a> {
    rest: &'a [u8],
    elements: usize,
    max_elements: usize,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(message: &'a [u8], max_elements: usize) -> Self {
        Self { rest: message, elements: 0, max_elements }
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub(crate) fn elements(&self) -> usize {
        self.elements
    }

    pub(crate) fn follow(&mut self, plan: &Plan) -> Result<(), Malformed> {
        self.repeat(plan, 1)
    }

    pub(crate) fn i16(&mut self) -> Result<i16, Malformed> {
        self.chunk().map(i16::from_be_bytes)
    }

    pub(crate) fn i32(&mut self) -> Result<i32, Malformed> {
        self.chunk().map(i32::from_be_bytes)
    }

    /// A nullable string with a 16-bit length.
    pub(crate) fn classic_string(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        self.length(Prefix::I16)?.map(|length| self.take(length)).transpose()
    }

    /// Passes the tagged fields of a header, none of which are known.
    pub(crate) fn skip_tags(&mut self) -> Result<(), Malformed> {
        self.tags(&[])
    }

    fn repeat(&mut self, plan: &Plan, times: usize) -> Result<(), Malformed> {
        for _ in 0..times {
            for step in &plan.0 {
                match step {
                    Step::Skip(bytes) => _ = self.take(*bytes)?,
                    Step::Sized(prefix) => {
                        let length = self.length(*prefix)?.unwrap_or(0);
                        self.take(length)?;
                    }
                    Step::Array { name, count, element } => {
                        let count = self.length(*count)?.unwrap_or(0);
                        if count > self.rest.len() {
                            return Err(Malformed::FalseCount(name));
                        }
                        self.count_elements(count)?;
                        self.repeat(element, count)?;
                    }
                    // The codec takes any other byte for null.
                    Step::Optional(present) => {
                        let times = usize::from(self.chunk()? == [1]);
                        self.repeat(present, times)?;
                    }
                    Step::Tags(known) => match self.rest {
                        [0, rest @ ..] => self.rest = rest,
                        _ => self.tags(known)?,
                    },
                }
            }
        }
        Ok(())
    }

    fn tags(&mut self, known: &[(u32, Plan)]) -> Result<(), Malformed> {
        for _ in 0..self.varint()? {
            let (tag, size) = (self.varint()?, self.varint()?);
            if let Some((_, value)) = known.iter().find(|(known, _)| *known == tag) {
                // The codec ignores the size of a tag that it knows, so trusting it would put us out of step.
                self.count_elements(1)?;
                self.follow(value)?;
            } else {
                self.count_elements(ELEMENTS_PER_UNKNOWN_TAG)?;
                self.take(size as usize)?;
            }
        }
        Ok(())
    }

    fn count_elements(&mut self, count: usize) -> Result<(), Malformed> {
        self.elements += count;
        if self.elements > self.max_elements { Err(Malformed::TooManyElements(self.max_elements)) } else { Ok(()) }
    }

    /// `None` is null.
    #[inline]
    fn length(&mut self, prefix: Prefix) -> Result<Option<usize>, Malformed> {
        let length = match prefix {
            Prefix::I16 => i64::from(self.i16()?),
            Prefix::I32 => i64::from(self.i32()?),
            Prefix::Compact => i64::from(self.varint()?) - 1,
        };
        match length {
            -1 => Ok(None),
            _ => usize::try_from(length).map(Some).map_err(|_| Malformed::BadLength),
        }
    }

    #[inline]
    fn varint(&mut self) -> Result<u32, Malformed> {
        let mut value = 0;
        for shift in (0..u32::BITS).step_by(7) {
            let [byte] = self.chunk()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| Malformed::BadLength);
            }
        }
        Err(Malformed::BadLength)
    }

    #[inline]
    fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.rest.split_off(..count).ok_or(Malformed::Truncated)
    }

    #[inline]
    pub(crate) fn chunk<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (chunk, rest) = self.rest.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.rest = rest;
        Ok(*chunk)
    }
}
