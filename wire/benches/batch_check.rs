//! The check that every produced batch goes through.

use divan::counter::{BytesCount, ItemsCount};
use divan::{Bencher, black_box};
use quoll_wire::batch::{self, Builder, Compression, Rules};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const NOW_MS: i64 = 1_800_000_000_000;
/// Kafka's defaults.
const RULES: Rules = Rules {
    produce_version: 13,
    max_batch_bytes: 1_048_588,
    segment_bytes: 1 << 30,
    require_keys: false,
    log_append_time: false,
    now_ms: NOW_MS,
    timestamp_before_max_ms: i64::MAX,
    timestamp_after_max_ms: 3_600_000,
};

fn main() {
    divan::main();
}

/// Left to itself, divan judges by the slow first call, and takes samples that are too short for the clock.
#[divan::bench(sample_size = 1000)]
fn one_record(bencher: Bencher) {
    check(bencher, 1, 1024, Compression::None);
}

#[divan::bench(args = [Compression::None, Compression::Lz4])]
fn records_of_100_bytes(bencher: Bencher, compression: Compression) {
    check(bencher, 145, 100, compression);
}

#[divan::bench]
fn records_of_1_kib(bencher: Bencher) {
    check(bencher, 506, 1024, Compression::None);
}

fn check(bencher: Bencher, records: usize, record_bytes: usize, compression: Compression) {
    // Made-up words, so that the codec has something to do.
    let mut dice = ChaCha8Rng::seed_from_u64(0);
    let words: Vec<[u8; 8]> = (0..1024).map(|_| [(); 8].map(|()| dice.gen_range(b'a'..=b'z'))).collect();
    let mut builder = Builder::new(compression);
    for _ in 0..records {
        let text = std::iter::repeat_with(|| words[dice.gen_range(0..words.len())]).flatten();
        builder.push(NOW_MS, None, Some(&text.take(record_bytes).collect::<Vec<_>>()));
    }
    let batch = builder.finish(Some((1, 0, 0)));
    let check = || batch::check(black_box(batch.clone()), black_box(&RULES)).expect("the batch is sound");
    bencher.counter(ItemsCount::new(records)).counter(BytesCount::new(records * record_bytes)).bench_local(check);
}
