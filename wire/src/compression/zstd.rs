//! Zstandard frames. Each is decompressed in one call, so the output is its window and no other is allocated.

use std::cell::RefCell;
use std::io::Cursor;

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{CCtx, CLEVEL_DEFAULT, DCtx, compress_bound};

use super::{Fault, Output, require, take, take_array};

const MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
/// Consumers built on the reference library refuse a window above 128 MiB, so a larger one would stop them for good.
/// This is that size as a frame's window descriptor.
const MAX_WINDOW: u8 = (27 - 10) << 3;
/// A frame with this flag has no window descriptor: its window is its content.
const SINGLE_SEGMENT: u8 = 1 << 5;
const HAS_CHECKSUM: u8 = 1 << 2;
const MAX_BLOCK_BYTES: usize = 128 << 10;
/// The type of a block that holds one byte, to be repeated.
const RUN: usize = 1;
/// The levels above search in ways that take several times as long, and would hold up a shard.
const MAX_LEVEL: i32 = 12;
const ROOM_TOO_SMALL: usize = (ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub(super) fn compress(level: Option<i32>, plain: &[u8], out: &mut Vec<u8>) {
    let level = level.unwrap_or(CLEVEL_DEFAULT).min(MAX_LEVEL);
    let start = out.len();
    out.reserve(compress_bound(plain.len()));
    let mut end = Cursor::new(out);
    end.set_position(start as u64);
    let written = COMPRESSOR.with_borrow_mut(|context| context.compress(&mut end, plain, level));
    written.expect("there is room for the worst case");
}

pub(super) fn decompress(mut input: &[u8], output: &mut Output) -> Result<(), Fault> {
    while !input.is_empty() {
        let start = input;
        let max_bytes = pass_frame(&mut input)?;
        let frame = &start[..start.len() - input.len()];
        output.append(|room| match DECOMPRESSOR.with_borrow_mut(|context| context.decompress(room, frame)) {
            Ok(written) => Ok(Some(written)),
            // The library also gives this error for a block that overflows, which no amount of room cures.
            Err(ROOM_TOO_SMALL) if room.len() < max_bytes => Ok(None),
            Err(_) => Err(Fault::Malformed),
        })?;
    }
    Ok(())
}

/// Moves `input` past one frame, and returns the most that its blocks can decompress to.
fn pass_frame(input: &mut &[u8]) -> Result<usize, Fault> {
    require(take(input, MAGIC.len())? == MAGIC)?;
    let [flags] = take_array(input)?;
    let is_single_segment = flags & SINGLE_SEGMENT != 0;
    require(is_single_segment || take_array(input)? <= [MAX_WINDOW])?;
    let dictionary_id_bytes = [0, 1, 2, 4][usize::from(flags & 0b11)];
    let content_size_bytes = [usize::from(is_single_segment), 2, 4, 8][usize::from(flags >> 6)];
    take(input, dictionary_id_bytes + content_size_bytes)?;

    let mut max_bytes = 0;
    loop {
        let [low, middle, high] = take_array(input)?;
        let header = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let (size, kind, is_last) = (header >> 3, header >> 1 & 0b11, header & 1 != 0);
        require(size <= MAX_BLOCK_BYTES)?;
        take(input, if kind == RUN { 1 } else { size })?;
        max_bytes += MAX_BLOCK_BYTES;
        if is_last {
            break;
        }
    }
    if flags & HAS_CHECKSUM != 0 {
        take(input, size_of::<u32>())?;
    }
    Ok(max_bytes)
}
