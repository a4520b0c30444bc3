//! DescribeConfigs with version 0, which Kafka 4 and the codec have dropped and older sarama sends by default.
//!
//! It is version 1 without synonyms, and with a flag for "default" in place of a value's source.

use anyhow::Result;
use bytes::{Buf, BufMut, Bytes};

use crate::messages::describe_configs_response::{DescribeConfigsResourceResult, DescribeConfigsResult};
use crate::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use crate::protocol::buf::{ByteBuf, ByteBufMut};
use crate::protocol::{self, Decodable, Encodable, HeaderVersion, Message, StrBytes, VersionRange};

const SOURCE_UNKNOWN: i8 = -1;
const SOURCE_DEFAULT: i8 = 5;

#[derive(Clone, Debug)]
pub struct Request(pub DescribeConfigsRequest);

#[derive(Clone, Debug)]
pub struct Response(pub DescribeConfigsResponse);

impl protocol::Request for Request {
    const KEY: i16 = DescribeConfigsRequest::KEY;
    type Response = Response;
}

macro_rules! with_version_0 {
    ($ours:ident, $codecs:ident, $encode:ident, $decode:ident) => {
        impl Message for $ours {
            const VERSIONS: VersionRange = VersionRange { min: 0, max: $codecs::VERSIONS.max };
            const DEPRECATED_VERSIONS: Option<VersionRange> = None;
        }

        impl HeaderVersion for $ours {
            fn header_version(version: i16) -> i16 {
                $codecs::header_version(version)
            }
        }

        impl Encodable for $ours {
            fn encode<B: ByteBufMut>(&self, out: &mut B, version: i16) -> Result<()> {
                if version == 0 {
                    $encode(&self.0).map(|bytes| out.put_slice(&bytes))
                } else {
                    self.0.encode(out, version)
                }
            }

            fn compute_size(&self, version: i16) -> Result<usize> {
                if version == 0 { Ok($encode(&self.0)?.len()) } else { self.0.compute_size(version) }
            }
        }

        impl Decodable for $ours {
            fn decode<B: ByteBuf>(bytes: &mut B, version: i16) -> Result<Self> {
                if version == 0 { $decode(bytes) } else { $codecs::decode(bytes, version) }.map(Self)
            }
        }
    };
}

with_version_0!(Request, DescribeConfigsRequest, encode_request, decode_request);
with_version_0!(Response, DescribeConfigsResponse, encode_response, decode_response);

fn encode_request(request: &DescribeConfigsRequest) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    request.encode(&mut out, 1)?;
    out.pop();
    Ok(out)
}

fn decode_request(bytes: &mut impl ByteBuf) -> Result<DescribeConfigsRequest> {
    let mut padded = Bytes::from([&bytes.peek_bytes(0..bytes.remaining())[..], &[0]].concat());
    let request = DescribeConfigsRequest::decode(&mut padded, 1)?;
    bytes.advance(bytes.remaining() - padded.len());
    Ok(request.with_include_synonyms(false))
}

fn encode_response(response: &DescribeConfigsResponse) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    out.put_i32(response.throttle_time_ms);
    out.put_i32(response.results.len().try_into()?);
    for result in &response.results {
        out.put_i16(result.error_code);
        put_text(&mut out, result.error_message.as_ref())?;
        out.put_i8(result.resource_type);
        put_text(&mut out, Some(&result.resource_name))?;
        out.put_i32(result.configs.len().try_into()?);
        for config in &result.configs {
            put_text(&mut out, Some(&config.name))?;
            put_text(&mut out, config.value.as_ref())?;
            out.extend([config.read_only, config.config_source == SOURCE_DEFAULT, config.is_sensitive].map(u8::from));
        }
    }
    Ok(out)
}

fn decode_response(bytes: &mut impl ByteBuf) -> Result<DescribeConfigsResponse> {
    let mut response = DescribeConfigsResponse::default().with_throttle_time_ms(bytes.try_get_i32()?);
    for _ in 0..bytes.try_get_i32()? {
        let mut result = DescribeConfigsResult::default()
            .with_error_code(bytes.try_get_i16()?)
            .with_error_message(take_text(bytes)?)
            .with_resource_type(bytes.try_get_i8()?)
            .with_resource_name(take_text(bytes)?.unwrap_or_default());
        for _ in 0..bytes.try_get_i32()? {
            let config = DescribeConfigsResourceResult::default()
                .with_name(take_text(bytes)?.unwrap_or_default())
                .with_value(take_text(bytes)?)
                .with_read_only(bytes.try_get_u8()? != 0)
                .with_config_source(if bytes.try_get_u8()? != 0 { SOURCE_DEFAULT } else { SOURCE_UNKNOWN })
                .with_is_sensitive(bytes.try_get_u8()? != 0);
            result.configs.push(config);
        }
        response.results.push(result);
    }
    Ok(response)
}

fn put_text(out: &mut Vec<u8>, text: Option<&StrBytes>) -> Result<()> {
    out.put_i16(text.map_or(Ok(-1), |text| text.len().try_into())?);
    out.put_slice(text.map_or(&[], |text| text.as_bytes()));
    Ok(())
}

fn take_text(bytes: &mut impl ByteBuf) -> Result<Option<StrBytes>> {
    let Ok(length) = usize::try_from(bytes.try_get_i16()?) else { return Ok(None) };
    Ok(Some(StrBytes::from_utf8(bytes.try_get_bytes(length)?)?))
}
