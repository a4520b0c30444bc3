//! One LZ4 frame of independent blocks, which is all that Java's consumer can read.
//!
//! We read the framing ourselves because the library's reader allocates and zeroes the largest block that a frame
//! allows, and the Go clients allow 4 MiB in every batch.

use std::io::Write;

use lz4_flex::block::{DecompressError, decompress_into};
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use super::{Fault, Output, require, take, take_array};

const MAGIC: &[u8] = &[0x04, 0x22, 0x4d, 0x18];
/// Version 1 with independent blocks.
const REQUIRED_FLAGS: u8 = 0b0110_0000;
const HAS_BLOCK_CHECKSUMS: u8 = 1 << 4;
const HAS_CONTENT_SIZE: u8 = 1 << 3;
const HAS_CONTENT_CHECKSUM: u8 = 1 << 2;
/// Marks, in a block's length, a block that is not compressed.
const STORED: u32 = 1 << 31;

pub(super) fn compress(plain: &[u8], out: &mut Vec<u8>) {
    let mut encoder = FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), out);
    encoder.write_all(plain).and_then(|()| Ok(encoder.try_finish()?)).expect("writing to memory cannot fail");
}

pub(super) fn decompress(input: &[u8], output: &mut Output) -> Result<(), Fault> {
    let mut input = input.strip_prefix(MAGIC).ok_or(Fault::Malformed)?;
    let frame = Descriptor::read(&mut input)?;
    loop {
        let length = u32::from_le_bytes(take_array(&mut input)?);
        if length == 0 {
            break;
        }
        let block = take(&mut input, (length & !STORED) as usize)?;
        if frame.flags & HAS_BLOCK_CHECKSUMS != 0 {
            verify_checksum(block, &mut input)?;
        }
        let written = output.append(|room| match length & STORED {
            0 => decompress_block(block, room),
            _ => Ok(room.get_mut(..block.len()).map(|room| room.copy_from_slice(block)).map(|()| block.len())),
        })?;
        require(written.max(block.len()) <= frame.max_block_bytes)?;
    }
    if frame.flags & HAS_CONTENT_CHECKSUM != 0 {
        verify_checksum(output.filled(), &mut input)?;
    }
    require(input.is_empty() && frame.content_bytes.is_none_or(|bytes| bytes == output.filled().len() as u64))
}

struct Descriptor {
    flags: u8,
    max_block_bytes: usize,
    content_bytes: Option<u64>,
}

impl Descriptor {
    fn read(input: &mut &[u8]) -> Result<Self, Fault> {
        let start = *input;
        let [flags, block_size] = take_array(input)?;
        require(flags & !(HAS_BLOCK_CHECKSUMS | HAS_CONTENT_SIZE | HAS_CONTENT_CHECKSUM) == REQUIRED_FLAGS)?;
        let max_block_bytes = match block_size {
            0x40 => 64 << 10,
            0x50 => 256 << 10,
            0x60 => 1 << 20,
            0x70 => 4 << 20,
            _ => return Err(Fault::Malformed),
        };
        let content_bytes = match flags & HAS_CONTENT_SIZE {
            0 => None,
            // The reference library takes a size of 0 as unknown.
            _ => Some(u64::from_le_bytes(take_array(input)?)).filter(|&bytes| bytes > 0),
        };
        let checksum = XxHash32::oneshot(0, &start[..start.len() - input.len()]);
        require(take_array(input)? == [(checksum >> 8) as u8])?;
        Ok(Self { flags, max_block_bytes, content_bytes })
    }
}

fn decompress_block(block: &[u8], room: &mut [u8]) -> Result<Option<usize>, Fault> {
    match decompress_into(block, room) {
        Ok(written) => Ok(Some(written)),
        Err(DecompressError::OutputTooSmall { .. }) => Ok(None),
        Err(_) => Err(Fault::Malformed),
    }
}

fn verify_checksum(bytes: &[u8], input: &mut &[u8]) -> Result<(), Fault> {
    require(u32::from_le_bytes(take_array(input)?) == XxHash32::oneshot(0, bytes))
}
