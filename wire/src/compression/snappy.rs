//! Snappy, either as one raw block (librdkafka) or as blocks in the framing of xerial's snappy-java.

use std::cell::RefCell;

use snap::raw::{Decoder, Encoder, decompress_len, max_compress_len};

use super::{Fault, Output, take, take_array};

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The framing's version, and the oldest version that can read it.
const XERIAL_VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
const XERIAL_BLOCK_BYTES: usize = 32 << 10;
/// Snappy's densest element turns 3 bytes into 64.
const MAX_EXPANSION: usize = 22;

thread_local! {
    static ENCODER: RefCell<Encoder> = RefCell::new(Encoder::new());
}

pub(super) fn compress(plain: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(XERIAL_MAGIC);
    out.extend_from_slice(&XERIAL_VERSIONS);
    for block in plain.chunks(XERIAL_BLOCK_BYTES) {
        let start = out.len() + size_of::<u32>();
        out.resize(start + max_compress_len(block.len()), 0);
        let written = ENCODER.with_borrow_mut(|encoder| encoder.compress(block, &mut out[start..]));
        let written = written.expect("there is room for the worst case");
        out[start - size_of::<u32>()..start].copy_from_slice(&(written as u32).to_be_bytes());
        out.truncate(start + written);
    }
}

pub(super) fn decompress(input: &[u8], output: &mut Output) -> Result<(), Fault> {
    let Some(mut framed) = input.strip_prefix(XERIAL_MAGIC) else {
        return decompress_block(input, output);
    };
    take(&mut framed, XERIAL_VERSIONS.len())?;
    while !framed.is_empty() {
        let length = u32::from_be_bytes(take_array(&mut framed)?);
        decompress_block(take(&mut framed, length as usize)?, output)?;
    }
    Ok(())
}

fn decompress_block(block: &[u8], output: &mut Output) -> Result<(), Fault> {
    let claimed = decompress_len(block).map_err(|_| Fault::Malformed)?;
    if claimed > block.len() * MAX_EXPANSION {
        return Err(Fault::Malformed);
    }
    output.append(|room| {
        let written = room.get_mut(..claimed).map(|room| Decoder::new().decompress(block, room));
        written.transpose().map_err(|_| Fault::Malformed)
    })?;
    Ok(())
}
