//! A record batch: as a producer's, through its check and into another codec, and as a stored one, through compaction.
//! A follower stores any batch that has the right CRC, so compaction must bear all of those.

#![no_main]

use std::io::{self, Read, Write};
use std::ops::ControlFlow;

use bytes::Bytes;
use libfuzzer_sys::fuzz_target;
use lz4_flex::frame::{FrameDecoder, FrameEncoder, FrameInfo};
use quoll_fuzz::memory;
use quoll_wire::batch::{self, Builder, Checked, Compression, HEADER_BYTES, Header, MAX_DECOMPRESSED_BYTES, Rules};
use quoll_wire::crc32c;

const NOW: i64 = 1000;
const BASE_OFFSET: i64 = 100;
/// A codec's own state, the first buffer that it is given, and a rejection's messages.
const FIXED_BYTES: usize = 512 << 10;

const JAVA_BATCHES: [&[u8]; 5] = [
    include_bytes!("../../../wire/src/tests/java/none.batch"),
    include_bytes!("../../../wire/src/tests/java/gzip.batch"),
    include_bytes!("../../../wire/src/tests/java/snappy.batch"),
    include_bytes!("../../../wire/src/tests/java/lz4.batch"),
    include_bytes!("../../../wire/src/tests/java/zstd.batch"),
];

/// The bytes before the batch.
#[derive(Clone, Copy)]
struct Choices {
    flags: u8,
    codec: u8,
    /// Whether compaction keeps each of the first eight records, and so on.
    kept: u8,
}

impl Choices {
    fn has(self, bit: u8) -> bool {
        self.flags >> bit & 1 == 1
    }

    fn rules(self) -> Rules {
        let (max_bytes, max_ms) = if self.has(0) { (200, 500) } else { (usize::MAX, i64::MAX) };
        Rules {
            produce_version: if self.has(1) { 6 } else { 13 },
            max_batch_bytes: max_bytes,
            segment_bytes: max_bytes / 2,
            require_keys: self.has(2),
            log_append_time: self.has(3),
            now_ms: NOW,
            timestamp_before_max_ms: max_ms,
            timestamp_after_max_ms: max_ms,
        }
    }

    fn is_resealed(self) -> bool {
        !self.has(4)
    }

    fn keeps(self, place: usize) -> bool {
        self.kept >> (place % 8) & 1 == 1
    }
}

#[derive(Debug, PartialEq)]
struct Seen {
    offset: i64,
    timestamp: i64,
    is_tombstone: bool,
    /// Of the key, the value and the headers.
    digest: u32,
}

fn records(batch: &[u8]) -> Option<Vec<Seen>> {
    let mut seen = Vec::new();
    let walk = batch::for_each_record(batch, |record| {
        let headers = record.headers().flat_map(|(key, value)| [Some(key), value]);
        let digest = [record.key, record.value].into_iter().chain(headers).fold(0u32, |digest, field| {
            crc32c(0, field.unwrap_or_default()) ^ digest.rotate_left(1) ^ u32::from(field.is_none())
        });
        seen.push(Seen {
            offset: record.offset,
            timestamp: record.timestamp,
            is_tombstone: record.value.is_none(),
            digest,
        });
        ControlFlow::Continue(())
    });
    walk.ok().map(|()| seen)
}

fn resealed(mut batch: Vec<u8>) -> Bytes {
    if batch.len() >= HEADER_BYTES {
        let (length, crc) = (batch.len() as i32 - 12, crc32c(0, &batch[21..]));
        batch[8..12].copy_from_slice(&length.to_be_bytes());
        batch[17..21].copy_from_slice(&crc.to_be_bytes());
    }
    batch.into()
}

/// The most that the batch can honestly need. Its buffer grows fourfold, beside the one before.
fn budget(batch: &[u8]) -> usize {
    let expansion = match Header::of(batch).and_then(Header::compression) {
        None | Some(Compression::None) => 0,
        Some(Compression::Snappy) => 22,
        Some(Compression::Lz4) => 255,
        Some(Compression::Gzip) => 1032,
        Some(Compression::Zstd) => 44_000,
    };
    FIXED_BYTES + (5 * expansion * batch.len()).min(MAX_DECOMPRESSED_BYTES * 5 / 4)
}

/// We read two framings ourselves. Consumers use a library's reader of streams, and a batch that it refuses stops them.
fn as_a_consumer_reads(stored: &[u8]) -> io::Result<Option<Vec<Seen>>> {
    let (header, payload) = stored.split_at(HEADER_BYTES);
    let mut plain = header.to_vec();
    plain[22] &= !0b111;
    match Header::of(stored).and_then(Header::compression) {
        Some(Compression::Zstd) => zstd::Decoder::with_buffer(payload)?.read_to_end(&mut plain)?,
        // This library ends a frame at an empty block, and takes a size of 0 at its word. Consumers do neither.
        Some(Compression::Lz4) if payload[4] & 1 << 3 == 0 || payload[6..14] != [0; 8] => {
            let mut decoder = FrameDecoder::new(payload);
            while !decoder.get_ref().is_empty() {
                decoder.read_to_end(&mut plain)?;
            }
            0
        }
        _ => return Ok(records(stored)),
    };
    Ok(records(&resealed(plain)))
}

