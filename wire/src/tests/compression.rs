//! The variants of each codec that clients write, and the limit on what they expand to.

use std::io::{BufReader, Read, Write};

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::allocator::measure;
use super::{JAVA_BATCHES, RULES, batch_around, overwritten, verdict};
use crate::ResponseError::{InvalidRecord, MessageTooLarge};
use crate::batch::{Compression, HEADER_BYTES, MAX_DECOMPRESSED_BYTES};
use crate::compression::Fault;

const MIB: usize = 1 << 20;

/// Text that compresses, then noise that does not.
fn plain() -> Vec<u8> {
    let mut noise = vec![0; 150_000];
    ChaCha8Rng::seed_from_u64(0).fill_bytes(&mut noise);
    [b"quoll ".repeat(25_000), noise].concat()
}

fn compressed(compression: Compression, plain: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    compression.compress(plain, &mut out);
    out
}

fn decompressed(compression: Compression, input: &[u8]) -> Result<Vec<u8>, Fault> {
    compression.with_decompressed(input, <[u8]>::to_vec)
}

fn lz4_frame(info: FrameInfo, plain: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

/// That many mebibytes of zeros, without compressing each of them.
fn bomb(compression: Compression, mebibytes: usize) -> Vec<u8> {
    let one = compressed(compression, &vec![0; MIB]);
    let (start, end) = match compression {
        Compression::Snappy => (16, one.len()),
        Compression::Lz4 => (7, one.len() - 4),
        _ => (0, one.len()),
    };
    [&one[..start], &one[start..end].repeat(mebibytes), &one[end..]].concat()
}

#[test]
fn framings_start_as_javas_do() {
    for (compression, bytes) in [(Compression::Gzip, 4), (Compression::Snappy, 16), (Compression::Lz4, 7)] {
        let java = &JAVA_BATCHES[compression as usize][HEADER_BYTES..];
        assert_eq!(compressed(compression, &plain())[..bytes], java[..bytes], "{compression:?}");
    }
}

#[test]
fn snappy_may_be_raw() {
    for plain in [plain(), vec![0; MIB]] {
        let raw = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
        assert!(decompressed(Compression::Snappy, &raw) == Ok(plain));
    }
}

#[test]
fn a_length_that_snappy_only_claims_is_not_allocated() {
    for claim in [&b"\xff\xff\xff\xff\x0f\0a"[..], b"\x80\x80\x80\x10\0a"] {
        let (result, usage) = measure(|| decompressed(Compression::Snappy, claim));
        assert_eq!((result, usage.allocations), (Err(Fault::Malformed), 0));
    }
}

#[test]
fn lz4_frames_may_have_any_block_size_and_checksums() {
    let plain = plain();
    for size in [BlockSize::Max64KB, BlockSize::Max256KB, BlockSize::Max1MB, BlockSize::Max4MB] {
        let info = FrameInfo::new().block_size(size).block_checksums(true).content_checksum(true);
        let frame = lz4_frame(info.content_size(Some(plain.len() as u64)), &plain);
        assert!(decompressed(Compression::Lz4, &frame).unwrap() == plain, "{size:?}");
    }
}

#[test]
fn lz4_frames_that_a_consumer_would_refuse_are_refused() {
    let linked = lz4_frame(FrameInfo::new().block_mode(BlockMode::Linked), b"records");
    assert_eq!(decompressed(Compression::Lz4, &linked), Err(Fault::Malformed));
    for info in [FrameInfo::new().block_checksums(true), FrameInfo::new().content_checksum(true)] {
        let frame = lz4_frame(info, b"records");
        for place in 0..frame.len() {
            let damaged = overwritten(&frame, place, &[frame[place] ^ 1]);
            assert_eq!(decompressed(Compression::Lz4, &damaged), Err(Fault::Malformed), "byte {place}");
        }
    }
}

#[test]
fn zstd_frames_may_have_a_size_and_a_checksum_or_neither() {
    for plain in [Vec::new(), vec![7; 100], vec![7; 1000], vec![0; MIB], plain()] {
        for (has_size, has_checksum) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut encoder = zstd::Encoder::new(Vec::new(), 3).unwrap();
            encoder.set_pledged_src_size(has_size.then_some(plain.len() as u64)).unwrap();
            encoder.include_checksum(has_checksum).unwrap();
            encoder.write_all(&plain).unwrap();
            assert!(decompressed(Compression::Zstd, &encoder.finish().unwrap()).unwrap() == plain);
        }
    }
}

