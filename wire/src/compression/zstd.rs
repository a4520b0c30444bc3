//! Zstandard frames. Each is decompressed in one call, so the output is its window and no other is allocated.

use std::cell::RefCell;
use std::io::Cursor;

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{CCtx, CLEVEL_DEFAULT, DCtx, compress_bound, find_frame_compressed_size};

use super::{Fault, Output, take};

/// Consumers built on the reference library refuse a window above 128 MiB, so a larger one would stop them for good.
/// This is that size as a frame's window descriptor.
const MAX_WINDOW: u8 = (27 - 10) << 3;
/// A frame with this flag has no window descriptor: its window is its content.
const SINGLE_SEGMENT: u8 = 1 << 5;
const ROOM_TOO_SMALL: usize = (ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub(super) fn compress(plain: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.reserve(compress_bound(plain.len()));
    let mut end = Cursor::new(out);
    end.set_position(start as u64);
    let written = COMPRESSOR.with_borrow_mut(|context| context.compress(&mut end, plain, CLEVEL_DEFAULT));
    written.expect("there is room for the worst case");
}

pub(super) fn decompress(mut input: &[u8], output: &mut Output) -> Result<(), Fault> {
    while !input.is_empty() {
        let length = find_frame_compressed_size(input).map_err(|_| Fault::Malformed)?;
        let frame = take(&mut input, length)?;
        if let [0x28, 0xb5, 0x2f, 0xfd, flags, window, ..] = *frame
            && flags & SINGLE_SEGMENT == 0
            && window > MAX_WINDOW
        {
            return Err(Fault::Malformed);
        }
        output.append(|room| match DECOMPRESSOR.with_borrow_mut(|context| context.decompress(room, frame)) {
            Ok(written) => Ok(Some(written)),
            Err(ROOM_TOO_SMALL) => Ok(None),
            Err(_) => Err(Fault::Malformed),
        })?;
    }
    Ok(())
}