fn store(checked: Checked, choices: Choices) -> Bytes {
    let (rules, header) = (choices.rules(), checked.header().clone());
    let stamp = |checked: &Checked| checked.stamp(BASE_OFFSET, 7, rules.log_append_time.then_some(NOW));
    let stored = stamp(&checked);
    assert!(batch::is_intact(&stored));
    let seen = records(&stored).expect("an accepted batch can be read");
    assert!(seen.iter().map(|record| record.offset).eq((BASE_OFFSET..).take(header.record_count() as usize)));
    let max_timestamp = seen.iter().map(|record| record.timestamp).fold(-1, i64::max);
    assert_eq!(Header::of(&stored).map(Header::max_timestamp), Some(max_timestamp));
    assert_eq!(as_a_consumer_reads(&stored).expect("a consumer can decompress it").as_ref(), Some(&seen));

    if let Some(&codec) = Compression::ALL.get(usize::from(choices.codec))
        && let Ok(recompressed) = checked.recompress(codec, None, rules.max_batch_bytes)
    {
        let stored = stamp(&recompressed);
        assert!(batch::is_intact(&stored) && recompressed.header().compression() == Some(codec));
        assert_eq!(records(&stored), Some(seen));
    }
    stored
}

fn compact(stored: &Bytes, choices: Choices) {
    batch::read_marker(stored);
    let mut places = 0..;
    let compacted = batch::retain(stored, 1 << 40, |_| places.next().is_some_and(|place| choices.keeps(place)));
    let Some(seen) = records(stored) else { return assert!(compacted.is_err(), "what cannot be read was compacted") };
    let first = seen.iter().find(|record| record.timestamp >= NOW && record.offset >= 1);
    assert_eq!(batch::first_at_or_after(stored, NOW, 1), Ok(first.map(|record| (record.offset, record.timestamp))));

    let compacted = compacted.expect("what can be read can be compacted");
    let kept = (0..).zip(seen).filter(|(place, _)| choices.keeps(*place)).map(|(_, record)| record);
    assert!(batch::is_intact(&compacted));
    assert_eq!(records(&compacted), Some(kept.collect()));
}

/// The same records in framings that other clients write, and we do not.
fn other_framings(batches: &[Bytes; 5]) -> io::Result<[Bytes; 3]> {
    let plain = &batches[Compression::None as usize][HEADER_BYTES..];
    let raw_snappy = &batches[Compression::Snappy as usize][HEADER_BYTES + 20..];
    let summed = FrameInfo::new().block_checksums(true).content_checksum(true).content_size(Some(plain.len() as u64));
    let mut lz4 = FrameEncoder::with_frame_info(summed, Vec::new());
    lz4.write_all(plain)?;
    let mut zstd = zstd::Encoder::new(Vec::new(), 3)?;
    plain.chunks(1000).try_for_each(|block| zstd.write_all(block).and_then(|()| zstd.flush()))?;
    let around =
        |codec: Compression, payload: &[u8]| resealed([&batches[codec as usize][..HEADER_BYTES], payload].concat());
    Ok([
        around(Compression::Snappy, raw_snappy),
        around(Compression::Lz4, &lz4.finish()?),
        around(Compression::Zstd, &zstd.finish()?),
    ])
}

fn start() {
    memory::lift_budget_on_panic();
    // Longer than zstd's smallest window, with an end that repeats its start.
    let long = Compression::ALL.map(|codec| {
        let (mut builder, text) = (Builder::new(codec), b"The quick brown fox jumps over the lazy dog");
        for (timestamp, value) in (NOW..).zip([&text[..], &[7; 3500], text]) {
            builder.push(timestamp, Some(b"key"), Some(value));
        }
        builder.finish(Some((7, 2, 40)))
    });
    let others = other_framings(&long).expect("writing to memory cannot fail");
    assert!(others.iter().all(|other| records(other) == records(&long[0])));
    let marker = Checked::marker((7, 2), true, 3, NOW).stamp(0, 0, None);
    let batches = JAVA_BATCHES.map(Bytes::from_static).into_iter().chain(long).chain(others).chain([marker]);
    quoll_fuzz::write_seeds((0..).zip(batches).map(|(number, batch)| [&[0, number % 6, 0b101][..], &batch].concat()));
}

fuzz_target!(init: start(), |input: &[u8]| {
    let Some((&[flags, codec, kept], batch)) = input.split_first_chunk() else { return };
    let choices = Choices { flags, codec, kept };
    let batch = if choices.is_resealed() { resealed(batch.to_vec()) } else { Bytes::copy_from_slice(batch) };
    match memory::within(budget(&batch), || batch::check(batch.clone(), &choices.rules())) {
        Ok(checked) => compact(&store(checked, choices), choices),
        Err(_) => batch::split(batch).filter(|one| batch::is_intact(one)).for_each(|one| compact(&one, choices)),
    }
});
