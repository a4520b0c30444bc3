//! A request's frame, through the header's parser, the guard and the codec of whichever API it names.
//! A debug assertion in the guard checks that it ends where the codec does.

#![no_main]

use bytes::Bytes;
use libfuzzer_sys::fuzz_target;
use quoll_fuzz::memory;
use quoll_wire::fuzzing::{every_version, recode_request, sample};

/// An element that takes one byte on the wire may be a struct of a few hundred.
const MEMORY_PER_BYTE: usize = 400;
/// For an API's layouts, which are worked out at its first request.
const FIXED_BYTES: usize = 256 << 10;

/// The codec lacks this version, so no layout describes it.
const OFFSET_COMMIT_1: &[u8] = b"\0\x08\0\x01\0\0\0\x07\0\x04test\0\x05group\0\0\0\x03\0\x06member\
    \0\0\0\x01\0\x05topic\0\0\0\x01\0\0\0\x02\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\x03\xe8\0\x04note";

fn start() {
    memory::lift_budget_on_panic();
    let seeds = every_version().map(|(api, version)| sample::request(api, version, 1)).chain([OFFSET_COMMIT_1.into()]);
    let seeds = seeds.inspect(|seed| assert!(matches!(recode_request(seed.clone()), Ok(Some(_))), "{seed:?}"));
    quoll_fuzz::write_seeds(seeds.map(Vec::from));
}

fuzz_target!(init: start(), |frame: &[u8]| {
    _ = memory::within(FIXED_BYTES + MEMORY_PER_BYTE * frame.len(), || recode_request(Bytes::copy_from_slice(frame)));
});