#[test]
fn a_zstd_window_is_capped_and_never_allocated() {
    // A frame of unknown size with one raw block of one byte.
    let frame = |window_log: u8| [0x28, 0xb5, 0x2f, 0xfd, 0, (window_log - 10) << 3, 9, 0, 0, b'a'];
    let (result, usage) = measure(|| decompressed(Compression::Zstd, &frame(27)));
    assert_eq!(result, Ok(b"a".to_vec()));
    assert!(usage.peak_bytes < MIB as isize, "{usage:?}");
    assert_eq!(decompressed(Compression::Zstd, &frame(28)), Err(Fault::Malformed));
}

/// In blocks that fit the smallest window.
fn zstd_frame(window_log: u32, has_size: bool, plain: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 3).unwrap();
    encoder.window_log(window_log).unwrap();
    encoder.set_pledged_src_size(has_size.then_some(plain.len() as u64)).unwrap();
    plain.chunks(1000).for_each(|block| encoder.write_all(block).and_then(|()| encoder.flush()).unwrap());
    encoder.finish().unwrap()
}

#[test]
fn a_zstd_frame_may_be_longer_than_its_window() {
    for (window_log, plain) in [(10, plain()), (16, plain()), (22, plain().repeat(15))] {
        let frames = [false, true].map(|has_size| zstd_frame(window_log, has_size, &plain)).concat();
        assert!(decompressed(Compression::Zstd, &frames) == Ok(plain.repeat(2)), "window log {window_log}");
    }
}

#[test]
fn a_zstd_frame_that_refers_past_its_window_is_refused_as_by_a_consumer() {
    const WINDOW_AT: usize = 5;
    let noise = &plain()[200_000..][..500];
    let plain = [noise, &[0; 10_000], noise, &[0; 10_000]].concat();
    for has_size in [false, true] {
        let frame = zstd_frame(14, has_size, &plain);
        let narrowed = overwritten(&frame, WINDOW_AT, &[0]);
        let mut consumer = zstd::Decoder::with_buffer(BufReader::with_capacity(100, &narrowed[..])).unwrap();
        assert!(consumer.read_to_end(&mut Vec::new()).is_err());
        assert!(decompressed(Compression::Zstd, &narrowed) == Err(Fault::Malformed));
        assert!(decompressed(Compression::Zstd, &frame).unwrap() == plain);
    }
}

#[test]
fn a_cut_or_extended_stream_is_an_invalid_record() {
    for compression in Compression::ALL {
        let whole = compressed(compression, &[12, 0, 0, 0, 1, 1, 0]);
        assert_eq!(verdict(batch_around(compression, &whole), &RULES), Ok(()));
        for payload in (0..whole.len()).map(|length| whole[..length].to_vec()).chain([[&whole[..], &[0]].concat()]) {
            let verdict = verdict(batch_around(compression, &payload), &RULES);
            assert_eq!(verdict, Err(InvalidRecord), "{compression:?}, {} bytes", payload.len());
        }
    }
}

#[test]
fn bombs_stop_at_the_limit_and_their_memory_is_given_back() {
    for &compression in &Compression::ALL[1..] {
        let under = bomb(compression, MAX_DECOMPRESSED_BYTES / MIB - 1);
        assert_eq!(compression.with_decompressed(&under, <[u8]>::len), Ok(MAX_DECOMPRESSED_BYTES - MIB));

        let batch = batch_around(compression, &bomb(compression, 300));
        let (verdict, usage) = measure(|| verdict(batch.clone(), &RULES));
        assert_eq!(verdict, Err(MessageTooLarge), "{compression:?}");
        assert!(usage.peak_bytes < (MAX_DECOMPRESSED_BYTES * 3 / 2) as isize, "{compression:?}: {usage:?}");
        assert!(usage.held_bytes < MIB as isize, "{compression:?}: {usage:?}");
    }
}

#[test]
fn a_thread_reuses_its_buffer() {
    for compression in [Compression::Snappy, Compression::Lz4, Compression::Zstd] {
        let input = compressed(compression, &plain());
        let length = || compression.with_decompressed(&input, <[u8]>::len);
        let first = length();
        let (second, usage) = measure(length);
        assert_eq!((first, second, usage.allocations), (Ok(300_000), Ok(300_000), 0), "{compression:?}");
    }
}

#[test]
fn a_reader_may_decompress_another_batch() {
    let [outer, inner] = [b"outer", b"inner"].map(|plain| compressed(Compression::Zstd, plain));
    let both = Compression::Zstd
        .with_decompressed(&outer, |outer| [&decompressed(Compression::Zstd, &inner).unwrap(), outer].concat());
    assert_eq!(both, Ok(b"innerouter".to_vec()));
}
