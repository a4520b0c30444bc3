//! Headers, framing, and the inputs that are known to abort or mislead the codec.

use bytes::{BufMut, Bytes};

use super::allocator::measure;
use super::sample::{self, put_varint, request_header};
use super::{api, every_version, recode_request, recode_response, without_prefix};
use crate::messages::api_versions_response::ApiVersion;
use crate::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, FetchRequest, MetadataRequest, MetadataResponse, ProduceRequest,
};
use crate::request::{self, Head, MAX_ELEMENTS, Malformed, Parsed, Request};
use crate::response::{self, ReplyTo};
use crate::{ResponseError, client};

fn frame(key: ApiKey, version: i16, body: &[u8]) -> Bytes {
    [&request_header(key, version), body].concat().into()
}

fn parse(frame: impl Into<Bytes>) -> Request {
    match request::parse(frame.into()) {
        Ok(Parsed::Request(request)) => request,
        other => panic!("{other:?}"),
    }
}

/// Why `frame` is refused, which must take next to no memory.
fn refusal(frame: Bytes) -> Malformed {
    let (result, usage) = measure(|| recode_request(frame));
    assert!(usage.peak_bytes < 64 << 10, "{usage:?}");
    result.unwrap_err()
}

#[test]
fn a_header_is_read() {
    let head = parse(frame(ApiKey::Metadata, 12, b"")).head;
    assert_eq!(head, Head { key: ApiKey::Metadata, version: 12, correlation_id: 77, client_id: Some("test".into()) });
    assert_eq!(head.reply_to(), ReplyTo { key: ApiKey::Metadata, version: 12, correlation_id: 77 });
}

#[test]
fn a_client_id_may_be_null_or_not_utf8() {
    assert_eq!(parse(&b"\0\x12\0\0\0\0\0\x01\xff\xff"[..]).head.client_id, None);
    assert_eq!(parse(&b"\0\x12\0\0\0\0\0\x01\0\x02a\xe9"[..]).head.client_id, Some("a\u{fffd}".into()));
}

#[test]
fn tags_in_a_header_are_skipped() {
    let request = parse(&b"\0\x12\0\x03\0\0\0\x01\xff\xff\x01\x09\x02xy\x02a\x02b\0"[..]);
    assert_eq!(request.decode::<ApiVersionsRequest>().unwrap().client_software_name.as_str(), "a");
}

#[test]
fn bytes_after_the_body_are_ignored() {
    assert_eq!(parse(frame(ApiKey::Metadata, 12, &[0; 7])).decode::<MetadataRequest>().unwrap().topics, None);
}

#[test]
fn the_codec_stops_where_the_guard_does_in_every_version() {
    for (api, version) in every_version() {
        let frame = sample::request(api, version, 0);
        assert_eq!(recode_request([&frame[..], b"more"].concat().into()), Ok(Some(frame)), "{:?} v{version}", api.key);
    }
}

#[test]
fn unknown_keys_and_versions_are_refused() {
    assert_eq!(refusal(Bytes::from_static(b"\x7f\0\0\0\0\0\0\x01\xff\xff")), Malformed::UnknownKey(0x7f00));
    for version in [i16::MIN, -1, 0, 2, 14, i16::MAX] {
        let key = ApiKey::Produce;
        assert_eq!(refusal(frame(key, version, b"")), Malformed::UnservedVersion { key, version });
    }
    assert_eq!(api(ApiKey::Produce).advertised_min, 0);
}

#[test]
fn a_newer_api_versions_request_is_not_read_past_its_correlation_id() {
    let parsed = request::parse(Bytes::from_static(b"\0\x12\0\x63\0\0\0\x05\xf0"));
    assert!(matches!(parsed, Ok(Parsed::ApiVersionsTooNew { correlation_id: 5 })), "{parsed:?}");
}

#[test]
fn a_client_understands_that_its_api_versions_request_is_too_new() {
    let body = ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(vec![ApiVersion::default().with_api_key(18).with_max_version(2)]);
    let frame = response::encode(ReplyTo { key: ApiKey::ApiVersions, version: 0, correlation_id: 5 }, &body).unwrap();
    assert_eq!(client::decode_response::<ApiVersionsRequest>(4, without_prefix(frame)), Ok((5, body)));
}

#[test]
fn a_three_byte_frame_is_refused() {
    assert_eq!(refusal(Bytes::from_static(&[0, 3, 0])), Malformed::Truncated);
}

