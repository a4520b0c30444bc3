//! Zstandard frames. One that fits its window is decompressed in one call, so no window is allocated on a mere claim.
//!
//! A longer one is read as a stream, as consumers do. One call would let it refer to bytes that their window has lost.

use std::cell::RefCell;
use std::io::Cursor;

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{CCtx, CLEVEL_DEFAULT, DCtx, InBuffer, OutBuffer, compress_bound};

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
        let Bounds { window_bytes, max_bytes } = pass_frame(&mut input)?;
        let frame = &start[..start.len() - input.len()];
        let mut outgrows_window = false;
        output.append(|room| {
            let room_bytes = room.len().min(window_bytes);
            match DECOMPRESSOR.with_borrow_mut(|context| context.decompress(&mut room[..room_bytes], frame)) {
                Ok(written) => Ok(Some(written)),
                // The library also gives this error for a block that overflows, which no amount of room cures.
                Err(ROOM_TOO_SMALL) if room_bytes < max_bytes => {
                    outgrows_window = room_bytes == window_bytes;
                    Ok(outgrows_window.then_some(0))
                }
                Err(_) => Err(Fault::Malformed),
            }
        })?;
        if outgrows_window {
            stream(frame, output)?;
        }
    }
    Ok(())
}

fn stream(mut frame: &[u8], output: &mut Output) -> Result<(), Fault> {
    // A context that is used again lets a frame reach as far back as the widest window that it has had.
    let (mut context, mut has_ended) = (DCtx::create(), false);
    while !has_ended {
        output.append(|room| {
            // Given a whole frame, the library may decompress it in one call after all.
            let mut input = InBuffer::around(&frame[..frame.len() - usize::from(frame.len() > 1)]);
            let mut room = OutBuffer::around(room);
            has_ended = context.decompress_stream(&mut room, &mut input).map_err(|_| Fault::Malformed)? == 0;
            frame = &frame[input.pos()..];
            let has_advanced = has_ended || input.pos() > 0 || room.pos() > 0;
            require(has_advanced || room.capacity() == 0)?;
            Ok(has_advanced.then_some(room.pos()))
        })?;
    }
    Ok(())
}

struct Bounds {
    /// How far back the frame may refer.
    window_bytes: usize,
    /// The most that its blocks can decompress to.
    max_bytes: usize,
}

/// Moves `input` past one frame.
fn pass_frame(input: &mut &[u8]) -> Result<Bounds, Fault> {
    require(take(input, MAGIC.len())? == MAGIC)?;
    let [flags] = take_array(input)?;
    let is_single_segment = flags & SINGLE_SEGMENT != 0;
    let window_bytes = if is_single_segment { usize::MAX } else { window_bytes(take_array(input)?)? };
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
    Ok(Bounds { window_bytes, max_bytes })
}

/// A power of two from 1 KiB on, and some eighths of it.
fn window_bytes([descriptor]: [u8; 1]) -> Result<usize, Fault> {
    require(descriptor <= MAX_WINDOW)?;
    Ok((8 + usize::from(descriptor & 0b111)) << (7 + (descriptor >> 3)))
}
