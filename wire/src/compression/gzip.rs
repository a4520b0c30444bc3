//! Gzip members, one or several.

use std::io::{Read, Write};

use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::{Fault, Output};

pub(super) fn compress(level: Option<i32>, plain: &[u8], out: &mut Vec<u8>) {
    let level = match level {
        Some(level @ 1..=9) => flate2::Compression::new(level.cast_unsigned()),
        _ => flate2::Compression::default(),
    };
    let mut encoder = GzEncoder::new(out, level);
    encoder.write_all(plain).and_then(|()| encoder.try_finish()).expect("writing to memory cannot fail");
}

pub(super) fn decompress(input: &[u8], output: &mut Output) -> Result<(), Fault> {
    let mut decoder = MultiGzDecoder::new(input);
    // Reading into no room would look like the end of the stream.
    let mut read = |room: &mut [u8]| match room {
        [] => Ok(None),
        _ => decoder.read(room).map(Some).map_err(|_| Fault::Malformed),
    };
    while output.append(&mut read)? > 0 {}
    Ok(())
}