#[test]
fn false_counts_are_refused() {
    assert_eq!(refusal(frame(ApiKey::Metadata, 1, &i32::MAX.to_be_bytes())), Malformed::FalseCount("topics"));
    let produce = b"\0\0\x01\0\0\0\0\xff\xff\xff\xff\x0f";
    assert_eq!(refusal(frame(ApiKey::Produce, 9, produce)), Malformed::FalseCount("topics"));

    let response = Bytes::from_static(b"\0\0\0\x01\x7f\xff\xff\xff");
    assert_eq!(recode_response(api(ApiKey::Metadata), 1, response), Err(Malformed::FalseCount("brokers")));
}

#[test]
fn negative_and_overlong_lengths_are_refused() {
    assert_eq!(refusal(frame(ApiKey::Metadata, 1, &(-2i32).to_be_bytes())), Malformed::BadLength);
    assert_eq!(refusal(frame(ApiKey::Metadata, 9, b"\xff\xff\xff\xff\x7f")), Malformed::BadLength);
    assert_eq!(refusal(frame(ApiKey::Metadata, 9, b"\x80\x80\x80\x80\x80\0")), Malformed::BadLength);
}

#[test]
fn a_string_that_is_not_utf8_is_refused() {
    assert!(matches!(refusal(frame(ApiKey::Metadata, 1, b"\0\0\0\x01\0\x01\xff")), Malformed::BadField(_)));
}

#[test]
fn elements_are_limited_even_when_they_are_all_there() {
    let empty_names = |count: usize| {
        let mut body = Vec::new();
        body.put_i32(count as i32);
        body.put_bytes(0, 2 * count);
        frame(ApiKey::Metadata, 1, &body)
    };
    let request = parse(empty_names(MAX_ELEMENTS));
    assert_eq!(request.decode::<MetadataRequest>().unwrap().topics.unwrap().len(), MAX_ELEMENTS);
    assert_eq!(refusal(empty_names(MAX_ELEMENTS + 1)), Malformed::TooManyElements(MAX_ELEMENTS));
}

#[test]
fn unknown_tags_count_for_the_memory_that_they_take() {
    let tagged_names = |count: usize| {
        let mut body = Vec::new();
        put_varint(&mut body, count + 1);
        body.extend(b"\x01\x01\x09\0".repeat(count));
        body.put_bytes(0, 4);
        frame(ApiKey::Metadata, 9, &body)
    };
    let request = parse(tagged_names(MAX_ELEMENTS / 5));
    let (decoded, usage) = measure(|| request.decode::<MetadataRequest>());
    assert!(decoded.is_ok() && usage.peak_bytes < 32 << 20, "{usage:?}");
    assert_eq!(refusal(tagged_names(MAX_ELEMENTS / 5 + 1)), Malformed::TooManyElements(MAX_ELEMENTS));
}

#[test]
fn a_known_tag_is_read_whatever_size_it_declares() {
    // One topic with one partition, whose tag 0 claims no bytes and has sixteen.
    let start = [&[0; 21][..], &[2], &[7; 16], &[2], &[0; 32], &[1, 0, 0], &[1; 16], &[0]].concat();
    let fetch = |rest: &[u8]| frame(ApiKey::Fetch, 17, &[&start, rest].concat());

    let request = parse(fetch(b"\x01\x01\0")).decode::<FetchRequest>().unwrap();
    assert_eq!(request.topics[0].partitions[0].replica_directory_id.as_bytes(), &[1; 16]);
    assert_eq!(refusal(fetch(b"\xff\xff\xff\xff\x0f\x01\0")), Malformed::FalseCount("forgotten_topics"));
}

#[test]
fn produced_records_are_not_copied() {
    for (api, version) in every_version().filter(|(api, _)| api.key == ApiKey::Produce) {
        let frame = sample::request(api, version, 0);
        let request = parse(frame.clone()).decode::<ProduceRequest>().unwrap();
        let records = request.topic_data[0].partition_data[0].records.as_ref().unwrap();
        assert!(frame.as_ptr_range().contains(&records.as_ptr()));
    }
}

#[test]
fn a_response_takes_one_allocation_of_its_size() {
    let body = MetadataResponse::default().with_cluster_id(Some("cluster".into()));
    let to = ReplyTo { key: ApiKey::Metadata, version: 12, correlation_id: 1 };
    let (frame, usage) = measure(|| response::encode(to, &body).unwrap());
    assert_eq!((usage.allocations, usage.peak_bytes), (1, frame.len() as isize));
}

#[test]
fn a_field_that_the_version_lacks_is_an_error() {
    let body = MetadataRequest::default().with_allow_auto_topic_creation(false);
    let error = client::encode_request(1, "test", 3, &body).unwrap_err();
    assert!(error.to_string().starts_with("cannot encode version 3"), "{error}");
}
