//! Our layouts against the codec's, for every API at every version.

use bytes::Bytes;

use super::{every_version, recode_request, recode_response, sample};
use crate::api::SERVED;
use crate::request::Malformed;

/// The codec must read all of a message that was written from our layout, and the guard must miss no byte of it.
fn assert_agreement(label: &str, frame: Bytes, recode: impl Fn(Bytes) -> Result<Option<Bytes>, Malformed>) {
    assert_eq!(recode(frame.clone()), Ok(Some(frame.clone())), "{label}");
    for length in 0..frame.len() {
        let result = recode(frame.slice(..length));
        let is_the_guards = matches!(result, Err(Malformed::Truncated | Malformed::FalseCount(_)));
        assert!(is_the_guards, "{label} cut to {length} bytes: {result:?}");
    }
}

#[test]
fn requests_are_laid_out_as_the_codec_reads_them() {
    for (api, version) in every_version() {
        for seed in 0..4 {
            let label = format!("{:?} v{version}, seed {seed}", api.key);
            assert_agreement(&label, sample::request(api, version, seed), recode_request);
        }
    }
}

#[test]
fn responses_are_laid_out_as_the_codec_reads_them() {
    for (api, version) in every_version() {
        for seed in 0..4 {
            let label = format!("{:?} v{version}, seed {seed}", api.key);
            assert_agreement(&label, sample::response(api, version, seed), |frame| {
                recode_response(api, version, frame)
            });
        }
    }
}

#[test]
fn each_api_is_listed_once_in_the_order_of_keys() {
    assert!(SERVED.is_sorted_by(|first, second| (first.key as i16) < second.key as i16));
}
